"""Reading a text file as its author saved it."""

import codecs
import logging
import re

from inference.errors import InputError

logger = logging.getLogger(__name__)

MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
BINARY = re.compile("[\x00-\x03]")


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """Decode a file's bytes, with every line ending as a line feed."""
    chosen = encoding or _detect_encoding(data, name)
    try:
        text = data.decode(chosen)
    except LookupError:
        raise InputError(f"There is no encoding {chosen!r}; try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name} is not {chosen} text at byte {error.start}; save it as UTF-8, or name its "
            "encoding with --encoding."
        ) from None
    if BINARY.search(text):
        raise InputError(
            f"{name} does not look like plain text; save it as UTF-8 text, or name its encoding "
            "with --encoding."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _detect_encoding(data: bytes, name: str) -> str:
    for mark, encoding in MARKS:
        if data.startswith(mark):
            return encoding
    # One whole character beyond ASCII shows UTF-8, even if the file is damaged elsewhere.
    if (
        data.isascii()
        or not data.decode(errors="ignore").isascii()
        or BINARY.search(str(data, "latin-1"))
    ):
        return "utf-8"
    logger.warning(
        "%s is not UTF-8, so it is read as Windows-1252; --encoding overrides this.", name
    )
    return "cp1252"
