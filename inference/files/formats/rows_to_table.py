"""From the rows of a sheet or a CSV file to a table: naming the cells by the header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded
from inference.files.formats.header import (
    Body,
    Evidence,
    Header,
    Line,
    find_header,
    has_row_names,
    sample_of,
    under_merged_cells,
)
from inference.files.table import Row, Table
from inference.limits import Limits

# Of the comma between two cells: a word before it, and a space and words or a sentence's end after.
INSIDE_A_SENTENCE = re.compile(r"(?! ).*[^\W_]\n [^\W\d_]+( \S|[.!?])")
LIKE_A_NAME = re.compile(r"([^\W\d][\w.-]*( \w+)?(?<!\.))?")


def grid_table(
    name: str,
    lines: Callable[[], Iterator[Line]],
    wanted: Sequence[str],
    header_row: int | None,
    limits: Limits,
    is_sheet: bool = False,
    may_be_ragged: bool = False,
) -> Table:
    """Name the cells by the header.

    A row with more cells has been split wrongly, unless it is a sheet's, or the table
    `may_be_ragged` and most rows are so.
    """
    sample = sample_of(line for line in lines() if line.number >= (header_row or 0))
    if not sample:
        raise InputError(f"{name} has no rows; give a table with some text in it.")
    limits.check("columns", min(line.width for line in sample), f"{name} has")
    first = sample[0].number
    sample = under_merged_cells(sample) if header_row is None else sample
    is_merged = sample[0].number != first
    header = _beyond_doubt(name, find_header(sample, wanted, header_row))
    if header_row and not header.number:
        raise InputError(f"Row {header_row} of {name} is empty; correct `header_row`.")
    facts = [_describe(header, has_title=bool(header_row) or header.number != first)]
    if header.number and not is_sheet and has_row_names(header, sample):
        header = header._replace(cells=["row_name", *header.cells])
        facts.append("the first column holds R's row names")
    width = len(header.cells) if header.number and not is_sheet else None
    if may_be_ragged and width and 2 * sum(line.width > width for line in sample) > len(sample):
        width = None
    # In a list of words, the header's own word may well come again.
    usual = Body(sample)
    is_header_telling = header.width > 1 or any(shape.is_prose for shape in usual.shapes)

    after = header.number
    if not after:  # without a header, only the comments that open the file are no rows
        comments = takewhile(lambda line: line.is_comment and line.width != usual.width, sample)
        after = max((line.number for line in comments), default=0)
        facts += [f"the comments up to row {after} are not read"] if after else []

    def body() -> Iterator[Line]:
        return (line for line in lines() if line.number > after and "".join(line.cells).strip())

    # A column without a name counts only if some row has something in it.
    named = {index for index, cell in enumerate(header.cells) if cell.strip()}
    used, count = set(named), 0
    is_all_named = len(named) == len(header.cells)
    for count, line in enumerate(body(), 1):
        if limits.limit_rows:
            limits.check("rows", count, f"{name} has")
        if not (width and is_all_named):
            used.update(index for index, cell in enumerate(line.cells[:width]) if cell.strip())
    limits.check("columns", len(used), f"{name} has")
    names = _column_names(header.cells, sorted(used))
    is_dense, in_order = list(names) == list(range(len(names))), list(names.values())

    def row(line: Line) -> Row:
        cells, error = line.cells, None
        if width and len(cells) > width and line.width > width:
            error = (
                f"It has {len(cells)} cells, but the header has {width}; put quotation marks "
                "around a cell that holds the delimiter."
            )
        elif is_header_telling and cells == header.cells:
            error = "It repeats the header."
        cut = _cut(line, names) if line.has_bare_commas else None
        if is_dense and len(cells) == len(in_order) and not line.merged:
            return Row(line.number, dict(zip(in_order, cells, strict=False)), error, line.note, cut)
        merged = {n: cell for n, (top, cell) in line.merged.items() if top > header.number}
        values = dict(enumerate(cells)) | merged
        by_name = {name: values.get(n, "") for n, name in names.items()}
        return Row(line.number, by_name, error, line.note, cut)

    numbered = {index + 1: name for index, name in names.items()}
    dialect = {} if is_merged else {"header_row": header.number}
    return Table(
        name, numbered, count, lambda: map(row, body()), tuple(facts), dialect, has_cells=True
    )


def _cut(line: Line, names: dict[int, str]) -> tuple[str, str] | None:
    """Find two columns between which a sentence was cut at its own comma."""
    for index, (own, following) in enumerate(pairwise(line.cells)):
        if following[:1] == " " and INSIDE_A_SENTENCE.match(f"{own}\n{following}"):
            return names.get(index, ""), names.get(index + 1, "")
    return None


def _beyond_doubt(name: str, header: Header) -> Line:
    line, advice = header.line, "give the header's row as `header_row`, or 0 if there is none"
    if header.evidence == Evidence.NONE:
        why = f"Row {line.number} of {name} ({_glimpse(line)}) could be data as well as a header"
        rows = [line.number, 0] if _is_like_names(line) else [0, line.number]
        raise Undecided(why, [{"header_row": number} for number in rows], advice)
    if rival := header.rival:
        why = (
            f"The header of {name} could be row {line.number} ({_glimpse(line)}) or row "
            f"{rival.number} ({_glimpse(rival)})"
        )
        earlier, later = sorted([line.number, rival.number])
        rows = [later, earlier] if _is_like_names(rival) else [line.number, rival.number]
        raise Undecided(why, [{"header_row": number} for number in rows], advice)
    return line


def _is_like_names(line: Line) -> bool:
    return all(LIKE_A_NAME.fullmatch(cell.strip()) for cell in line.cells)


def _glimpse(line: Line) -> str:
    cells = ", ".join(repr(cell.strip()) for cell in line.cells[: line.width])
    return cells if len(cells) <= 60 else f"{cells[:60]}…"


def _describe(header: Line, has_title: bool) -> str:
    if not header.number:
        return "there is no header"
    above = ", and nothing above it is read" if has_title and header.number > 1 else ""
    return f"the header is row {header.number}{above}"


def _column_names(header: list[str], indices: Iterable[int]) -> dict[int, str]:
    names: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for index in indices:
        name = (header[index].strip() if index < len(header) else "") or f"column_{index + 1}"
        while seen[folded(name)]:
            seen[folded(name)] += 1
            name = f"{name} ({seen[folded(name)]})"
        seen[folded(name)] += 1
        names[index] = name
    return names
