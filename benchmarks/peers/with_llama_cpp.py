"""llama.cpp through `llama-cpp-python`, for LLaMA models stored in bfloat16. Logits only."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from gguf_files import write_gguf
from timing import report


def measure(jobs: dict[str, Any], config: dict[str, Any], kind: str, path: Path) -> None:
    """Convert the model to the GGUF type `kind`, and print llama.cpp's times for the jobs.

    With `one_by_one` in `jobs`, time a reply to each prompt that comes on standard input.
    """
    write_gguf(Path(jobs["folder"]), kind, path)
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = 2048
    settings.n_threads = settings.n_threads_batch = os.cpu_count()
    context = llama_cpp.llama_init_from_model(model, settings)
    batch = llama_cpp.llama_batch_init(2048, 0, 1)

    def decode(ids: list[int], start: int, all_logits: bool = False) -> int:
        """Run `ids` from the position `start`, and return the greedy next token."""
        if start == 0:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        batch.n_tokens = len(ids)
        for n, token in enumerate(ids):
            batch.token[n], batch.pos[n], batch.n_seq_id[n] = token, start + n, 1
            batch.seq_id[n][0], batch.logits[n] = 0, all_logits or n == len(ids) - 1
        if llama_cpp.llama_decode(context, batch):
            raise RuntimeError("llama.cpp could not decode")
        logits = llama_cpp.llama_get_logits_ith(context, -1)
        return int(np.ctypeslib.as_array(logits, (config["vocab_size"],)).argmax())

    def generate(prompts: list[list[int]]) -> None:
        token = decode(prompts[0], 0)
        for n in range(jobs["new"] - 1):
            token = decode([token], len(prompts[0]) + n)

    if "one_by_one" in jobs:
        for line in sys.stdin:
            start = time.perf_counter()
            generate([json.loads(line)])
            print(time.perf_counter() - start, flush=True)
    else:
        report(f"llama.cpp, {kind}", jobs, lambda ids: decode(ids, 0, True), generate, False)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)


if __name__ == "__main__":
    given = json.loads(input())
    described = json.loads(Path(given["folder"], "config.json").read_text())
    if (described["model_type"], described.get("torch_dtype")) != ("llama", "bfloat16"):
        print(
            "Only LLaMA models in bfloat16 are converted for llama.cpp; skipped.", file=sys.stderr
        )
        sys.exit()
    llama_cpp.llama_backend_init()
    with tempfile.TemporaryDirectory() as scratch:
        for each in [given["one_by_one"]] if "one_by_one" in given else ["BF16", "Q8_0"]:
            measure(given, described, each, Path(scratch, f"{each}.gguf"))
