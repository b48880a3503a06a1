"""CSV, TSV and their kin: recognising such a file, finding its delimiter, and reading it.

A "usual" name is a column name that we know, such as "text" or "sentence".
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice, tee
from typing import NamedTuple

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.formats.header import (
    SAMPLE_ROWS,
    Evidence,
    Header,
    Line,
    RowShapes,
    find_header,
    has_row_names,
    sample_of,
)
from inference.files.formats.rows_to_table import table_from_lines
from inference.files.formats.split_lines import DECLARED_DELIMITER, split_lines
from inference.files.input_file import File
from inference.files.layout.column_names import has_usual_names
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.limits import Limits

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "vertical bars"}
NO_DELIMITER = "\ufdd0"  # a noncharacter: in a table of one column, commas are text
SPACED_BY_R = re.compile(r'"[^"\t]*"( "[^"\t]*")+')  # write.table's default header
PLAIN_NAME = re.compile(r"[\w.#-]+( [\w.#-]+){0,2}(?<!\.)")

# For telling a table from a text:
MAX_SAMPLED_LINE = 10_000  # characters
MAX_HEADER_ROW = 5
MIN_SAME_WIDTH_SHARE = 0.8  # of the rows

# Two grades of evidence for a delimiter, which lie between `Evidence.NONE` and `Evidence.CONTRAST`.
NAME_OR_TITLE_EVIDENCE = 0.75  # an unsplit title line may look like a usual name
MAX_EVIDENCE_AT_PUNCTUATION = 0.5  # the delimiter may be the sentences' own punctuation


class Fit(NamedTuple):
    """How well a delimiter suits a file. The greater tuple is the better."""

    header_evidence: float
    evenness: float  # about the share of the rows that are as wide as the header
    width: int


def looks_delimited(file: File, encoding: str) -> bool:
    """Tell whether a text file is a table: equally wide rows, with tabs or under a usual header.

    Raise `Undecided` for any other file whose rows are equally wide and have a column of numbers.
    """
    first_lines = list(islice(file.lines(encoding, MAX_SAMPLED_LINE), SAMPLE_ROWS))
    for delimiter in "\t,;":  # not "|", or Markdown files would count as tables
        is_tab = delimiter == "\t"
        lines = sample_of(split_lines(file.name, iter(first_lines), delimiter, quotes=not is_tab))
        if _has_usual_header(lines):
            return True
        # A line that starts with a tab is indented text, and not a row.
        if is_tab and _are_equally_wide(lines) and all(line.cells[0] for line in lines):
            return True
    _check_no_columns_of_numbers(file.name, first_lines)
    return False


def _has_usual_header(lines: list[Line]) -> bool:
    """Tell whether an early line is like "id,text", with rows of its width below it."""
    for index, line in enumerate(lines[:MAX_HEADER_ROW]):
        names = [cell.casefold() for cell in line.cells if cell]
        are_distinct = len(names) > 1 and len(set(names)) == len(names)
        is_header = (
            are_distinct and all(map(PLAIN_NAME.fullmatch, names)) and has_usual_names(names)
        )
        if is_header and _mostly_have_width(lines[index + 1 :], len(line.cells)):
            return True
    return False


def _are_equally_wide(lines: list[Line]) -> bool:
    """Tell whether there are three lines or more, and nearly all are as wide as the last."""
    return len(lines) > 2 and _mostly_have_width(lines, len(lines[-1].cells))


def _mostly_have_width(lines: list[Line], width: int) -> bool:
    """Tell whether `width` is over 1, and nearly all the lines but comments have that width."""
    widths = [len(line.cells) for line in lines if not line.is_comment]
    return width > 1 and bool(widths) and widths.count(width) >= MIN_SAME_WIDTH_SHARE * len(widths)


def _check_no_columns_of_numbers(file_name: str, first_lines: list[str]) -> None:
    """Raise `Undecided` if lines such as "1;owl;312" may be a table without a header."""
    samples = {
        delimiter: sample_of(split_lines(file_name, iter(first_lines), delimiter, quotes=True))
        for delimiter in ";,|"
    }
    samples[" "] = sample_of(
        Line(number, line.split()) for number, line in enumerate(first_lines, 1)
    )
    for delimiter, lines in samples.items():
        # One column of numbers before a space or a bar may be just a text's line numbers.
        min_numeric = 2 if delimiter in " |" else 1
        if _are_equally_wide(lines) and RowShapes(lines).shapes.count(Shape.NUMBER) >= min_numeric:
            between = DELIMITERS.get(delimiter, "spaces")
            why = f"{file_name} may be a table with {between} between its cells"
            as_table: Keywords = {"delimiter": delimiter}
            as_one_text: Keywords = {"lines": False}
            raise Undecided(why, [as_table, as_one_text], "give `delimiter`")


def read_delimited(
    file: File, encoding: str, options: TableOptions, named_columns: Sequence[str], limits: Limits
) -> Table:
    """Read delimited text as a table. The user's `named_columns` help to find the header."""
    uses_quotes = options.quotes is not False

    def text_lines() -> Iterator[str]:
        return file.lines(encoding, keeps_line_ends=options.verbatim)

    delimiter, is_padded = _find_dialect(file.name, text_lines(), options, named_columns)

    def lines() -> Iterator[Line]:
        # If `options.quotes` is None, the user is asked about any quote that is in doubt.
        return split_lines(file.name, text_lines(), delimiter, options.quotes, is_padded)

    # A stray comma can add a cell by accident. A tab rarely does, so a TSV's extra cells are real.
    may_be_ragged = delimiter == "\t"
    table = table_from_lines(
        file.name, lines, named_columns, options.header_row, limits, may_be_ragged=may_be_ragged
    )
    # Record how the file was split, for the report to the user.
    if is_padded:
        padding_note = "spaces at the start of a cell are left out, as in the header"
        table = table.with_dialect(padding_note)
    if delimiter == NO_DELIMITER:
        delimiter_note = "each line is one cell"
    else:
        delimiter_note = f"cells are split at {DELIMITERS.get(delimiter, repr(delimiter))}"
    return table.with_dialect(delimiter_note, delimiter=_as_option(delimiter), quotes=uses_quotes)


