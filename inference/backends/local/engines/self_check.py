"""Checks an engine on a few tokens, against one plain pass of the model, before it is trusted."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.base import Chunk, Engine, LoadedModel, input_device
from inference.backends.local.engines.plain_float32 import in_plain_float32
from inference.backends.local.kernels.stats_table import stats_from_table
from inference.errors import first_line

PROBE = "The keeper of the lighthouse climbed the stairs at dusk, as she had done for thirty years."
MAX_TOKENS = 20
STATS_ROWS = 3  # of each pass, whose stats are checked too
ALTERNATIVES = 5
STATS_TOLERANCE = 1e-3
LOWEST_COMPARED = -1000.0  # some models rule a token out with a huge number, or with infinity


class Tolerances(NamedTuple):
    """The largest errors that are allowed in a log-probability, in nats."""

    drawn_token: float  # for a token drawn from the model
    worst_token: float  # for the vocabulary's worst token


# Rounding alone moves Pythia-70m's by 0.0003 and 0.002 in float32, and by 0.35 and 3 in bfloat16.
TOLERANCES = {"exact": Tolerances(0.005, 0.1), "fast": Tolerances(0.75, 10.0)}


class TrialPass(NamedTuple):
    chunks: list[Chunk]
    expected_rows: list[int]  # for each row of its logits, the plain pass's row to compare with


class SelfCheck:
    """Compares engines with the log-probabilities that plain transformers gives a probe text.

    Make it before any layer or weight of the module is replaced by one of ours.
    """

    def __init__(self, model: LoadedModel, is_exact: bool) -> None:
        tokenizer = model.tokenizer
        source = model.plan.source
        probe = tokenizer.with_added_start(tokenizer.encode(PROBE))
        self._ids = probe[: min(MAX_TOKENS, model.plan.context_length)]
        self._mask_position = len(self._ids) // 2 if source.is_masked else None
        if self._mask_position is not None:
            self._ids[self._mask_position] = tokenizer.pretrained.mask_token_id
        self._tolerances = TOLERANCES["exact" if is_exact else "fast"]
        self._token_kinds = model.token_kinds
        self._has_own_kernels = source.has_own_kernels
        self._expected = self._plain_pass(model.module, self._ids)

    def _plain_pass(self, module: PreTrainedModel, ids: list[int]) -> torch.Tensor:
        """Return plain transformers' log-probabilities, as [tokens, vocabulary]."""
        # GPTQ, AWQ and the like run only in their own format, so they cannot be widened.
        arithmetic = nullcontext() if self._has_own_kernels else in_plain_float32(module)
        with torch.no_grad(), arithmetic:
            output = module(input_ids=torch.tensor([ids], device=input_device(module)))
        return _logprobs(output.logits[0])

    @torch.inference_mode()
    def find_fault(self, engine: Engine) -> str | None:
        """Describe what is wrong with an engine, or return None if it is valid."""
        try:
            with engine.forward_context():
                for chunks, expected_rows in self._trial_passes(engine):
                    logits = engine.forward(chunks).float()
                    if self._expected.isnan().any():
                        # Plain transformers gave NaN, so there is nothing to compare with.
                        # Requests report non-finite logits with an error of their own.
                        continue
                    error = self._excess_error(logits, self._expected[expected_rows])
                    if error is not None:
                        return f"its numbers were {error:.2g} nats from plain transformers'"
                    if not self._has_valid_stats(engine, logits[:STATS_ROWS]):
                        return "its ranks or probabilities were not those that torch gives"
        except Exception as failure:
            return f"it failed ({first_line(failure):.200})"
        return None

    @torch.inference_mode()
    def has_valid_layers(self, engine: Engine) -> bool:
        """Tell whether `forward_by_layer` returns logits for each layer, and correct last ones."""
        with suppress(Exception), engine.forward_context():
            chunk = Chunk(engine.new_cache(3), self._ids[:3], start=0, stop=3, logits_to_keep=2)
            logits = engine.forward_by_layer(chunk)  # [layers, 2, vocabulary]
            error = self._excess_error(logits[-1], self._expected[1:3])  # the last 2 of 3 tokens
            return len(logits) == engine.layer_count and error is None
        return False

    def looks_ahead(self, module: PreTrainedModel) -> bool:
        """Tell whether a model that should be causal lets its tokens see later ones."""
        if self._mask_position is not None:  # a masked model is meant to
            return False
        half = len(self._ids) // 2
        first_half = self._plain_pass(module, self._ids[:half])
        whole = self._plain_pass(module, self._ids)
        return self._excess_error(first_half, whole[:half]) is not None

    def _trial_passes(self, engine: Engine) -> Iterator[TrialPass]:
        """Yield passes that prefill two prompts, decode after them, and score a batch of texts."""
        if self._mask_position is not None:
            # A masked model gets one pass. Its ids must end with the token to score at the mask,
            # but the model never reads that token, so any id will do.
            dummy_target_id = 0
            ids = [*self._ids, dummy_target_id]
            chunk = Chunk(cache=None, ids=ids, start=0, stop=len(self._ids), logits_to_keep=1)
            yield TrialPass([chunk], [self._mask_position])
            return
        for chunks in [*self._prefill_and_decode_passes(engine), self._whole_texts(engine)]:
            positions = [
                position for chunk in chunks for position in range(chunk.start, chunk.stop)
            ]
            yield TrialPass(chunks, positions)

    def _prefill_and_decode_passes(self, engine: Engine) -> list[list[Chunk]]:
        """Return four passes, each with the next chunk of a long sequence and of a short one."""
        ids = self._ids
        end = len(ids)
        long_cache = engine.new_cache(end)
        short_cache = engine.new_cache(end)
        # The long prompt is prefilled in two chunks. A second decode step shows whether a CUDA
        # graph is replayed with its new input.
        prompt_length = end - 2
        long_spans = pairwise([0, end // 2, prompt_length, end - 1, end])
        short_spans = pairwise([0, 3, 4, 5, 6])  # a prompt of 3 tokens, then three decode steps
        passes = []
        for (start, stop), (short_start, short_stop) in zip(long_spans, short_spans, strict=True):
            known_ids = ids[: max(stop, prompt_length)]  # the prompt, and what is decoded so far
            long = Chunk(long_cache, known_ids, start, stop, logits_to_keep=stop - start)
            short = Chunk(
                short_cache,
                ids[:short_stop],
                short_start,
                short_stop,
                logits_to_keep=short_stop - short_start,
            )
            passes.append([long, short])
        return passes

    def _whole_texts(self, engine: Engine) -> list[Chunk]:
        """Return one pass of five whole texts, to check the kernels that a large batch uses."""
        end = len(self._ids)
        lengths = (2, 5, end - 2, end - 1, end)  # short and long prefixes of the probe text
        return [
            Chunk(
                engine.new_cache(length),
                self._ids[:length],
                start=0,
                stop=length,
                logits_to_keep=length,
                is_last=True,
            )
            for length in lengths
        ]

    def _excess_error(self, logits: torch.Tensor, expected: torch.Tensor) -> float | None:
        """Compare `logits` with the `expected` log-probabilities, and return any error too large.

        Two errors are measured, in nats and averaged over rows: that of a token drawn from the
        model, and that of the vocabulary's worst token. If both are within tolerance, return None.
        """
        differences = (_logprobs(logits) - expected).abs().where(expected > LOWEST_COMPARED, 0)
        drawn_token_error = (differences * expected.exp()).sum(dim=1).mean().item()
        worst_token_error = differences.mean(dim=0).max().item()
        errors = drawn_token_error, worst_token_error
        for error, tolerance in zip(errors, self._tolerances, strict=True):
            if not error <= tolerance:  # NaN fails too
                return error
        return None

    def _has_valid_stats(self, engine: Engine, logits: torch.Tensor) -> bool:
        """Tell whether `engine.reduce` gives the same stats as plain torch does in float64."""
        cpu_logits = logits.cpu().clone()  # the engine may write over `logits`
        ids = torch.tensor(self._ids[1 : len(logits) + 1])  # any token will do for each row
        table = engine.reduce(logits, ids.to(logits.device), ALTERNATIVES).cpu().numpy()
        stats = stats_from_table(table, after_sampling=table[:, :0])  # nothing was sampled

        logprobs = cpu_logits.double().log_softmax(dim=1).clamp(min=LOWEST_COMPARED)
        probabilities = logprobs.exp()  # [rows, vocabulary]
        is_likelier = cpu_logits > cpu_logits.gather(1, ids[:, None])
        entropy = -(probabilities * logprobs).sum(dim=1)
        variance = (probabilities * (logprobs + entropy[:, None]) ** 2).sum(dim=1)
        # Sum the probabilities of the tokens of each `TokenKind`.
        kind_of_token = torch.from_numpy(self._token_kinds[: cpu_logits.shape[1]]).long()
        zeros = probabilities.new_zeros(stats.kind_mass.shape)  # [rows, kinds]
        kind_mass = zeros.index_add(1, kind_of_token, probabilities)
        top_logprobs = logprobs.topk(stats.top_ids.shape[1]).values
        actual_and_expected = [
            (stats.logprob.clip(LOWEST_COMPARED), logprobs.gather(1, ids[:, None])[:, 0]),
            (stats.mass_above, (probabilities * is_likelier).sum(dim=1)),
            (stats.entropy, entropy),
            (stats.variance, variance),
            (stats.kind_mass, kind_mass),
            (stats.top_logprobs.clip(LOWEST_COMPARED), top_logprobs),
            # Tied tokens may come in any order, so the ids are compared by their values.
            (logprobs.gather(1, torch.from_numpy(stats.top_ids)).numpy(), top_logprobs),
        ]
        for actual, expected in actual_and_expected:
            if not np.allclose(
                actual, expected.numpy(), rtol=STATS_TOLERANCE, atol=STATS_TOLERANCE
            ):
                return False
        return np.array_equal(stats.rank, is_likelier.sum(dim=1).numpy() + 1)


def _logprobs(logits: torch.Tensor) -> torch.Tensor:
    return logits.cpu().float().log_softmax(dim=1)
