"""Excel's xlsx files. A cell is read as text, so that a sheet gives what its CSV would."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import openpyxl

from inference.errors import InputError, first_line
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded
from inference.files.formats.header import Evidence, Line, find_header, sample_of
from inference.files.formats.rows_to_table import grid_table
from inference.files.formats.workbook_sheet import Survey, filled_rows, lines_of
from inference.files.input_file import File
from inference.files.options import TableOptions
from inference.files.table import Table
from inference.limits import Limits

SPARE_ROWS = 100  # for a title and a header; the exact count comes later

warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like, never values


def read_workbook(
    file: File, options: TableOptions, wanted: Sequence[str], limits: Limits
) -> Table:
    check_size([file], limits)
    with _opened(file) as book:
        titles = [sheet.title for sheet in book.worksheets]
        title = _choose_sheet(file, book, options.sheet, wanted)
        survey = Survey.of(book[title])

    def lines() -> Iterator[Line]:
        with _opened(file) as book:
            yield from lines_of(book[title], survey)

    table = grid_table(file.name, lines, wanted, options.header_row, limits, is_sheet=True)
    return table.read_as(f"only the sheet {title!r} is read" if titles[1:] else None, sheet=title)


def _choose_sheet(file: File, book: Any, given: str | None, wanted: Sequence[str]) -> str:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if given is not None:
        fitting = [title for title in sheets if folded(title) == folded(given)]
    else:
        shown = {t: sample_of(lines_of(s)) for t, s in sheets.items() if s.sheet_state == "visible"}
        grades = {t: find_header(rows, wanted, None).evidence for t, rows in shown.items() if rows}
        best = max([Evidence.NAMED, *grades.values()])
        fitting = [title for title in grades if grades[title] == best] or list(grades)
        fitting = fitting or list(sheets)[:1]
    if not fitting:
        listed = ", ".join(f"{title!r:.60}" for title in sheets)
        raise InputError(f"{file.name} has no sheet {given!r:.60}; give `sheet` one of {listed}.")
    if len(fitting) > 1:
        forks = [{"sheet": title} for title in fitting]
        listed = ", ".join(f"{title!r:.60}" for title in fitting)
        raise Undecided(f"{file.name} has the sheets {listed}", forks, "name one with `sheet`")
    return fitting[0]


@contextmanager
def _explained_failures(file: File) -> Iterator[None]:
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
def _opened(file: File) -> Iterator[Any]:
    with (
        _explained_failures(file),
        file.open() as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        yield book


def check_size(files: Sequence[File], limits: Limits) -> None:
    """Opening a large workbook takes many seconds, so this looks only at the archives."""
    subject = f"{files[0].name} has" if len(files) == 1 else "The files have"
    size = total_rows = 0
    for file in files:
        with _explained_failures(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
            size += sum(member.file_size for member in archive.infolist())
            limits.check("unpacked_mb", size / 1e6, subject)
            most = 0
            for name in archive.namelist() if limits.limit_rows else ():
                if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                    with archive.open(name) as sheet:
                        for count, _ in enumerate(filled_rows(sheet), 1 - SPARE_ROWS):
                            limits.check("rows", total_rows + count, subject)
                            most = max(most, count)
            total_rows += most
