"""The user's own rows and column names, with a few measures added."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.results.captions import context_of, method_of
from inference.results.export_layout import ExportLayout, input_cells
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row, apart_from
from inference.results.table_writer import Table

OF_ROWS = ("error", "notes", "file", "row_number", "method")
OF_NO_MODEL = ("word_number", "word", "file", "row_number")


class Side(NamedTuple):
    """What sets apart the results that stand side by side in one row."""

    scorer: ModelIdentity
    version: str | None


def listed(measures: str | Sequence[str]) -> list[str]:
    typed = measures if isinstance(measures, str) else ",".join(measures)
    return typed.lower().replace(",", " ").split()


class OwnTable:
    """A measure that is named like one of the user's columns becomes `scored_NAME`."""

    def __init__(
        self, layout: ExportLayout, measures: str | Sequence[str], unit: str | None
    ) -> None:
        self._unit, kind = unit or "text", layout.kind
        if self._unit not in kind.MEASURES:
            raise InputError("Your own table has a row for each text, pair or word; choose one.")
        known = [*kind.MEASURES[self._unit], *OF_ROWS]
        if unknown := [name for name in listed(measures) if name not in known]:
            raise InputError(f"There is no measure {unknown[0]!r:.40}; use {', '.join(known)}.")
        usual = [
            *kind.usual_measures(self._unit == "word" or layout.has_continuations),
            *(["ifd"] if layout.has_ifd and "ifd" in known else []),
            *("error", *(["file"] if layout.delimiters[1:] else []), "method"),
        ]
        words = ["word_number", "word"] if self._unit == "word" else []
        self._added = list(dict.fromkeys([*words, *(listed(measures) or usual)]))
        self._theirs = layout.own or ["text"]
        self._delimiter = ";" if {*layout.delimiters} == {";"} else ","
        self._joined: dict[Any, tuple[list[Any], dict[Side, Row]]] = {}
        self._repeats: Counter[Any] = Counter()
        self._sides: dict[Side, None] = {}

    def row_by_row(self) -> Table:
        """Give the table for results that each have a row of their own."""

        def rows_of(result: Result) -> Iterator[list[Any]]:
            return ([*cells, *row.values()] for cells, row in self._rows(result))

        copied: dict[int, str | None] = dict(enumerate(self._theirs))
        if "row_number" in self._added:
            copied[len(self._theirs) + self._added.index("row_number")] = None
        return self._table(self._added, rows_of)._replace(copied=copied)

    def add(self, result: Result) -> None:
        """Keep a result's measures, to stand beside those of other models or versions."""
        side = Side(ModelIdentity.of(result), result.origin.version)
        self._sides[side] = None
        for cells, row in self._rows(result):
            place = (
                result.origin.file,
                result.origin.row_number,
                repr(cells),
                row.get("word_number"),
            )
            self._repeats[side, place] += 1
            key = place, row.get("word"), self._repeats[side, place]
            self._joined.setdefault(key, (cells, {}))[1][side] = row

    def side_by_side(self) -> tuple[Table, list[list[Any]]]:
        """Give the table of all that was added, and its rows.

        Its columns are named `MEASURE_VERSION_LABEL`, by the parts that differ.
        """
        labels = labels_of(side.scorer for side in self._sides)
        endings = {}
        for side in self._sides:
            parts = [
                side.version,
                labels[side.scorer] if len(labels) > 1 or not side.version else None,
            ]
            endings[side] = "_".join(filter(None, parts))
        columns = [
            (name, side)
            for name in self._added
            for side in ([None] if name in OF_NO_MODEL else self._sides)
        ]
        rows = [
            [
                *cells,
                *(found.get(side or next(iter(found)), {}).get(name) for name, side in columns),
            ]
            for cells, found in self._joined.values()
        ]
        names = [f"{name}_{endings[side]}" if side else name for name, side in columns]
        return self._table(names, lambda row: [row]), rows

    def row_numbers(self, results: Sequence[Result]) -> list[int | None]:
        """Give the input's row for each row of the table of these results."""
        if self._joined:
            return [place[1] for place, _, _ in self._joined]
        return [result.origin.row_number for result in results for _ in self._rows(result)]

    def _table(self, added: Sequence[str], rows_of: Any) -> Table:
        columns = [*self._theirs, *apart_from(self._theirs, added, "scored_")]
        return Table(columns, rows_of, True, self._delimiter)

    def _rows(self, result: Result) -> Iterator[tuple[list[Any], Row]]:
        first = result.sides[0]
        methods = (filter(None, [context_of(side), *method_of(side)]) for side in result.sides)
        method = " against ".join(dict.fromkeys(map(" · ".join, methods)))
        cells, shared = input_cells(first), {**result.shared_cells(), "method": method}
        for measured in (not result.fault and list(result.measured(self._unit))) or [{}]:
            own = shared | measured
            if "completions" in self._added and own.get("completions", "") is None:
                raise InputError(
                    f"There are no completions yet; score with `completions={self._unit!r}`."
                )
            yield [*map(cells.get, self._theirs)], {name: own.get(name) for name in self._added}
