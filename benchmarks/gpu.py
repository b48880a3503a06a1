"""The batched engine against transformers, on random weights at real shapes. It downloads nothing.

Without a GPU it runs a tiny shape, which shows only that the benchmark itself works.
"""

import gc
import random
import sys
from collections.abc import Callable
from contextlib import nullcontext
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import tokenizers
import torch
import transformers

from benchmarks.common import print_table, seconds
from benchmarks.steps import as_on_cuda, decoding
from inference.backends.local.device_memory import free_memory
from inference.backends.local.engines.selection import Selection, engines_for
from inference.backends.local.engines.self_check import PROBE
from inference.backends.local.hardware import choose_device
from inference.backends.local.load_plan import LoadPlan
from inference.backends.local.loading import start_backend
from inference.backends.local.reference import Reference
from inference.hub.source import Source
from inference.hub.weight_formats import DTYPE_ARGUMENT, WeightFormat, creating_matrices_in
from inference.model import Model
from inference.settings import LoadOptions
from inference.text.tokenizer import Tokenizer

# Llama 3's width, inner width, layers, heads, key heads and vocabulary, and if its head is tied.
SHAPES = {
    "tiny": (64, 128, 2, 4, 2, 1000, True),
    "1B": (2048, 8192, 16, 32, 8, 128_256, True),
    "8B": (4096, 14336, 32, 32, 8, 128_256, False),
}
NEEDED_BYTES = {"tiny": 0, "1B": 10e9, "8B": 42e9}
TEXT_TOKENS, PROMPT_TOKENS, REPLY_TOKENS, REPLIES, ROUNDS = 2048, 16, 128, 32, 3
JUDGED_TOKENS, TOLERANCE = 1000, 0.001
EXACT = WeightFormat(torch.float32, torch.bfloat16)
FAST = WeightFormat(torch.bfloat16, torch.bfloat16)


def build_module(shape: str, device: torch.device, held: WeightFormat) -> Any:
    """Build a Llama of one of the `SHAPES`, with random weights stored in the format `held`."""
    width, inner, layers, heads, key_heads, vocabulary, is_tied = SHAPES[shape]
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        tie_word_embeddings=is_tied,
        max_position_embeddings=2 * TEXT_TOKENS,
    )
    dtype = {DTYPE_ARGUMENT: held.dtype}
    torch.manual_seed(0)
    with device, creating_matrices_in(held):
        return transformers.AutoModelForCausalLM.from_config(config, **dtype).eval()


def build_tokenizer(size: int) -> Tokenizer:
    """Build a word-level tokenizer of `size` tokens, which knows the self-check's text."""
    words = dict.fromkeys([*PROBE.split(), "a", *(f"w{n}" for n in range(size))])
    pieces = ["<unk>", "<s>", "</s>", *(f"▁{word}" for word in words)][:size]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    made.decoder = tokenizers.decoders.Metaspace()
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return Tokenizer(transformers.PreTrainedTokenizerFast(tokenizer_object=made, **special), size)


def timed(work: Callable[[], object]) -> float:
    """Return the median seconds of `work`, after one call to warm up.

    `work` must bring its result to the host, or the device could still be busy.
    """
    work()
    return median(seconds(work) for _ in range(ROUNDS))


def bytes_per_second(device: torch.device) -> float:
    """Measure the device's memory bandwidth, by summing a large tensor nine times."""
    values = torch.ones(2**24 if device.type == "cpu" else 2**29, device=device)
    return 9 * values.nbytes / timed(lambda: torch.stack([values.sum() for _ in range(9)]).tolist())


def serve(module: Any, held: WeightFormat) -> Model:
    """Wrap a transformers module as a `Model` on the batched engine, with no files."""
    config, precision = module.config, "exact" if held == EXACT else "fast"
    options = LoadOptions(model="random", engine="batched", cache_mb=0)
    source, length = Source("random", config, None, False), config.max_position_embeddings
    plan = LoadPlan(options, source, module.device, None, precision, held.dtype, length, EXACT)
    selection = Selection(plan, engines_for(plan, module), lambda _: module)
    tokenizer = build_tokenizer(config.vocab_size)
    return Model(tokenizer, start_backend(plan, tokenizer, selection))


def time_replies(model: Model, prompts: list[list[int]]) -> float:
    """Return the seconds for greedy replies to all the prompts, which are started together."""
    greedy: dict[str, Any] = {"max_new_tokens": REPLY_TOKENS, "temperature": 0, "ignore_eos": True}
    return timed(lambda: list(map(list, [model.generate(each, **greedy) for each in prompts])))


def step_costs(model: Model, prompt: list[int]) -> tuple[int, int]:
    """Count the torch operations in one decode step, and the bytes that they allocate."""
    backend: Any = model.backend
    engine = backend.scheduler.engine
    # A CUDA graph would hide its operations from the count.
    with patch.object(engine, "_can_record", False):
        operations = decoding(engine, [prompt], temperature=0)()
    return len(operations.calls), operations.allocated_bytes()


