"""From the rows of a sheet or a CSV file to a table: finding the header, and naming the cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from inference.errors import InputError
from inference.files.table import SAMPLE_ROWS, TEXT_NAMES, Row, Table, folded
from inference.limits import Limits

# A sentence or a number where a column's name should be.
DATA = re.compile(r"-?[\d.,]+|.*\S\s+\S.*[.!。]\W?|(\S+\s+){7}.*", re.DOTALL)


class Line(NamedTuple):
    """A row as a spreadsheet shows it: a cell with line breaks does not make it two."""

    number: int
    cells: list[str]
    note: str | None = None

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def sample_of(lines: Iterable[Line]) -> list[Line]:
    return list(islice((line for line in lines if line.filled), SAMPLE_ROWS))


def named_header(sample: Sequence[Line], wanted: Sequence[str]) -> Line | None:
    """The first line with the `wanted` names, or else a usual one. A title may come before it."""
    names = {folded(name) for name in wanted if not name.isdecimal()}
    best, widest_so_far = None, 0
    for line in sample:
        cells = set(map(folded, line.cells))
        is_named = names <= cells if names else bool(cells & TEXT_NAMES)
        # A word in a row of data can be "text" too, but that row is no wider than its header.
        if is_named and (line.filled > widest_so_far or (names and not best)):
            best = line
        widest_so_far = max(widest_so_far, line.filled)
        if best and best.filled > 1:
            break
    return best


def find_header(sample: Sequence[Line], wanted: Sequence[str], number: int | None) -> Line:
    if number is not None:
        return next((line for line in sample if line.number == number), Line(0, []))
    counts = Counter(line.filled for line in sample)
    usual = max(counts, key=lambda filled: (counts[filled], filled))
    return named_header(sample, wanted) or next(line for line in sample if line.filled >= usual)


def grid_table(
    name: str,
    lines: Callable[[], Iterator[Line]],
    wanted: Sequence[str],
    header_row: int | None,
    limits: Limits,
    may_be_wider: bool = False,
) -> Table:
    """Unless `may_be_wider`, a row with more cells than the header has been split wrongly."""
    sample = sample_of(line for line in lines() if line.number >= (header_row or 0))
    if not sample:
        raise InputError(f"{name} has no rows; give a table with some text in it.")
    header = find_header(sample, wanted, header_row)
    if header_row and not header.number:
        raise InputError(f"Row {header_row} of {name} is empty; correct --header-row.")
    if header_row is None and not named_header([header], wanted):
        _refuse_data_as_header(name, header)
    width = len(header.cells) if header.number and not may_be_wider else None

    def body() -> Iterator[Line]:
        return (line for line in lines() if line.number > header.number and line.filled)

    used, count = {n for n, cell in enumerate(header.cells) if cell.strip()}, 0
    for count, line in enumerate(body(), 1):
        limits.check("rows", count, f"{name} has")
        used.update(
            n for n, cell in enumerate(line.cells[:width]) if n not in used and cell.strip()
        )
    names = _column_names(header.cells, sorted(used))

    def row(line: Line) -> Row:
        cells = {name: line.cells[n] if n < len(line.cells) else "" for n, name in names.items()}
        error = None
        if width and any(cell.strip() for cell in line.cells[width:]):
            error = (
                f"It has {len(line.cells)} cells, but the header has {width}; put quotation marks "
                "around a cell that holds the delimiter."
            )
        elif header.filled > 1 and line.cells == header.cells:
            error = "It repeats the header."
        return Row(line.number, cells, error, line.note)

    table = Table(name, list(names.values()), count, lambda: map(row, body()))
    if header_row is None and header is not sample[0]:
        return table.with_note(f"{name}: row {header.number} is the header; none above it is read.")
    return table


def _refuse_data_as_header(name: str, header: Line) -> None:
    data = [cell.strip() for cell in header.cells if DATA.fullmatch(cell.strip()[:500])]
    if data:
        raise InputError(
            f"Row {header.number} of {name} looks like data ({data[0]!r:.40}), not like a header; "
            "give the header's row as --header-row, or 0 if there is none."
        )


def _column_names(header: list[str], indices: Iterable[int]) -> dict[int, str]:
    names: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for index in indices:
        name = (header[index].strip() if index < len(header) else "") or f"column_{index + 1}"
        while seen[folded(name)]:
            seen[folded(name)] += 1
            name = f"{name} ({seen[folded(name)]})"
        seen[folded(name)] += 1
        names[index] = name
    return names
