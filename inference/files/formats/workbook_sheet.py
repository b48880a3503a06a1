"""One sheet of a workbook, as lines of text."""

import datetime
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHEET_MAIN_NS

from inference.files.cell_values import NOT_COMPUTED, Formatted
from inference.files.formats.header import Line

ROW, MERGE, FORMULA, VALUE, INLINE = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "mergeCell", "f", "v", "is")
)
PLAIN_FORMAT = re.compile(r'"?([$£€¥]?)"?(#,##)?0(?:\.(0+))?(%?)')


class Survey(NamedTuple):
    """What openpyxl does not tell while it streams values. Rows and columns count from 1."""

    merged: dict[int, list[tuple[int, int]]]  # by top row: the first column, and the last row
    spanning: dict[int, frozenset[int]]  # by row: the indices of cells merged over several columns
    not_computed: set[tuple[int, int]]  # formulas that were saved without their value

    @classmethod
    def of(cls, sheet: Any) -> "Survey":
        survey = cls({}, {}, set())
        with sheet._get_source() as source:
            for element in _elements(source):
                if element.tag == MERGE:
                    column, top, last, bottom = range_boundaries(element.attrib["ref"])
                    survey.merged.setdefault(top, []).append((column, bottom))
                    if last > column:
                        survey.spanning[top] = survey.spanning.get(top, frozenset()) | {column - 1}
                for cell in element:
                    has_value = cell.findtext(VALUE) or cell.get("t") == "str"
                    if cell.find(FORMULA) is not None and not has_value and cell.get("r"):
                        survey.not_computed.add(coordinate_to_tuple(cell.attrib["r"]))
        return survey


def filled_rows(source: IO[bytes]) -> Iterator[Element]:
    for element in _elements(source):
        if any(part.tag in (VALUE, INLINE) for cell in element for part in cell):
            yield element


def _elements(source: IO[bytes]) -> Iterator[Element]:
    """Yield each row, and then each range of merged cells."""
    for _, element in iterparse(source):
        if element.tag in (ROW, MERGE):
            yield element
            element.clear()


def lines_of(sheet: Any, survey: Survey = Survey({}, {}, set())) -> Iterator[Line]:  # noqa: B008
    sheet.reset_dimensions()  # some programs state a size that leaves rows out
    running: dict[int, tuple[int, int, str]] = {}  # by column: a merge's top, bottom and value
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [
            NOT_COMPUTED if (number, column) in survey.not_computed else _as_text(cell)
            for column, cell in enumerate(row, 1)
        ]
        running = {index: merge for index, merge in running.items() if number <= merge[1]}
        merged = {n: (top, cell) for n, (top, _, cell) in running.items()}
        yield Line(number, cells, merged=merged, spanning=survey.spanning.get(number, frozenset()))
        for column, bottom in survey.merged.get(number, ()):
            if column <= len(cells):
                running[column - 1] = number, bottom, cells[column - 1]


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    style, is_number = cell.number_format, isinstance(value, int | float)
    if is_number and value == int(value):
        value = int(value)
        if re.fullmatch("0+", style):
            return str(value).zfill(len(style))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if style in ("General", "@"):
        return str(value)
    formatted = Formatted(value)
    formatted.shown = _shown(value, style) if is_number else None
    return formatted


def _shown(value: float, style: str) -> str | None:
    if not (match := PLAIN_FORMAT.fullmatch(style)) or abs(value) > 1e15:
        return None
    currency, grouping, decimals, percent = match.groups(default="")
    size = Decimal(str(abs(value))) * (100 if percent else 1)
    rounded = size.quantize(Decimal(10) ** -min(len(decimals), 10), ROUND_HALF_UP)
    digits = format(rounded, ",f" if grouping else "f")
    return f"{'-' if value < 0 else ''}{currency}{digits}{percent}"
