"""`File`: a file's bytes and text, with gzip unpacked and the encoding detected."""

import gzip
import io
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TextIO

from inference.errors import InputError, Unavailable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

BINARY = re.compile("[\x00-\x03]")
DAMAGED = re.compile("[\ud800-\udfff]")  # what `surrogateescape` makes of a byte that is not text
GZIP_MARK = b"\x1f\x8b"
BYTE_ORDER_MARK = "\ufeff"
CHUNK_BYTES = 1 << 16
OPENING_CHARACTERS = 100

Opener = Callable[[], AbstractContextManager[BinaryIO]]


class FileChanged(Unavailable):
    """A file was saved again or removed between two passes over it, or during one."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was being read; start again once it is saved.")


class _Version(NamedTuple):
    """What changes when a file is saved again."""

    size: int
    modified_ns: int


def _version_of(stream: BinaryIO) -> _Version:
    status = os.fstat(stream.fileno())
    return _Version(status.st_size, status.st_mtime_ns)


class _UnchangedFile(io.FileIO):
    """A file whose reads raise `FileChanged` if it has been saved again since `version`."""

    def __init__(self, name: str, version: _Version) -> None:
        self._version = version
        try:
            super().__init__(name)
        except FileNotFoundError:
            raise FileChanged(name) from None

    def readinto(self, buffer: "WriteableBuffer") -> int | None:
        count = super().readinto(buffer)
        self.check()
        return count

    def check(self) -> None:
        if _version_of(self) != self._version:
            raise FileChanged(str(self.name))

    def readall(self) -> bytes:
        # `FileIO.readall` would bypass our `readinto`, which checks the version.
        return io.RawIOBase.readall(self)

    def read(self, size: int | None = -1) -> bytes:
        # `FileIO.read` would bypass our `readinto`, which checks the version.
        return io.RawIOBase.read(self, -1 if size is None else size)


@contextmanager
def _open_unchanged(name: str, version: _Version) -> Iterator[BinaryIO]:
    """Open a file for buffered reads, which raise `FileChanged` if it is not at this version."""
    raw = _UnchangedFile(name, version)
    with io.BufferedReader(raw, CHUNK_BYTES) as stream:
        try:
            yield stream
        except Exception:
            if not raw.closed:
                raw.check()  # a parser may have passed our error off as a fault in the file
            raise


@dataclass(frozen=True)
class File:
    """A file that can be read many times, so that no reader has to keep it in memory."""

    name: str
    open: Opener

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "File":
        """Return the file at a path."""
        name = os.fspath(path)
        try:
            with open(name, "rb") as stream:
                if not stream.seekable():  # a pipe
                    return cls.copy_of(name, stream)
                version = _version_of(stream)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            raise InputError(f"Cannot read {name} ({why}); check the name.") from error
        return cls._unpacking(name, lambda: _open_unchanged(name, version))

    @classmethod
    def holding(cls, name: str, data: bytes) -> "File":
        """Return a file whose bytes are in memory."""
        return cls._unpacking(name, lambda: io.BytesIO(data))

    @classmethod
    def copy_of(cls, name: str, stream: BinaryIO) -> "File":
        """Copy a pipe to a temporary file, because a pipe can be read only once."""
        with tempfile.NamedTemporaryFile(prefix="token-surprise-", delete=False) as copy:

            def open_copy() -> BinaryIO:
                return open(copy.name, "rb")

            # The `File` holds on to `open_copy`, so the copy is removed when the `File` goes.
            weakref.finalize(open_copy, os.unlink, copy.name)
            shutil.copyfileobj(stream, copy)
        return cls._unpacking(name, open_copy)

    @classmethod
    def _unpacking(cls, name: str, open_stored: Opener) -> "File":
        """Make a `File` from a function that opens its bytes. Gzip is unpacked as it is read."""

        @contextmanager
        def open_unpacked() -> Iterator[Any]:
            try:
                with open_stored() as stored, gzip.open(stored) as stream:
                    yield stream
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise InputError(f"{name} cannot be unpacked ({error}); get it again.") from None

        with open_stored() as stream:
            is_gzipped = stream.read(len(GZIP_MARK)) == GZIP_MARK
        return cls(name, open_unpacked if is_gzipped else open_stored)

    @property
    def suffix(self) -> str:
        """The extension in lower case, which is ".csv" for "Data.CSV.gz" too."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def chunks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which tell the format."""
        return next(self.chunks(), b"")

    @cached_property
    def sample(self) -> bytes:
        """The bytes from which the encoding is detected: up to two chunks.

        Leading chunks of pure ASCII are skipped, because they look the same in most encodings.
        """
        beyond_ascii = dropwhile(bytes.isascii, self.chunks())
        return b"".join(islice(beyond_ascii, 2))

    @cached_property
    def encoding(self) -> str:
        """The encoding that the bytes suggest."""
        import chardet  # `make gpu-check` must run on machines that lack it

        guess = chardet.detect(
            self.sample,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            compat_names=False,
            no_match_encoding="utf-8",
        )
        return guess["encoding"] or "utf-8"

    def text(self, encoding: str | None = None, keeps_line_ends: bool = False) -> str:
        """Read the whole text. Line endings become line feeds, unless `keeps_line_ends` is set."""
        encoding = encoding or self.encoding
        text = "".join(self.lines(encoding, keeps_line_ends=keeps_line_ends))
        if BINARY.search(text):
            raise self._refusal("does not look like plain text")
        if damage := DAMAGED.search(text):
            line = text.count("\n", 0, damage.start()) + 1
            raise self._refusal(f"is not {encoding} text in line {line:,}")
        return text

    def opening(self, encoding: str) -> str:
        """Return the start of the first line that is not blank, which tells the format."""
        lines = self.lines(encoding, OPENING_CHARACTERS)
        return next((line.lstrip() for line in lines if line.strip()), "")

    def lines(
        self, encoding: str, max_length: int = -1, keeps_line_ends: bool = False
    ) -> Iterator[str]:
        """Yield the lines. One that is longer than `max_length` comes in pieces.

        A damaged byte becomes a lone surrogate, so that it spoils only its own row.
        """
        with self.reader(encoding, keeps_line_ends) as reader:
            line = reader.readline(max_length)
            if BINARY.search(line):
                raise self._refusal("does not look like plain text")
            while line:
                yield line
                line = reader.readline(max_length)

    @contextmanager
    def reader(self, encoding: str, keeps_line_ends: bool = False) -> Iterator[TextIO]:
        """Open the file as text, after its byte order mark."""
        with self.open() as stream:
            try:
                reader = _decoder(stream, encoding, "" if keeps_line_ends else None)
                if reader.read(1) != BYTE_ORDER_MARK:
                    reader.seek(0)
                yield reader
            except UnicodeError:
                raise self._refusal(f"is not {encoding} text") from None

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.name} {why}; save it as UTF-8 text, or name its encoding with `encoding`."
        )


def _decoder(stream: BinaryIO, encoding: str, newline: str | None) -> TextIO:
    try:
        return io.TextIOWrapper(stream, encoding, "surrogateescape", newline)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}; try utf-8 or cp1252.") from None
