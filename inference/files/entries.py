"""Entries: the rows of files, each with its text picked out and ready to be scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from inference.errors import InputError
from inference.files.file import BINARY, DAMAGED
from inference.files.table import Row, Table, is_blank


@dataclass(frozen=True, eq=False)
class Item:
    """A text that several rows make up. A region that follows anything starts with the joiner."""

    name: str
    regions: list[str]
    context: Any


@dataclass(frozen=True)
class Entry:
    text: str
    context: Any = ""
    file: str | None = None
    number: int | None = None
    row: dict[str, Any] | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    item: Item | None = None
    region: int = 0


@dataclass(frozen=True)
class Columns:
    """Which of a table's columns are read. The others are carried into the results."""

    table: Table
    texts: Sequence[str]
    context: str | None = None
    lead: str = ""  # goes before a text that has a context
    is_plain: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if len({*self.texts, self.context}) <= len(self.texts):
            raise InputError("One column is named for two uses; choose different ones.")

    @property
    def row_count(self) -> int:
        return self.table.row_count

    @property
    def carried(self) -> list[str]:
        return [name for name in self.table.columns if name not in (*self.texts, self.context)]

    def entries(self, context: Any) -> Iterator[Entry]:
        """For each row, an entry for each of the text columns. `context` is for those without."""
        carried = self.carried
        for row in self.table.rows():
            cells = None if self.is_plain else {n: row.cells.get(n) for n in carried}
            own = row.cells.get(self.context) if self.context else context
            own = "" if is_blank(own) else own
            for column in self.texts:
                text = row.cells.get(column)
                yield Entry(
                    self.lead * bool(own) + text if isinstance(text, str) else "",
                    own,
                    self.table.name,
                    row.number or None,
                    cells,
                    row.error or _fault(row, column),
                    (row.note,) if row.note else (),
                )


def _fault(row: Row, column: str) -> str | None:
    text = row.cells.get(column)
    if is_blank(text):
        return f"Its {column!r} is empty."
    if not isinstance(text, str):
        return f"Its {column!r} is not text, but {text!r:.40}."
    if DAMAGED.search(text) or BINARY.search(text):
        return f"Its {column!r} holds bytes that are not text; check the file's encoding."
    return None
