"""Finding which candidate edits of a sentence save enough bits, for `suggestions.py`.

Scoring the rest of the text after every candidate would cost too much. So there are three rounds.
All candidates are ranked by their first token. The best get a short scoring, of a few more tokens.
Only those that still look good get a full scoring, to the end of the next sentence.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.backends.protocol import Request, Stream, TokenStats, started_ahead
from inference.scoring.prepared_text import PreparedText
from inference.scoring.token_records import BITS_PER_NAT
from inference.text.rewordings import Rewording

SPARE_TOKENS = 16  # of the window, for an edit that makes the text longer
BLOCKS_PER_WINDOW = 8  # earlier text that does not fit is dropped in whole blocks
SHORT_LOOKAHEAD = 2  # the tokens after an edit that a short scoring includes
SHORT_SCORINGS_PER_TOKEN = 2  # of the sentence
EXTRA_SHORT_SCORINGS = 8
TOKENS_PER_FULL_SCORING = 4
MAX_OF_A_KIND = 2  # in one place, so that one odd word does not use up the scorings
SLACK_BITS = 4.0  # what the rest of the text may still add to an edit's saving
TYPICAL_TOKEN_BITS = 3.0  # the estimate for a token that has not been scored


class Candidate(NamedTuple):
    """A rewording as the model sees it: `ids` take the place of the text's `replaced` tokens."""

    rewording: Rewording
    replaced: range
    ids: tuple[int, ...]


class Saving(NamedTuple):
    rewording: Rewording
    bits: float


class EditScorer:
    """Scores one sentence's candidates. `span` has its tokens and those of the next sentence."""

    def __init__(self, text: PreparedText, span: range) -> None:
        self._job = text.job
        self._ids = text.ids
        self._span = span
        self._prefix = _prefix_for(text, span)
        self._original_bits = np.zeros(len(span))  # `_score_original` fills it

    def worthwhile_savings(self, candidates: list[Candidate], sentence_length: int) -> list[Saving]:
        """Run the three rounds, and return the rewordings that save enough bits to suggest.

        `sentence_length`, in tokens, sets how many candidates go on to each later round.
        """
        short_count = SHORT_SCORINGS_PER_TOKEN * sentence_length + EXTRA_SHORT_SCORINGS
        full_count = sentence_length // TOKENS_PER_FULL_SCORING + 1

        estimates = self._estimate_savings(candidates)
        promising = _shortlist(candidates, estimates, short_count)
        short_savings = self._savings(promising, SHORT_LOOKAHEAD)
        finalists = _shortlist(promising, short_savings, full_count)
        full_savings = self._savings(finalists, lookahead=len(self._span))
        return [
            Saving(candidate.rewording, bits)
            for candidate, bits in zip(finalists, full_savings, strict=True)
            if bits >= candidate.rewording.min_bits_saved
        ]

    def _estimate_savings(self, candidates: list[Candidate]) -> list[float]:
        """Estimate the bits that each candidate would save, from one pass over the original span.

        That pass gives each candidate's first token its true cost. Every later token is assumed to
        cost `TYPICAL_TOKEN_BITS`.
        """
        edited_ids = [self._ids_with_lookahead(each, SHORT_LOOKAHEAD) for each in candidates]
        # Scoring the original span also tells what each candidate's first token would cost there.
        first_costs = self._score_original(
            positions=np.array([each.replaced.start - self._span.start for each in candidates]),
            substitute_ids=np.array([ids[0] for ids in edited_ids]),
        )
        estimates: list[float] = []
        for candidate, ids, first_cost in zip(candidates, edited_ids, first_costs, strict=True):
            later_cost = TYPICAL_TOKEN_BITS * (len(ids) - 1)
            estimates.append(self._old_bits(candidate, SHORT_LOOKAHEAD) - first_cost - later_cost)
        return estimates

    def _score_original(self, positions: np.ndarray, substitute_ids: np.ndarray) -> np.ndarray:
        """Score the span as it stands, and record its tokens' bits in `_original_bits`.

        Return the bits that each of `substitute_ids` would cost at its position in the span.
        """
        span = self._span
        substitute_bits = np.zeros(len(substitute_ids))
        ids = (*self._prefix, *self._ids[span.start : span.stop])
        # The index in the span of the next token to score. With no prefix, token 0 has no score.
        offset = 0 if self._prefix else 1
        request = Request.to_score(ids, len(self._prefix) + offset, alternatives=0, extra="logits")
        stream = self._job.submit(request)
        for stats in stream:
            step_bits = self._original_bits[offset : offset + stats.size]  # a view
            # The stream's last row is for a token past the span, and this slice cuts it off.
            step_bits[:] = -BITS_PER_NAT * stats.logprob[: len(step_bits)]
            # Find the positions that lie among this step's tokens, and their rows in it.
            is_in_step = (offset <= positions) & (positions < offset + stats.size)
            rows = positions[is_in_step] - offset
            # `stream.extra` has the logits, of [stats.size, vocabulary].
            logprobs = stream.extra.log_softmax(dim=1)[rows, substitute_ids[is_in_step]]
            substitute_bits[is_in_step] = -BITS_PER_NAT * logprobs.cpu().numpy()
            offset += stats.size
        return substitute_bits

    def _savings(self, candidates: list[Candidate], lookahead: int) -> list[float]:
        """Count the bits that each candidate saves, up to `lookahead` tokens after it."""

        def submit(candidate: Candidate) -> Stream:
            before = (*self._prefix, *self._ids[self._span.start : candidate.replaced.start])
            ids = (*before, *self._ids_with_lookahead(candidate, lookahead))
            return self._job.submit(Request.to_score(ids, len(before), alternatives=0))

        savings = []
        streams = started_ahead(map(submit, candidates))
        for candidate, stream in zip(candidates, streams, strict=True):
            stats = TokenStats.join(list(stream))
            logprobs = stats.logprob[:-1]  # drop the token that `to_score` samples after the text
            new_bits = -BITS_PER_NAT * float(logprobs.sum())
            savings.append(self._old_bits(candidate, lookahead) - new_bits)
        return savings

    def _ids_with_lookahead(self, candidate: Candidate, lookahead: int) -> tuple[int, ...]:
        """Return the candidate's ids, and up to `lookahead` of the text's ids after them."""
        start = candidate.replaced.stop
        stop = min(start + lookahead, self._span.stop)
        return (*candidate.ids, *self._ids[start:stop])

    def _old_bits(self, candidate: Candidate, lookahead: int) -> float:
        """Add up the original bits of the replaced tokens, and of `lookahead` tokens after them."""
        start = candidate.replaced.start - self._span.start
        stop = candidate.replaced.stop - self._span.start + lookahead
        return float(self._original_bits[start:stop].sum())


