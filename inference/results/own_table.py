"""The user's own rows and column names, with a few measures added."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.results.captions import context_caption, method_captions
from inference.results.export_layout import ExportLayout, input_cells
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result, Row, prefix_clashing
from inference.results.table_writer import Rows, Table

GENERAL_MEASURES = ("error", "notes", "file", "row_number", "method")  # every result has these
MODEL_INDEPENDENT = ("word_number", "word", "file", "row_number")  # one column serves all models


class _ColumnSet(NamedTuple):
    """A model and a version of the text, which together get their own set of measure columns.

    A version is one of several input columns that each hold a wording of the row's text.
    """

    model: ModelIdentity
    version: str | None  # its column's name, or None if each row has only one text


class _InputPlace(NamedTuple):
    """Where a row of the table comes from in the input."""

    file: str | None
    row_number: int | None
    cells: str  # their `repr`, as a cell may not be hashable
    word_number: int | None


class _RowKey(NamedTuple):
    """What results must have in common to share a row."""

    input_place: _InputPlace
    word: str | None
    occurrence: int  # from 1; it tells apart identical input rows


class _JoinedRow(NamedTuple):
    cells: list[Any]  # of the input
    measures: dict[_ColumnSet, Row]


class _JoinedResults:
    """Joins into one row the results of several models, or text versions, for the same input."""

    def __init__(self) -> None:
        self.row_by_key: dict[_RowKey, _JoinedRow] = {}
        self.column_sets: dict[_ColumnSet, None] = {}  # an ordered set
        # How often each input row has been seen, so that identical rows stay separate.
        self._occurrences: Counter[tuple[_ColumnSet, _InputPlace]] = Counter()

    def add(self, result: Result, rows: Iterable[tuple[list[Any], Row]]) -> None:
        """Store a result's rows, each given as (the input's cells, the measures).

        Each model gets its own set of measure columns for each version of the text.
        """
        origin = result.origin
        column_set = _ColumnSet(ModelIdentity.of(result), origin.version)
        self.column_sets[column_set] = None  # add it to the ordered set
        for cells, measures in rows:
            word_number = measures.get("word_number")
            hashable_cells = repr(cells)
            input_place = _InputPlace(origin.file, origin.row_number, hashable_cells, word_number)
            # Identical input rows must stay separate, so number the repeats in each column set.
            self._occurrences[column_set, input_place] += 1
            occurrence = self._occurrences[column_set, input_place]
            key = _RowKey(input_place, measures.get("word"), occurrence)
            joined_row = self.row_by_key.setdefault(key, _JoinedRow(cells, {}))
            joined_row.measures[column_set] = measures

    def column_suffixes(self) -> dict[_ColumnSet, str]:
        """Return the suffix that tells each set of measure columns from the others.

        A suffix names the text's version, the model or both: "active", "gpt2" or "active_gpt2".
        """
        labels = labels_of(column_set.model for column_set in self.column_sets)
        has_several_models = len(labels) > 1
        suffixes = {}
        for column_set in self.column_sets:
            model_label = labels[column_set.model]
            if not column_set.version:  # each row has only one text
                suffixes[column_set] = model_label
            elif has_several_models:
                suffixes[column_set] = "_".join(filter(None, [column_set.version, model_label]))
            else:
                suffixes[column_set] = column_set.version
        return suffixes


def parse_measures(measures: str | Sequence[str]) -> list[str]:
    """Split measures that are separated by commas or spaces into their names, each once."""
    text = measures if isinstance(measures, str) else ",".join(measures)
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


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
        all_inputs_use_semicolons = set(layout.delimiters) == {";"}
        self._delimiter = ";" if all_inputs_use_semicolons else ","
        self._joined = _JoinedResults()

    def row_by_row(self) -> Table:
        """Return a table that gives each result its own rows, so results can be streamed out."""

        def rows_of(result: Result) -> Iterator[list[Any]]:
            return ([*cells, *measures.values()] for cells, measures in self._rows(result))

        # A repeated text is scored once. Record which columns come from the input, so that the
        # writer can fill them from each repeat's own row.
        input_name_by_index = dict(enumerate(self._input_columns))
        row_number_index = None
        if "row_number" in self._added_columns:
            row_number_index = len(self._input_columns) + self._added_columns.index("row_number")
        table = self._table(self._added_columns, rows_of)
        return table._replace(
            input_name_by_index=input_name_by_index, row_number_index=row_number_index
        )

    def add(self, result: Result) -> None:
        """Store a result's measures under their input row, for `side_by_side` to return later."""
        self._joined.add(result, self._rows(result))

    def side_by_side(self) -> tuple[Table, list[list[Any]]]:
        """Return the table of all the results given to `add`, and its rows.

        Each model on each version of the text gets its own set of measure columns. Their names end
        in the set's suffix, as in "surprisal_gpt2".
        """
        columns: list[tuple[str, _ColumnSet | None]] = []  # None for a column that all sets share
        for name in self._added_columns:
            if name in MODEL_INDEPENDENT:
                columns.append((name, None))
            else:
                columns += [(name, column_set) for column_set in self._joined.column_sets]
        rows = []
        for cells, measures_by_set in self._joined.row_by_key.values():
            any_set = next(iter(measures_by_set))  # it fills the shared columns
            row = list(cells)
            for name, column_set in columns:
                measures = measures_by_set.get(column_set or any_set, {})
                row.append(measures.get(name))
            rows.append(row)
        suffixes = self._joined.column_suffixes()
        names = [
            f"{name}_{suffixes[column_set]}" if column_set else name for name, column_set in columns
        ]
        # The rows are already built, so the table passes each one through unchanged.
        table = self._table(names, rows_of=lambda row: [row])
        return table, rows

    def row_numbers(self, results: Sequence[Result]) -> list[int | None]:
        """Return, for each output row, the number of the input row that it came from."""
        if self._joined.row_by_key:  # `add` has merged these results into shared rows
            return [key.input_place.row_number for key in self._joined.row_by_key]
        return [result.origin.row_number for result in results for _ in self._rows(result)]

    def _table(self, added_columns: Sequence[str], rows_of: Callable[[Any], Rows]) -> Table:
        added_columns = prefix_clashing(self._input_columns, added_columns, "scored_")
        columns = [*self._input_columns, *added_columns]
        return Table(columns, rows_of, is_users_own=True, delimiter=self._delimiter)

    def _rows(self, result: Result) -> Iterator[tuple[list[Any], Row]]:
        """Yield the input's cells and the added measures for each of a result's rows."""
        first_text = result.text_results[0]  # all of a result's texts come from the same input row
        cells = input_cells(first_text)
        shared = {**result.shared_cells(), "method": _method_cell(result)}
        unit_measures = [] if result.fault else list(result.measured(self._unit))
        for measures in unit_measures or [{}]:  # a result without numbers still gets a row
            values = shared | measures
            # A text scored without `completions` has None here. A failed text lacks the key, and
            # must not raise this error.
            lacks_completions = "completions" in values and values["completions"] is None
            if lacks_completions and "completions" in self._added_columns:
                raise InputError(
                    f"There are no completions yet; score with `completions={self._unit!r}`."
                )
            input_row = list(map(cells.get, self._input_columns))
            yield input_row, {name: values.get(name) for name in self._added_columns}


