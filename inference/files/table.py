"""What every kind of table is read as, and finding a column in one."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.files.ambiguity import Keywords
from inference.files.cell_values import folded

BATCH_ROWS = 256
Cells = dict[str, Sequence[Any]]  # by column


class Row(NamedTuple):
    number: int
    cells: dict[str, Any]
    error: str | None = None
    note: str | None = None
    cut: tuple[str, str] | None = None  # two cells that look like one text with a comma in it


class HeldRows(NamedTuple):
    """A whole table in memory, by column. Cells that are alike are one object."""

    numbers: list[int]
    cells: dict[str, list[Any]]
    unusual: dict[int, Row]  # by index: the rows that have an error, a note or a cut

    def row(self, index: int) -> Row:
        if index in self.unusual:
            return self.unusual[index]
        return Row(self.numbers[index], {name: own[index] for name, own in self.cells.items()})


@dataclass(frozen=True)
class Table:
    name: str
    numbered: dict[int, str]  # the columns' names, by where a spreadsheet has them
    row_count: int
    rows: Callable[[], Iterator[Row]]
    facts: tuple[str, ...] = ()  # how it was read, as clauses
    dialect: Keywords = field(default_factory=dict)  # the same, as options
    is_plain: bool = False  # plain text, as one row or a row for each line
    has_cells: bool = False  # people type into those, whereas JSON and Parquet hold data
    frame: Any = None  # the DataFrame that it is

    @property
    def columns(self) -> list[str]:
        return list(self.numbered.values())

    @property
    def delimiter(self) -> str:
        """Give the delimiter with which the table is written back."""
        return ";" if self.dialect.get("delimiter") == ";" else ","

    @cached_property
    def held(self) -> HeldRows:
        """Read the table into memory. Only a table of words needs that."""
        held = HeldRows([], {name: [] for name in self.columns}, {})
        for rows in self._batches():
            for index, row in enumerate(rows, len(held.numbers)):
                if row.error or row.note or row.cut:
                    held.unusual[index] = row
            held.numbers.extend([row.number for row in rows])
            for name, cells in self._by_column(rows).items():
                held.cells[name] += [sys.intern(c) if type(c) is str else c for c in cells]
        return held

    def valid_cells(self, may_hold: bool = False) -> Iterator[Cells]:
        """Yield the cells of the rows that have no error, many rows at a time."""
        if not may_hold:
            for rows in self._batches():
                yield self._by_column([row for row in rows if not row.error])
            return
        cells: Cells = dict(self.held.cells)
        if spoilt := {index for index, row in self.held.unusual.items() if row.error}:
            kept = [index for index in range(self.row_count) if index not in spoilt]
            cells = {name: [own[index] for index in kept] for name, own in cells.items()}
        yield cells

    def _batches(self) -> Iterator[list[Row]]:
        rows = self.rows()
        while batch := list(islice(rows, BATCH_ROWS)):
            yield batch

    def _by_column(self, rows: Sequence[Row]) -> Cells:
        every = [row.cells for row in rows]
        return {name: [cells.get(name) for cells in every] for name in self.columns}

    def read_as(self, fact: str | None, **dialect: Any) -> "Table":
        """Note something of how the table was read."""
        facts = (fact, *self.facts) if fact else self.facts
        return replace(self, facts=facts, dialect={**dialect, **self.dialect})

    def with_fields(self, names: Sequence[str]) -> "Table":
        """Make a column of each nested field among these names, such as "question.stem"."""
        paths = {name: self._path(name) for name in names}
        added = {name: path for name, path in paths.items() if path}
        if not added:
            return self

        def rows() -> Iterator[Row]:
            for row in self.rows():
                nested = {name: value_at(row.cells, path) for name, path in added.items()}
                yield row._replace(cells=row.cells | nested)

        numbered = self.numbered | dict(enumerate(added, max(self.numbered) + 1))
        return replace(self, numbered=numbered, rows=rows)

    def _path(self, name: str) -> list[str] | None:
        columns = {folded(each): each for each in self.columns}
        root, _, rest = name.partition(".")
        if self.has_cells or folded(name) in columns or not (rest and folded(root) in columns):
            return None
        path = [columns[folded(root)], *rest.split(".")]
        return path if any(value_at(row.cells, path) is not None for row in self.rows()) else None

    def column(self, wanted: str, setting: str) -> str:
        """Find a column by its name in any letter case, or else by its number."""
        found = [name for name in self.columns if folded(name) == folded(wanted)]
        if f"{wanted} (2)".casefold() in map(folded, self.columns):
            raise self.refusal(
                f"has several columns named {wanted!r}", f"give `{setting}` a number"
            )
        if found:
            return wanted if wanted in found else found[0]
        if wanted.isdecimal() and int(wanted[:9]) in self.numbered:
            return self.numbered[int(wanted[:9])]
        why = "nothing in column" if wanted.isdecimal() else "no column"
        raise self.refusal(f"has {why} {wanted!r:.60}", f"give `{setting}` one of them")

    def refusal(self, why: str, advice: str) -> InputError:
        names = ", ".join(f"{name!r:.40}" for name in self.columns[:20])
        more = ", …" if len(self.columns) > 20 else ""
        return InputError(f"{self.name} {why} (its columns are {names}{more}); {advice}.")


def value_at(value: Any, path: Sequence[str]) -> Any:
    """Follow keys and indices into nested JSON. Give None where the path ends early."""
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step[:9]) < len(value):
            value = value[int(step[:9])]
        else:
            return None
    return value
