"""The user's own rows and column names, with a few measures added."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.results.captions import context_of, method_of
from inference.results.export_layout import ExportLayout, input_cells
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row, prefix_clashing
from inference.results.table_writer import Rows, Table

GENERAL_MEASURES = ("error", "notes", "file", "row_number", "method")  # every result has these
MODEL_INDEPENDENT = ("word_number", "word", "file", "row_number")  # one column serves all models


class Side(NamedTuple):
    """A model and a version of the text. Each side gets its own measure columns in a row.

    A version is one of several input columns that each hold a wording of the row's text.
    """

    model: ModelIdentity
    version: str | None


class _Position(NamedTuple):
    """Where a row of the table comes from in the input."""

    file: str | None
    row_number: int | None
    cells: str  # their `repr`, as a cell may not be hashable
    word_number: int | None


class _RowKey(NamedTuple):
    """What results must have in common to share a row."""

    position: _Position
    word: str | None
    occurrence: int  # counts the times that one side has had this position


class _JoinedRow(NamedTuple):
    cells: list[Any]  # of the input
    measures: dict[Side, Row]


def parse_measures(measures: str | Sequence[str]) -> list[str]:
    """Split measures that are separated by commas or spaces into their names."""
    text = measures if isinstance(measures, str) else ",".join(measures)
    return text.lower().replace(",", " ").split()


class OwnTable:
    """The input's table, with a column added for each measure.

    A measure that is named like one of the user's columns becomes `scored_NAME`.
    """

    def __init__(
        self, layout: ExportLayout, measures: str | Sequence[str], unit: str | None
    ) -> None:
        self._unit = unit or "text"
        self._added_columns = _columns_to_add(layout, measures, self._unit)
        self._input_columns = layout.input_columns or ["text"]
        self._delimiter = ";" if set(layout.delimiters) == {";"} else ","
        # `add` fills these, for a table whose results stand side by side.
        self._joined_rows: dict[_RowKey, _JoinedRow] = {}
        self._occurrences: Counter[tuple[Side, _Position]] = Counter()
        self._sides: dict[Side, None] = {}  # an ordered set

    def row_by_row(self) -> Table:
        """Return the table for one model and one version, which is written result by result."""

        def rows_of(result: Result) -> Iterator[list[Any]]:
            return ([*cells, *measures.values()] for cells, measures in self._rows(result))

        # A row that reuses another's result still takes these columns from the input. Each index
        # maps to the input's name for the column, or to None for the row number.
        copied: dict[int, str | None] = dict(enumerate(self._input_columns))
        if "row_number" in self._added_columns:
            row_number_index = len(self._input_columns) + self._added_columns.index("row_number")
            copied[row_number_index] = None
        return self._table(self._added_columns, rows_of)._replace(copied=copied)

    def add(self, result: Result) -> None:
        """Store a result's measures for `side_by_side`, under the input row they belong to."""
        origin = result.origin
        side = Side(ModelIdentity.of(result), origin.version)
        self._sides[side] = None
        for cells, measures in self._rows(result):
            word_number = measures.get("word_number")
            position = _Position(origin.file, origin.row_number, repr(cells), word_number)
            # Identical inputs keep separate rows: each side's nth joins the other sides' nth.
            self._occurrences[side, position] += 1
            key = _RowKey(position, measures.get("word"), self._occurrences[side, position])
            joined_row = self._joined_rows.setdefault(key, _JoinedRow(cells, {}))
            joined_row.measures[side] = measures

    def side_by_side(self) -> tuple[Table, list[list[Any]]]:
        """Return the table of all the results given to `add`, and its rows.

        Each measure has a column for each side, named `MEASURE_VERSION_LABEL`, where the label is
        the model's. `_column_suffixes` says which parts are left out.
        """
        columns: list[tuple[str, Side | None]] = []
        for name in self._added_columns:
            if name in MODEL_INDEPENDENT:
                columns.append((name, None))
            else:
                columns += [(name, side) for side in self._sides]
        rows = []
        for cells, by_side in self._joined_rows.values():
            # A column without a side is the same for all of them, so any one can fill it.
            any_side = next(iter(by_side))
            values = [by_side.get(side or any_side, {}).get(name) for name, side in columns]
            rows.append([*cells, *values])
        suffixes = self._column_suffixes()
        names = [f"{name}_{suffixes[side]}" if side else name for name, side in columns]
        return self._table(names, rows_of=lambda row: [row]), rows  # its "results" are these rows

    def _column_suffixes(self) -> dict[Side, str]:
        """Name each side by its version and its model's label.

        The label is left out if there is only one model and the side has a version.
        """
        labels = labels_of(side.model for side in self._sides)
        suffixes = {}
        for side in self._sides:
            parts = [side.version]
            if len(labels) > 1 or not side.version:
                parts.append(labels[side.model])
            suffixes[side] = "_".join(filter(None, parts))
        return suffixes

    def row_numbers(self, results: Sequence[Result]) -> list[int | None]:
        """Return the input's row number for each row of the table of these results."""
        if self._joined_rows:  # the results stand side by side, so several share a row
            return [key.position.row_number for key in self._joined_rows]
        return [result.origin.row_number for result in results for _ in self._rows(result)]

    def _table(self, added_columns: Sequence[str], rows_of: Callable[[Any], Rows]) -> Table:
        added_columns = prefix_clashing(self._input_columns, added_columns, "scored_")
        columns = [*self._input_columns, *added_columns]
        return Table(columns, rows_of, is_users_own=True, delimiter=self._delimiter)

    def _rows(self, result: Result) -> Iterator[tuple[list[Any], Row]]:
        """Yield the input's cells and the added measures for each of a result's rows."""
        cells = input_cells(result.sides[0])
        shared = {**result.shared_cells(), "method": _method_cell(result)}
        unit_measures = [] if result.fault else list(result.measured(self._unit))
        for measures in unit_measures or [{}]:  # a result without numbers still gets a row
            values = shared | measures
            # None means that completions were not computed. A failed row has no such key at all.
            lacks_completions = "completions" in values and values["completions"] is None
            if lacks_completions and "completions" in self._added_columns:
                raise InputError(
                    f"There are no completions yet; score with `completions={self._unit!r}`."
                )
            input_row = list(map(cells.get, self._input_columns))
            yield input_row, {name: values.get(name) for name in self._added_columns}


