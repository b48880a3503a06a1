"""What each precision costs: errors in log-probability against plain transformers in float32."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import torch

import token_surprise
from benchmarks.baseline import Baseline
from benchmarks.common import Texts, parser, print_table

HAS_BFLOAT16 = "inference.backends.local.hardware.cpu_has_bfloat16"
WAYS = {
    "exact": {"precision": "exact"},
    "fast": {"precision": "fast"},
    "fast, batched engine": {"precision": "fast", "engine": "batched"},
    "8bit": {"quantize": "8bit"},
    "8bit, batched engine": {"quantize": "8bit", "engine": "batched"},
    "4bit": {"quantize": "4bit"},
}


def main() -> None:
    flags = parser(__doc__).parse_args()
    baseline = Baseline(flags.model, "cpu")
    text = Texts(baseline.tokenizer).text(1000)
    ids = torch.tensor(baseline.tokenizer(text).input_ids)
    logprobs = baseline.forward(text)[:-1].double().log_softmax(dim=1)
    own = logprobs.gather(1, ids[1:, None])
    ranks = (logprobs > own).sum(dim=1).numpy() + 1
    rows = []
    for name, options in WAYS.items():
        # Any CPU can show what bfloat16 does to the numbers, however slowly.
        is_forced = name == "fast, batched engine"
        with patch(HAS_BFLOAT16, return_value=True) if is_forced else nullcontext():
            model = token_surprise.load(flags.model, device=flags.device, **options)
        tokens = model.score(ids.tolist(), start_token=False).tokens[1:]
        errors = np.abs(np.array([token.logprob for token in tokens]) - own[:, 0].numpy())
        changed = np.mean([token.rank for token in tokens] != ranks)
        rows.append([name, f"{errors.mean():.2g}", f"{errors.max():.2g}", f"{changed:.1%}"])
    print_table(["Precision", "Mean error, nats", "Largest", "Ranks changed"], rows)


if __name__ == "__main__":
    main()