def _prefix_for(text: PreparedText, span: range) -> tuple[int, ...]:
    """Return the start token, and as many of the ids before the span as fit the window."""
    window = text.settings.window
    # A text that begins with its own start token has no context ids, and needs no second one.
    start_ids = text.start_ids if text.context_ids else []
    earlier_ids = text.context_ids[len(start_ids) :] + text.ids[: span.start]
    excess = len(start_ids) + len(earlier_ids) + len(span) + SPARE_TOKENS - window
    # Drop whole blocks, so that neighbouring sentences' prefixes start at the same token and can
    # share a KV cache.
    block = window // BLOCKS_PER_WINDOW
    dropped_count = max(math.ceil(excess / block) * block, 0)
    return (*start_ids, *earlier_ids[dropped_count:])


def _shortlist(
    candidates: list[Candidate], savings: Sequence[float], count: int
) -> list[Candidate]:
    """Return up to `count` candidates, those with the highest surplus first.

    A surplus is the bits that a candidate saves, minus its `min_bits_saved`. Candidates that fall
    short by more than `SLACK_BITS` are dropped, as the rest of the text is unlikely to make up for
    that. At most `MAX_OF_A_KIND` candidates are kept for each kind of edit in one place.
    """
    surpluses = [
        bits - candidate.rewording.min_bits_saved
        for candidate, bits in zip(candidates, savings, strict=True)
    ]
    best = []
    counts: Counter[tuple[int, str]] = Counter()
    for index in np.argsort(surpluses)[::-1]:
        rewording = candidates[index].rewording
        place_and_kind = rewording.start, rewording.kind
        counts[place_and_kind] += 1
        may_save_enough = surpluses[index] >= -SLACK_BITS
        if may_save_enough and counts[place_and_kind] <= MAX_OF_A_KIND:
            best.append(candidates[index])
    return best[:count]
