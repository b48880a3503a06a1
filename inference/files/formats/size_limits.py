"""Refusing files that are too large, before any reader works on them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from inference.errors import InputError
from inference.files.formats.any_format import is_workbook
from inference.files.input_file import File
from inference.limits import Limits


def check_sizes(files: Sequence[File], limits: Limits) -> None:
    """Refuse files whose total decompressed size is past the limit, without reading beyond it."""
    if not limits.limit_unpacked_mb:
        return
    size = 0
    for file in files:
        for chunk in _chunks_of(file):
            size += len(chunk)
            limits.check("unpacked_mb", size / 1e6, "The files have")
    # A workbook is a zip archive, which the loop above counted at its packed size.
    workbooks = [file for file in files if is_workbook(file)]
    if len(workbooks) > 1:  # a single one is checked when it is read
        from inference.files.formats.workbook import check_size  # openpyxl is slow to import

        check_size(workbooks, limits)


def check_line_lengths(files: Sequence[File], limits: Limits) -> None:
    """Refuse a line that is past the upload limit once decompressed. It would be slow to parse.

    A .json file is one document, which may well be one line.
    """
    for file in files:
        if file.suffix == ".json":
            continue
        length = 0
        for chunk in _chunks_of(file):
            has_break = b"\n" in chunk or b"\r" in chunk
            # Lines are measured in whole chunks, which is close enough for a limit in megabytes.
            length = 0 if has_break else length + len(chunk)
            limits.check("upload_mb", length / 1e6, f"A line of {file.name} has")


def _chunks_of(file: File) -> Iterator[bytes]:
    """Yield a file's decompressed bytes in chunks, and stop silently if it is damaged."""
    with suppress(InputError):  # reading the file will say what is wrong
        yield from file.chunks()
