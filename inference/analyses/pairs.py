"""Minimal pairs: which of two sentences a model prefers, and how often it is the right one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from inference.analyses.statistics import Groups, share
from inference.analysis import Analysis, from_parts, parts_of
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
    """The entries alternate between a row's good sentence and its bad one. `count` is of rows."""
    return from_parts(_pair_up(parts_of(score_entries(job, entries, 2 * count, options))), count)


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
        self._groups = Groups(group)
        self._counts = defaultdict[str | None, Counter[str]](Counter, {None: Counter()})
        self._items = defaultdict[str | None, set[int]](set)

    def add(self, pair: Pair) -> None:
        if pair.preferred:
            for group in {None, self._groups.of(pair.good)}:
                self._counts[group][pair.preferred] += 1
                self._items[group].add(
                    hash((pair.good.text, pair.bad.text, str(pair.good.context)))
                )

    def accuracies(self) -> list[Accuracy]:
        return [
            Accuracy(
                group,
                n.total(),
                n["good"],
                n["tie"],
                *share(n["good"], n.total(), len(self._items[group])),
            )
            for group, n in self._counts.items()
        ]
