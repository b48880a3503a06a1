"""Finding the row that names a table's columns, and knowing how sure that is.

A cell's `Shape` is what it looks like: a number, a code, a word or a sentence. A "usual name" is a
column name that we know, such as "text".
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import islice, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from inference.files.cell_values import Shape, folded, shape_of, usual_shape
from inference.files.layout.column_names import has_usual_names, is_text_column_name

SAMPLE_ROWS = 100  # among which the header is sought


class Line(NamedTuple):
    """A row as a spreadsheet shows it: a cell with line breaks does not make it two."""

    number: int
    cells: list[str]
    has_unquoted_commas: bool = False  # it was split at ", ", so perhaps inside a sentence
    note: str | None = None
    is_quoted_like_r: bool = False  # it starts with a quoted cell, and ends with no delimiter
    merged: Mapping[int, tuple[int, str]] = {}  # by column: a merged cell's top row and its value
    spanning: frozenset[int] = frozenset()  # the cells that are merged over several columns

    @property
    def width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width

    @property
    def filled_count(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        """Whether it starts with "#". A cell that is only "#" may be a column's name."""
        first_cell = self.cells[0].strip()
        return first_cell.startswith("#") and first_cell != "#"


class Evidence(IntEnum):
    """Why a line is taken for the header."""

    NONE = 0
    CONTRAST = 1  # it has a word where the rows have numbers or sentences
    NAMED = 2  # it has a usual name
    GIVEN = 3  # the user gave its names or its number


class Header(NamedTuple):
    line: Line
    evidence: Evidence
    rival: Line | None = None  # another line that is as likely to be the header


def sample_of(lines: Iterable[Line]) -> list[Line]:
    """Take the first lines that are not empty."""
    return list(islice((line for line in lines if line.width), SAMPLE_ROWS))


