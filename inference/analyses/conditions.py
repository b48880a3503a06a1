"""Each group's mean with its interval, by region where the rows are regions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from inference.analyses import statistics
from inference.analyses.worst import checked_measure
from inference.errors import InputError
from inference.files.cell_values import key_of, number_in
from inference.files.layout import column_names
from inference.records import Origin, Record, names_of
from inference.results.captions import method_of
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row
from inference.results.scores import Scores


@dataclass(frozen=True, slots=True)
class GroupMean(Record):
    """`low` and `high` bound the 95% interval. They are None for a single item."""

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
    COLUMNS: ClassVar = {"group": names_of(GroupMean)}
    SHARED_COLUMNS: ClassVar = []

    means: tuple[GroupMean, ...]

    @property
    def origin(self) -> Origin:
        return Origin()

    def own_cells(self, unit: str) -> list[Row]:
        return [each.to_dict() for each in self.means]

    def shared_cells(self) -> Row:
        return {}


class _Place(NamedTuple):
    scorer: ModelIdentity
    group: str | None
    region: str | None


class Means:
    """Takes scores as they come. Rows that repeat a text count once, and so does each item."""

    def __init__(self, group: str | None = None, by: str | None = None) -> None:
        self._groups, self._by = statistics.Groups(group), by and checked_measure(Scores, by)
        # By item, and then by what was read.
        self._measured = defaultdict[_Place, dict[Any, dict[int, Row]]](dict)
        self._rows: Counter[_Place] = Counter()
        self._methods: dict[ModelIdentity, str] = {}
        self._has_regions = False

    def add(self, scores: Scores, rows: int = 1) -> None:
        """Add the scores that so many rows have."""
        if scores.error or not scores.summary.scored_tokens:
            return
        place = _Place(ModelIdentity.of(scores), self._groups.of(scores), scores.region)
        whole = hash((scores.item_text or scores.text, str(scores.context)))
        item = _item_of(scores) or whole
        wanted = [self._by] if self._by else ["surprisal", "bits", "bits_per_token"]
        (measured,) = scores.measured("text")
        texts = self._measured[place].setdefault(item, {})
        texts[hash((whole, scores.text))] = {name: measured.get(name) for name in wanted}
        self._rows[place] += rows
        self._methods.setdefault(place.scorer, " · ".join(method_of(scores)))
        self._has_regions |= scores.is_target

    def conditions(self) -> Conditions:
        labels, measure, means = labels_of(self._methods), self._measure(), []
        for place in self._in_order():
            own = (
                [row[measure] for row in each.values()] for each in self._measured[place].values()
            )
            known = (
                [each for each in values if each is not None and math.isfinite(each)]
                for values in own
            )
            if items := [fmean(values) for values in known if values]:
                about = labels[place.scorer], place.group, place.region, measure
                mean, low, high = statistics.mean(items)
                how = place.scorer.model, self._methods[place.scorer]
                counts = len(items), self._rows[place]
                means.append(GroupMean(*about, *counts, mean, low, high, *how))
        return Conditions(means=tuple(means))

    def _measure(self) -> str:
        """If a model cannot correct its words, plain bits stand for all, as means must not mix."""
        if self._by or not self._has_regions:
            return self._by or "bits_per_token"
        rows = (
            r for items in self._measured.values() for own in items.values() for r in own.values()
        )
        return "bits" if any(row["surprisal"] is None for row in rows) else "surprisal"

    def _in_order(self) -> list[_Place]:
        """Numbered regions are sorted, and all else keeps the order in which it came."""
        places = list(self._measured)
        firsts = {each[:2]: n for n, each in reversed([*enumerate(places)])}
        return sorted(places, key=lambda each: (firsts[each[:2]], number_in(each.region) or 0))


def _item_of(origin: Origin) -> str:
    """Give the row's cell in the first item column that is not the group."""
    row = origin.row or {}
    if origin.file_spec is None:  # results from before 0.3.0 do not record their item column
        columns = column_names.named(row, column_names.ITEM)
    else:
        columns = origin.file_spec.get("item_column", [])
    return next((key_of(row.get(name)) for name in columns if name != origin.group_column), "")


def conditions(
    results: Iterable[Scores], group: str | None = None, by: str | None = None
) -> Conditions:
    """Give each model's mean of the measure `by`, for each value of the column `group`.

    By default that is the column by which the rows were grouped when they were scored.
    """
    means = Means(group, by)
    for scores in results:
        if not isinstance(scores, Scores):
            raise InputError("Give the scores of texts; for pairs or choices, use accuracy.")
        means.add(scores)
    return means.conditions()
