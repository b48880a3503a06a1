"""How often a model's likeliest choice is a test's right answer."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from inference.analyses.choices import RowChoices
from inference.analyses.statistics import Groups, share
from inference.records import Record


@dataclass(frozen=True, slots=True)
class ChoiceAccuracy(Record):
    """How often the right answer won. `low` and `high` bound the 95% Wilson interval."""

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
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by (right, chosen)
    question_hashes: set[int] = field(default_factory=set)
    total_coverage: float = 0.0


class ChoiceTally:
    """Counts right and wrong choices as rows come, overall and by a column.

    A row's own options are named by their letter, and other choices by their text.
    """

    def __init__(self, group: str | None = None) -> None:
        self._groups = Groups(group)
        # The key None is for all rows together, and comes first.
        self._counts = defaultdict[str | None, _Counts](_Counts, {None: _Counts()})

    def add(self, row: RowChoices) -> None:
        """Count a row, overall and in its group. A row with no right answer is skipped."""
        right, best = row.right, row.best
        if right is None or best is None:
            return
        outcome = (right.letter or right.text, best.letter or best.text)
        # A repeated question counts once in the confidence interval, whatever its choices' order.
        question_hash = hash((str(row.prompt), *sorted(choice.text for choice in row.choices)))
        for group in {None, self._groups.of(row)}:  # None stands for all rows together
            counts = self._counts[group]
            counts.outcomes[outcome] += 1
            counts.question_hashes.add(question_hash)
            counts.total_coverage += row.coverage or 0

    def accuracies(self) -> list[ChoiceAccuracy]:
        return [_accuracy(group, counts) for group, counts in self._counts.items()]


def _accuracy(group: str | None, counts: _Counts) -> ChoiceAccuracy:
    outcomes = counts.outcomes
    rows = outcomes.total()
    names = sorted({name for outcome in outcomes for name in outcome})
    correct = sum(outcomes[name, name] for name in names)
    confusions = {}
    for right in names:
        confusions[right] = {chosen: outcomes[right, chosen] for chosen in names}
    # A repeated question must not narrow the confidence interval.
    estimate = share(correct, rows, sample_size=len(counts.question_hashes))
    return ChoiceAccuracy(
        group=group,
        rows=rows,
        correct=correct,
        accuracy=estimate.value,
        low=estimate.low,
        high=estimate.high,
        coverage=counts.total_coverage / rows if rows else None,
        confusions=confusions,
    )
