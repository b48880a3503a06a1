"""CSV, TSV and their kin."""

import importlib.util
import re
from collections import deque
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import count, islice, tee
from typing import Any

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.formats.header import (
    SAMPLE_ROWS,
    Body,
    Evidence,
    Line,
    find_header,
    has_row_names,
    sample_of,
)
from inference.files.formats.rows_to_table import grid_table
from inference.files.input_file import File
from inference.files.layout.column_names import look_like_a_header
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.limits import Limits

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "vertical bars"}
LONGEST_LINE = 10_000  # that is looked at, to tell a table from a text
NO_DELIMITER = "\ufdd0"  # a noncharacter: in a table of one column, commas are text
DECLARED = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's way to name the delimiter
SPACED_BY_R = re.compile(r'"[^"\t]*"( "[^"\t]*")+')  # write.table's default header
STRAY_QUOTE = "A quotation mark here does not wrap a cell, so the row is read as typed."
PLAIN_NAME = re.compile(r"[\w.#-]+( [\w.#-]+){0,2}(?<!\.)")


def _own_csv_module() -> Any:
    """Load a private copy of `csv`, so that raising its limit on cells affects nobody else."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


csv = _own_csv_module()


def looks_delimited(file: File, encoding: str) -> bool:
    """Tell whether a file has even rows, and either tabs between its cells or a usual header."""

    def is_even(lines: list[Line], width: int) -> bool:
        lines = [line for line in lines if not line.is_comment]
        fitting = sum(len(line.cells) == width for line in lines)
        return width > 1 and bool(lines) and fitting >= 0.8 * len(lines)

    def is_header(line: Line) -> bool:
        names = [cell.casefold() for cell in line.cells if cell]
        is_plain = all(map(PLAIN_NAME.fullmatch, names)) and len(set(names)) == len(names) > 1
        return is_plain and look_like_a_header(names)

    def is_table(delimiter: str) -> bool:
        lines = sample_of(_split(file.name, iter(opening), delimiter, delimiter != "\t", False))
        if any(
            is_header(ln) and is_even(lines[n:], len(ln.cells)) for n, ln in enumerate(lines[:5], 1)
        ):
            return True
        is_tabbed = delimiter == "\t" and len(lines) > 2 and all(ln.cells[0] for ln in lines)
        return is_tabbed and is_even(lines, len(lines[-1].cells))

    opening = list(islice(file.lines(encoding, LONGEST_LINE), SAMPLE_ROWS))
    if any(map(is_table, "\t,;")):  # vertical bars would take in Markdown
        return True
    spaced = sample_of(Line(number, line.split()) for number, line in enumerate(opening, 1))
    parted = {each: sample_of(_split(file.name, iter(opening), each, True)) for each in ";,|"}
    for delimiter, lines in {**parted, " ": spaced}.items():
        is_wide = len(lines) > 2 and is_even(lines, len(lines[-1].cells))
        if is_wide and Body(lines).shapes.count(Shape.NUMBER) > (delimiter in " |"):
            between = DELIMITERS.get(delimiter, "spaces")
            why = f"{file.name} may be a table with {between} between its cells"
            raise Undecided(why, [{"delimiter": delimiter}, {"lines": False}], "give `delimiter`")
    return False


def read_delimited(
    file: File, encoding: str, options: TableOptions, wanted: Sequence[str], limits: Limits
) -> Table:
    def source() -> Iterator[str]:
        return file.lines(encoding, keeps_line_ends=options.verbatim)

    def sample(delimiter: str) -> list[Line]:
        return sample_of(_split(file.name, copy(start), delimiter, options.quotes is not False))

    (start,) = tee(source(), 1)  # each copy of it starts at the first line, which is read once
    first = next(copy(start), "").rstrip("\r\n")
    declared = DECLARED.fullmatch(first)
    delimiter = _given(options.delimiter) or (declared and declared[1])
    if not delimiter and SPACED_BY_R.fullmatch(first):
        delimiter = " "
    if not delimiter:
        samples = {each: sample(each) for each in (NO_DELIMITER, *DELIMITERS)}
        delimiter = _detect(file.name, samples, wanted, options.header_row)
    is_padded = _has_padded_header(sample(delimiter), wanted, options.header_row)

    def lines() -> Iterator[Line]:
        return _split(file.name, source(), delimiter, options.quotes, is_padded)

    # Nobody types a tab into a cell by mistake, so rows that are longer than the header are meant.
    may_be_ragged = delimiter == "\t"
    table = grid_table(file.name, lines, wanted, options.header_row, limits, False, may_be_ragged)
    if is_padded:
        table = table.read_as("spaces at the start of a cell are left out, as in the header")
    fact = f"cells are split at {DELIMITERS.get(delimiter, repr(delimiter))}"
    if delimiter == NO_DELIMITER:
        fact = "each line is one cell"
    return table.read_as(fact, delimiter=_as_option(delimiter), quotes=options.quotes is not False)


def _as_option(delimiter: str) -> str:
    return {"\t": "tab", NO_DELIMITER: "none"}.get(delimiter, delimiter)


def _given(delimiter: str | None) -> str | None:
    delimiter = {"tab": "\t", "\\t": "\t", "none": NO_DELIMITER}.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"`delimiter` must be one character, tab or none, not {delimiter!r:.20}.")
    return delimiter


def _detect(
    name: str, samples: dict[str, list[Line]], wanted: Sequence[str], header_row: int | None
) -> str:
    """The delimiter that gives the likeliest header, and under it the most even rows."""

    def fit(delimiter: str) -> tuple[float, float, int]:
        if not (sample := samples[delimiter]):
            return -1, 0, 0
        header, body = find_header(sample, wanted, header_row), Body(sample)
        width = len(header.line.cells) or len(sample[0].cells)
        if header_row != 0 and has_row_names(header.line, sample):
            width += 1
        widths = [len(line.cells) for line in sample if line.number > header.line.number]
        even = (widths.count(width) + 1) / (len(widths) + 1)
        evidence: float = header.evidence
        if (
            width == 1
            and evidence == Evidence.CONTRAST
            and DELIMITERS.keys() & set(header.line.cells[0])
        ):
            evidence = Evidence.NONE
        if width == 1:  # left whole, any file has even rows, and a title looks like a header
            return evidence - (1.25 if evidence == Evidence.NAMED else 0), even / 2, width
        if evidence < Evidence.NAMED and _is_punctuation(body):
            evidence = min(evidence, 0.5)
        return evidence, even, width

    best = max(samples, key=fit)
    if not samples[best]:
        return best
    if header_row == 0 and _is_punctuation(Body(samples[best])):
        raise _undecided(name, best, [{"delimiter": each} for each in ("none", _as_option(best))])
    if best == NO_DELIMITER:
        for delimiter in DELIMITERS:
            if header_row is None and not wanted and _has_even_keyed_rows(samples[delimiter]):
                parted = {"delimiter": _as_option(delimiter)}
                forks: list[Keywords] = [parted, {**parted, "header_row": 0}, {"delimiter": "none"}]
                raise _undecided(name, delimiter, forks)
    return best


def _has_padded_header(sample: list[Line], wanted: Sequence[str], header_row: int | None) -> bool:
    """Whether its author typed a space after each delimiter, as in "id, text"."""
    names = find_header(sample, wanted, header_row).line.cells[1:] if sample else []
    return any(map(str.strip, names)) and all(name[0] == " " for name in names if name)


def _is_punctuation(body: Body) -> bool:
    """Whether the rows look like sentences that have been cut at their own commas."""
    later = [cell for line in body.lines for cell in line.cells[1:]]
    return bool(later) and all(cell.startswith(" ") for cell in later) and not body.has_keys


def _has_even_keyed_rows(sample: list[Line]) -> bool:
    if len(sample) < 3:
        return False
    body = Body(sample)
    is_even = body.width > 1 and all(line.width == body.width for line in sample[1:])
    return is_even and body.has_keys


def _undecided(name: str, delimiter: str, forks: Sequence[Keywords]) -> Undecided:
    why = f"In {name}, the {DELIMITERS[delimiter]} either part the cells or belong to the text"
    return Undecided(why, forks, "say which with `delimiter`")


def _split(
    name: str, source: Iterator[str], delimiter: str, quotes: bool | None, is_padded: bool = False
) -> Iterator[Line]:
    """Many programs write no quoting at all, so a stray quotation mark must not swallow rows."""
    returned: deque[str] = deque()  # lines that are to be read again
    taken: list[str] = []  # the lines of a row with quotation marks

    def take() -> str:
        taken.append(returned.popleft() if returned else next(source, ""))
        return taken[-1]

    def as_typed(line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(delimiter)
        return [cell.lstrip(" ") for cell in cells] if is_padded else cells

    dialect = {"delimiter": delimiter, "skipinitialspace": is_padded, "strict": True}
    reader = csv.reader(iter(take, ""), **dialect)
    may_be_cut = delimiter == "," and not is_padded
    for number in count(1):
        line = returned.popleft() if returned else next(source, "")
        if not line:
            return
        if number == 1 and DECLARED.fullmatch(line.rstrip("\r\n")):
            continue
        if quotes is False or '"' not in line:
            yield Line(number, as_typed(line), may_be_cut and ", " in line)
            continue
        returned.appendleft(line)
        taken.clear()
        try:
            cells = next(reader)
        except csv.Error:
            returned.extendleft(reversed([each for each in taken[1:] if each]))
            reader = csv.reader(iter(take, ""), **dialect)  # it may have met the file's end
            yield Line(number, as_typed(line), note=STRAY_QUOTE)
            continue
        if quotes is None and _could_be_rows(taken, delimiter, len(cells)):
            raise Undecided(
                f"In {name}, a quotation mark in row {number:,} either wraps a cell of "
                f"{len(taken):,} lines or is part of the text",
                [{"quotes": False}, {"quotes": True}],
                "say which with `quotes`",
            )
        is_quoted = line.startswith('"') and not taken[-1].rstrip("\r\n").endswith(delimiter)
        yield Line(number, cells, is_quoted=is_quoted)


def _could_be_rows(lines: list[str], delimiter: str, width: int) -> bool:
    if len(lines) < 2 or any(line.count(delimiter) != width - 1 for line in lines):
        return False
    # Two lines of prose with one comma each are too common a cell to ask about.
    is_long = len(lines) * (width - 1) > (0 if delimiter == "\t" else 2)
    return is_long or " " not in "".join(lines)
