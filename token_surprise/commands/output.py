"""Where a command's results go."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from inference.errors import InputError


@contextmanager
def open_output(path: Path | None, inputs: Sequence[str] = ()) -> Iterator[TextIO]:
    """Standard output, or a file that is written whole or not at all. Both are UTF-8."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    if path.exists() and any(name != "-" and path.samefile(name) for name in inputs):
        raise InputError(f"{path} is also an input; choose another --output.")
    # A device or a pipe, such as /dev/null, must be written to and never replaced.
    is_file = path.is_file() or not path.exists()
    final = path.resolve()
    draft = final.with_name(f".{final.name}.{os.getpid()}.part") if is_file else path
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        if is_file:
            draft.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); choose another.") from error
    finally:
        if is_file and draft.exists():
            draft.unlink()