def _find_dialect(
    file_name: str, text_lines: Iterator[str], options: TableOptions, named_columns: Sequence[str]
) -> tuple[str, bool]:
    """Return the delimiter, and whether cells are padded with spaces, from the first lines."""
    (replayable_lines,) = tee(text_lines, 1)  # each copy of a tee starts again at the first line
    # Assume quoting unless the user turned it off. It is too early to ask about a doubtful
    # quotation mark, as the delimiter is not known yet.
    uses_quotes = options.quotes is not False

    def sample(delimiter: str) -> list[Line]:
        return sample_of(split_lines(file_name, copy(replayable_lines), delimiter, uses_quotes))

    first_line = next(copy(replayable_lines), "").rstrip("\r\n")
    delimiter = _from_option(options.delimiter) or _from_first_line(first_line)
    if not delimiter:
        samples = {candidate: sample(candidate) for candidate in (NO_DELIMITER, *DELIMITERS)}
        delimiter = _detect_delimiter(file_name, samples, named_columns, options.header_row)
    return delimiter, _has_padded_header(sample(delimiter), named_columns, options.header_row)


def _as_option(delimiter: str) -> str:
    """Spell a delimiter as the user would."""
    return {"\t": "tab", NO_DELIMITER: "none"}.get(delimiter, delimiter)


def _from_option(option: str | None) -> str | None:
    """Turn the `delimiter` option, such as "tab", into its character, or None if it is unset."""
    if option is None:
        return None
    delimiter = {"tab": "\t", "\\t": "\t", "none": NO_DELIMITER}.get(option, option)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"`delimiter` must be one character, tab or none, not {delimiter!r:.20}.")
    return delimiter


def _from_first_line(line: str) -> str | None:
    """Return the delimiter that a first line shows: Excel's "sep=;", or R's spaced header."""
    if declared := DECLARED_DELIMITER.fullmatch(line):
        return declared[1]
    return " " if SPACED_BY_R.fullmatch(line) else None


