"""Detecting a file's format, and reading it as a `Table`."""

import re
from collections.abc import Iterator
from itertools import islice

from inference.errors import InputError
from inference.files.formats.delimited import MAX_SAMPLED_LINE, looks_delimited, read_delimited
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
ZIP_MARK = b"PK\x03\x04"
PARQUET_MARK = b"PAR1\x15"
TEXT = "text"  # the one column of a plain-text file
CONLL_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)\t([a-z:]+|_)(\t[^\t]+){2}")
LINGER_HEADING = re.compile(r"# \S+ \d+ \S+")  # an experiment, an item and a condition
MAX_LINES_PER_LINGER_ITEM = 5
WORD_BEYOND_ASCII = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


def is_workbook(file: File) -> bool:
    return file.suffix in WORKBOOKS or file.start.startswith(ZIP_MARK)


def is_parquet(file: File) -> bool:
    return file.suffix == ".parquet" or file.start.startswith(PARQUET_MARK)


def read_file(file: File, options: TableOptions, limits: Limits) -> Table:
    """Read a file as a table or as plain text. Any table setting makes it a table."""
    if file.suffix in DOCUMENTS:
        raise InputError(f"{file.name} is a formatted document; save it as plain text.")
    if _has_table_settings(options) or _has_table_format(file):
        return read_table(file, options, limits)
    # What is left is a file such as a .txt, which may be plain text or a table.
    encoding = options.encoding or file.encoding
    wants_lines = isinstance(options, TextOptions) and options.lines
    wants_one_text = isinstance(options, TextOptions) and (
        options.verbatim or options.lines is False
    )
    if not wants_one_text:
        _refuse_other_formats(file, encoding)
    if wants_lines:
        table = _read_lines(file, encoding, limits)
    elif wants_one_text or not _looks_like_a_table(file, encoding):
        table = _read_whole(file, encoding, options, limits)
    else:
        return read_table(file, options, limits)
    return _with_encoding(table.with_dialect(lines=bool(wants_lines)), file, encoding, options)


def _has_table_settings(options: TableOptions) -> bool:
    has_dialect = options.delimiter or options.sheet or options.header_row is not None
    return bool(options.named_columns or has_dialect)


def _has_table_format(file: File) -> bool:
    return file.suffix in DELIMITED + JSON or is_parquet(file) or is_workbook(file)


def _refuse_other_formats(file: File, encoding: str) -> None:
    """Refuse Linger and CoNLL-U files, whose markup would be scored as if it were the text."""
    opening = islice(file.lines(encoding, MAX_SAMPLED_LINE), SAMPLE_ROWS)
    lines = [line for line in opening if line.strip()]
    if _looks_like_linger([line.strip() for line in lines]):
        raise InputError(
            f"{file.name} is a list of items for Linger, which is not read; save it as a table "
            "with the columns item, condition and sentence."
        )
    non_comments = [line for line in lines if not line.startswith("#")]
    if non_comments and all(map(CONLL_WORD.fullmatch, non_comments)):
        raise InputError(
            f"{file.name} is in the CoNLL-U format, which is not read; save its sentences one on "
            "each line, or as a table with the columns item, position and word."
        )


def _looks_like_linger(lines: list[str]) -> bool:
    """Tell whether a heading such as "# study 1 a" comes first, and again every few lines."""
    headings = [line for line in lines if LINGER_HEADING.fullmatch(line)]
    if len(headings) < 2 or headings[0] != lines[0]:
        return False
    item_count = len(headings)
    return len(lines) <= MAX_LINES_PER_LINGER_ITEM * item_count


def _looks_like_a_table(file: File, encoding: str) -> bool:
    """Tell from its first lines whether a file is a table.

    Corpora save their tables as .txt or .tok, and standard input has no name at all.
    """
    return (
        looks_like_rows(file, encoding)
        or has_names_in_comments(file, encoding)
        or looks_delimited(file, encoding)
    )


