"""Minimal pairs: which of two sentences a model prefers, and how often it is the right one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from inference.analysis import Analysis, found_by, one_by_one
from inference.errors import InputError
from inference.files.cells import folded
from inference.files.entries import Entry
from inference.job import Job
from inference.records import Record
from inference.results.scores import Pair, Scores
from inference.scoring.many import score_entries
from inference.settings import ScoreOptions

CONFIDENCE = 0.95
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
    """The entries alternate between a row's good sentence and its bad one. `count` is of rows."""
    return one_by_one(_pair_up(found_by(score_entries(job, entries, 2 * count, options))), count)


def _pair_up(scored: Iterator[Scores]) -> Iterator[Pair]:
    for good, bad in zip(scored, scored, strict=True):
        if good.summary.bits is None or bad.summary.bits is None:
            error = good.error or bad.error or "A sentence has no token that is scored."
            yield Pair(preferred=None, margin=None, error=error, good=good, bad=bad)
            continue
        margin = bad.summary.bits - good.summary.bits
        is_tie = good.text == bad.text or not abs(margin) >= TIE_BITS
        preferred: Any = "tie" if is_tie else "good" if margin > 0 else "bad"
        yield Pair(preferred=preferred, margin=margin, error=None, good=good, bad=bad)


class Tally:
    """Counts pairs as they come, overall and by a column. One with an error does not count."""

    def __init__(self, group: str | None = None) -> None:
        self._group = group
        self._counts: defaultdict[str | None, Counter[str]] = defaultdict(
            Counter, {None: Counter()}
        )

    def add(self, pair: Pair) -> None:
        if pair.preferred:
            column = pair.good.group_column if self._group is None else self._group
            for group in {None, self._group_of(pair.good.row or {}, column) if column else None}:
                self._counts[group][pair.preferred] += 1

    def _group_of(self, row: dict[str, Any], column: str) -> str:
        for name, cell in row.items():
            if folded(name) == folded(column):
                return cell.strip() if isinstance(cell, str) else json.dumps(cell)
        raise InputError(f"The pairs have no column {column!r}; give the group by its name.")

    def accuracies(self) -> list[Accuracy]:
        return [_accuracy(group, counts) for group, counts in self._counts.items()]


def accuracy(pairs: Iterable[Pair], group: str | None = None) -> list[Accuracy]:
    """The accuracy over all pairs, then for each value of the column `group`.

    By default that is the column by which the pairs were grouped when they were scored.
    """
    tally = Tally(group)
    for pair in pairs:
        tally.add(pair)
    return tally.accuracies()


def _accuracy(group: str | None, counts: Counter[str]) -> Accuracy:
    from scipy.stats import binomtest  # slow to import

    total, correct = counts.total(), counts["good"]
    if not total:
        return Accuracy(group, 0, 0, 0, None, None, None)
    low, high = binomtest(correct, total).proportion_ci(CONFIDENCE, method="wilson")
    return Accuracy(group, total, correct, counts["tie"], correct / total, float(low), float(high))
