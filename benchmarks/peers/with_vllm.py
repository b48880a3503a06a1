"""vLLM on the CPU, scoring with `prompt_logprobs`."""

import json
import os
import sys
from typing import Any

from timing import report

os.environ |= {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": str(os.cpu_count()),
}


def measure(jobs: dict[str, Any], dtype: str) -> None:
    from vllm import LLM, SamplingParams  # it reads the variables on import

    engine = LLM(jobs["folder"], dtype=dtype, max_model_len=1024, enforce_eager=True)

    def run(prompts: list[list[int]], **sampling: Any) -> None:
        requests = [{"prompt_token_ids": ids} for ids in prompts]
        engine.generate(requests, SamplingParams(temperature=0, **sampling), use_tqdm=False)

    report(
        f"vLLM, eager, {dtype}",
        jobs,
        lambda ids: run([ids], max_tokens=1, prompt_logprobs=5),
        lambda prompts: run(prompts, max_tokens=jobs["new"], ignore_eos=True, logprobs=5),
        batches=True,
    )


if __name__ == "__main__":
    given = json.load(sys.stdin)
    for each in ("float32", "bfloat16"):
        measure(given, each)
