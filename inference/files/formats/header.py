"""Finding the row that names a table's columns, and knowing how sure that is."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import islice, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from inference.files.cell_values import Shape, folded, shape_of, usual_shape
from inference.files.layout.column_names import is_usual, look_like_a_header

SAMPLE_ROWS = 100  # among which the header is sought


class Line(NamedTuple):
    """A row as a spreadsheet shows it: a cell with line breaks does not make it two."""

    number: int
    cells: list[str]
    has_bare_commas: bool = False  # no cell is quoted, and a space follows a comma between two
    note: str | None = None
    is_quoted: bool = False  # as R writes: it starts with a quoted cell, and has no spare delimiter
    merged: Mapping[int, tuple[int, str]] = {}  # by column: the row that it takes this value from
    spanning: frozenset[int] = frozenset()  # the cells that are merged over several columns

    @property
    def width(self) -> int:
        """Count the cells up to the last one that holds anything."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        return self.cells[0].lstrip().startswith("#") and self.cells[0].strip() != "#"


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
    return list(islice((line for line in lines if line.width), SAMPLE_ROWS))


class Body:
    """What the rows look like, judged by the later ones, as a title and a header come first."""

    def __init__(self, sample: Sequence[Line]) -> None:
        lines = [line for line in sample if not line.is_comment] or sample
        self.lines = lines[len(lines) // 2 :]
        self.width: int = mode(line.width for line in reversed(self.lines))
        columns = zip_longest(*(line.cells for line in self.lines))
        self.shapes = [usual_shape(column) for column in columns]
        self.has_keys = any(shape.is_key for shape in self.shapes)

    def contrasts(self, line: Line) -> list[bool]:
        """For each column of numbers, codes or sentences: whether this line has a name there."""
        return [
            own in (Shape.WORD, Shape.OTHER) or (usual.is_key and own > usual)
            for own, usual in self._compare(line)
        ]

    def includes(self, line: Line) -> bool:
        """Whether the line is one more of these rows."""
        pairs = self._compare(line)
        has_name_above_numbers = any(usual == Shape.NUMBER < own for own, usual in pairs)
        is_alike = any(own == usual for own, usual in pairs) and not has_name_above_numbers
        return is_alike and line.width >= self.width and not line.is_comment

    def _compare(self, line: Line) -> list[tuple[Shape, Shape]]:
        pairs = zip(map(shape_of, line.cells), self.shapes, strict=False)
        return [(own, usual) for own, usual in pairs if own and (usual.is_key or usual.is_prose)]


def find_header(sample: Sequence[Line], wanted: Sequence[str], number: int | None) -> Header:
    """`wanted` are the columns that the user named, and `number` is the row that they gave."""
    if number is not None:
        line = next((each for each in sample if each.number == number), Line(0, []))
        return Header(line, Evidence.GIVEN)
    body = Body(sample)
    names = {folded(name) for name in wanted if not name.isdecimal()}
    given = [line for line in sample if names and names <= set(map(folded, line.cells))]
    above = list(takewhile(lambda line: not body.includes(line), sample))
    if given:
        early = [line for line in given if line in above] or given[:1]
        return Header(_widest(early, body)[0], Evidence.GIVEN)
    # A header such as "text,2020" looks like a row too.
    is_found = any(line.width >= body.width and any(body.contrasts(line)) for line in above)
    if not is_found and len(above) < len(sample) and _names_sentences(sample[len(above)], body):
        return _choose(_widest(sample[: len(above) + 1], body), body)
    return _choose(_widest(above, body), body) if above else Header(sample[0], Evidence.NONE)


def _widest(lines: Sequence[Line], body: Body) -> list[Line]:
    """Keep the widest lines, as a title is narrower.

    A comment stays only if no other is as wide.
    """

    def standing(line: Line) -> tuple[int, bool]:
        return min(line.width, body.width), not line.is_comment

    best = max(map(standing, lines))
    return [line for line in lines if standing(line) == best]


def _names_sentences(line: Line, body: Body) -> bool:
    pairs = zip(line.cells, body.shapes, strict=False)
    return any(is_usual(cell) and shape.is_prose for cell, shape in pairs)


def _choose(candidates: list[Line], body: Body) -> Header:
    def fits_all(line: Line) -> bool:
        contrasts = body.contrasts(line)
        return bool(contrasts) and all(contrasts)

    named = [line for line in candidates if look_like_a_header(line.cells)]
    if named:
        later = candidates[candidates.index(named[0]) + 1 :]
        is_set_apart = len(later) == 1 and later[0].number > named[0].number + 1
        is_doubtful = len(later) == 1 and (body.has_keys or is_set_apart or later[0] in named)
        rival = later[0] if is_doubtful and fits_all(later[0]) else None
        return Header(named[0], Evidence.NAMED, rival)
    if candidates[0].is_comment:
        candidates = candidates[-1:]
    fitting = [line for line in candidates if any(body.contrasts(line))]
    if not fitting or any(shape_of(cell) == Shape.NUMBER for cell in fitting[0].cells[:1]):
        return Header(candidates[0], Evidence.NONE)
    if not body.has_keys and any(
        cell.endswith((".", "!", "?")) and " " in cell for cell in fitting[0].cells
    ):
        return Header(fitting[0], Evidence.NONE)  # a first sentence, which was cut at its comma
    rival = next(filter(fits_all, fitting[1:]), None)
    # Only a title is passed over: a line that could be a row is never lost in silence.
    skipped = candidates[0] if candidates[0] is not fitting[0] else None
    return Header(fitting[0], Evidence.CONTRAST, rival or skipped)


def under_merged_cells(sample: list[Line]) -> list[Line]:
    """Leave out the top rows of a header, whose cells span the columns that the next row names."""
    top = list(takewhile(lambda line: line.spanning or line.filled < 2, sample[:-2]))
    while top and not top[-1].spanning:
        top.pop()
    if not top or Body(sample).includes(sample[len(top)]):
        return sample
    above, (below, *rest) = top[-1], sample[len(top) :]
    own = ["" if n in above.spanning else cell for n, cell in enumerate(above.cells)]
    names = [name or upper for name, upper in zip_longest(below.cells, own, fillvalue="")]
    return [below._replace(cells=names), *rest]


def has_row_names(header: Line, sample: Sequence[Line]) -> bool:
    """R's write.table starts each row with its name, for which the header has no cell."""
    rows = [line for line in sample if line.number > header.number]
    if not rows or any(len(line.cells) != len(header.cells) + 1 for line in rows):
        return False
    if len({line.cells[0] for line in rows}) < len(rows):
        return False
    if header.is_quoted and all(line.is_quoted for line in rows):
        return True

    def is_better_shifted(index: int) -> bool:
        own, shifted = ([line.cells[n] for line in rows] for n in (index, index + 1))
        is_cut_sentence = any(cell.startswith(" ") for cell in shifted)
        return usual_shape(shifted) > max(usual_shape(own), Shape.OTHER) and not is_cut_sentence

    named = [index for index, cell in enumerate(header.cells) if is_usual(cell)]
    return len(header.cells) > 1 and any(map(is_better_shifted, named))
