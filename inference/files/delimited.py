"""CSV, TSV and their kin."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count

from inference.errors import InputError
from inference.files.file import File
from inference.files.grid import Line, find_header, grid_table, named_header, sample_of
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.limits import Limits

DELIMITERS = ("\t", ",", ";", "|")
NO_DELIMITER = "\ufdd0"  # a noncharacter: in a table of one column, commas are text
DECLARED = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)  # Excel's way to name the delimiter
STRAY_QUOTE = "A quotation mark here does not wrap a cell, so the row is read as typed."

csv.field_size_limit(2**31 - 1)


def read_delimited(
    file: File, encoding: str, options: TableOptions, wanted: Sequence[str], limits: Limits
) -> Table:
    def lines(delimiter: str, quotes: bool | None) -> Iterator[Line]:
        return _split(file.name, file.lines(encoding), delimiter, quotes)

    def fit(delimiter: str) -> tuple[bool, float, int]:
        sample = sample_of(lines(delimiter, options.quotes is not False))
        if not sample:
            return False, 0, 0
        header = find_header(sample, wanted, options.header_row)
        widths = [len(line.cells) for line in sample if line.number > header.number]
        width = len(header.cells) or len(sample[0].cells)
        even = (widths.count(width) + 1) / (len(widths) + 1)
        # Left whole, any file has even rows, so that counts as only half even.
        return bool(named_header([header], wanted)), even if width > 1 else even / 2, width

    declared = DECLARED.fullmatch(next(file.lines(encoding), ""))
    chosen = _given(options.delimiter) or (declared and declared[1])
    delimiter = chosen or max((NO_DELIMITER, *DELIMITERS), key=fit)
    return grid_table(
        file.name, lambda: lines(delimiter, options.quotes), wanted, options.header_row, limits
    )


def _given(delimiter: str | None) -> str | None:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter must be one character or tab, not {delimiter!r:.20}.")
    return delimiter


def _split(name: str, source: Iterator[str], delimiter: str, quotes: bool | None) -> Iterator[Line]:
    """Many programs write no quoting at all, so a stray quotation mark must not swallow rows."""
    returned: deque[str] = deque()
    taken: list[str] = []

    def take() -> str:
        taken.append(returned.popleft() if returned else next(source, ""))
        return taken[-1]

    def as_typed() -> list[str]:
        return taken[0].removesuffix("\n").split(delimiter)

    for number in count(1):
        taken.clear()
        if not take():
            return
        if number == 1 and DECLARED.fullmatch(taken[0]):
            continue
        if quotes is False or '"' not in taken[0]:
            yield Line(number, as_typed())
            continue
        returned.appendleft(taken.pop())
        try:
            cells = next(csv.reader(iter(take, ""), delimiter=delimiter, strict=True))
        except csv.Error:
            returned.extendleft(reversed([line for line in taken[1:] if line]))
            yield Line(number, as_typed(), STRAY_QUOTE)
            continue
        if quotes is None and len(taken) > 1 and _could_be_rows(taken, delimiter, len(cells)):
            raise InputError(
                f"In {name}, a quotation mark in row {number:,} either wraps a cell of "
                f"{len(taken):,} lines or is part of the text; say which with --quotes or "
                "--no-quotes."
            )
        yield Line(number, cells)


def _could_be_rows(lines: list[str], delimiter: str, width: int) -> bool:
    # Two lines with one comma each are too common a cell to doubt.
    is_telling = width > 1 and (delimiter == "\t" or len(lines) * (width - 1) > 2)
    return is_telling and all(line.count(delimiter) == width - 1 for line in lines)
