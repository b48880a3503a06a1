"""From the rows of a sheet or a CSV file to a table: naming the cells by the header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded
from inference.files.formats.header import (
    Evidence,
    Header,
    Line,
    RowShapes,
    collapse_merged_header,
    find_header,
    has_row_names,
    sample_of,
)
from inference.files.table import CommaSplit, Row, Table
from inference.limits import Limits

# Two cells, with a line feed for the comma between them, as in "Yes\n it is": a word before the
# comma, and after it a space and either more words or a sentence's end.
INSIDE_A_SENTENCE = re.compile(r"(?! ).*[^\W_]\n [^\W\d_]+( \S|[.!?])")
LIKE_A_NAME = re.compile(r"([^\W\d][\w.-]*( \w+)?(?<!\.))?")
GLIMPSE_CHARACTERS = 60  # of a line, in a message


class _TableStart(NamedTuple):
    """What a table's first lines show about its header, and where its data begins."""

    sample: list[Line]  # those first lines
    header: Line  # its number is 0 if there is no header
    last_row_before_data: int
    facts: tuple[str, ...]  # for the report to the user, such as "the header is row 2"
    has_merged_header: bool  # the header was collapsed from several rows


def table_from_lines(
    file_name: str,
    lines: Callable[[], Iterator[Line]],
    named_columns: Sequence[str],
    header_row: int | None,
    limits: Limits,
    is_sheet: bool = False,
    may_be_ragged: bool = False,
) -> Table:
    """Find the header, and make a table of the lines below it.

    `header_row` is the header's row number, 0 for no header, or None to detect the header. The
    user's `named_columns` help to detect it.

    A row with more cells than the header gets an error, as it was split wrongly. That does not
    apply to a sheet, or if the table `may_be_ragged` and most rows are wider than the header.
    """
    sample = _checked_sample(file_name, lines(), header_row, limits)
    start = _find_table_start(file_name, sample, named_columns, header_row, is_sheet)
    header = start.header
    max_width = None if is_sheet else _max_width(header, start.sample, may_be_ragged)
    last_row_before_data = start.last_row_before_data

    def body() -> Iterator[Line]:
        return (
            line
            for line in lines()
            if line.number > last_row_before_data and "".join(line.cells).strip()
        )

    row_count, column_indices = _count_rows_and_columns(
        file_name, body(), header, max_width, limits
    )
    names, repeated_names = _column_names(header.cells, column_indices)
    row_maker = _RowMaker(header, names, max_width, _is_repeated_header_an_error(start))
    return Table(
        file_name,
        names_by_number={index + 1: column for index, column in names.items()},
        row_count=row_count,
        rows=lambda: map(row_maker.row, body()),
        facts=start.facts,
        # A header that was collapsed from several rows has no `header_row` that would give it.
        dialect={} if start.has_merged_header else {"header_row": header.number},
        is_sheet_or_csv=True,
        repeated_names=frozenset(repeated_names),
    )


def _checked_sample(
    file_name: str, lines: Iterator[Line], header_row: int | None, limits: Limits
) -> list[Line]:
    """Take the first lines, from `header_row` on. Refuse a table that is empty or far too wide."""
    sample = sample_of(line for line in lines if line.number >= (header_row or 0))
    if not sample:
        raise InputError(f"{file_name} has no rows; give a table with some text in it.")
    # Refuse early if even the narrowest row is too wide. The exact count is checked later.
    limits.check("columns", min(line.width for line in sample), f"{file_name} has")
    return sample