def read_table(file: File, options: TableOptions, limits: Limits) -> Table:
    """Read a table in any format, and refuse one that has no rows to score."""
    if is_workbook(file):
        from inference.files.formats.workbook import read_workbook  # openpyxl is slow to import

        table = read_workbook(file, options, options.named_columns, limits)
    elif is_parquet(file):
        from inference.files.formats.parquet import read_parquet  # pyarrow is slow to import

        table = read_parquet(file, limits)
    else:
        table = _read_text_table(file, options, limits)
    if table.row_count and table.columns:
        return table
    if table.row_count:  # there are rows, but none has a cell that can be read
        first = next(table.rows())
        raise InputError(f"No row of {file.name} can be read. Row {first.number}: {first.error}")
    if table.columns:  # there is only a header
        raise InputError(
            f"{file.name} has no rows to score; if its one row is no header, use `header_row=0`."
        )
    raise InputError(f"{file.name} has no rows to score; give a table with some text in it.")


def _read_text_table(file: File, options: TableOptions, limits: Limits) -> Table:
    """Read JSON, a table with its column names in comments (as Ibex writes), or delimited text."""
    encoding = options.encoding or file.encoding
    starts_as_json = file.opening(encoding).startswith(("{", "["))
    if file.suffix in JSON or (starts_as_json and file.suffix not in DELIMITED):
        table = read_json(file, encoding, options.sheet, options.named_columns, limits)
    elif options.header_row is None and has_names_in_comments(file, encoding):
        table = read_commented(file, encoding, limits)
    else:
        if options.header_row is None:  # by giving one, the user says that this is a table
            _refuse_other_formats(file, encoding)
        table = read_delimited(file, encoding, options, options.named_columns, limits)
    return _with_encoding(table, file, encoding, options)


def _read_lines(file: File, encoding: str, limits: Limits) -> Table:
    """Read a plain-text file as a row for each line that is not blank."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(encoding), 1):
            if line.strip():
                yield Row(number, {TEXT: line.removesuffix("\n")})

    row_count = 0
    for _ in rows():
        row_count += 1
        limits.check("rows", row_count, f"{file.name} has")
    if not row_count:
        raise InputError(f"{file.name} is empty; give some text to score.")
    return Table(
        file.name, names_by_number={1: TEXT}, row_count=row_count, rows=rows, is_plain_text=True
    )


def _read_whole(file: File, encoding: str, options: TableOptions, limits: Limits) -> Table:
    """Read a plain-text file as one row. Its number is 0, which stands for no row number."""

    def rows() -> Iterator[Row]:
        yield Row(0, {TEXT: read_text(file, encoding, options.verbatim)})

    length = len(read_text(file, encoding, options.verbatim))
    if not length:
        raise InputError(f"{file.name} is empty; give some text to score.")
    limits.check("characters", length, f"{file.name} has")
    return Table(file.name, names_by_number={1: TEXT}, row_count=1, rows=rows, is_plain_text=True)


def read_text(file: File, encoding: str | None = None, verbatim: bool = False) -> str:
    """Return a file's text, without the line break with which an editor or `echo` ends it."""
    if verbatim:
        return file.text(encoding, keeps_line_ends=True)
    return file.text(encoding).removesuffix("\n")


def _with_encoding(table: Table, file: File, encoding: str, options: TableOptions) -> Table:
    """Record the encoding in the table's dialect.

    If a legacy code page was guessed, report it with a decoded non-ASCII word, so that the user can
    spot a wrong guess.
    """
    if options.encoding or encoding.startswith("utf"):
        return table.with_dialect(encoding=encoding)
    match = WORD_BEYOND_ASCII.search(file.sample.decode(encoding, "replace"))
    word = match[0] if match else ""
    return table.with_dialect(
        f"the encoding is {encoding}, which gives {word!r}", encoding=encoding
    )
