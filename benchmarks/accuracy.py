"""What each precision costs: errors in log-probability against plain transformers in float32."""

from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import token_surprise
from benchmarks.baseline import Baseline
from benchmarks.common import Texts, parser, print_table
from benchmarks.steps import as_on_cuda
from inference.hub.source import find_file

HAS_BFLOAT16 = "inference.backends.local.hardware.cpu_has_bfloat16"
WAYS = {
    "exact": {},
    "exact, batched engine": {"engine": "batched"},
    "exact, split matmul": {"engine": "batched"},
    "exact, plain engine": {"engine": "plain"},
    "fast": {"precision": "fast"},
    "fast, batched engine": {"precision": "fast", "engine": "batched"},
    "8bit": {"quantize": "8bit"},
    "8bit, batched engine": {"quantize": "8bit", "engine": "batched"},
    "4bit": {"quantize": "4bit"},
}
# Any CPU can show what a GPU's arithmetic does to the numbers, however slowly.
FORCED: dict[str, Any] = {
    "exact, split matmul": as_on_cuda,
    "fast, batched engine": partial(patch, HAS_BFLOAT16, return_value=True),
}
TEXTS = 32


def drift(model: Any, ids: list[int]) -> float:
    """Return the most that a token's log-probability differs between scoring alone and batched."""
    # 32 short texts of different lengths, cut from `ids`.
    texts = [ids[n * TEXTS : n * TEXTS + 4 + n // 2] for n in range(TEXTS - 1)] + [ids[:9]]
    together = list(model.score_many(texts))
    pairs = zip(together, map(model.score, texts), strict=True)
    tokens = [pair for a, b in pairs for pair in zip(a.tokens, b.tokens, strict=True)]
    return max(abs(a.logprob - b.logprob) for a, b in tokens)


def bytes_held(model: Any) -> int:
    """Return the size of the weights that the model's engine holds."""
    engine = model.backend.scheduler.engine
    weights = (
        engine._program.network._arrays if engine.moves_weights_out else engine.module.parameters()
    )
    return sum(each.nbytes for each in weights)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    flags = arguments.parse_args()
    baseline = Baseline(flags.model, "cpu")
    text = Texts(baseline.tokenizer).text(1000)
    ids = torch.tensor(baseline.tokenizer(text).input_ids)
    logprobs = baseline.forward(text)[:-1].double().log_softmax(dim=1)
    own = logprobs.gather(1, ids[1:, None])
    ranks = (logprobs > own).sum(dim=1).numpy() + 1
    published = find_file(flags.model, "model.safetensors", None)[0].stat().st_size
    rows = []
    for name in flags.ways:
        with FORCED.get(name, nullcontext)():
            model = token_surprise.load(flags.model, device=flags.device, cache_mb=0, **WAYS[name])
        tokens = model.score(ids.tolist(), start_token=False).tokens[1:]
        errors = np.abs(np.array([token.logprob for token in tokens]) - own[:, 0].numpy())
        changed = np.mean([token.rank for token in tokens] != ranks)
        figures = (
            f"{each:.2g}" for each in (errors.mean(), errors.max(), drift(model, ids.tolist()))
        )
        rows.append([name, *figures, f"{changed:.1%}", f"{bytes_held(model) / published:.2f}×"])
    header = ["Precision", "Mean error, nats", "Largest", "Alone or in a batch", "Ranks changed"]
    print_table([*header, "Bytes, of the file's"], rows)


if __name__ == "__main__":
    main()
