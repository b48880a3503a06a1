"""From the rows of a sheet or a CSV file to a table: naming the cells by the header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded
from inference.files.formats.header import (
    Evidence,
    Header,
    Line,
    RowShapes,
    find_header,
    has_row_names,
    sample_of,
    under_merged_cells,
)
from inference.files.table import Row, SplitText, Table
from inference.limits import Limits

# Two cells, with a line feed for the comma between them, as in "Yes\n it is": a word before the
# comma, and after it a space and either more words or a sentence's end.
INSIDE_A_SENTENCE = re.compile(r"(?! ).*[^\W_]\n [^\W\d_]+( \S|[.!?])")
LIKE_A_NAME = re.compile(r"([^\W\d][\w.-]*( \w+)?(?<!\.))?")
GLIMPSE_CHARACTERS = 60  # of a line, in a message


def table_from_lines(
    name: str,
    lines: Callable[[], Iterator[Line]],
    wanted: Sequence[str],
    header_row: int | None,
    limits: Limits,
    is_sheet: bool = False,
    may_be_ragged: bool = False,
) -> Table:
    """Find the header, and make a table of the lines below it.

    `wanted` are the columns that the user named. A row with more cells than the header gets an
    error, as it was split wrongly. That does not apply to a sheet, or if the table `may_be_ragged`
    and most rows are wider than the header.
    """
    sample = sample_of(line for line in lines() if line.number >= (header_row or 0))
    if not sample:
        raise InputError(f"{name} has no rows; give a table with some text in it.")
    limits.check("columns", min(line.width for line in sample), f"{name} has")
    first_number = sample[0].number
    if header_row is None:
        sample = under_merged_cells(sample)
    has_merged_header = sample[0].number != first_number

    header = _certain_header(name, find_header(sample, wanted, header_row))
    # A header whose number is 0 means that the table has none.
    if header_row and not header.number:
        raise InputError(f"Row {header_row} of {name} is empty; correct `header_row`.")
    may_skip_a_title = bool(header_row) or header.number != first_number
    facts = [_describe_header(header, has_title=may_skip_a_title)]
    if header.number and not is_sheet and has_row_names(header, sample):
        header = header._replace(cells=["row_name", *header.cells])
        facts.append("the first column holds R's row names")
    max_width = None if is_sheet else _max_width(header, sample, may_be_ragged)

    row_shapes = RowShapes(sample)
    # The data comes after this row.
    last_skipped = header.number or _last_opening_comment(sample, row_shapes.width)
    if last_skipped and not header.number:
        facts.append(f"the comments up to row {last_skipped} are not read")

    def body() -> Iterator[Line]:
        return (
            line for line in lines() if line.number > last_skipped and "".join(line.cells).strip()
        )

    row_count, indices = _count_rows_and_columns(name, body(), header, max_width, limits)
    names = _column_names(header.cells, indices)
    # A row that equals the header is a mistake, except in a list of words, where "word" may be one.
    header_is_unique = header.width > 1 or any(shape.is_prose for shape in row_shapes.shapes)
    to_row = _RowMaker(header, names, max_width, header_is_unique).row
    return Table(
        name,
        names_by_number={index + 1: column for index, column in names.items()},
        row_count=row_count,
        rows=lambda: map(to_row, body()),
        facts=tuple(facts),
        # No one `header_row` would give a header that was collapsed from several rows.
        dialect={} if has_merged_header else {"header_row": header.number},
        has_typed_cells=True,
    )


def _max_width(header: Line, sample: list[Line], may_be_ragged: bool) -> int | None:
    """Return the most cells that a row of delimited text may have, or None for no limit."""
    if not header.number:  # there is no header
        return None
    width = len(header.cells)
    if may_be_ragged and sum(line.width > width for line in sample) > len(sample) / 2:
        return None
    return width


def _last_opening_comment(sample: list[Line], row_width: int) -> int:
    """Return the row number of the last of the comments that open a file, or 0 if there are none.

    A line that starts with "#" but is as wide as the data rows is data.
    """
    comments = takewhile(lambda line: line.is_comment and line.width != row_width, sample)
    return max((line.number for line in comments), default=0)


def _count_rows_and_columns(
    name: str, body: Iterator[Line], header: Line, max_width: int | None, limits: Limits
) -> tuple[int, list[int]]:
    """Count the rows, and list the indices of the columns that have a name or any value."""
    indices = {index for index, cell in enumerate(header.cells) if cell.strip()}
    # If every column has a name and no row may be wider, the rows cannot add a column.
    are_all_known = max_width and len(indices) == len(header.cells)
    row_count = 0
    for row_count, line in enumerate(body, 1):
        if limits.limit_rows:
            limits.check("rows", row_count, f"{name} has")
        if not are_all_known:
            indices.update(
                index for index, cell in enumerate(line.cells[:max_width]) if cell.strip()
            )
    limits.check("columns", len(indices), f"{name} has")
    return row_count, sorted(indices)


class _RowMaker:
    """Names each line's cells by the header, and finds what is wrong with the line."""

    def __init__(
        self, header: Line, names: dict[int, str], max_width: int | None, header_is_unique: bool
    ) -> None:
        self._header = header
        self._names = names  # by index
        self._name_list = list(names.values())
        self._skips_no_column = list(names) == list(range(len(names)))
        self._max_width = max_width
        self._header_is_unique = header_is_unique  # so a row that equals it is a mistake

    def row(self, line: Line) -> Row:
        """Turn a line into a `Row`, with an error if it is too wide or repeats the header."""
        cells = line.cells
        max_width = self._max_width
        error = None
        # `len` is only a quick first test: `width` leaves out empty cells at the end.
        if max_width and len(cells) > max_width and line.width > max_width:
            error = (
                f"It has {len(cells)} cells, but the header has {max_width}; put quotation marks "
                "around a cell that holds the delimiter."
            )
        elif self._header_is_unique and cells == self._header.cells:
            error = "It repeats the header."
        split_text = self._split_text(cells) if line.has_bare_commas else None
        # The usual case is one cell for each column, which is quick to name.
        if self._skips_no_column and len(cells) == len(self._name_list) and not line.merged:
            by_name = dict(zip(self._name_list, cells, strict=False))
        else:
            by_name = self._irregular_cells(line)
        return Row(line.number, by_name, error, line.note, split_text)

    def _irregular_cells(self, line: Line) -> dict[str, str]:
        """Return a line's cells by column name, with missing cells as "" and merged ones filled."""
        by_index = dict(enumerate(line.cells))
        for index, (top_row, cell) in line.merged.items():
            if top_row > self._header.number:  # a merged header cell is not data
                by_index[index] = cell
        return {name: by_index.get(index, "") for index, name in self._names.items()}

    def _split_text(self, cells: list[str]) -> SplitText | None:
        """Find two columns between which a sentence was split at its own comma."""
        for index, (cell, following) in enumerate(pairwise(cells)):
            if following.startswith(" ") and INSIDE_A_SENTENCE.match(f"{cell}\n{following}"):
                return SplitText(self._names.get(index, ""), self._names.get(index + 1, ""))
        return None


