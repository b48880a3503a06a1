"""Reading one sheet of a workbook as rows of strings."""

import datetime
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from typing import IO, TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHEET_MAIN_NS

from inference.files.cell_values import MAX_NUMBER, NOT_COMPUTED, FormattedCell
from inference.files.formats.header import Line

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

# The tags of a sheet's XML.
NAMESPACE = "{" + SHEET_MAIN_NS + "}"
ROW = NAMESPACE + "row"
MERGE = NAMESPACE + "mergeCell"
FORMULA = NAMESPACE + "f"
VALUE = NAMESPACE + "v"
INLINE_TEXT = NAMESPACE + "is"
# A number format such as "$#,##0.00" or "0%": its currency, grouping, decimals and percent sign.
PLAIN_FORMAT = re.compile(r'"?([$£€¥]?)"?(#,##)?0(?:\.(0+))?(%?)')
MAX_DECIMALS = 10


class Merge(NamedTuple):
    """A range of merged cells, whose value is in its first column. All count from 1."""

    column: int
    top: int
    bottom: int


class SheetMetadata(NamedTuple):
    """What openpyxl does not tell while it streams values. Rows and columns count from 1."""

    merges: dict[int, list[Merge]]  # by top row
    spanning: dict[int, frozenset[int]]  # by row: the indices of cells merged over several columns
    not_computed: set[tuple[int, int]]  # the row and column of formulas saved without their value

    @classmethod
    def empty(cls) -> "SheetMetadata":
        return cls({}, {}, set())

    @classmethod
    def of(cls, sheet: "ReadOnlyWorksheet") -> "SheetMetadata":
        """Read a sheet's XML once for its merged cells and its formulas."""
        metadata = cls.empty()
        with sheet._get_source() as source:
            for element in _elements(source):
                if element.tag == MERGE:
                    metadata._add_merge(element.attrib["ref"])
                for cell in element:
                    # Type "str" marks a formula whose result is a string, which may be empty.
                    has_value = cell.findtext(VALUE) or cell.get("t") == "str"
                    address = cell.get("r")  # such as "B3"
                    if cell.find(FORMULA) is not None and not has_value and address:
                        metadata.not_computed.add(coordinate_to_tuple(address))
        return metadata

    def _add_merge(self, cell_range: str) -> None:
        """Record a merged range such as "A1:B3" under its top row."""
        left, top, right, bottom = range_boundaries(cell_range)
        self.merges.setdefault(top, []).append(Merge(column=left, top=top, bottom=bottom))
        spans_several_columns = right > left
        if spans_several_columns:
            cell_index = left - 1  # a row's cells count from 0
            self.spanning[top] = self.spanning.get(top, frozenset()) | {cell_index}


def filled_rows(source: IO[bytes]) -> Iterator[Element]:
    """Yield the rows of a sheet's XML that have any value."""
    for element in _elements(source):
        if any(part.tag in (VALUE, INLINE_TEXT) for cell in element for part in cell):
            yield element


def _elements(source: IO[bytes]) -> Iterator[Element]:
    """Stream a sheet's XML elements for rows and merged ranges, freeing each after its use."""
    for _, element in iterparse(source):
        if element.tag in (ROW, MERGE):
            yield element
            element.clear()


def lines_of(sheet: "ReadOnlyWorksheet", metadata: SheetMetadata) -> Iterator[Line]:
    """Yield a sheet's rows.

    A row's `merged` has the merged cells that start above it, as {column index: (top row, value)}.
    Its `spanning` has the indices of its cells that are merged across several columns.
    """
    sheet.reset_dimensions()  # some programs state a size that leaves rows out
    latest_merges: dict[int, tuple[Merge, str]] = {}  # by column index, each with its value
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [
            NOT_COMPUTED if (number, column) in metadata.not_computed else _as_text(cell)
            for column, cell in enumerate(row, 1)
        ]
        merged = {
            index: (merge.top, value)
            for index, (merge, value) in latest_merges.items()
            if number <= merge.bottom
        }
        yield Line(
            number, cells, merged=merged, spanning=metadata.spanning.get(number, frozenset())
        )
        # Remember the merges that start in this row, for the rows below it.
        for merge in metadata.merges.get(number, ()):
            index = merge.column - 1  # a sheet's columns count from 1
            if index < len(cells):
                latest_merges[index] = (merge, cells[index])


def _as_text(cell: "ReadOnlyCell") -> str:
    """Return a cell's value as text. One with a number or date format is a `FormattedCell`."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):  # Excel escapes a carriage return as _x000D_
        return re.sub("\r\n?", "\n", unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    number_format = cell.number_format
    is_number = isinstance(value, int | float)
    if is_number and value == int(value):
        value = int(value)
        if re.fullmatch("0+", number_format):  # the format "000" shows 7 as "007"
            return str(value).zfill(len(number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()  # Excel keeps a date as its midnight
    if number_format in ("General", "@"):  # no format, or the format "Text"
        return str(value)
    formatted = FormattedCell(value)
    formatted.shown = _as_displayed(value, number_format) if is_number else None
    return formatted


def _as_displayed(value: float, number_format: str) -> str | None:
    """Write a number as the sheet displays it, or return None if the format is not a plain one."""
    match = PLAIN_FORMAT.fullmatch(number_format)
    if not match or abs(value) > MAX_NUMBER:
        return None
    currency, grouping, decimals, percent = match.groups(default="")
    magnitude = Decimal(str(abs(value))) * (100 if percent else 1)
    last_digit = Decimal(10) ** -min(len(decimals), MAX_DECIMALS)  # "0.00" gives 0.01
    rounded = magnitude.quantize(last_digit, ROUND_HALF_UP)
    digits = format(rounded, ",f" if grouping else "f")
    sign = "-" if value < 0 else ""
    return f"{sign}{currency}{digits}{percent}"