class RowShapes:
    """The usual width and column shapes of the data rows in a sample of lines."""

    def __init__(self, sample: Sequence[Line]) -> None:
        lines = [line for line in sample if not line.is_comment] or sample
        # A title and a header come first, so take only the second half for data.
        self.data_lines = lines[len(lines) // 2 :]
        # In reverse, so that a tie goes to the later lines, which are likelier to be data.
        self.width: int = mode(line.width for line in reversed(self.data_lines))
        columns = zip_longest(*(line.cells for line in self.data_lines))
        self.shapes = [usual_shape(column) for column in columns]
        self.has_numbers_or_codes = any(shape.is_number_or_code for shape in self.shapes)

    def header_like_cells(self, line: Line) -> list[bool]:
        """Return a verdict for each cell that can be judged: True if it looks like a column's name.

        A cell can be judged if it is filled, and its column holds numbers, codes or prose.
        """
        return [
            _looks_like_a_name(cell_shape, column_shape)
            for cell_shape, column_shape in self._cell_and_column_shapes(line)
        ]

    def has_only_header_like_cells(self, line: Line) -> bool:
        """Tell whether some of a line's cells can be judged, and all those look like names."""
        verdicts = self.header_like_cells(line)
        return bool(verdicts) and all(verdicts)

    def looks_like_data(self, line: Line) -> bool:
        """Tell whether a line looks like a data row, and not like a title or a header."""
        pairs = self._cell_and_column_shapes(line)
        has_text_above_numbers = any(
            column_shape == Shape.NUMBER and cell_shape != Shape.NUMBER
            for cell_shape, column_shape in pairs
        )
        if has_text_above_numbers:
            return False
        matches_a_column = any(cell_shape == column_shape for cell_shape, column_shape in pairs)
        return matches_a_column and line.width >= self.width and not line.is_comment

    def _cell_and_column_shapes(self, line: Line) -> list[tuple[Shape, Shape]]:
        """Return (the cell's shape, its column's usual shape) for a line's filled cells.

        Only columns of numbers, codes or prose count. In a column of single words, the header's
        cell looks like any other.
        """
        pairs = zip(map(shape_of, line.cells), self.shapes, strict=False)
        return [
            (cell_shape, column_shape)
            for cell_shape, column_shape in pairs
            if cell_shape != Shape.BLANK
            and (column_shape.is_number_or_code or column_shape.is_prose)
        ]


def _looks_like_a_name(cell_shape: Shape, column_shape: Shape) -> bool:
    """Tell whether a cell looks like the name of a column of numbers, codes or prose."""
    is_short_label = cell_shape in (Shape.WORD, Shape.OTHER)
    # Shapes are ordered by how much they look like text, from a number to a sentence.
    is_more_textlike = cell_shape > column_shape
    return is_short_label or (column_shape.is_number_or_code and is_more_textlike)


def find_header(
    sample: Sequence[Line], named_columns: Sequence[str], header_row: int | None
) -> Header:
    """Find the header, helped by the columns that the user named.

    `header_row` is the header's number if the user gave it, or 0 if they said that there is none.
    """
    if header_row is not None:  # an empty `Line` numbered 0 stands for no header
        line = next((line for line in sample if line.number == header_row), Line(0, []))
        return Header(line, Evidence.GIVEN)
    row_shapes = RowShapes(sample)
    # The header is sought among the lines above the first that looks like data.
    above_data = list(takewhile(lambda line: not row_shapes.looks_like_data(line), sample))
    if lines_with_users_names := _lines_with_names(sample, named_columns):
        candidates = [line for line in lines_with_users_names if line in above_data]
        if not candidates:  # the header was mistaken for data
            candidates = lines_with_users_names[:1]
        return Header(_widest(candidates, row_shapes)[0], Evidence.GIVEN)
    possible_headers = list(above_data)
    has_likely_header = any(_is_likely_header(line, row_shapes) for line in above_data)
    if not has_likely_header and len(above_data) < len(sample):
        # A header such as "text,2020" looks like data, so the first data row may be the header.
        first_data_row = sample[len(above_data)]
        if _has_usual_name_above_prose(first_data_row, row_shapes):
            possible_headers.append(first_data_row)
    if not possible_headers:  # even the first line looks like data
        return Header(sample[0], Evidence.NONE)
    candidates = _widest(possible_headers, row_shapes)
    return _by_usual_names(candidates, row_shapes) or _by_contrast_with_data(candidates, row_shapes)


def _is_likely_header(line: Line, row_shapes: RowShapes) -> bool:
    """Tell whether a line is as wide as the data, and has a cell that looks like a name."""
    return line.width >= row_shapes.width and any(row_shapes.header_like_cells(line))


def _lines_with_names(sample: Sequence[Line], named_columns: Sequence[str]) -> list[Line]:
    """List the lines that hold every column name that the user gave, if the user gave any."""
    # A column may be given by its number, which says nothing about the header.
    names = {folded(name) for name in named_columns if not name.isdecimal()}
    if not names:
        return []
    return [line for line in sample if names <= set(map(folded, line.cells))]


def _widest(lines: Sequence[Line], row_shapes: RowShapes) -> list[Line]:
    """Keep the widest lines, as a title is narrower than a header."""
    data_width = row_shapes.width

    def rank(line: Line) -> tuple[int, bool]:
        """Rank by width, up to that of the data rows. A comment loses a tie."""
        return min(line.width, data_width), not line.is_comment

    best = max(map(rank, lines))
    return [line for line in lines if rank(line) == best]


def _has_usual_name_above_prose(line: Line, row_shapes: RowShapes) -> bool:
    pairs = zip(line.cells, row_shapes.shapes, strict=False)
    return any(is_text_column_name(cell) and shape.is_prose for cell, shape in pairs)


def _by_usual_names(candidates: list[Line], row_shapes: RowShapes) -> Header | None:
    """Return the first line with a usual name as the header, or None if there is no such line.

    If just one candidate follows and it looks like a header too, that one is the `rival`, as the
    first may be a title.
    """
    header = next((line for line in candidates if has_usual_names(line.cells)), None)
    if not header:
        return None
    later = candidates[candidates.index(header) + 1 :]
    if len(later) == 1:
        rival = later[0]
        has_header_shape = row_shapes.has_only_header_like_cells(rival)
        follows_empty_row = rival.number > header.number + 1  # as a header under a title does
        # In a table of prose, a data row of short texts has that shape too, so more is needed.
        has_other_evidence = (
            row_shapes.has_numbers_or_codes or follows_empty_row or has_usual_names(rival.cells)
        )
        if has_header_shape and has_other_evidence:
            return Header(header, Evidence.NAMED, rival)
    return Header(header, Evidence.NAMED)


def _by_contrast_with_data(candidates: list[Line], row_shapes: RowShapes) -> Header:
    """Choose the first line that has words where the rows have numbers or sentences.

    The `candidates` are the widest lines above the data. Either all are comments, or none is.

    If no line has such words, the first candidate is returned with `Evidence.NONE`. The result's
    `rival` is another line that could be the header, about which the user will be asked.
    """
    are_comments = candidates[0].is_comment
    if are_comments:  # only the last comment can name the columns
        candidates = candidates[-1:]
    contrasting = [line for line in candidates if any(row_shapes.header_like_cells(line))]
    # A line that starts with a number is likely a row, whatever its other cells are.
    if not contrasting or shape_of(contrasting[0].cells[0]) == Shape.NUMBER:
        return Header(candidates[0], Evidence.NONE)
    header, *later = contrasting
    ends_a_sentence = any(cell.endswith((".", "!", "?")) and " " in cell for cell in header.cells)
    if ends_a_sentence and not row_shapes.has_numbers_or_codes:
        # In a table of only text, this may be a data row: a sentence that was split at its comma.
        return Header(header, Evidence.NONE)
    rival = next(filter(row_shapes.has_only_header_like_cells, later), None)
    # Lines above the header are dropped, so ask the user if another candidate is among them.
    if not rival and candidates[0] is not header:
        rival = candidates[0]
    return Header(header, Evidence.CONTRAST, rival)


def collapse_merged_header(sample: list[Line]) -> list[Line]:
    """Return the sample with a header of several rows collapsed into its lowest row.

    The upper rows have merged cells that span columns, and are dropped. Where the lowest row has no
    name, it takes the one above it, unless that cell spans columns.
    """

    def is_title_or_spanning(line: Line) -> bool:
        is_title = line.filled_count < 2
        return is_title or bool(line.spanning)

    # Leave two lines: the header's lowest row, and a row of data.
    upper_rows = list(takewhile(is_title_or_spanning, sample[:-2]))
    while upper_rows and not upper_rows[-1].spanning:  # end at the last row that spans
        upper_rows.pop()
    if not upper_rows or RowShapes(sample).looks_like_data(sample[len(upper_rows)]):
        return sample  # nothing spans, or data comes right below it: the header is one row
    row_above = upper_rows[-1]
    lowest_row, *data_rows = sample[len(upper_rows) :]
    names_above = [
        "" if index in row_above.spanning else cell for index, cell in enumerate(row_above.cells)
    ]
    pairs = zip_longest(lowest_row.cells, names_above, fillvalue="")
    names = [name or name_above for name, name_above in pairs]
    return [lowest_row._replace(cells=names), *data_rows]


def has_row_names(header: Line, sample: Sequence[Line]) -> bool:
    """Tell whether each row starts with a row name that has no header cell, as R writes tables."""
    rows = [line for line in sample if line.number > header.number]
    if not rows or any(len(line.cells) != len(header.cells) + 1 for line in rows):
        return False
    first_cells_repeat = len({line.cells[0] for line in rows}) < len(rows)
    if first_cells_repeat:  # row names would be unique
        return False
    if header.is_quoted_like_r and all(line.is_quoted_like_r for line in rows):
        return True
    if len(header.cells) <= 1:  # under a single name, a second cell may be part of the text
        return False
    # Row names shift every cell right, so look for texts one column right of a name like "text".
    text_columns = [index for index, cell in enumerate(header.cells) if is_text_column_name(cell)]
    return any(_text_is_in_next_column(rows, index) for index in text_columns)


def _text_is_in_next_column(rows: list[Line], index: int) -> bool:
    """Tell whether the next column looks more like text than the one at this index."""
    cells = [line.cells[index] for line in rows]
    next_cells = [line.cells[index + 1] for line in rows]
    if any(cell.startswith(" ") for cell in next_cells):
        return False  # it is the rest of a sentence that was split at its comma
    shape, next_shape = usual_shape(cells), usual_shape(next_cells)
    next_is_text = next_shape in (Shape.WORD, Shape.PHRASE, Shape.SENTENCE)
    return next_is_text and next_shape > shape  # a greater shape looks more like text
