"""Tables whose column names stand in comments, one to a line, as Ibex and PCIbex write them."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from urllib.parse import unquote

from inference.errors import InputError
from inference.files.cell_values import shape_of
from inference.files.input_file import File
from inference.files.layout.column_names import look_like_a_header
from inference.files.table import Row, Table
from inference.limits import Limits

NAME = re.compile(r"#\s*(\d{1,3})\. (.+?)\.?\s*$")
GROUPED_NAME = re.compile(r"#\s*Col\. \d+: ")
OPENING_LINES = 200
# PennController keeps a self-paced reading's word under the names that all its elements share.
ELEMENT, DASHED = "PennElementType", "Controller-DashedSentence"
DASHED_NAMES = {"Parameter": "Word number", "Value": "Word"}


def has_names_in_comments(file: File, encoding: str) -> bool:
    return bool(_opening_names(file, encoding))


def _opening_names(file: File, encoding: str) -> list[str]:
    """Give the names that stand above the first row, if there is one for each of its cells."""
    lines = [line for line in islice(file.lines(encoding, 10_000), OPENING_LINES) if line.strip()]
    comments = list(takewhile(lambda line: line.startswith("#"), lines))
    if any(map(GROUPED_NAME.match, comments)):
        raise _in_groups(file)
    cells = "".join(lines[len(comments) :][:1]).strip().split(",")
    if len(cells) < 2 or look_like_a_header(cells):  # the latter is a header
        return []
    numbered = [*{m[1]: m[2] for line in comments if (m := NAME.match(line))}.values()]
    bare = [line.strip("# \n") for line in comments[-len(cells) :]]
    names = numbered or (bare if look_like_a_header(bare) else [])
    return names if len(names) == len(cells) and any(shape_of(c).is_key for c in cells) else []


def _in_groups(file: File) -> InputError:
    return InputError(
        f"The lines of {file.name} come in groups, with other columns in each line; give just the "
        "lines with words, under one header row."
    )


def read_commented(file: File, encoding: str, limits: Limits) -> Table:
    """Of an experiment with self-paced reading, only those rows are read."""

    def every_row() -> Iterator[Row]:
        names = _opening_names(file, encoding)
        for number, line in enumerate(file.lines(encoding), 1):
            if GROUPED_NAME.match(line):
                raise _in_groups(file)
            if match := NAME.match(line):  # a later list may name only the columns that change
                names[int(match[1]) - 1 :] = [match[2]]
            elif line.strip() and not line.startswith("#"):
                yield _row(number, names, line.removesuffix("\n").split(","))

    has_words = any("Word" in row.cells for row in every_row())

    def rows() -> Iterator[Row]:
        return (row for row in every_row() if "Word" in row.cells or not has_words)

    columns: dict[str, object] = {}
    count = 0
    for count, row in enumerate(rows(), 1):
        limits.check("rows", count, f"{file.name} has")
        columns |= row.cells
    facts = ["the columns are named in its comments"]
    facts += ["only the rows that have a 'Word' are read"] if has_words else []
    return Table(file.name, dict(enumerate(columns, 1)), count, rows, tuple(facts), has_cells=True)


def _row(number: int, names: list[str], typed: list[str]) -> Row:
    cells = {name: unquote(cell) for name, cell in zip(names, typed, strict=False)}
    if cells.get(ELEMENT) == DASHED:
        cells = {DASHED_NAMES.get(name, name): cell for name, cell in cells.items()}
    error = f"It has {len(typed)} cells, but the comments name {len(names)}."
    return Row(number, cells, error if len(typed) > len(names) else None)
