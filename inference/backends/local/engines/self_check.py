"""Checks an engine on a few tokens, against one plain pass of the model, before it is trusted."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from inference.backends.local.engines.base import Chunk, Engine, LoadedModel, input_device
from inference.backends.local.engines.plain_float32 import in_plain_float32
from inference.backends.local.kernels.stats_table import stats_from_table
from inference.errors import first_line

PROBE = "The keeper of the lighthouse climbed the stairs at dusk, as she had done for thirty years."
MOST_TOKENS = 20
REDUCED_ROWS, ALTERNATIVES = 3, 5
# In nats: for a token drawn from the model, and for the vocabulary's worst token.
# Rounding alone moves Pythia-70m's by 0.0003 and 0.002 in float32, and by 0.35 and 3 in bfloat16.
TOLERANCES = {"exact": (0.005, 0.1), "fast": (0.75, 10.0)}
REDUCTION_TOLERANCE = 1e-3
LOWEST_COMPARED = -1000.0  # some models rule a token out with a huge number, or with infinity

Step = tuple[list[Chunk], list[int]]  # with the plain pass's row for each of its logits


class SelfCheck:
    """Make it before any layer or weight of the module is replaced by one of ours."""

    def __init__(self, model: LoadedModel, is_exact: bool) -> None:
        tokenizer, source = model.tokenizer, model.plan.source
        probe = tokenizer.with_own_start(tokenizer.encode(PROBE))
        self._ids = probe[: min(MOST_TOKENS, model.plan.context_length)]
        self._gap = len(self._ids) // 2 if source.is_masked else None
        if self._gap is not None:
            self._ids[self._gap] = tokenizer.pretrained.mask_token_id
        self._tolerances = TOLERANCES["exact" if is_exact else "fast"]
        self._token_kinds, self._has_own_kernels = model.token_kinds, source.has_own_kernels
        self._expected = self._plain_pass(model.module, self._ids)

    def _plain_pass(self, module: Any, ids: list[int]) -> torch.Tensor:
        with torch.no_grad(), nullcontext() if self._has_own_kernels else in_plain_float32(module):
            output = module(input_ids=torch.tensor([ids], device=input_device(module)))
        return _logprobs(output.logits[0])

    @torch.inference_mode()
    def fault_of(self, engine: Engine) -> str | None:
        """Say what is wrong with an engine, if anything is."""
        try:
            with engine.at_work():
                for chunks, rows in self._steps(engine):
                    logits = engine.forward(chunks).float()
                    if self._expected.isnan().any():
                        continue  # the model's own numbers are not finite, as each request will say
                    if error := self._excess_error(logits, self._expected[rows]):
                        return f"its numbers were {error:.2g} nats from plain transformers'"
                    if not self._reduces_rightly(engine, logits[:REDUCED_ROWS]):
                        return "its ranks or probabilities were not those that torch gives"
        except Exception as failure:
            return f"it failed ({first_line(failure):.200})"
        return None

    @torch.inference_mode()
    def has_right_layers(self, engine: Engine) -> bool:
        """Tell whether the lens gets a row for each layer, of which the last is the model's own."""
        with suppress(Exception), engine.at_work():
            logits = engine.forward_by_layer(Chunk(engine.new_cache(3), self._ids[:3], 0, 3, 2))
            error = self._excess_error(logits[-1], self._expected[1:3])
            return len(logits) == engine.layer_count and not error
        return False

    def looks_ahead(self, module: Any) -> bool:
        """Tell whether a model that should be causal lets its tokens see later ones."""
        if self._gap is not None:
            return False
        half = len(self._ids) // 2
        alone, in_all = (self._plain_pass(module, ids) for ids in (self._ids[:half], self._ids))
        return bool(self._excess_error(alone, in_all[:half]))

    def _steps(self, engine: Engine) -> Iterator[Step]:
        """Read a prompt in two chunks, and continue it. Then score several texts at once."""
        ids, end = self._ids, len(self._ids)
        if self._gap is not None:
            yield [Chunk(None, [*ids, 0], 0, end, 1)], [self._gap]
            return
        long, short = engine.new_cache(end), engine.new_cache(end)
        # A second decode step shows whether a recorded one is replayed with its new input.
        long_spans = pairwise([0, end // 2, end - 2, end - 1, end])
        short_spans = pairwise([0, 3, 4, 5, 6])
        steps = [
            [
                Chunk(long, ids[: max(stop, end - 2)], start, stop, stop - start),
                Chunk(short, ids[:last], first, last, last - first),
            ]
            for (start, stop), (first, last) in zip(long_spans, short_spans, strict=True)
        ]
        # Many rows go through other kernels than a few do.
        lengths = (2, 5, end - 2, end - 1, end)
        steps.append([Chunk(engine.new_cache(n), ids[:n], 0, n, n, is_last=True) for n in lengths])
        for chunks in steps:
            yield chunks, [row for chunk in chunks for row in range(chunk.start, chunk.stop)]

    def _excess_error(self, logits: torch.Tensor, expected: torch.Tensor) -> float | None:
        """Give an error that is past its tolerance, if there is one. Each is a mean over rows."""
        gaps = (_logprobs(logits) - expected).abs().where(expected > LOWEST_COMPARED, 0)
        of_a_drawn_token = (gaps * expected.exp()).sum(dim=1).mean().item()
        of_the_worst_token = gaps.mean(dim=0).max().item()
        errors = of_a_drawn_token, of_the_worst_token
        for error, tolerance in zip(errors, self._tolerances, strict=True):
            if not error <= tolerance:
                return error
        return None

    def _reduces_rightly(self, engine: Engine, logits: torch.Tensor) -> bool:
        """Compare each number that the engine makes of its logits with its definition."""
        given, tokens = logits.cpu().clone(), torch.tensor(self._ids[1 : len(logits) + 1])
        table = engine.reduce(logits, tokens.to(logits.device), ALTERNATIVES).cpu().numpy()
        ours = stats_from_table(table, table[:, :0])

        logprobs = given.double().log_softmax(dim=1).clamp(min=LOWEST_COMPARED)
        chances, is_likelier = logprobs.exp(), given > given.gather(1, tokens[:, None])
        entropy = -(chances * logprobs).sum(dim=1)
        kinds = torch.from_numpy(self._token_kinds[: given.shape[1]]).long()
        top = logprobs.topk(ours.top_ids.shape[1]).values
        pairs = [
            (ours.logprob.clip(LOWEST_COMPARED), logprobs.gather(1, tokens[:, None])[:, 0]),
            (ours.mass_above, (chances * is_likelier).sum(dim=1)),
            (ours.entropy, entropy),
            (ours.variance, (chances * (logprobs + entropy[:, None]) ** 2).sum(dim=1)),
            (ours.kind_mass, chances.new_zeros(ours.kind_mass.shape).index_add(1, kinds, chances)),
            (ours.top_logprobs.clip(LOWEST_COMPARED), top),
            (logprobs.gather(1, torch.from_numpy(ours.top_ids)).numpy(), top),
        ]
        tolerance = REDUCTION_TOLERANCE
        are_close = all(np.allclose(a, b.numpy(), tolerance, tolerance) for a, b in pairs)
        return are_close and np.array_equal(ours.rank, is_likelier.sum(dim=1).numpy() + 1)


def _logprobs(logits: torch.Tensor) -> torch.Tensor:
    return logits.cpu().float().log_softmax(dim=1)
