"""Splitting delimited text into cells, as forgivingly as hand-made files need."""

import importlib.util
import re
from collections import deque
from collections.abc import Iterator
from itertools import count
from types import ModuleType

from inference.files.ambiguity import Undecided
from inference.files.formats.header import Line

DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's way to name it
STRAY_QUOTE = "A quotation mark here does not wrap a cell, so the row is read as typed."


def _private_csv_module() -> ModuleType:
    """Load a private copy of `csv`, so that raising its limit on cells affects nobody else."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


csv = _private_csv_module()


def split_lines(
    file_name: str,
    source: Iterator[str],
    delimiter: str,
    quotes: bool | None,
    is_padded: bool = False,
) -> Iterator[Line]:
    """Split a file's lines into rows of cells. A quoted cell may span several lines.

    Many programs write no quoting at all, so a row with a stray quotation mark is split as plain
    text. If `quotes` is None, raise `Undecided` where a quoted cell could also be several rows.
    `is_padded` drops the spaces after each delimiter.
    """
    pushed_back: deque[str] = deque()  # lines that are to be read again
    row_lines: list[str] = []  # the lines that the csv reader took for the current row

    def next_row_line() -> str:
        line = pushed_back.popleft() if pushed_back else next(source, "")
        row_lines.append(line)
        return line

    def split_as_typed(line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(delimiter)
        return [cell.lstrip(" ") for cell in cells] if is_padded else cells

    dialect = {"delimiter": delimiter, "skipinitialspace": is_padded, "strict": True}
    reader = csv.reader(iter(next_row_line, ""), **dialect)
    # A ", " in an unquoted row may be a sentence's own comma, so mark such rows for a later check.
    may_split_a_sentence = delimiter == "," and not is_padded
    for number in count(1):
        line = pushed_back.popleft() if pushed_back else next(source, "")
        if not line:
            return
        if number == 1 and DECLARED_DELIMITER.fullmatch(line.rstrip("\r\n")):
            continue  # Excel's "sep=;" is no row
        if quotes is False or '"' not in line:
            has_unquoted_commas = may_split_a_sentence and ", " in line
            yield Line(number, split_as_typed(line), has_unquoted_commas)
            continue
        # The line has a quotation mark, so hand it to the csv reader, which may take more lines.
        pushed_back.appendleft(line)
        row_lines.clear()
        try:
            cells = next(reader)
        except csv.Error:
            # The quote was stray, so put back the later lines that the reader took for its cell.
            swallowed = [later_line for later_line in row_lines[1:] if later_line]
            pushed_back.extendleft(reversed(swallowed))
            # A reader that has reached the file's end stays exhausted, so make a new one.
            reader = csv.reader(iter(next_row_line, ""), **dialect)
            yield Line(number, split_as_typed(line), note=STRAY_QUOTE)
            continue
        if quotes is None and _could_be_rows(row_lines, delimiter, len(cells)):
            raise Undecided(
                f"In {file_name}, a quotation mark in row {number:,} either wraps a cell of "
                f"{len(row_lines):,} lines or is part of the text",
                [{"quotes": False}, {"quotes": True}],
                "say which with `quotes`",
            )
        # `has_row_names` recognises R's tables by a quoted first cell and no final delimiter.
        is_like_r = line.startswith('"') and not row_lines[-1].rstrip("\r\n").endswith(delimiter)
        yield Line(number, cells, is_quoted_like_r=is_like_r)


def _could_be_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Tell whether a quoted, multi-line row could as well be several rows of `width` cells."""
    if len(lines) < 2 or any(line.count(delimiter) != width - 1 for line in lines):
        return False
    if " " not in "".join(lines):
        return True  # prose would have spaces
    delimiter_count = len(lines) * (width - 1)
    if delimiter == "\t":
        return delimiter_count > 0  # prose has no tabs
    return delimiter_count > 2  # two commas may well be a sentence's own
