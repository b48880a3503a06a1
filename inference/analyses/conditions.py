"""Each group's mean with its interval, by region where the rows are regions.

A condition is one model, group and region. An item is one stimulus, named by the row's item column
or else identified by its text. Each item counts once in a condition's mean.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, NamedTuple

from inference.analyses import statistics
from inference.analyses.worst import checked_measure
from inference.errors import InputError
from inference.files.cell_values import normalized_cell, number_in
from inference.files.layout import column_names
from inference.records import Origin, Record, names_of
from inference.results.captions import method_captions
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row
from inference.results.scores import Scores


@dataclass(frozen=True, slots=True)
class GroupMean(Record):
    """One group's mean. `low` and `high` bound the 95% interval, and are None for a single item."""

    label: str
    group: str | None
    region: str | None
    measure: str
    items: int
    rows: int
    mean: float | None
    low: float | None
    high: float | None
    model: str
    method: str


@dataclass(frozen=True, kw_only=True)
class Conditions(Result):
    """The mean of one measure for each model, group and region."""

    COLUMNS: ClassVar = {"group": names_of(GroupMean)}
    SHARED_COLUMNS: ClassVar = []

    means: tuple[GroupMean, ...]

    @property
    def origin(self) -> Origin:
        """An empty origin, as the means come from many input rows."""
        return Origin()

    def own_cells(self, unit: str) -> list[Row]:
        return [mean.to_dict() for mean in self.means]

    def shared_cells(self) -> Row:
        """Return no cells common to all rows, as each mean has its own model and group."""
        return {}


class _Condition(NamedTuple):
    """The model, group and region whose rows are averaged together."""

    model_identity: ModelIdentity
    group: str | None
    region: str | None


class MeanTally:
    """Collects the measures of scores as they come, for the mean of each condition.

    Rows that repeat a text count once, and so does each item.
    """

    def __init__(self, group: str | None = None, by: str | None = None) -> None:
        """`group` is the column whose values name the groups. `by` is the measure to average."""
        self._groups = statistics.Groups(group)
        self._requested_measure = checked_measure(Scores, by) if by else None
        # The measures by condition, by item, and by the text's hash, so that repeats count once.
        self._measures = defaultdict[_Condition, dict[str | int, dict[int, Row]]](dict)
        self._row_counts: Counter[_Condition] = Counter()
        self._method_captions: dict[ModelIdentity, str] = {}
        self._has_targets = False  # a target is a part of a longer text, such as a region

    def add(self, scores: Scores, rows: int = 1) -> None:
        """Record one text's measures. `rows` is how many identical input rows share them."""
        if scores.error or not scores.summary.scored_tokens:
            return
        condition = _Condition(ModelIdentity.of(scores), self._groups.of(scores), scores.region)
        # `scores.text` may be only one region of the item's whole text.
        whole_text_hash = hash((scores.item_text or scores.text, str(scores.context)))
        item = _item_of(scores) or whole_text_hash  # a row need not name its item
        text_key = hash((whole_text_hash, scores.text))  # so that a repeated text counts once
        if self._requested_measure:
            names = [self._requested_measure]
        else:  # the default depends on all the rows, so keep each measure that it could be
            names = ["surprisal", "bits", "bits_per_token"]
        (measures,) = scores.measured(unit="text")
        measures_by_text = self._measures[condition].setdefault(item, {})
        measures_by_text[text_key] = {name: measures.get(name) for name in names}
        self._row_counts[condition] += rows
        self._method_captions.setdefault(
            condition.model_identity, " · ".join(method_captions(scores))
        )
        # A target is a part of a longer text. Its default measure is a total, not a mean per token.
        self._has_targets |= scores.is_target

    def conditions(self) -> Conditions:
        """Return each condition's mean over its items, with its confidence interval."""
        labels = labels_of(self._method_captions)
        measure = self._chosen_measure()
        means = []
        for condition in self._sorted_conditions():
            item_means = self._item_means(condition, measure)
            if not item_means:
                continue
            estimate = statistics.mean(item_means)
            group_mean = GroupMean(
                label=labels[condition.model_identity],
                group=condition.group,
                region=condition.region,
                measure=measure,
                items=len(item_means),
                rows=self._row_counts[condition],
                mean=estimate.value,
                low=estimate.low,
                high=estimate.high,
                model=condition.model_identity.model,
                method=self._method_captions[condition.model_identity],
            )
            means.append(group_mean)
        return Conditions(means=tuple(means))

    def _item_means(self, condition: _Condition, measure: str) -> list[float]:
        """Return each item's mean over its distinct texts, skipping values that are not finite."""
        means = []
        for measures_by_text in self._measures[condition].values():
            values = [measures[measure] for measures in measures_by_text.values()]
            finite = [value for value in values if value is not None and math.isfinite(value)]
            if finite:
                means.append(fmean(finite))
        return means

    def _chosen_measure(self) -> str:
        """Return the measure to average: the user's choice, or else a default.

        Whole texts use bits per token. Targets, such as regions, use their surprisal corrected for
        word boundaries. If any row lacks that, all use plain bits, as means must not mix the two.
        """
        if self._requested_measure:
            return self._requested_measure
        if not self._has_targets:
            return "bits_per_token"
        for by_item in self._measures.values():
            for measures_by_text in by_item.values():
                if any(measures["surprisal"] is None for measures in measures_by_text.values()):
                    return "bits"
        return "surprisal"

    def _sorted_conditions(self) -> list[_Condition]:
        """List the conditions by model and group, in the order in which those first appeared.

        A group's regions are sorted only if all are numbers. A mix such as 1, 2, "spillover" keeps
        the file's order.
        """
        by_group: dict[tuple[ModelIdentity, str | None], list[_Condition]] = {}
        for condition in self._measures:
            by_group.setdefault((condition.model_identity, condition.group), []).append(condition)
        ordered = []
        for conditions in by_group.values():
            if all(number_in(condition.region) is not None for condition in conditions):
                conditions.sort(key=lambda condition: number_in(condition.region) or 0)
            ordered += conditions
        return ordered


def _item_of(origin: Origin) -> str:
    """Return the name of a row's item, or "" if the row has none.

    The name is the cell in the first item column that is not also the group column.
    """
    row = origin.row or {}
    if origin.file_spec is None:  # results from before 0.3.0 do not record their item column
        columns = column_names.named(row, column_names.ITEM)
    else:
        columns = origin.file_spec.get("item_column", [])
    return next(
        (normalized_cell(row.get(name)) for name in columns if name != origin.group_column), ""
    )


def conditions(
    results: Iterable[Scores], group: str | None = None, by: str | None = None
) -> Conditions:
    """Return each model's mean of the measure `by`, for each value of the column `group`.

    By default that is the column by which the rows were grouped when they were scored.
    """
    tally = MeanTally(group, by)
    for scores in results:
        if not isinstance(scores, Scores):
            raise InputError("Give the scores of texts; for pairs or choices, use accuracy.")
        tally.add(scores)
    return tally.conditions()
