"""Finding the row that names a table's columns, and knowing how sure that is.

A cell's `Shape` is what it looks like: a number, a code, a word or a sentence. A line "contrasts"
with the rows if it has a name where they have numbers, codes or sentences. A "usual name" is a
column name that we know, such as "text".
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import islice, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from inference.files.cell_values import Shape, folded, shape_of, usual_shape
from inference.files.layout.column_names import is_usual_name, looks_like_a_header

SAMPLE_ROWS = 100  # among which the header is sought


class Line(NamedTuple):
    """A row as a spreadsheet shows it: a cell with line breaks does not make it two."""

    number: int
    cells: list[str]
    has_bare_commas: bool = False  # it was split at ", " with no quoting, so perhaps in a sentence
    note: str | None = None
    is_quoted: bool = False  # as R writes: it starts with a quoted cell, and has no spare delimiter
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
    """The usual width and column shapes of the data rows.

    They are judged by the sample's second half, as a title and a header come first.
    """

    def __init__(self, sample: Sequence[Line]) -> None:
        lines = [line for line in sample if not line.is_comment] or sample
        self.lines = lines[len(lines) // 2 :]
        # In reverse, so that a tie goes to the later lines, which are likelier to be data.
        self.width: int = mode(line.width for line in reversed(self.lines))
        columns = zip_longest(*(line.cells for line in self.lines))
        self.shapes = [usual_shape(column) for column in columns]
        self.has_keys = any(shape.is_key for shape in self.shapes)

    def contrasts(self, line: Line) -> list[bool]:
        """Return, for each column of numbers, codes or prose, whether the line has a name there.

        Above prose, a name is a single word or the like. Above numbers or codes, it is anything
        more like a text than they are. Columns in which the line is blank are left out.
        """
        return [
            shape in (Shape.WORD, Shape.OTHER) or (usual.is_key and shape > usual)
            for shape, usual in self._beside_usual_shapes(line)
        ]

    def contrasts_everywhere(self, line: Line) -> bool:
        """Tell whether a line has names above numbers, codes or prose, and nothing else there."""
        contrasts = self.contrasts(line)
        return bool(contrasts) and all(contrasts)

    def includes(self, line: Line) -> bool:
        """Tell whether a line looks like a data row, and not like a title or a header."""
        pairs = self._beside_usual_shapes(line)
        if any(usual == Shape.NUMBER and shape > usual for shape, usual in pairs):
            return False  # it has a name above numbers
        is_alike = any(shape == usual for shape, usual in pairs)
        return is_alike and line.width >= self.width and not line.is_comment

    def _beside_usual_shapes(self, line: Line) -> list[tuple[Shape, Shape]]:
        """Return (the cell's shape, its column's usual shape) for a line's filled cells.

        Only columns of numbers, codes or prose count. In a column of words, a name looks like data.
        """
        pairs = zip(map(shape_of, line.cells), self.shapes, strict=False)
        return [
            (shape, usual)
            for shape, usual in pairs
            if shape != Shape.BLANK and (usual.is_key or usual.is_prose)
        ]


def find_header(sample: Sequence[Line], wanted: Sequence[str], number: int | None) -> Header:
    """Find the header, given the columns that the user named and any row `number` they gave."""
    if number is not None:  # an empty `Line` numbered 0 stands for no header
        line = next((line for line in sample if line.number == number), Line(0, []))
        return Header(line, Evidence.GIVEN)
    rows = RowShapes(sample)
    # The header is sought among the lines above the first that looks like data.
    above = list(takewhile(lambda line: not rows.includes(line), sample))
    if with_names := _lines_with_names(sample, wanted):
        # If none of them is above the data, the header itself looked like data: take the first.
        candidates = [line for line in with_names if line in above] or with_names[:1]
        return Header(_widest(candidates, rows)[0], Evidence.GIVEN)
    has_likely_header = any(
        line.width >= rows.width and any(rows.contrasts(line)) for line in above
    )
    if not has_likely_header and len(above) < len(sample):
        first_row = sample[len(above)]
        if _has_usual_name_above_prose(first_row, rows):  # as "text,2020", which looks like a row
            above.append(first_row)
    if not above:  # even the first line looks like data
        return Header(sample[0], Evidence.NONE)
    candidates = _widest(above, rows)
    return _by_usual_names(candidates, rows) or _by_contrast(candidates, rows)


def _lines_with_names(sample: Sequence[Line], wanted: Sequence[str]) -> list[Line]:
    """List the lines that hold every column name that the user gave, if the user gave any."""
    # A column may be given by its number, which says nothing about the header.
    names = {folded(name) for name in wanted if not name.isdecimal()}
    if not names:
        return []
    return [line for line in sample if names <= set(map(folded, line.cells))]


def _widest(lines: Sequence[Line], rows: RowShapes) -> list[Line]:
    """Keep the widest lines, as a title is narrower than a header.

    Width beyond that of the data rows does not count, and a comment loses a tie.
    """

    def rank(line: Line) -> tuple[int, bool]:
        return min(line.width, rows.width), not line.is_comment

    best = max(map(rank, lines))
    return [line for line in lines if rank(line) == best]


def _has_usual_name_above_prose(line: Line, rows: RowShapes) -> bool:
    pairs = zip(line.cells, rows.shapes, strict=False)
    return any(is_usual_name(cell) and shape.is_prose for cell, shape in pairs)


def _by_usual_names(candidates: list[Line], rows: RowShapes) -> Header | None:
    """Return the first line with a usual name as the header, or None if there is no such line.

    If just one candidate follows and it looks like a header too, that one is the `rival`, as the
    first may be a title.
    """
    header = next((line for line in candidates if looks_like_a_header(line.cells)), None)
    if not header:
        return None
    later = candidates[candidates.index(header) + 1 :]
    if len(later) == 1:
        rival = later[0]
        is_set_apart = rival.number > header.number + 1  # as by an empty row under a title
        is_unlike_a_row = rows.has_keys or is_set_apart or looks_like_a_header(rival.cells)
        if is_unlike_a_row and rows.contrasts_everywhere(rival):
            return Header(header, Evidence.NAMED, rival)
    return Header(header, Evidence.NAMED)


def _by_contrast(candidates: list[Line], rows: RowShapes) -> Header:
    """Choose the first line that has words where the rows have numbers or sentences.

    If there is none, the first candidate is returned with `Evidence.NONE`.
    """
    if candidates[0].is_comment:  # of several comments, only the last can name the columns
        candidates = candidates[-1:]
    contrasting = [line for line in candidates if any(rows.contrasts(line))]
    # A line that starts with a number is likely a row, whatever its other cells are.
    if not contrasting or shape_of(contrasting[0].cells[0]) == Shape.NUMBER:
        return Header(candidates[0], Evidence.NONE)
    header, *later = contrasting
    ends_a_sentence = any(cell.endswith((".", "!", "?")) and " " in cell for cell in header.cells)
    if ends_a_sentence and not rows.has_keys:
        return Header(header, Evidence.NONE)  # a first sentence, which was cut at its comma
    rival = next(filter(rows.contrasts_everywhere, later), None)
    # An earlier line of full width could be data, so make it a rival rather than drop it unasked.
    if not rival and candidates[0] is not header:
        rival = candidates[0]
    return Header(header, Evidence.CONTRAST, rival)


def under_merged_cells(sample: list[Line]) -> list[Line]:
    """Return the sample with a header of several rows collapsed into its lowest row.

    The upper rows have merged cells that span columns, and are dropped. Where the lowest row has no
    name, it takes the one above it, unless that cell spans columns.
    """
    # Take the opening titles and spanning rows, up to the last row that spans. Two lines must be
    # left: the header's lowest row, and a row of data.
    top = list(takewhile(lambda line: line.spanning or line.filled_count < 2, sample[:-2]))
    while top and not top[-1].spanning:
        top.pop()
    if not top or RowShapes(sample).includes(sample[len(top)]):
        return sample  # nothing spans, or data comes right below it: the header is one row
    upper = top[-1]
    lower, *rest = sample[len(top) :]
    upper_names = [
        "" if index in upper.spanning else cell for index, cell in enumerate(upper.cells)
    ]
    pairs = zip_longest(lower.cells, upper_names, fillvalue="")
    names = [lower_name or upper_name for lower_name, upper_name in pairs]
    return [lower._replace(cells=names), *rest]


def has_row_names(header: Line, sample: Sequence[Line]) -> bool:
    """Tell whether each row starts with a row name that has no header cell, as R writes tables."""
    rows = [line for line in sample if line.number > header.number]
    if not rows or any(len(line.cells) != len(header.cells) + 1 for line in rows):
        return False
    if len({line.cells[0] for line in rows}) < len(rows):
        return False  # the names of rows are unique
    if header.is_quoted and all(line.is_quoted for line in rows):
        return True
    if len(header.cells) <= 1:  # under a single name, a second cell may be part of the text
        return False
    # Without R's quotes, the sign is that the texts stand one column to the right of their name.
    text_columns = [index for index, cell in enumerate(header.cells) if is_usual_name(cell)]
    return any(_text_is_in_next_column(rows, index) for index in text_columns)


def _text_is_in_next_column(rows: list[Line], index: int) -> bool:
    """Tell whether the next column looks more like text than the one at this index."""
    cells = [line.cells[index] for line in rows]
    next_cells = [line.cells[index + 1] for line in rows]
    if any(cell.startswith(" ") for cell in next_cells):
        return False  # it is the rest of a sentence that was split at its comma
    # Only the shapes after `OTHER` are text: words, phrases and sentences.
    return usual_shape(next_cells) > max(usual_shape(cells), Shape.OTHER)