def _columns_to_add(layout: ExportLayout, measures: str | Sequence[str], unit: str) -> list[str]:
    """Check the unit and the measures, and return the columns that follow the input's own."""
    result_class = layout.kind
    if unit not in result_class.MEASURES:
        raise InputError("Your own table has a row for each text, pair or word; choose one.")
    available = [*result_class.MEASURES[unit], *GENERAL_MEASURES]
    names = parse_measures(measures)
    for name in names:
        if name not in available:
            raise InputError(f"There is no measure {name!r:.40}; use {', '.join(available)}.")
    word_columns = ["word_number", "word"] if unit == "word" else []
    measure_columns = names or _default_measures(layout, unit)
    return list(dict.fromkeys([*word_columns, *measure_columns]))


def _default_measures(layout: ExportLayout, unit: str) -> list[str]:
    """Return the measures to add when the user names none."""
    result_class = layout.kind
    # A first token's entropy and rank are worth a column only if each row has its own context.
    # When each row is a word, its own context is the words before it.
    rows_have_own_context = unit == "word" or layout.rows_have_own_context
    names = list(result_class.usual_measures(rows_have_own_context))
    if layout.has_ifd and "ifd" in result_class.MEASURES[unit]:
        names.append("ifd")  # instruction-following difficulty
    names.append("error")
    file_count = len(layout.delimiters)  # it has one for each file
    if file_count > 1:
        names.append("file")
    names.append("method")
    return names


def _method_cell(result: Result) -> str:
    """Describe the context, model and settings. Two texts that differ in them get "A against B"."""
    methods = []
    for scored in result.text_results:
        phrases = filter(None, [context_caption(scored), *method_captions(scored)])
        methods.append(" · ".join(phrases))
    return " against ".join(dict.fromkeys(methods))
