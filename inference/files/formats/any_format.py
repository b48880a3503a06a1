"""Telling what kind of file one is, and reading it as a table."""

import re
from collections.abc import Iterator
from itertools import islice

from inference.errors import InputError
from inference.files.formats.delimited import LONGEST_LINE, looks_delimited, read_delimited
from inference.files.formats.header import SAMPLE_ROWS
from inference.files.formats.ibex import has_names_in_comments, read_commented
from inference.files.formats.json_rows import looks_like_rows, read_json
from inference.files.input_file import File
from inference.files.options import TableOptions, TextOptions
from inference.files.table import Row, Table
from inference.limits import Limits

DELIMITED = (".csv", ".tsv", ".tab")
JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")  # the last two only to say what to save them as
DOCUMENTS = (".docx", ".odt", ".pptx", ".epub")  # archives, as workbooks are
ZIP_MARK, PARQUET_MARK = b"PK\x03\x04", b"PAR1\x15"
TEXT = "text"  # the one column of a plain-text file
CONLL_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)\t([a-z:]+|_)(\t[^\t]+){2}")
LINGER_HEADING = re.compile(r"# \S+ \d+ \S+")  # an experiment, an item and a condition
BEYOND_ASCII = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


def is_workbook(file: File) -> bool:
    return file.suffix in WORKBOOKS or file.start.startswith(ZIP_MARK)


def is_parquet(file: File) -> bool:
    return file.suffix == ".parquet" or file.start.startswith(PARQUET_MARK)


def read_file(file: File, options: TableOptions, limits: Limits) -> Table:
    """Read a file as a table or as plain text. Any table setting makes it a table."""
    if file.suffix in DOCUMENTS:
        raise InputError(f"{file.name} is a formatted document; save it as plain text.")
    is_described = options.delimiter or options.sheet or options.header_row is not None
    is_table = options.named_columns or is_described or file.suffix in DELIMITED + JSON
    if is_table or is_parquet(file) or is_workbook(file):
        return read_table(file, options, limits)
    encoding = options.encoding or file.encoding
    is_by_line = isinstance(options, TextOptions) and options.lines
    is_whole = isinstance(options, TextOptions) and (options.verbatim or options.lines is False)
    if not is_whole:
        _refuse_other_formats(file, encoding)
    if is_by_line:
        table = _read_lines(file, encoding, limits)
    elif is_whole or not _looks_like_a_table(file, encoding):
        table = _read_whole(file, encoding, options, limits)
    else:
        return read_table(file, options, limits)
    return _with_encoding(table.read_as(None, lines=bool(is_by_line)), file, encoding, options)


def _refuse_other_formats(file: File, encoding: str) -> None:
    """Refuse a format whose notation would be scored as if it were the text."""
    opening = list(islice(file.lines(encoding, LONGEST_LINE), SAMPLE_ROWS))
    filled = [line.strip() for line in opening if line.strip()]
    headings = [line for line in filled if LINGER_HEADING.fullmatch(line)]
    if len(headings) > 1 and headings[0] == filled[0] and 5 * len(headings) >= len(filled):
        raise InputError(
            f"{file.name} is a list of items for Linger, which is not read; save it as a table "
            "with the columns item, condition and sentence."
        )
    words = [line for line in opening if line.strip() and not line.startswith("#")]
    if words and all(map(CONLL_WORD.fullmatch, words)):
        raise InputError(
            f"{file.name} is in the CoNLL-U format, which is not read; save its sentences one on "
            "each line, or as a table with the columns item, position and word."
        )


def _looks_like_a_table(file: File, encoding: str) -> bool:
    """Corpora save their tables as .txt or .tok, and standard input has no name at all."""
    tests = (looks_like_rows, has_names_in_comments, looks_delimited)
    return any(test(file, encoding) for test in tests)


def read_table(file: File, options: TableOptions, limits: Limits) -> Table:
    wanted = options.named_columns
    if is_workbook(file):
        from inference.files.formats.workbook import read_workbook  # openpyxl is slow to import

        table = read_workbook(file, options, wanted, limits)
    elif is_parquet(file):
        from inference.files.formats.parquet import read_parquet  # pyarrow is slow to import

        table = read_parquet(file, limits)
    else:
        encoding = options.encoding or file.encoding
        opening = file.opening(encoding)
        if file.suffix in JSON or (file.suffix not in DELIMITED and opening.startswith(("{", "["))):
            table = read_json(file, encoding, options.sheet, wanted, limits)
        elif options.header_row is None and has_names_in_comments(file, encoding):
            table = read_commented(file, encoding, limits)
        else:
            if options.header_row is None:
                _refuse_other_formats(file, encoding)
            table = read_delimited(file, encoding, options, wanted, limits)
        table = _with_encoding(table, file, encoding, options)
    if table.row_count and not table.columns:
        first = next(table.rows())
        raise InputError(f"No row of {file.name} can be read. Row {first.number}: {first.error}")
    if not table.row_count:
        raise InputError(
            f"{file.name} has no rows to score; if its one row is no header, use `header_row=0`."
            if table.columns
            else f"{file.name} has no rows to score; give a table with some text in it."
        )
    return table


def _read_lines(file: File, encoding: str, limits: Limits) -> Table:
    def rows() -> Iterator[Row]:
        lines = enumerate(file.lines(encoding), 1)
        return (Row(n, {TEXT: line.removesuffix("\n")}) for n, line in lines if line.strip())

    count = 0
    for count, _ in enumerate(rows(), 1):
        limits.check("rows", count, f"{file.name} has")
    if not count:
        raise InputError(f"{file.name} is empty; give some text to score.")
    return Table(file.name, {1: TEXT}, count, rows, is_plain=True)


def _read_whole(file: File, encoding: str, options: TableOptions, limits: Limits) -> Table:
    def rows() -> Iterator[Row]:
        yield Row(0, {TEXT: text_of(file, encoding, options.verbatim)})

    if not (length := len(next(rows()).cells[TEXT])):
        raise InputError(f"{file.name} is empty; give some text to score.")
    limits.check("characters", length, f"{file.name} has")
    return Table(file.name, {1: TEXT}, 1, rows, is_plain=True)


def text_of(file: File, encoding: str | None = None, verbatim: bool = False) -> str:
    """The line break with which an editor or `echo` ends a file is no part of its text."""
    if verbatim:
        return file.text(encoding, keeps_line_ends=True)
    return file.text(encoding).removesuffix("\n")


def _with_encoding(table: Table, file: File, encoding: str, options: TableOptions) -> Table:
    """A guessed code page is reported with a word in it, so that a wrong guess shows."""
    if options.encoding or encoding.startswith("utf"):
        return table.read_as(None, encoding=encoding)
    words = BEYOND_ASCII.findall(file.sample.decode(encoding, "replace"))
    fact = f"the encoding is {encoding}, which gives {''.join(words[:1])!r}"
    return table.read_as(fact, encoding=encoding)