def measure_in_16_bits(shape: str, device: torch.device, prompt: list[int]) -> tuple[float, ...]:
    """Time one reply in bfloat16, by transformers' `generate` and by our `fast` precision.

    Return both times, and the count of operations in a decode step of `fast`.
    """
    module = build_module(shape, device, FAST)
    plain = Reference(module, "bfloat16")
    by_generate = timed(lambda: plain.generate(prompt, REPLY_TOKENS))
    model = serve(module, FAST)
    return by_generate, time_replies(model, [prompt]), step_costs(model, prompt)[0]


def measure_in_float32(module: Any, ids: list[int]) -> tuple[list[float], float]:
    """Return plain transformers' log-probabilities in float32, and its seconds to score `ids`.

    The module is converted in place, and its matrices go back to bfloat16 afterwards.
    """
    plain = Reference(module.float(), "float32")
    results = plain.score(ids[:JUDGED_TOKENS]), timed(lambda: plain.score(ids))
    for weight in module.parameters():
        weight.data = weight.data.bfloat16() if weight.dim() > 1 else weight.data
    return results


def logprobs(scores: Any) -> np.ndarray:
    return np.array([token.logprob for token in scores.tokens[1:]])


def measure(shape: str, device: torch.device) -> tuple[list[list[str]], bool]:
    """Return a shape's table rows, and whether the batched engine ran and was within tolerance."""
    ids = random.Random(0).choices(range(3, SHAPES[shape][5]), k=TEXT_TOKENS)
    prompts, texts = ([ids[n : n + size] for n in range(REPLIES)] for size in (PROMPT_TOKENS, 100))
    bandwidth = bytes_per_second(device)
    by_generate, by_fast, fast_operations = measure_in_16_bits(shape, device, prompts[0])
    gc.collect()
    module = build_module(shape, device, EXACT)
    expected, plain_scoring = measure_in_float32(module, ids)
    model = serve(module, EXACT)

    error = np.abs(logprobs(model.score(ids[:JUDGED_TOKENS], start_token=False)) - expected).max()
    alone = [logprobs(model.score(text, start_token=False)) for text in texts]
    together = list(map(logprobs, model.score_many(texts, start_token=False)))
    drift = np.abs(np.subtract(alone, together)).max()
    held = sum(each.nbytes for each in module.parameters()) / (2 * module.num_parameters())
    (operations, short), (_, long) = step_costs(model, prompts[0]), step_costs(model, ids)
    one, many = time_replies(model, prompts[:1]), time_replies(model, prompts)
    scoring = timed(lambda: model.score(ids, start_token=False))
    read = sum(each.nbytes for each in [*module.model.layers.parameters(), module.lm_head.weight])
    rate = REPLY_TOKENS / one
    rows = [
        ["Engine", f"{model.info.engine}, {model.info.precision}", "batched, exact"],
        ["Largest error against float32, nats", f"{error:.1g}", f"At most {TOLERANCE}"],
        [f"A text alone, against in a batch of {REPLIES}", f"{drift:.1g}", f"At most {TOLERANCE}"],
        ["Bytes of weights, against bfloat16's", f"{held:.2f}×", "At most 1.15×"],
        ["Operations in a step, `exact` and `fast`", f"{operations} and {fast_operations}", ""],
        ["Bytes of a step after 2,048 tokens, against 16", f"{long / short:.2f}×", "1×"],
        ["One reply, against `fast`", f"{by_fast / one:.2f}× ({rate:.0f} tokens/s)", "0.85×"],
        ["One reply, of the memory's limit", f"{rate * read / bandwidth:.0%}", "60% for 8B"],
        ["One reply, against `generate` in bfloat16", f"{by_generate / one:.2f}×", "3×"],
        [f"{REPLIES} replies, against one", f"{REPLIES * one / many:.1f}×", "20×"],
        ["Scoring 2,048 tokens, against float32", f"{plain_scoring / scoring:.2f}×", "4×"],
    ]
    return rows, model.info.engine == "batched" and max(error, drift) <= TOLERANCE


def main() -> None:
    device = choose_device("cuda:0" if torch.cuda.is_available() else "auto")
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device.type, "\n")
    is_right = True
    for shape in ["tiny"] if device.type == "cpu" else ["1B", "8B"]:
        if free_memory(device) < NEEDED_BYTES[shape]:
            print(f"The {shape} shape is left out, as it needs {NEEDED_BYTES[shape] / 1e9:.0f} GB.")
            continue
        with as_on_cuda() if device.type == "cpu" else nullcontext():
            rows, passed = measure(shape, device)
        print_table([shape, "Measured", "Target on a GPU"], rows)
        is_right &= passed
        gc.collect()
    if not is_right:
        sys.exit("The batched engine did not run, or its numbers are wrong.")


if __name__ == "__main__":
    main()
