"""The one writer of tables: as a DataFrame, or as text that a spreadsheet opens but never runs."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from inference.files.items import Repeats
from inference.files.table import HeldRows

ROWS_AT_ONCE = 1000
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
    copied: Mapping[
        int, str | None
    ] = {}  # by index: the input's column, or None for its row number

    def head(self) -> str:
        return self._text([self.columns])

    def part(self, result: Any) -> str:
        return self._text(self.rows_of(result))

    def to_csv(self, results: Iterable[Any]) -> str:
        return self.head() + "".join(map(self.part, results))

    def with_repeats(self, results: Iterable[Any], repeats: Repeats) -> Iterator[str]:
        """Write every row of a table of words, given the results of those that repeat no other."""
        own = [[[*map(self._cell, row)] for row in self.rows_of(each)] for each in results]
        copied = {place: self._column(repeats.rows, name) for place, name in self.copied.items()}
        for start in range(0, len(repeats.sources), ROWS_AT_ONCE):
            sources = repeats.sources[start : start + ROWS_AT_ONCE]
            indices = [n for n, source in enumerate(sources, start) for _ in own[source]]
            columns: list[Any] = list(zip(*(row for n in sources for row in own[n]), strict=True))
            for place, cells in copied.items():
                columns[place] = list(map(cells.__getitem__, indices))
            yield "\n".join(map(self.delimiter.join, zip(*columns, strict=True))) + "\n"

    def _column(self, rows: HeldRows, name: str | None) -> list[str]:
        """Write the cells of one of the input's columns, most of which are the same few objects."""
        cells = rows.numbers if name is None else rows.cells[name]
        ids = list(map(id, cells))
        distinct = dict(zip(ids, cells, strict=True))
        written = {key: self._cell(cell) for key, cell in distinct.items()}
        return list(map(written.__getitem__, ids))

    def _cell(self, cell: Any) -> str:
        if type(cell) is int:
            return str(cell)
        # Alone in its row, an empty cell would be quoted.
        return self._text([[cell, 0]]).removesuffix(f"{self.delimiter}0\n")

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
