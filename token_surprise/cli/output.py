"""Where a command's results go."""

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TextIO

from inference.errors import InputError
from inference.results.result import Result
from token_surprise.cli.reporting import Report
from token_surprise.exports.atomic_files import (
    atomic_write,
    check_not_an_input,
    explained_write_errors,
    locked_work_folder,
)
from token_surprise.exports.writers import Writer, file_parts


class Output(Protocol):
    """Takes the text of the results. A file counts its rows too, for --resume."""

    def write(self, text: str) -> None: ...

    def write_row(self, text: str, failed_rows: int) -> None:
        """Write one result, which may stand for several input rows that repeat a word.

        `failed_rows` is the number of those rows if the result failed, and else 0.
        """


class _Stream:
    """An `Output` to standard output, a device or a pipe."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")

    def write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()

    def write_row(self, text: str, failed_rows: int) -> None:
        self.write(text)


def check_output(path: Path | None, inputs: Sequence[str]) -> None:
    """Refuse an output that cannot be written, before anybody has waited for the model."""
    if path is None:
        return
    with explained_write_errors(path):
        check_not_an_input(path, ["/dev/stdin" if name == "-" else name for name in inputs])
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if not is_device(path):
            with locked_work_folder(path):
                pass  # this proves that the folder is writable, and that no other run has the file
        elif not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def is_device(path: Path) -> bool:
    """Tell whether a path is a device or a pipe, which must never be replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def open_output(path: Path | None) -> Iterator[Output]:
    """Open standard output, or a file that is written whole or not at all. Both are UTF-8."""
    if path is None:
        with explained_write_errors("the output"):
            yield _Stream(sys.stdout)
    elif is_device(path):
        with explained_write_errors(path), path.open("w") as stream:
            yield _Stream(stream)
    else:
        with atomic_write(path) as file:
            yield file


def raise_if_failure_would_overwrite(path: Path | None, failure: str | None) -> None:
    """Raise a run's `failure` if a file exists at `path`, so that the run does not replace it."""
    if failure and path and path.is_file():
        raise InputError(f"{failure} {path} is left as it was.")


def write_results(
    path: Path | None, writer: Writer, results: Iterable[Result], run_report: Report | None = None
) -> None:
    """Write the results, and then end the report of the run that made them."""
    with open_output(path) as output:
        for part in file_parts(results, writer):
            output.write(part)
        # Raising inside the `with` keeps the new file from replacing the earlier one.
        raise_if_failure_would_overwrite(path, run_report.failure if run_report else None)
    if run_report:
        run_report.end()
