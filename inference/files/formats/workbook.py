"""Excel's xlsx files. A cell is read as text, so that a sheet gives what its CSV would."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import openpyxl

from inference.errors import InputError, first_line
from inference.files.ambiguity import Undecided
from inference.files.cell_values import matching_names
from inference.files.formats.header import Evidence, Line, find_header, sample_of
from inference.files.formats.rows_to_table import table_from_lines
from inference.files.formats.workbook_sheet import SheetMetadata, filled_rows, lines_of
from inference.files.input_file import File
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.limits import Limits

HEADER_ALLOWANCE = 100  # rows that may be a title or a header; the exact count comes later

warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like, never values


def read_workbook(
    file: File, options: TableOptions, named_columns: Sequence[str], limits: Limits
) -> Table:
    """Read one sheet as a table. The user's `named_columns` help to find the sheet and header."""
    check_size([file], limits)
    with _opened(file) as book:
        titles = [sheet.title for sheet in book.worksheets]
        title = _choose_sheet(file, book, options.sheet, named_columns)
        metadata = SheetMetadata.of(book[title])

    def lines() -> Iterator[Line]:
        with _opened(file) as book:
            yield from lines_of(book[title], metadata)

    table = table_from_lines(
        file.name, lines, named_columns, options.header_row, limits, is_sheet=True
    )
    # Record which sheet was read, for the report to the user.
    sheet_note = f"only the sheet {title!r} is read" if len(titles) > 1 else None
    return table.with_dialect(sheet_note, sheet=title)


def _choose_sheet(
    file: File, book: openpyxl.Workbook, title: str | None, named_columns: Sequence[str]
) -> str:
    """Find the sheet with the user's `title`, or else the one that plainly holds the table."""
    all_titles = [sheet.title for sheet in book.worksheets]
    if title is not None:
        matches = matching_names(all_titles, title)
    else:
        # If no visible sheet has rows, read the first one, and refuse it later if it is empty.
        matches = _likeliest_sheets(book, named_columns) or all_titles[:1]
    if not matches:
        raise InputError(
            f"{file.name} has no sheet {title!r:.60}; give `sheet` one of {_quoted(all_titles)}."
        )
    if len(matches) > 1:
        readings = [{"sheet": match} for match in matches]
        raise Undecided(
            f"{file.name} has the sheets {_quoted(matches)}", readings, "name one with `sheet`"
        )
    return matches[0]


def _likeliest_sheets(book: openpyxl.Workbook, named_columns: Sequence[str]) -> list[str]:
    """List the visible sheets that most likely hold the table, judged by their headers.

    A header with the user's `named_columns` beats one with column names that we recognise. If no
    header has either, list all the visible sheets that have rows.
    """
    evidence_by_title = {}
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        if sample := sample_of(lines_of(sheet, SheetMetadata.empty())):
            header = find_header(sample, named_columns, header_row=None)
            evidence_by_title[sheet.title] = header.evidence
    strongest = max(evidence_by_title.values(), default=Evidence.NONE)
    if strongest in (Evidence.GIVEN, Evidence.NAMED):  # the user's names, or recognised ones
        return [title for title, evidence in evidence_by_title.items() if evidence == strongest]
    return list(evidence_by_title)


def _quoted(titles: Sequence[str]) -> str:
    return ", ".join(f"{title!r:.60}" for title in titles)


@contextmanager
def _explained_failures(file: File) -> Iterator[None]:
    """Turn any error from reading a workbook into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise InputError(
            f"{file.name} is not an xlsx workbook that can be read ({first_line(error):.80}); "
            "save it again as xlsx or CSV, without a password."
        ) from error


@contextmanager
def _opened(file: File) -> Iterator[openpyxl.Workbook]:
    with (
        _explained_failures(file),
        file.open() as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        yield book


def check_size(files: Sequence[File], limits: Limits) -> None:
    """Refuse workbooks whose total unpacked size or number of rows exceeds the limits.

    Opening a large workbook takes many seconds, so this looks only at the archives.
    """
    subject = f"{files[0].name} has" if len(files) == 1 else "The files have"
    unpacked_bytes = earlier_rows = 0
    for file in files:
        with _explained_failures(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
            unpacked_bytes += sum(member.file_size for member in archive.infolist())
            limits.check("unpacked_mb", unpacked_bytes / 1e6, subject)
            if limits.limit_rows:
                earlier_rows += _count_and_check_rows(archive, earlier_rows, limits, subject)


def _count_and_check_rows(
    archive: zipfile.ZipFile, earlier_rows: int, limits: Limits, subject: str
) -> int:
    """Return a lower bound on the longest sheet's data rows, allowing for a title and a header.

    Refuse the workbook as soon as that count plus `earlier_rows`, from other files, exceeds the
    limit. `subject` starts the error's message, as in "a.xlsx has".
    """
    longest = 0
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            with archive.open(name) as sheet:
                for filled_count, _ in enumerate(filled_rows(sheet), 1):
                    data_rows = filled_count - HEADER_ALLOWANCE
                    limits.check("rows", earlier_rows + data_rows, subject)
                    longest = max(longest, data_rows)
    return longest
