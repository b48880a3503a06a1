"""How often a model's likeliest choice is a test's right answer."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from inference.analyses.choices import RowChoices
from inference.analyses.statistics import Groups, share
from inference.records import Record


@dataclass(frozen=True, slots=True)
class ChoiceAccuracy(Record):
    """`low` and `high` bound the 95% Wilson interval."""

    group: str | None  # None for all rows together
    rows: int
    correct: int
    accuracy: float | None
    low: float | None
    high: float | None
    coverage: float | None  # its mean over the rows
    confusions: dict[str, dict[str, int]]  # by the right answer, how often each choice was taken


@dataclass
class _Counts:
    taken: Counter[tuple[str, str]] = field(default_factory=Counter)
    items: set[int] = field(default_factory=set)
    coverage: float = 0.0


class AccuracyTally:
    """Counts rows as they come. A row's own options go by letter, and others by their text."""

    def __init__(self, group: str | None = None) -> None:
        self._groups = Groups(group)
        self._counts = defaultdict[str | None, _Counts](_Counts, {None: _Counts()})

    def add(self, row: RowChoices) -> None:
        if row.right and row.best:
            right, taken = (each.letter or each.text for each in (row.right, row.best))
            item = hash((str(row.prompt), *sorted(each.text for each in row.choices)))
            for group in {None, self._groups.of(row)}:
                counts = self._counts[group]
                counts.taken[right, taken] += 1
                counts.items.add(item)
                counts.coverage += row.coverage or 0

    def accuracies(self) -> list[ChoiceAccuracy]:
        return [_accuracy(group, counts) for group, counts in self._counts.items()]


def _accuracy(group: str | None, counts: _Counts) -> ChoiceAccuracy:
    taken, rows = counts.taken, counts.taken.total()
    names = sorted({name for pair in taken for name in pair})
    correct = sum(taken[name, name] for name in names)
    confusions = {right: {chosen: taken[right, chosen] for chosen in names} for right in names}
    estimate = share(correct, rows, len(counts.items))
    coverage = counts.coverage / rows if rows else None
    return ChoiceAccuracy(group, rows, correct, *estimate, coverage, confusions)