def _certain_header(name: str, header: Header) -> Line:
    """Return the header's line. Raise `Undecided` if it could be data, or if it has a rival."""
    line = header.line
    advice = "give the header's row as `header_row`, or 0 if there is none"
    if header.evidence == Evidence.NONE:
        why = f"Row {line.number} of {name} ({_glimpse(line)}) could be data as well as a header"
        # The likelier answer goes first. 0 means that there is no header.
        numbers = [line.number, 0] if _is_like_names(line) else [0, line.number]
        raise Undecided(why, [{"header_row": number} for number in numbers], advice)
    if rival := header.rival:
        why = (
            f"The header of {name} could be row {line.number} ({_glimpse(line)}) or row "
            f"{rival.number} ({_glimpse(rival)})"
        )
        numbers = [line.number, rival.number]
        if _is_like_names(rival):
            numbers.sort(reverse=True)  # the earlier line is then likelier a title
        raise Undecided(why, [{"header_row": number} for number in numbers], advice)
    return line


def _is_like_names(line: Line) -> bool:
    """Tell whether each cell is empty, or is one or two words such as "rt" or "item id"."""
    return all(LIKE_A_NAME.fullmatch(cell.strip()) for cell in line.cells)


def _glimpse(line: Line) -> str:
    """Show a line's first cells, for a message."""
    cells = ", ".join(repr(cell.strip()) for cell in line.cells[: line.width])
    return cells if len(cells) <= GLIMPSE_CHARACTERS else f"{cells[:GLIMPSE_CHARACTERS]}…"


def _describe_header(header: Line, has_title: bool) -> str:
    if not header.number:
        return "there is no header"
    above = ", and nothing above it is read" if has_title and header.number > 1 else ""
    return f"the header is row {header.number}{above}"


def _column_names(header: list[str], indices: Iterable[int]) -> dict[int, str]:
    """Name the columns at these indices: "column_3" if it has no name, "text (2)" for a repeat."""
    names: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for index in indices:
        name = header[index].strip() if index < len(header) else ""
        if not name:
            name = f"column_{index + 1}"
        while seen[folded(name)]:
            seen[folded(name)] += 1
            name = f"{name} ({seen[folded(name)]})"
        seen[folded(name)] += 1
        names[index] = name
    return names
