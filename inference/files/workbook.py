"""Excel's xlsx files. A cell is read as text, so that a sheet gives what its CSV would."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from inference.errors import InputError, first_line
from inference.files.file import CHUNK_BYTES, File
from inference.files.grid import Line, grid_table, named_header, sample_of
from inference.files.options import TableOptions
from inference.files.table import Table, folded
from inference.limits import Limits

SPARE_ROWS = 100  # for a title and a header; the exact count comes later

warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like, never values


def read_workbook(
    file: File, options: TableOptions, wanted: Sequence[str], limits: Limits
) -> Table:
    check_size([file], limits)
    with _opened(file) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if options.sheet is not None:
            fitting = [title for title in sheets if folded(title) == folded(options.sheet)]
        else:
            shown = {
                t: sample_of(_lines(s)) for t, s in sheets.items() if s.sheet_state == "visible"
            }
            fitting = [title for title, sample in shown.items() if named_header(sample, wanted)]
            fitting = fitting or [title for title, sample in shown.items() if sample]
            fitting = fitting or list(sheets)[:1]
    if len(fitting) != 1:
        titles = ", ".join(map(repr, sheets))
        raise InputError(f"{file.name} has the sheets {titles}; choose one with --sheet.")

    def lines() -> Iterator[Line]:
        with _opened(file) as book:
            yield from _lines(book[fitting[0]])

    table = grid_table(file.name, lines, wanted, options.header_row, limits, may_be_wider=True)
    if len(sheets) > 1 and options.sheet is None:
        return table.with_note(f"{file.name}: only the sheet {fitting[0]!r} is read.")
    return table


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
    """Parsing takes seconds, so what is too large is told from the archives alone."""
    subject = f"{files[0].name} has" if len(files) == 1 else "The files have"
    size = total_rows = 0
    for file in files:
        with _explained_failures(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
            size += sum(member.file_size for member in archive.infolist())
            limits.check("unpacked_mb", size / 1e6, subject)
            counts = [0]
            for name in (n for n in archive.namelist() if n.startswith("xl/worksheets/")):
                counts.append(-SPARE_ROWS)
                with archive.open(name) as sheet:
                    while chunk := sheet.read(CHUNK_BYTES):
                        counts[-1] += chunk.count(b"</c></row>")
                        limits.check("rows", total_rows + counts[-1], subject)
            total_rows += max(counts)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs state a size that leaves rows out
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield Line(number, [_as_text(cell) for cell in cells])


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        is_padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
