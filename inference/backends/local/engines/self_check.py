"""Checks an engine on a few tokens, against one plain pass of the model, before it is trusted."""

from contextlib import suppress
from typing import Any

import torch

from inference.backends.local.engines.engine import Chunk, Engine, input_device
from inference.errors import first_line

PROBE = "The keeper of the lighthouse climbed the stairs at dusk, as she had done for thirty years."
MOST_TOKENS = 20
LIKELIEST = 256  # tokens that are compared at each position
# In nats. Rounding alone moves Pythia-70m by 0.0002 in float32, and by 0.4 in 8 bits.
TOLERANCES = {"exact": 0.005, "fast": 0.75}


class SelfCheck:
    @torch.inference_mode()
    def __init__(self, module: Any, probe: list[int], is_exact: bool) -> None:
        """Make the plain pass."""
        self._ids = probe[:MOST_TOKENS]
        self._tolerance = TOLERANCES["exact" if is_exact else "fast"]
        output = module(input_ids=torch.tensor([self._ids], device=input_device(module)))
        logprobs = output.logits[0].float().log_softmax(dim=1).cpu()
        self._expected, self._likeliest = logprobs.topk(min(LIKELIEST, logprobs.shape[1]))

    def fault_of(self, engine: Engine) -> str | None:
        try:
            with engine.at_work():
                error = self._error_of(engine)
        except Exception as failure:
            return f"it failed ({first_line(failure):.200})"
        # If the model's own numbers are not finite, each request will say so.
        if error <= self._tolerance or self._expected.isnan().any():
            return None
        return f"its numbers were {error:.2g} nats from plain transformers'"

    @torch.inference_mode()
    def has_right_layers(self, engine: Engine) -> bool:
        """Tell whether the lens gets a row for each layer, of which the last is the model's own."""
        with suppress(Exception), engine.at_work():
            logits = engine.forward_by_layer(Chunk(engine.new_cache(3), self._ids[:3], 0, 3, 2))
            is_close = self._error(logits[-1], [1, 2]) <= self._tolerance
            return len(logits) == engine.layer_count and bool(is_close)
        return False

    @torch.inference_mode()
    def _error_of(self, engine: Engine) -> float:
        """A prompt is read in two chunks and then continued. Shorter texts share its steps."""
        ids, end = self._ids, len(self._ids)
        long, short = engine.new_cache(end), engine.new_cache(end)
        cuts = [(0, end // 2), (end // 2, end - 1), (end - 1, end)]
        steps = [
            [
                Chunk(long, ids[: max(stop, end - 1)], start, stop, stop - start),
                Chunk(short, ids[:last], first, last, last - first),
            ]
            for (start, stop), (first, last) in zip(cuts, [(0, 3), (3, 4), (4, 5)], strict=True)
        ]
        steps.append([Chunk(engine.new_cache(n), ids[:n], 0, n, n, is_last=True) for n in (2, 5)])
        errors = []
        for chunks in steps:
            rows = [row for chunk in chunks for row in range(chunk.start, chunk.stop)]
            errors.append(self._error(engine.forward(chunks), rows))
        return torch.stack(errors).max().item()

    def _error(self, logits: torch.Tensor, rows: list[int]) -> torch.Tensor:
        """Give the error that a token drawn from the model would have, on average."""
        ours = logits.float().log_softmax(dim=1).cpu().gather(1, self._likeliest[rows])
        expected = self._expected[rows]
        gaps = (ours - expected).abs().where(expected > -torch.inf, 0)
        return (gaps * expected.softmax(dim=1)).sum(dim=1).mean()
