"""CSV, TSV and their kin."""

import importlib.util
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any

from inference.errors import InputError
from inference.files.cells import Shape, has_usual_name
from inference.files.file import File
from inference.files.grid import grid_table
from inference.files.header import Body, Evidence, Line, find_header, has_row_names, sample_of
from inference.files.options import TableOptions
from inference.files.table import SAMPLE_ROWS, Table
from inference.limits import Limits

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "vertical bars"}
LONGEST_LINE = 10_000  # that is looked at, to tell a table from a text
NO_DELIMITER = "\ufdd0"  # a noncharacter: in a table of one column, commas are text
DECLARED = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)  # Excel's way to name the delimiter
SPACED_BY_R = re.compile(r'"[^"\t]*"( "[^"\t]*")+\n')  # write.table's default header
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
        fitting = sum(len(line.cells) == width for line in lines)
        return width > 1 and bool(lines) and fitting >= 0.8 * len(lines)

    def is_header(line: Line) -> bool:
        names = [cell.casefold() for cell in line.cells if cell]
        is_plain = all(map(PLAIN_NAME.fullmatch, names)) and len(set(names)) == len(names) > 1
        return is_plain and has_usual_name(names)

    def is_table(delimiter: str) -> bool:
        opening = islice(file.lines(encoding, LONGEST_LINE), SAMPLE_ROWS)
        lines = sample_of(_split(file.name, opening, delimiter, delimiter != "\t", False))
        if any(
            is_header(ln) and is_even(lines[n:], len(ln.cells)) for n, ln in enumerate(lines[:5], 1)
        ):
            return True
        is_tabbed = delimiter == "\t" and len(lines) > 2 and all(ln.cells[0] for ln in lines)
        return is_tabbed and is_even(lines, len(lines[-1].cells))

    if any(map(is_table, "\t,;")):  # vertical bars would take in Markdown
        return True
    opening = enumerate(islice(file.lines(encoding, LONGEST_LINE), SAMPLE_ROWS), 1)
    spaced = sample_of(Line(number, line.split()) for number, line in opening)
    is_spaced = len(spaced) > 2 and is_even(spaced, len(spaced[-1].cells))
    if is_spaced and Body(spaced).shapes.count(Shape.NUMBER) > 1:
        raise InputError(
            f"{file.name} may be a table with spaces between its cells; read it as one with "
            "`delimiter=' '`, or as one text with `verbatim=True`."
        )
    return False


def read_delimited(
    file: File, encoding: str, options: TableOptions, wanted: Sequence[str], limits: Limits
) -> Table:
    def lines(delimiter: str, quotes: bool | None, is_padded: bool = False) -> Iterator[Line]:
        return _split(file.name, file.lines(encoding), delimiter, quotes, is_padded)

    def sample(delimiter: str) -> list[Line]:
        return sample_of(lines(delimiter, options.quotes is not False))

    first = next(file.lines(encoding), "")
    declared = DECLARED.fullmatch(first)
    delimiter = _given(options.delimiter) or (declared and declared[1])
    if not delimiter and SPACED_BY_R.fullmatch(first):
        delimiter = " "
    if not delimiter:
        samples = {each: sample(each) for each in (NO_DELIMITER, *DELIMITERS)}
        delimiter = _detect(file.name, samples, wanted, options.header_row)
    is_padded = _has_padded_header(sample(delimiter), wanted, options.header_row)
    rows = partial(lines, delimiter, options.quotes, is_padded)
    table = grid_table(file.name, rows, wanted, options.header_row, limits)
    if delimiter == ";":
        table = replace(table, delimiter=delimiter)
    if is_padded:
        table = table.with_fact("spaces at the start of a cell are left out, as in the header")
    if delimiter == NO_DELIMITER:
        return table.with_fact("each line is one cell")
    return table.with_fact(f"cells are split at {DELIMITERS.get(delimiter, repr(delimiter))}")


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
        raise _undecided(name, best)
    if best == NO_DELIMITER:
        for delimiter in DELIMITERS:
            if header_row is None and not wanted and _has_even_keyed_rows(samples[delimiter]):
                raise _undecided(name, delimiter)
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


def _undecided(name: str, delimiter: str) -> InputError:
    sign = repr("tab" if delimiter == "\t" else delimiter)
    return InputError(
        f"In {name}, the {DELIMITERS[delimiter]} either part the cells or belong to the text; say "
        f"which with `delimiter={sign}` or `delimiter='none'`."
    )


def _split(
    name: str, source: Iterator[str], delimiter: str, quotes: bool | None, is_padded: bool
) -> Iterator[Line]:
    """Many programs write no quoting at all, so a stray quotation mark must not swallow rows."""
    returned: deque[str] = deque()
    taken: list[str] = []

    def take() -> str:
        taken.append(returned.popleft() if returned else next(source, ""))
        return taken[-1]

    def as_typed() -> list[str]:
        cells = taken[0].removesuffix("\n").split(delimiter)
        return [cell.lstrip(" ") for cell in cells] if is_padded else cells

    for number in count(1):
        taken.clear()
        if not take():
            return
        if number == 1 and DECLARED.fullmatch(taken[0]):
            continue
        if quotes is False or '"' not in taken[0]:
            yield Line(number, as_typed(), has_bare_commas=delimiter == "," and not is_padded)
            continue
        returned.appendleft(taken.pop())
        try:
            dialect = {"delimiter": delimiter, "skipinitialspace": is_padded, "strict": True}
            cells = next(csv.reader(iter(take, ""), **dialect))
        except csv.Error:
            returned.extendleft(reversed([line for line in taken[1:] if line]))
            yield Line(number, as_typed(), STRAY_QUOTE)
            continue
        is_doubtful = quotes is None and _could_be_rows(taken, delimiter, len(cells))
        # Two lines of prose with one comma each are too common a cell to refuse.
        is_long = len(taken) * (len(cells) - 1) > (0 if delimiter == "\t" else 2)
        if is_doubtful and (is_long or " " not in "".join(taken)):
            raise InputError(
                f"In {name}, a quotation mark in row {number:,} either wraps a cell of "
                f"{len(taken):,} lines or is part of the text; say which with `quotes=True` or "
                "`quotes=False`."
            )
        is_quoted = taken[0].startswith('"') and not taken[-1].rstrip("\n").endswith(delimiter)
        yield Line(number, cells, None, is_quoted)


def _could_be_rows(lines: list[str], delimiter: str, width: int) -> bool:
    return len(lines) > 1 and all(line.count(delimiter) == width - 1 for line in lines)
