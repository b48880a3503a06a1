"""Summaries of many results: accuracies for pairs and tests, and means for groups of texts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from inference.analyses.choice_accuracy import ChoiceAccuracy, ChoiceTally
from inference.analyses.choices import RowChoices
from inference.analyses.conditions import Conditions, MeanTally
from inference.analyses.pairs import Accuracy, PairTally
from inference.errors import InputError
from inference.records import Origin, Records
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row
from inference.results.scores import Pair, Scores


class _ModelTally(NamedTuple):
    tally: Any  # a `PairTally` or a `ChoiceTally`, as the model's first result requires
    model_cells: Row  # the model's name, and how it was run


class Overview:
    """A running summary of results. It takes them as they come, and holds none of them."""

    def __init__(self, by: str | None = None, counts_ungrouped: bool = False) -> None:
        """Average the measure `by`. With `counts_ungrouped`, include scores that have no group."""
        self._means = MeanTally(by=by)
        self._counts_ungrouped = counts_ungrouped
        self._tallies: dict[ModelIdentity, _ModelTally] = {}

    def add(self, result: Result, rows: int = 1) -> None:
        """Count a result. For scores, `rows` is how many identical input rows share them."""
        if isinstance(result, Scores):
            if result.group_column or self._counts_ungrouped:
                self._means.add(result, rows)
        elif _has_right_answer(result):
            model = ModelIdentity.of(result)
            if model not in self._tallies:
                self._tallies[model] = _ModelTally(_tally_for(result), _model_cells(result))
            self._tallies[model].tally.add(result)

    def tally_each(
        self, results: Iterable[Result], rows_like: Callable[[Origin], int] = lambda _: 1
    ) -> Iterator[Result]:
        """Add each result to the summary, and yield it unchanged.

        `rows_like` tells how many identical input rows share the result with a given origin.
        """
        for result in results:
            self.add(result, rows_like(result.origin))
            yield result

    @property
    def conditions(self) -> Conditions:
        return self._means.conditions()

    @property
    def accuracies(self) -> list[Row]:
        """A row for each model and group."""
        labels = labels_of(self._tallies)
        rows = []
        for model, (tally, model_cells) in self._tallies.items():
            for group_accuracy in tally.accuracies():
                rows.append({**group_accuracy.to_dict(), **model_cells, "label": labels[model]})
        return rows

    @property
    def rows(self) -> list[Row]:
        """The accuracies if there are any, and else the means."""
        return self.accuracies or self.conditions.own_cells("group")


def _has_right_answer(result: Result) -> bool:
    if isinstance(result, RowChoices):
        return result.right is not None
    return isinstance(result, Pair)


def _model_cells(result: Result) -> Row:
    """Return the model, the settings, and the context if all rows share it."""
    text_results = result.text_results
    first = text_results[0]
    # Each text takes one cell of the row, so any further cell that was read is a context.
    context_is_from_row = len(first.cells_read) > len(text_results)
    shared_context = "" if context_is_from_row else first.context
    return {"model": first.model, **first.settings.to_dict(), "context": shared_context}


def _tally_for(result: Result, group: str | None = None) -> ChoiceTally | PairTally:
    if isinstance(result, RowChoices):
        return ChoiceTally(group)
    if isinstance(result, Pair):
        return PairTally(group)
    raise InputError("Only pairs and choices have an accuracy; see `score_pairs`.")


def accuracy(
    results: Iterable[Pair] | Iterable[RowChoices], group: str | None = None
) -> list[Accuracy] | list[ChoiceAccuracy]:
    """Return the accuracy over all of one model's pairs or choices, and then for each group.

    `group` names a column. By default it is the one that grouped the rows when they were scored.
    """
    tally: Any = None  # the first result decides its class
    models: set[ModelIdentity] = set()
    for result in results:
        models.add(ModelIdentity.of(result))
        if len(models) > 1:
            raise InputError("These results are of several models; give one model's at a time.")
        if tally is None:
            tally = _tally_for(result, group)
        tally.add(result)
    if tally is None:  # there were no results, which gives one accuracy of zero pairs
        tally = PairTally()
    return Records(tally.accuracies())
