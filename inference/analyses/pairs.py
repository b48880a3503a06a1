"""Minimal pairs: which of two sentences a model prefers, and how often it is the right one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from inference.analyses.statistics import Groups, share
from inference.analysis import Analysis, as_analysis, parts_of
from inference.files.entry import Entry
from inference.job import Job
from inference.records import Record
from inference.results.scores import Pair, Scores
from inference.scoring.per_entry import score_entries
from inference.settings import ScoreOptions

TIE_BITS = 1e-4  # one text, scored twice in different batches, can differ by nearly this much


@dataclass(frozen=True, slots=True)
class Accuracy(Record):
    """How often the good sentence won. `low` and `high` bound the 95% Wilson interval."""

    group: str | None  # None for all pairs together
    pairs: int
    correct: int
    ties: int
    accuracy: float | None
    low: float | None
    high: float | None


def score_pairs(
    job: Job, entries: Iterable[Entry], count: int, options: ScoreOptions
) -> Analysis[Pair, None]:
    """Score `count` pairs. The entries alternate between a row's good sentence and its bad one."""
    # Unwrap the analysis into a plain iterator of scores, and wrap the pairs as an analysis again.
    sentence_scores = parts_of(score_entries(job, entries, 2 * count, options))
    return as_analysis(_pair_up(sentence_scores), total=count)


def _pair_up(sentences: Iterator[Scores]) -> Iterator[Pair]:
    for good, bad in zip(sentences, sentences, strict=True):  # two at a time
        yield _judge_pair(good, bad)


def _judge_pair(good: Scores, bad: Scores) -> Pair:
    """Return the pair with its verdict: the model prefers the sentence with fewer bits."""
    if good.summary.bits is None or bad.summary.bits is None:
        error = good.error or bad.error or "A sentence has no token that is scored."
        return Pair(preferred=None, margin=None, error=error, good=good, bad=bad)
    margin = bad.summary.bits - good.summary.bits  # NaN if both are impossible
    preferred: Literal["good", "bad", "tie"]
    if good.text == bad.text or math.isnan(margin) or abs(margin) < TIE_BITS:
        preferred = "tie"
    elif margin > 0:
        preferred = "good"
    else:
        preferred = "bad"
    return Pair(preferred=preferred, margin=margin, error=None, good=good, bad=bad)


class PairTally:
    """Counts pairs as they come, overall and by group. A pair with an error is skipped."""

    def __init__(self, group: str | None = None) -> None:
        self._groups = Groups(group)
        # The key None is for all pairs together, and comes first.
        self._counts = defaultdict[str | None, Counter[str]](Counter, {None: Counter()})
        self._pair_hashes = defaultdict[str | None, set[int]](set)

    def add(self, pair: Pair) -> None:
        """Count a pair's verdict, overall and in its group."""
        if pair.preferred is None:  # the pair has an error
            return
        # A repeated pair counts once in the confidence interval.
        pair_hash = hash((pair.good.text, pair.bad.text, str(pair.good.context)))
        for group in {None, self._groups.of(pair.good)}:  # None stands for all pairs together
            self._counts[group][pair.preferred] += 1
            self._pair_hashes[group].add(pair_hash)

    def accuracies(self) -> list[Accuracy]:
        return [self._accuracy(group) for group in self._counts]

    def _accuracy(self, group: str | None) -> Accuracy:
        counts = self._counts[group]
        # A repeated pair must not narrow the confidence interval.
        estimate = share(counts["good"], counts.total(), sample_size=len(self._pair_hashes[group]))
        return Accuracy(
            group=group,
            pairs=counts.total(),
            correct=counts["good"],
            ties=counts["tie"],
            accuracy=estimate.value,
            low=estimate.low,
            high=estimate.high,
        )
