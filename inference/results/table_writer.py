"""The one writer of tables: as a DataFrame, or as text that a spreadsheet opens but never runs."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from inference.files.items import Repeats
from inference.files.table import InMemoryRows

if TYPE_CHECKING:
    import pandas

ROWS_AT_ONCE = 1000
LONGEST_NUMBER = 400  # characters; `NUMBER` is slow to fail on a longer cell
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠].", re.DOTALL)  # a sign alone is only a word
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
Rows = Iterable[Iterable[Any]]


class Table(NamedTuple):
    """A table's columns, and how results become its rows.

    Text that a spreadsheet would run as a formula is guarded by an apostrophe in front. Our own
    tables also guard text that starts with an apostrophe, so that removing one always undoes the
    guard, and quote all text, so that no program trims a token's space. The user's own table does
    neither of those two, as its cells must still match their other files.
    """

    columns: Sequence[str]
    rows_of: Callable[[Any], Rows]  # it takes a result
    is_users_own: bool = False
    delimiter: str = ","
    # The columns that are copied from the input, as {index in this table: name in the input}.
    input_name_by_index: Mapping[int, str] = {}
    row_number_index: int | None = None  # of the column that holds the input's row number

    def head(self) -> str:
        """Return the CSV's header line."""
        return self._csv_text([self.columns])

    def part(self, result: Any) -> str:
        """Return the CSV's lines for one result."""
        return self._csv_text(self.rows_of(result))

    def to_csv(self, results: Iterable[Any]) -> str:
        return self.head() + "".join(map(self.part, results))

    def with_repeats(self, results: Iterable[Any], repeats: Repeats) -> Iterator[str]:
        """Yield the CSV lines for all rows of an input whose repeated rows were scored only once.

        `results` has one result for each distinct row. A row that repeats another gets that row's
        cells, except in the columns that are copied from the input. The work goes column by column,
        as that is much faster for a large table.
        """
        rows_by_result = [self._formatted_rows(result) for result in results]
        copied_columns = self._copied_columns(repeats.rows)
        for start in range(0, len(repeats.result_indices), ROWS_AT_ONCE):
            result_indices = repeats.result_indices[start : start + ROWS_AT_ONCE]
            rows_by_input = [rows_by_result[result_index] for result_index in result_indices]
            rows = list(chain.from_iterable(rows_by_input))
            # For each output row, the index of its input row. An input row may give several.
            input_indices = [
                input_index
                for input_index, own_rows in enumerate(rows_by_input, start)
                for _ in own_rows
            ]
            # Transpose to columns, swap in the input's own, and transpose back to lines.
            columns: list[Sequence[str]] = list(zip(*rows, strict=True))
            for column_index, cells in copied_columns.items():
                columns[column_index] = list(map(cells.__getitem__, input_indices))
            lines = map(self.delimiter.join, zip(*columns, strict=True))
            yield "\n".join(lines) + "\n"

    def _formatted_rows(self, result: object) -> list[list[str]]:
        return [list(map(self._formatted_cell, row)) for row in self.rows_of(result)]

    def _copied_columns(self, input_rows: InMemoryRows) -> dict[int, list[str]]:
        """Return the CSV cells of each column that comes from the input, by the column's index."""
        columns = {
            index: self._formatted_column(input_rows.cells[name])
            for index, name in self.input_name_by_index.items()
        }
        if self.row_number_index is not None:
            columns[self.row_number_index] = self._formatted_column(input_rows.row_numbers)
        return columns

    def _formatted_column(self, cells: Sequence[object]) -> list[str]:
        """Format a column for the CSV. Most cells repeat, so each object is formatted only once."""
        object_ids = list(map(id, cells))
        distinct = dict(zip(object_ids, cells, strict=True))
        formatted = {object_id: self._formatted_cell(cell) for object_id, cell in distinct.items()}
        return list(map(formatted.__getitem__, object_ids))

    def _formatted_cell(self, cell: object) -> str:
        if type(cell) is int:  # a shortcut: it needs no quotes and no guard
            return str(cell)
        # Alone in its row, an empty cell would be quoted, so it is written beside a dummy.
        return self._csv_text([[cell, 0]]).removesuffix(f"{self.delimiter}0\n")

    def to_dataframe(self, results: Iterable[Any]) -> "pandas.DataFrame":
        import pandas  # slow to import

        rows = [row for result in results for row in self.rows_of(result)]
        return pandas.DataFrame(rows, columns=list(self.columns))

    def _csv_text(self, rows: Rows) -> str:
        lines: list[str] = []
        file = SimpleNamespace(write=lines.append)  # so that each row is one item of `lines`
        # Our tables quote all text, so that no program trims a token's space. The user's own table
        # is quoted only where it must be, so that it still matches their other files.
        quoting: Any = csv.QUOTE_MINIMAL if self.is_users_own else csv.QUOTE_NONNUMERIC
        # Older Pythons quote a cell with \r or \n only if that character is in `lineterminator`.
        # So each row is written with \r\n, which is then changed to \n.
        writer = csv.writer(file, delimiter=self.delimiter, quoting=quoting, lineterminator="\r\n")
        writer.writerows(map(self._guarded, row) for row in rows)
        return "".join(line.removesuffix("\r\n") + "\n" for line in lines)

    def _guarded(self, cell: object) -> object:
        """Return a cell in a form that is safe for a spreadsheet: "=A1" becomes "'=A1".

        Booleans and containers become JSON, and a table with semicolons gets decimal commas.
        """
        if isinstance(cell, bool | dict | list | tuple):
            return json.dumps(cell, ensure_ascii=False)
        if isinstance(cell, float) and self.delimiter == ";":  # a point would group thousands
            return str(cell).replace(".", ",")
        if not isinstance(cell, str):
            return cell
        # A signed number such as "-1.5" starts like a formula, but is safe.
        is_formula = FORMULA.match(cell) and not _is_number(cell)
        # Our tables double a leading apostrophe, so that removing one always restores the text.
        # The user's own table does not, as its cells must match their other files.
        needs_second_apostrophe = cell.startswith("'") and not self.is_users_own
        return f"'{cell}" if is_formula or needs_second_apostrophe else cell


def _is_number(cell: str) -> bool:
    return len(cell) <= LONGEST_NUMBER and NUMBER.fullmatch(cell) is not None