def _detect_delimiter(
    file_name: str,
    samples: dict[str, list[Line]],
    named_columns: Sequence[str],
    header_row: int | None,
) -> str:
    """Choose the delimiter that gives the likeliest header, and then the most rows of its width.

    `samples` has the file's first lines as each delimiter splits them. A `header_row` of 0 means no
    header, and None that it is to be found. Raise `Undecided` if the choice is unsure.
    """
    best = max(samples, key=lambda delimiter: _fit(samples[delimiter], named_columns, header_row))
    if not samples[best]:  # the file is empty
        return best
    # With no header to go by, the commas of sentences could be taken for delimiters.
    if header_row == 0 and _are_split_at_punctuation(RowShapes(samples[best])):
        unsplit_or_split = [{"delimiter": "none"}, {"delimiter": _as_option(best)}]
        raise _ambiguous_delimiter_error(file_name, best, unsplit_or_split)
    # No delimiter gave a convincing header, yet one may still split the rows like a table.
    if best == NO_DELIMITER and header_row is None and not named_columns:
        for delimiter in DELIMITERS:
            if _looks_like_data_rows(samples[delimiter]):
                with_header: Keywords = {"delimiter": _as_option(delimiter)}
                without_header: Keywords = {**with_header, "header_row": 0}
                readings: list[Keywords] = [with_header, without_header, {"delimiter": "none"}]
                raise _ambiguous_delimiter_error(file_name, delimiter, readings)
    return best


def _fit(sample: list[Line], named_columns: Sequence[str], header_row: int | None) -> Fit:
    """Grade a delimiter by the header that it gives, and by how many rows are as wide as that.

    A `header_row` of 0 means that there is no header, and None that it is to be found.
    """
    if not sample:
        return Fit(header_evidence=-1, evenness=0, width=0)  # worse than any other
    header = find_header(sample, named_columns, header_row)
    width = len(header.line.cells) or len(sample[0].cells)  # with no header, the first row's
    if header_row != 0 and has_row_names(header.line, sample):
        width += 1  # the rows' names have no header cell
    widths = [len(line.cells) for line in sample if line.number > header.line.number]
    # The header counts as one row of the right width, so this never divides by zero.
    evenness = (widths.count(width) + 1) / (len(widths) + 1)
    if width == 1:  # the delimiter splits nothing, so the table would have one column
        # The evenness is halved, as unsplit rows are always equally wide.
        return Fit(_single_column_evidence(header), evenness / 2, width)
    if header.evidence < Evidence.NAMED and _are_split_at_punctuation(RowShapes(sample)):
        # The delimiter may be the sentences' own punctuation, so a weak header counts for less.
        return Fit(min(header.evidence, MAX_EVIDENCE_AT_PUNCTUATION), evenness, width)
    return Fit(header.evidence, evenness, width)


def _single_column_evidence(header: Header) -> float:
    """Grade how strongly a header of one cell suggests a single column, on `Evidence`'s scale."""
    if header.evidence == Evidence.NAMED:  # the cell is a usual column name
        return NAME_OR_TITLE_EVIDENCE  # weak, as a title above a wider table can look the same
    if header.evidence == Evidence.CONTRAST:  # the cell is a word above numbers or sentences
        name = header.line.cells[0]
        if any(delimiter in name for delimiter in DELIMITERS):
            return Evidence.NONE  # a header such as "a;b" needs another delimiter
    return header.evidence


def _has_padded_header(
    sample: list[Line], named_columns: Sequence[str], header_row: int | None
) -> bool:
    """Tell whether the header has a space after each delimiter, as in "id, text"."""
    if not sample:
        return False
    names_after_first = find_header(sample, named_columns, header_row).line.cells[1:]
    has_a_name = any(name.strip() for name in names_after_first)
    all_start_with_space = all(name.startswith(" ") for name in names_after_first if name)
    return has_a_name and all_start_with_space


def _are_split_at_punctuation(rows: RowShapes) -> bool:
    """Tell whether the rows look like sentences that have been split at their own commas.

    The signs are that every later cell starts with a space, and no column has numbers or codes.
    """
    later_cells = [cell for line in rows.data_lines for cell in line.cells[1:]]
    if not later_cells or rows.has_numbers_or_codes:
        return False
    return all(cell.startswith(" ") for cell in later_cells)


def _looks_like_data_rows(sample: list[Line]) -> bool:
    """Tell whether the rows after the first have one width, and a column of numbers or codes."""
    if len(sample) < 3:
        return False
    rows = RowShapes(sample)
    are_equally_wide = rows.width > 1 and all(line.width == rows.width for line in sample[1:])
    return are_equally_wide and rows.has_numbers_or_codes


def _ambiguous_delimiter_error(
    file_name: str, delimiter: str, readings: Sequence[Keywords]
) -> Undecided:
    """Return the error that asks whether a character is the delimiter or belongs to the text."""
    why = f"In {file_name}, the {DELIMITERS[delimiter]} either part the cells or belong to the text"
    return Undecided(why, readings, "say which with `delimiter`")
