"""What every kind of table is read as, and finding a column in one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from inference.errors import InputError
from inference.files.cells import PREFERRED, SIDE_NAMES, TEXT_NAMES, Shape, folded, usual_shape

SAMPLE_ROWS = 100
FOLLOWING_NAMES = ("target", "continuation", "completion", "suffix")


class Row(NamedTuple):
    number: int
    cells: dict[str, Any]
    error: str | None = None
    note: str | None = None
    cut: tuple[str, str] | None = None  # two cells that look like one text with a comma in it


@dataclass(frozen=True)
class Table:
    name: str
    numbered: dict[int, str]  # the columns' names, by where a spreadsheet has them
    row_count: int
    rows: Callable[[], Iterator[Row]]
    facts: tuple[str, ...] = ()  # how it was read, as clauses
    is_plain: bool = False  # plain text, as one row or a row for each line
    has_cells: bool = False  # people type into those, whereas JSON and Parquet hold data
    delimiter: str = ","  # for writing it back

    @property
    def columns(self) -> list[str]:
        return list(self.numbered.values())

    @cached_property
    def sample(self) -> list[Row]:
        return list(islice(self.rows(), SAMPLE_ROWS))

    def shape(self, column: str) -> Shape:
        return usual_shape(row.cells.get(column) for row in self.sample)

    def cells(self, column: str) -> list[str]:
        """Give the column's first cells, as text."""
        cells = (row.cells.get(column) for row in self.sample if not row.error)
        return ["" if cell is None else str(cell).strip() for cell in cells]

    def with_fact(self, fact: str) -> "Table":
        return replace(self, facts=(fact, *self.facts))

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

    def obvious_text_column(
        self, without: Sequence[str | None] = (), follows_context: bool = False
    ) -> str | None:
        """Find the column that is named like a text, or else the only one that holds prose."""
        free = [name for name in self.columns if name not in without]
        wordy = [name for name in free if self.shape(name) >= Shape.WORD]
        named = [name for name in free if folded(name).removesuffix(" (2)") in TEXT_NAMES]
        if len(named) > 1:
            named = [name for name in named if not self._labels_rows(name)] or named
        if sorted(map(folded, named)) in (["region", "text"], ["region", "word"]):
            named = [name for name in named if folded(name) != "region"]  # it names the regions
        # "sentence" or "region" may hold the sentence's or the region's number.
        if len(named) == 1 and folded(named[0]) != "text" and self.shape(named[0]).is_key:
            return None if wordy else named[0]
        following = [name for name in free if folded(name) in FOLLOWING_NAMES and follows_context]
        prose = [name for name in free if self.shape(name).is_prose]
        found = named or following or prose or (wordy if follows_context else [])
        return found[0] if len(found) == 1 else None

    def _labels_rows(self, column: str) -> bool:
        """Beside "word", a column "sentence" may number the sentences or repeat each in full."""
        cells = self.cells(column)
        is_repeated = self.shape(column).is_prose and 2 * len(set(cells)) <= len(cells)
        return self.shape(column).is_key or is_repeated

    def obvious_sides(self) -> dict[str, str]:
        """A column named "correct" may hold a verdict, so the two sides must look alike."""
        sides = {}
        for side, pattern in SIDE_NAMES.items():
            found = [name for name in self.columns if pattern.fullmatch(folded(name))]
            is_reply = len(found) == 1 and PREFERRED.search(found[0])
            if is_reply or (len(found) == 1 and not self._holds_verdicts(found[0])):
                sides[side] = found[0]
        return sides

    def _holds_verdicts(self, column: str) -> bool:
        values = {str(row.cells.get(column)).strip().lower() for row in self.sample}
        is_short = all(len(value.split()) <= 1 for value in values)
        has_prose = sum(self.shape(name).is_prose for name in self.columns if name != column) > 1
        is_yes_or_no = values <= {"yes", "no", "y", "n", "true", "false", "a", "b", ""}
        return self.shape(column) == Shape.NUMBER or is_yes_or_no or (is_short and has_prose)

    def refusal(self, why: str, advice: str) -> InputError:
        names = ", ".join(f"{name!r:.40}" for name in self.columns[:20])
        more = ", …" if len(self.columns) > 20 else ""
        return InputError(f"{self.name} {why} (its columns are {names}{more}); {advice}.")
