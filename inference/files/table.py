"""The `Table` that every file format is read into, and looking up its columns."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from inference.errors import InputError
from inference.files.ambiguity import Keywords
from inference.files.cell_values import folded, matching_names, parse_index

if TYPE_CHECKING:
    import pandas

BATCH_ROWS = 256
MAX_LISTED_COLUMNS = 20  # in a message
Cells = dict[str, Sequence[object]]  # by column


class CommaSplit(NamedTuple):
    """Two columns whose cells look like one text that was split at its own comma."""

    cut_column: str  # holds the text up to the comma
    spill_column: str  # holds the rest


class Row(NamedTuple):
    number: int  # as a spreadsheet or an editor shows it
    cells: dict[str, Any]
    error: str | None = None
    note: str | None = None
    comma_split: CommaSplit | None = None  # where an unquoted comma seems to have cut a cell in two


class InMemoryRows(NamedTuple):
    """A whole table in memory, by column. Strings are interned, so equal ones are one object."""

    row_numbers: list[int]
    cells: dict[str, list[object]]
    flagged_rows: dict[int, Row]  # by index: the rows that have an error, a note or a comma split

    def row(self, index: int) -> Row:
        if index in self.flagged_rows:  # stored whole, to keep its error, note or comma split
            return self.flagged_rows[index]
        return Row(
            self.row_numbers[index], {name: cells[index] for name, cells in self.cells.items()}
        )


@dataclass(frozen=True)
class Table:
    """A file's rows of cells, which are read again from the file on every pass."""

    name: str
    names_by_number: dict[int, str]  # the columns' names, by where a spreadsheet has them
    row_count: int
    rows: Callable[[], Iterator[Row]]
    facts: tuple[str, ...] = ()  # how it was read, such as "the header is row 2"
    dialect: Keywords = field(default_factory=dict)  # the same, as options
    is_plain_text: bool = False  # as one row, or a row for each line
    is_sheet_or_csv: bool = False  # people type into a sheet or a CSV, unlike JSON or Parquet
    frame: "pandas.DataFrame | None" = None  # the DataFrame that the table came from, if any
    repeated_names: frozenset[str] = frozenset()  # that several columns have in the header, folded

    @property
    def columns(self) -> list[str]:
        return list(self.names_by_number.values())

    @property
    def delimiter(self) -> str:
        """The delimiter for a CSV of this table's results.

        Only a semicolon is kept, because it marks a spreadsheet that uses decimal commas.
        """
        return ";" if self.dialect.get("delimiter") == ";" else ","

    @cached_property
    def rows_in_memory(self) -> InMemoryRows:
        """The whole table, read into memory by column. Only a table of words needs that."""
        table = InMemoryRows(
            row_numbers=[], cells={name: [] for name in self.columns}, flagged_rows={}
        )
        for rows in self._batches():
            for index, row in enumerate(rows, len(table.row_numbers)):
                has_more_than_cells = row.error or row.note or row.comma_split
                if has_more_than_cells:  # the columns hold only cells, so keep the whole row too
                    table.flagged_rows[index] = row
            table.row_numbers.extend([row.number for row in rows])
            for name, cells in self._by_column(rows).items():
                table.cells[name] += _interned(cells)
        return table

    def valid_cells(self, in_memory: bool = False) -> Iterator[Cells]:
        """Yield the cells of the rows without an error: in batches, or all at once `in_memory`."""
        if in_memory:
            yield self._valid_cells_in_memory()
            return
        for rows in self._batches():
            yield self._by_column([row for row in rows if not row.error])

    def _valid_cells_in_memory(self) -> Cells:
        table = self.rows_in_memory
        invalid = {index for index, row in table.flagged_rows.items() if row.error}
        if not invalid:
            return dict(table.cells)
        valid = [index for index in range(self.row_count) if index not in invalid]
        return {name: [cells[index] for index in valid] for name, cells in table.cells.items()}

    def _batches(self) -> Iterator[list[Row]]:
        rows = self.rows()
        while batch := list(islice(rows, BATCH_ROWS)):
            yield batch

    def _by_column(self, rows: Sequence[Row]) -> Cells:
        by_row = [row.cells for row in rows]
        return {name: [cells.get(name) for cells in by_row] for name in self.columns}

    def with_dialect(self, fact: str | None = None, **dialect: object) -> "Table":
        """Return a copy that records how the file was parsed, such as `delimiter="tab"`.

        `fact` says the same in words, for the report to the user. An option that is already
        recorded keeps its value.
        """
        facts = (fact, *self.facts) if fact else self.facts
        return replace(self, facts=facts, dialect={**dialect, **self.dialect})

    def with_fields(self, names: Sequence[str]) -> "Table":
        """Return the table with a column for each nested field in `names`, like "question.stem"."""
        paths = {}
        for name in names:
            if path := self._path_to_field(name):
                paths[name] = path
        if not paths:
            return self

        def rows() -> Iterator[Row]:
            for row in self.rows():
                nested = {name: value_at(row.cells, path) for name, path in paths.items()}
                yield row._replace(cells=row.cells | nested)

        new_columns = dict(enumerate(paths, start=max(self.names_by_number) + 1))
        return replace(self, names_by_number=self.names_by_number | new_columns, rows=rows)

    def _path_to_field(self, name: str) -> list[str] | None:
        """Return the keys that lead to a nested field, or None if no row has such a field."""
        if self.is_sheet_or_csv:
            return None  # it has no nested fields
        columns = {folded(column): column for column in self.columns}
        if folded(name) in columns:
            return None  # a column with this very name wins
        root, _, rest = name.partition(".")
        if not rest or folded(root) not in columns:
            return None
        path = [columns[folded(root)], *rest.split(".")]
        return path if any(value_at(row.cells, path) is not None for row in self.rows()) else None

    def column(self, wanted: str, setting: str) -> str:
        """Find a column by its name in any letter case, or else by its number.

        A refusal names the `setting` that asked for it.
        """
        if folded(wanted) in self.repeated_names:
            raise self.refusal(
                f"has several columns named {wanted!r}", f"give `{setting}` a number"
            )
        if matches := matching_names(self.columns, wanted):
            return matches[0]
        if wanted.isdecimal():
            number = parse_index(wanted)
            if number in self.names_by_number:
                return self.names_by_number[number]
        why = "nothing in column" if wanted.isdecimal() else "no column"
        raise self.refusal(f"has {why} {wanted!r:.60}", f"give `{setting}` one of them")

    def refusal(self, why: str, advice: str) -> InputError:
        """Make an error that lists the table's columns."""
        names = ", ".join(f"{name!r:.40}" for name in self.columns[:MAX_LISTED_COLUMNS])
        more = ", …" if len(self.columns) > MAX_LISTED_COLUMNS else ""
        return InputError(f"{self.name} {why} (its columns are {names}{more}); {advice}.")


def _interned(cells: Sequence[object]) -> list[object]:
    """Return the cells with equal strings made one object, and any other cell as it is."""
    # `sys.intern` refuses subclasses of `str`, so the test is of the exact type.
    return [sys.intern(cell) if type(cell) is str else cell for cell in cells]


def value_at(value: object, path: Sequence[str]) -> object:
    """Follow keys and indices into nested JSON. Return None where the path ends early."""
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and parse_index(step) < len(value):
            value = value[parse_index(step)]
        else:
            return None
    return value