def _columns_to_add(layout: ExportLayout, measures: str | Sequence[str], unit: str) -> list[str]:
    """Check the unit and the measures, and return the columns that follow the input's own."""
    kind = layout.kind
    if unit not in kind.MEASURES:
        raise InputError("Your own table has a row for each text, pair or word; choose one.")
    available = [*kind.MEASURES[unit], *GENERAL_MEASURES]
    names = parse_measures(measures)
    for name in names:
        if name not in available:
            raise InputError(f"There is no measure {name!r:.40}; use {', '.join(available)}.")
    word_columns = ["word_number", "word"] if unit == "word" else []
    measure_columns = names or _default_measures(layout, unit)
    return list(dict.fromkeys([*word_columns, *measure_columns]))


def _default_measures(layout: ExportLayout, unit: str) -> list[str]:
    """Return the measures to add when the user names none."""
    kind = layout.kind
    rows_continue_a_text = unit == "word" or layout.has_continuations
    names = list(kind.usual_measures(rows_continue_a_text))
    if layout.has_ifd and "ifd" in kind.MEASURES[unit]:
        names.append("ifd")
    names.append("error")
    file_count = len(layout.delimiters)  # it has one for each file
    if file_count > 1:
        names.append("file")
    names.append("method")
    return names


def _method_cell(result: Result) -> str:
    """Describe the context, model and settings. Two texts that differ in them get "A against B"."""
    methods = []
    for side in result.sides:
        phrases = filter(None, [context_of(side), *method_of(side)])
        methods.append(" · ".join(phrases))
    return " against ".join(dict.fromkeys(methods))
