"""The one writer of tables: as a DataFrame, or as text that a spreadsheet opens but never runs."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠].", re.DOTALL)  # a sign alone is only a word
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
Rows = Iterable[Iterable[Any]]


class Table(NamedTuple):
    """Our own tables quote text, so that no reader trims a token's space.

    They also guard a cell that starts with an apostrophe, so that removing one undoes the guard in
    every cell. The user's own table does neither, as its cells must still match their other files.
    """

    columns: Sequence[str]
    rows_of: Callable[[Any], Rows]  # it takes a result
    is_users_own: bool = False
    delimiter: str = ","

    def head(self) -> str:
        return self._text([self.columns])

    def part(self, result: Any) -> str:
        return self._text(self.rows_of(result))

    def to_csv(self, results: Iterable[Any]) -> str:
        return self.head() + "".join(map(self.part, results))

    def to_dataframe(self, results: Iterable[Any]) -> Any:
        import pandas  # slow to import

        rows = [row for result in results for row in self.rows_of(result)]
        return pandas.DataFrame(rows, columns=list(self.columns))

    def _text(self, rows: Rows) -> str:
        text = io.StringIO()
        quoting: Any = csv.QUOTE_MINIMAL if self.is_users_own else csv.QUOTE_NONNUMERIC
        writer = csv.writer(text, delimiter=self.delimiter, quoting=quoting, lineterminator="\n")
        writer.writerows(map(self._guarded, row) for row in rows)
        return text.getvalue()

    def _guarded(self, cell: Any) -> Any:
        if isinstance(cell, bool | dict | list | tuple):
            return json.dumps(cell, ensure_ascii=False)
        if isinstance(cell, float) and self.delimiter == ";":  # a point would group thousands
            return str(cell).replace(".", ",")
        if not isinstance(cell, str):
            return cell
        is_formula = FORMULA.match(cell) and not NUMBER.fullmatch(cell[:400])
        looks_guarded = cell.startswith("'") and not self.is_users_own
        return f"'{cell}" if is_formula or looks_guarded else cell
