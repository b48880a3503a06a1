"""What every kind of table is read as, and finding a column in one."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from inference.errors import InputError

SAMPLE_ROWS = 100
TEXT_NAMES = frozenset(
    noun + ending
    for noun in ("text", "sentence", "word", "region", "passage", "content")
    for ending in ("", "s")
)
# Two words, or a run of a script that has no spaces.
PROSE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{5}")


class Row(NamedTuple):
    number: int
    cells: dict[str, Any]
    error: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    row_count: int
    rows: Callable[[], Iterator[Row]]
    notes: tuple[str, ...] = ()

    def with_note(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def column(self, wanted: str, flag: str) -> str:
        """By its name in any case, else by its number."""
        found = [name for name in self.columns if folded(name) == folded(wanted)]
        if f"{wanted} (2)".casefold() in map(folded, self.columns):
            raise self.refusal(f"has several columns named {wanted!r}", f"give {flag} a number")
        if found:
            return wanted if wanted in found else found[0]
        if wanted in map(str, range(1, len(self.columns) + 1)):
            return self.columns[int(wanted) - 1]
        raise self.refusal(f"has no column {wanted!r:.60}", f"give {flag} one of them")

    def obvious_text_column(self, without: Sequence[str | None] = ()) -> str | None:
        """The one that is named like a text, or else the only one that holds prose."""
        free = [name for name in self.columns if name not in without]
        found = [name for name in free if folded(name).removesuffix(" (2)") in TEXT_NAMES]
        if not found:
            sample = list(islice(self.rows(), SAMPLE_ROWS))
            found = [name for name in free if _is_prose([row.cells.get(name) for row in sample])]
        return found[0] if len(found) == 1 else None

    def refusal(self, why: str, advice: str) -> InputError:
        names = ", ".join(f"{name!r:.40}" for name in self.columns[:20])
        more = ", …" if len(self.columns) > 20 else ""
        return InputError(f"{self.name} {why} (its columns are {names}{more}); {advice}.")


def folded(name: str) -> str:
    return name.strip().casefold()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_prose(cells: list[Any]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    prose = [cell for cell in filled if isinstance(cell, str) and PROSE.search(cell[:200])]
    return 2 * len(prose) > len(filled)