def _find_table_start(
    file_name: str,
    sample: list[Line],
    named_columns: Sequence[str],
    header_row: int | None,
    is_sheet: bool,
) -> _TableStart:
    """Find the header and the start of the data in a `sample` of a table's first lines.

    `header_row` is the header's row number, 0 for no header, or None to detect the header.
    """
    first_row_number = sample[0].number
    if header_row is None:
        sample = collapse_merged_header(sample)
    has_merged_header = sample[0].number != first_row_number

    header = _header_line_or_ask(file_name, find_header(sample, named_columns, header_row))
    has_header = header.number != 0  # rows count from 1, and 0 stands for no header
    if header_row and not has_header:
        raise InputError(f"Row {header_row} of {file_name} is empty; correct `header_row`.")
    may_have_rows_above = bool(header_row) or header.number != first_row_number
    facts = [_describe_header(header, may_have_rows_above)]

    if has_header:
        last_row_before_data = header.number
        if not is_sheet and has_row_names(header, sample):
            header = header._replace(cells=["row_name", *header.cells])
            facts.append("the first column holds R's row names")
    else:
        last_row_before_data = _last_opening_comment(sample, RowShapes(sample).width)
        if last_row_before_data:
            facts.append(f"the comments up to row {last_row_before_data} are not read")
    return _TableStart(sample, header, last_row_before_data, tuple(facts), has_merged_header)


def _is_repeated_header_an_error(start: _TableStart) -> bool:
    """Tell whether a data row that equals the header must be a mistake.

    In a list of single words under the header "word", a row may rightly be "word" too.
    """
    if start.header.width > 1:
        return True
    return any(shape.is_prose for shape in RowShapes(start.sample).shapes)


def _max_width(header: Line, sample: list[Line], may_be_ragged: bool) -> int | None:
    """Return the most cells that a row of delimited text may have, or None for no limit."""
    if not header.number:  # there is no header
        return None
    width = len(header.cells)
    most_rows_are_wider = sum(line.width > width for line in sample) > len(sample) / 2
    if may_be_ragged and most_rows_are_wider:
        return None  # the header is short, and the rows were not split wrongly
    return width


def _last_opening_comment(sample: list[Line], row_width: int) -> int:
    """Return the row number of the last of the comments that open a file, or 0 if there are none.

    A line that starts with "#" but is as wide as the data rows is data.
    """
    comments = takewhile(lambda line: line.is_comment and line.width != row_width, sample)
    return max((line.number for line in comments), default=0)


def _count_rows_and_columns(
    file_name: str, body: Iterator[Line], header: Line, max_width: int | None, limits: Limits
) -> tuple[int, list[int]]:
    """Count the rows, and list the indices of the columns that have a name or any value.

    `max_width` is the header's width, or None if rows may be wider.
    """
    indices = {index for index, cell in enumerate(header.cells) if cell.strip()}
    has_unnamed_columns = len(indices) < len(header.cells)
    rows_may_add_columns = has_unnamed_columns or not max_width
    row_count = 0
    for row_count, line in enumerate(body, 1):
        if limits.limit_rows:  # only for speed: with no limit, this saves a call for each row
            limits.check("rows", row_count, f"{file_name} has")
        if rows_may_add_columns:
            indices.update(
                index for index, cell in enumerate(line.cells[:max_width]) if cell.strip()
            )
    limits.check("columns", len(indices), f"{file_name} has")
    return row_count, sorted(indices)


