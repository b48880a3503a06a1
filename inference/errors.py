"""Errors that a user can mend.

A message or a note names a setting as Python would, in backticks: `column`, or `header_row=0`.
Each interface can then spell it its own way.
"""

import errno
import logging
import re
from collections.abc import Callable

logger = logging.getLogger(__name__)

SETTING = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
# The folders of an absolute path, which would tell a visitor about the server. It skips URLs.
FOLDERS = re.compile(
    r"""(?<![\w:/\\.\]>-])  # not in the middle of a URL or a relative path
    (?:[A-Za-z]:)? [/\\]+  # the root, perhaps with a drive
    (?: [^/\\\s'"]+ (?:[ ][^/\\\s'"]+)? [/\\]+ )+  # folders, each named by one or two words
    """,
    re.VERBOSE,
)


class InputError(ValueError):
    """A request that cannot be served. The message says what was wrong and what to do."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name  # of the setting at fault, if it is one


class UnknownModel(InputError):
    """The operator does not offer the model that was asked for."""


class TooLong(InputError):
    """The input does not fit the model's context."""


class OverLimit(InputError):
    """The request is larger than the operator allows."""


class NoMemoryForBoth(InputError):
    """Two models are needed at once, and they do not fit in memory together."""


class ModelFault(InputError):
    """The model failed on this one request."""


class Unavailable(InputError):
    """Nothing is wrong with the request, but the model cannot take it now."""


class Stopped(Unavailable):
    """The request was cancelled."""


class Busy(Unavailable):
    """Too many requests are under way."""


def respelled(message: str, spell: Callable[[str, str | None], str | None]) -> str:
    """Rewrite the settings that a message names, in an interface's own spelling.

    `spell` takes a setting's name and perhaps its value. Where it returns None, nothing changes.
    """
    return SETTING.sub(lambda match: spell(match[1], match[2]) or match[0], message)


def for_a_visitor(error: Exception) -> InputError:
    """Return an error that is safe to show to a server's visitor.

    An `InputError` is returned as it is. An unexpected error is logged, and the visitor gets only
    its first line.
    """
    if isinstance(error, InputError):
        return error
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return Unavailable("The server's disk is full; tell its operator.")
    logger.error("A request failed.", exc_info=error)
    if isinstance(error, OSError):
        return Unavailable(f"The server failed ({first_line(error)}); tell its operator.")
    return ModelFault(f"The model failed ({first_line(error)}); try again.")


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that memory ran out.

    The message is searched, because on the CPU and Apple's GPU torch raises a plain `RuntimeError`.
    """
    phrases = ("out of memory", "can't allocate memory", "cannot allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, without the folders of any path in it."""
    lines = str(error).strip().splitlines()
    return FOLDERS.sub("", lines[0]).rstrip(". :") if lines else type(error).__name__


def in_gigabytes(count: float) -> str:
    """Format a count of bytes in GB, or in MB if it is under a gigabyte."""
    # The format ".3g" writes an exponent below 0.0001, and from 999.5 up.
    megabytes = round(count / 1e6, 4)
    return f"{megabytes:.3g} MB" if megabytes < 999.5 else f"{count / 1e9:.1f} GB"
