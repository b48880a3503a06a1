"""A file's bytes, and its text as its author saved it."""

import codecs
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from inference.errors import InputError

MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
BINARY = re.compile("[\x00-\x03]")
DAMAGED = re.compile("[\ud800-\udfff]")  # what `surrogateescape` makes of a byte that is not text
CHUNK_BYTES = 1 << 16
FALLBACK_ENCODING = "cp1252"


@dataclass(frozen=True)
class File:
    """It can be read many times, so that no reader has to keep it in memory."""

    name: str
    open: Callable[[], BinaryIO]

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "File":
        name = os.fspath(path)
        try:
            with open(name, "rb") as stream:
                if not stream.seekable():
                    return cls.copy_of(name, stream)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            raise InputError(f"Cannot read {name} ({why}); check the name.") from error
        return cls(name, lambda: open(name, "rb"))

    @classmethod
    def holding(cls, name: str, data: bytes) -> "File":
        return cls(name, lambda: io.BytesIO(data))

    @classmethod
    def copy_of(cls, name: str, stream: BinaryIO) -> "File":
        """For a pipe, which can be read only once."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.flush()

        def from_the_start() -> BinaryIO:
            again = os.fdopen(os.dup(copy.fileno()), "rb")
            again.seek(0)
            return again

        return cls(name, from_the_start)

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def chunks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")

    def encoding(self) -> str:
        first = next(self.chunks(), b"")
        for mark, encoding in MARKS:
            if first.startswith(mark):
                return encoding
        # One whole character beyond ASCII shows UTF-8, even if the file is damaged elsewhere.
        if all(chunk.isascii() for chunk in self.chunks()) or not all(
            text.isascii() for text in codecs.iterdecode(self.chunks(), "utf-8", "ignore")
        ):
            return "utf-8"
        return FALLBACK_ENCODING

    def text(self, encoding: str | None = None) -> str:
        """All of it, with every line ending as a line feed."""
        encoding = encoding or self.encoding()
        text = "".join(self.lines(encoding))
        if BINARY.search(text):
            raise self._refusal("does not look like plain text")
        if damage := DAMAGED.search(text):
            line = text.count("\n", 0, damage.start()) + 1
            raise self._refusal(f"is not {encoding} text in line {line:,}")
        return text

    def lines(self, encoding: str, longest: int = -1) -> Iterator[str]:
        """A damaged byte becomes a lone surrogate, so that it spoils only its own row."""
        with self.open() as stream:
            reader = _decoder(stream, encoding)
            try:
                line = reader.readline(longest).removeprefix("\ufeff")
                if BINARY.search(line):
                    raise self._refusal("does not look like plain text")
                while line:
                    yield line
                    line = reader.readline(longest)
            except UnicodeError:
                raise self._refusal(f"is not {encoding} text") from None

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.name} {why}; save it as UTF-8 text, or name its encoding with --encoding."
        )


def _decoder(stream: BinaryIO, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}; try utf-8 or cp1252.") from None