class _RowMaker:
    """Names each line's cells by the header, and finds what is wrong with the line."""

    def __init__(
        self,
        header: Line,
        names: dict[int, str],
        max_width: int | None,
        repeated_header_is_error: bool,
    ) -> None:
        self._header = header
        self._names = names  # by index
        self._name_list = list(names.values())
        self._skips_no_column = list(names) == list(range(len(names)))
        self._max_width = max_width
        self._repeated_header_is_error = repeated_header_is_error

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
        elif self._repeated_header_is_error and cells == self._header.cells:
            error = "It repeats the header."
        # An unquoted comma in a sentence may have been taken for the delimiter.
        comma_split = self._find_split_sentence(cells) if line.has_unquoted_commas else None
        # The usual case is one cell for each column, which is quick to name.
        if self._skips_no_column and len(cells) == len(self._name_list) and not line.merged:
            by_name = dict(zip(self._name_list, cells, strict=False))
        else:
            by_name = self._irregular_cells(line)
        return Row(line.number, by_name, error, line.note, comma_split)

    def _irregular_cells(self, line: Line) -> dict[str, str]:
        """Return a line's cells by column name, with missing cells as "" and merged ones filled."""
        by_index = dict(enumerate(line.cells))
        for index, (top_row, cell) in line.merged.items():
            if top_row > self._header.number:  # a merged header cell is not data
                by_index[index] = cell
        return {name: by_index.get(index, "") for index, name in self._names.items()}

    def _find_split_sentence(self, cells: list[str]) -> CommaSplit | None:
        """Find two columns between which a sentence was split at its own comma."""
        for index, (cell, following) in enumerate(pairwise(cells)):
            if not following.startswith(" "):
                continue
            rejoined = f"{cell}\n{following}"  # the pattern takes a line feed in place of the comma
            if INSIDE_A_SENTENCE.match(rejoined):
                return CommaSplit(self._names.get(index, ""), self._names.get(index + 1, ""))
        return None


def _header_line_or_ask(file_name: str, header: Header) -> Line:
    """Return the header's line, or raise `Undecided` with the possible rows, the likelier first.

    The user is asked if the line could be data, or if another row could as well be the header.
    """
    line = header.line
    advice = "give the header's row as `header_row`, or 0 if there is none"
    if header.evidence == Evidence.NONE:
        why = (
            f"Row {line.number} of {file_name} ({_glimpse(line)}) could be data as well as a header"
        )
        # 0 means that there is no header.
        numbers = [line.number, 0] if _is_like_names(line) else [0, line.number]
        raise Undecided(why, [{"header_row": number} for number in numbers], advice)
    if rival := header.rival:
        why = (
            f"The header of {file_name} could be row {line.number} ({_glimpse(line)}) or row "
            f"{rival.number} ({_glimpse(rival)})"
        )
        numbers = [line.number, rival.number]
        if _is_like_names(rival):
            # The upper row is then probably a title, so offer the lower row first.
            numbers.sort(reverse=True)
        raise Undecided(why, [{"header_row": number} for number in numbers], advice)
    return line


def _is_like_names(line: Line) -> bool:
    """Tell whether each cell is empty, or is one or two words such as "rt" or "item id"."""
    return all(LIKE_A_NAME.fullmatch(cell.strip()) for cell in line.cells)


def _glimpse(line: Line) -> str:
    """Show a line's first cells, for a message."""
    cells = ", ".join(repr(cell.strip()) for cell in line.cells[: line.width])
    return cells if len(cells) <= GLIMPSE_CHARACTERS else f"{cells[:GLIMPSE_CHARACTERS]}…"


def _describe_header(header: Line, may_have_rows_above: bool) -> str:
    if not header.number:
        return "there is no header"
    above = ", and nothing above it is read" if may_have_rows_above and header.number > 1 else ""
    return f"the header is row {header.number}{above}"


def _column_names(header: list[str], indices: Iterable[int]) -> tuple[dict[int, str], set[str]]:
    """Name the columns at these indices: "column_3" if it has no name, "text (2)" for a repeat.

    Also return the folded names that were repeated.
    """
    names: dict[int, str] = {}
    repeated_names = set()
    name_counts: Counter[str] = Counter()  # how many columns have had each name, in any case
    for index in indices:
        name = header[index].strip() if index < len(header) else ""
        if not name:
            name = f"column_{index + 1}"
        if folded(name) in name_counts:
            repeated_names.add(folded(name))
        while folded(name) in name_counts:  # a loop, because "text (2)" may be taken too
            name_counts[folded(name)] += 1
            repeat_number = name_counts[folded(name)]
            name = f"{name} ({repeat_number})"
        name_counts[folded(name)] = 1
        names[index] = name
    return names, repeated_names
