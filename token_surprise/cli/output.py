"""Where a command's results go."""

import errno
import io
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TextIO

from token_surprise.exports.drafts import check_not_an_input, drafted, explained_failures


class Output(Protocol):
    @property
    def rows_done(self) -> int: ...
    def write(self, text: str, is_row: bool = False) -> None: ...


class _Stream:
    rows_done = 0

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")

    def write(self, text: str, is_row: bool = False) -> None:
        self._stream.write(text)
        self._stream.flush()


def check_output(path: Path | None, inputs: Sequence[str]) -> None:
    """Refuse an output that cannot be written, before anybody has waited for the model."""
    if path is None:
        return
    with explained_failures(path):
        check_not_an_input(path, ["/dev/stdin" if name == "-" else name for name in inputs])
        if not path.resolve().parent.is_dir():
            raise OSError(errno.ENOENT, "there is no such folder")
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if not is_device(path):
            tempfile.NamedTemporaryFile(prefix=f".{path.name}.", dir=path.resolve().parent).close()
        elif not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def is_device(path: Path) -> bool:
    """A device or a pipe must never be replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def open_output(
    path: Path | None, recipe: str | None = None, resume: bool = False
) -> Iterator[Output]:
    """Standard output, or a file that is written whole or not at all. Both are UTF-8."""
    if path is None:
        with explained_failures("the output"):
            yield _Stream(sys.stdout)
    elif is_device(path):
        with explained_failures(path), path.open("w") as stream:
            yield _Stream(stream)
    else:
        with drafted(path, recipe, resume) as draft:
            yield draft
