"""Tables whose column names stand in comments, one to a line, as Ibex and PCIbex write them."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from urllib.parse import unquote

from inference.errors import InputError
from inference.files.cell_values import shape_of
from inference.files.input_file import File
from inference.files.layout.column_names import has_usual_names
from inference.files.table import Row, Table
from inference.limits import Limits

NUMBERED_NAME = re.compile(r"#\s*(\d{1,3})\. (.+?)\.?\s*$")  # as in "# 4. Item number."
# As in "# Col. 4: Word", which only a file whose columns vary from line to line has.
PER_LINE_COLUMN_NAME = re.compile(r"#\s*Col\. \d+: ")
OPENING_LINES = 200
MAX_OPENING_LINE = 10_000  # characters
# PennController keeps a self-paced reading's word under the names that all its elements share.
ELEMENT_COLUMN = "PennElementType"
DASHED = "Controller-DashedSentence"
DASHED_NAMES = {"Parameter": "Word number", "Value": "Word"}


def has_names_in_comments(file: File, encoding: str) -> bool:
    return bool(_opening_names(file, encoding))


def _opening_names(file: File, encoding: str) -> list[str]:
    """Return the column names in a file's opening comments, or [] if they do not name its columns.

    The first row must have a cell for each name, and a number or a code to show that it is data.
    Refuse an Ibex file whose columns vary from line to line.
    """
    opening = islice(file.lines(encoding, MAX_OPENING_LINE), OPENING_LINES)
    lines = [line for line in opening if line.strip()]
    comments = list(takewhile(lambda line: line.startswith("#"), lines))
    if any(map(PER_LINE_COLUMN_NAME.match, comments)):
        raise _columns_vary_by_line_error(file)
    if len(comments) == len(lines):  # no row follows them
        return []
    cells = lines[len(comments)].strip().split(",")
    if len(cells) < 2 or has_usual_names(cells):
        return []  # it is not split by commas, or it has an ordinary header
    names = _names_in(comments, len(cells))
    has_numbers_or_codes = any(shape_of(cell).is_number_or_code for cell in cells)
    return names if has_numbers_or_codes and len(names) == len(cells) else []


def _names_in(comments: list[str], width: int) -> list[str]:
    """List the column names in comments such as "# 4. Item number.".

    If none is numbered, take the last `width` comments, provided that they look like a header.
    """
    names_by_number = {}
    for line in comments:
        if match := NUMBERED_NAME.match(line):
            column_number, name = match.groups()
            names_by_number[column_number] = name
    if names_by_number:
        return list(names_by_number.values())
    bare_names = [line.strip("# \n") for line in comments[-width:]]
    return bare_names if has_usual_names(bare_names) else []


def _columns_vary_by_line_error(file: File) -> InputError:
    """Return the error for an Ibex file that lists different columns for each line of a group."""
    return InputError(
        f"The lines of {file.name} come in groups, with other columns in each line; give just the "
        "lines with words, under one header row."
    )


def read_commented(file: File, encoding: str, limits: Limits) -> Table:
    """Read a table whose column names are in comments.

    If some rows have a "Word" column, as those of self-paced reading do, only they are read.
    """
    has_words = any("Word" in row.cells for row in _all_rows(file, encoding))

    def rows() -> Iterator[Row]:
        return (row for row in _all_rows(file, encoding) if "Word" in row.cells or not has_words)

    columns: dict[str, object] = {}  # only its keys matter, in the order in which they came
    count = 0
    for count, row in enumerate(rows(), 1):
        limits.check("rows", count, f"{file.name} has")
        columns |= row.cells
    facts = ["the columns are named in its comments"]
    if has_words:
        facts.append("only the rows that have a 'Word' are read")
    return Table(
        file.name, dict(enumerate(columns, 1)), count, rows, tuple(facts), is_sheet_or_csv=True
    )


def _all_rows(file: File, encoding: str) -> Iterator[Row]:
    """Yield a row for each line of data, with the column names from the latest comments above it.

    Refuse an Ibex file whose columns vary from line to line.
    """
    names = _opening_names(file, encoding)
    for number, line in enumerate(file.lines(encoding), 1):
        if PER_LINE_COLUMN_NAME.match(line):
            raise _columns_vary_by_line_error(file)
        if match := NUMBERED_NAME.match(line):  # as in "# 4. Item number."
            column_number, name = match.groups()
            # A new list of names may start at any column. Earlier columns keep their names.
            names[int(column_number) - 1 :] = [name]
        elif line.strip() and not line.startswith("#"):
            yield _row(number, names, line.removesuffix("\n").split(","))


def _row(number: int, names: list[str], encoded_cells: list[str]) -> Row:
    """Make a row from a line's cells, which Ibex URL-encodes."""
    cells = {name: unquote(cell) for name, cell in zip(names, encoded_cells, strict=False)}
    if cells.get(ELEMENT_COLUMN) == DASHED:  # PCIbex's self-paced reading: "Value" is the word
        cells = {DASHED_NAMES.get(name, name): cell for name, cell in cells.items()}
    error = None
    if len(encoded_cells) > len(names):
        error = f"It has {len(encoded_cells)} cells, but the comments name {len(names)}."
    return Row(number, cells, error)
