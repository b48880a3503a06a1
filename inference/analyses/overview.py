"""What many results come to: accuracies for pairs and tests, and means for groups of texts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from inference.analyses.choice_accuracy import AccuracyTally, ChoiceAccuracy
from inference.analyses.choices import RowChoices
from inference.analyses.conditions import Conditions, Means
from inference.analyses.pairs import Accuracy, Tally
from inference.errors import InputError
from inference.records import Origin, Records
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row
from inference.results.scores import Pair, Scores


class Overview:
    """It takes results as they come, and holds none of them."""

    def __init__(self, by: str | None = None, counts_ungrouped: bool = False) -> None:
        self._means, self._counts_ungrouped = Means(by=by), counts_ungrouped
        self._counters: dict[ModelIdentity, tuple[Any, Row]] = {}  # each with how its model was run

    def add(self, result: Result, rows: int = 1) -> None:
        if isinstance(result, Scores) and (result.group_column or self._counts_ungrouped):
            self._means.add(result, rows)
        elif isinstance(result, Pair) or (isinstance(result, RowChoices) and result.right):
            if (scorer := ModelIdentity.of(result)) not in self._counters:
                first = result.sides[0]
                shared = "" if len(first.cells_read) > len(result.sides) else first.context
                method = {"model": first.model, **first.settings.to_dict(), "context": shared}
                self._counters[scorer] = _counter_for(result), method
            self._counters[scorer][0].add(result)

    def passing(
        self, results: Iterable[Result], rows_like: Callable[[Origin], int] = lambda _: 1
    ) -> Iterator[Result]:
        """`rows_like` counts the rows that a result stands for."""
        for result in results:
            self.add(result, rows_like(result.origin))
            yield result

    @property
    def conditions(self) -> Conditions:
        return self._means.conditions()

    @property
    def accuracies(self) -> list[Row]:
        labels = labels_of(self._counters)
        return [
            {**each.to_dict(), **method, "label": labels[scorer]}
            for scorer, (counter, method) in self._counters.items()
            for each in counter.accuracies()
        ]

    @property
    def rows(self) -> list[Row]:
        return self.accuracies or self.conditions.own_cells("group")


def _counter_for(result: Result, group: str | None = None) -> Any:
    return AccuracyTally(group) if isinstance(result, RowChoices) else Tally(group)


def accuracy(
    results: Iterable[Pair] | Iterable[RowChoices], group: str | None = None
) -> list[Accuracy] | list[ChoiceAccuracy]:
    """The accuracy over all of one model's pairs or choices, then for each value of a column.

    By default the `group` is the column by which the rows were grouped when they were scored.
    """
    counter, scorers = None, set[ModelIdentity]()
    for result in results:
        if len(scorers := scorers | {ModelIdentity.of(result)}) > 1:
            raise InputError("These results are of several models; give one model's at a time.")
        (counter := counter or _counter_for(result, group)).add(result)
    return Records((counter or Tally()).accuracies())
