"""A file is written whole or not at all: as a hidden draft, which takes its name at the end."""

import errno
import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inference.errors import InputError

logger = logging.getLogger(__name__)

SECONDS_PER_MARK = 1.0


class Draft:
    """With a `recipe`, which names all that decides the content, it outlives an interruption.

    A journal holds the results from which the file is made later, and never takes its name.
    """

    def __init__(self, final: Path, recipe: str | None, resume: bool, is_journal: bool) -> None:
        self._final, self._recipe, self._is_journal = final, recipe, is_journal
        self._bookmark = final.with_name(f".{final.name}.resume")
        self._path = self._path_of(os.getpid())
        self._whole_rows = (0, 0)  # how many, and their bytes: one value, so never half changed
        self._marked = 0.0
        if recipe and self._bookmark.exists():
            self._take_over(resume)
        elif resume:
            logger.info("There is no interrupted run of %s, so this one starts anew.", final.name)
        self._file = self._path.open("ab")
        self._file.truncate(self._whole_rows[1])

    @property
    def rows_done(self) -> int:
        return self._whole_rows[0]

    def earlier_lines(self) -> Iterator[bytes]:
        """Yield what an interrupted run wrote. Read them all before you write."""
        with self._path.open("rb") as file:
            yield from file

    def write(self, text: str, is_row: bool = False) -> None:
        self._file.write(text.encode(errors="backslashreplace"))
        self._file.flush()
        if is_row:
            self._whole_rows = self.rows_done + 1, self._file.tell()
            if self._recipe and time.monotonic() > self._marked + SECONDS_PER_MARK:
                self._mark()

    def finish(self) -> None:
        os.fsync(self._file.fileno())
        self._file.close()
        if self._is_journal:
            self._path.unlink()
        else:
            self._path.replace(self._final)
        if self._recipe:
            self._bookmark.unlink(missing_ok=True)

    def abandon(self) -> None:
        with suppress(OSError):  # on a full disk, the last bookmark stands
            self._file.close()
        if not (self._recipe and self.rows_done):
            self._path.unlink(missing_ok=True)
            return
        with suppress(OSError):
            self._mark()
        logger.warning(
            "Stopped after %d rows; the same command with --resume goes on.", self.rows_done
        )

    def _path_of(self, process: int) -> Path:
        ending = "rows" if self._is_journal else "part"
        return self._final.with_name(f".{self._final.name}.{process}.{ending}")

    def _take_over(self, resume: bool) -> None:
        try:
            mark = json.loads(self._bookmark.read_text())
            earlier, (rows, length) = self._path_of(int(mark["process"])), mark["whole_rows"]
            if earlier.stat().st_size < length:
                raise ValueError
        except (ValueError, LookupError, TypeError, FileNotFoundError):
            logger.warning("The interrupted run's draft is damaged, so this one starts anew.")
            self._bookmark.unlink()
            return
        if not resume:
            logger.warning("An interrupted run starts anew; --resume would have continued it.")
            self._bookmark.unlink()
            earlier.unlink()
        elif mark.get("recipe") != self._recipe:
            raise InputError(
                f"The interrupted run of {self._final.name} had other files, settings or another "
                "model; repeat its command, or leave out --resume to start anew."
            )
        else:
            self._path, self._whole_rows = earlier, (rows, length)
            logger.info("Resuming after %d rows.", rows)

    def _mark(self) -> None:
        process = self._path.suffixes[-2].lstrip(".")
        mark = {"recipe": self._recipe, "process": process, "whole_rows": self._whole_rows}
        fresh = self._bookmark.with_suffix(".new")
        try:
            fresh.write_text(json.dumps(mark))
            fresh.replace(self._bookmark)
        finally:
            fresh.unlink(missing_ok=True)
        self._marked = time.monotonic()


def check_not_an_input(path: Path, inputs: Iterable[str | None]) -> None:
    if path.exists() and any(n and os.path.exists(n) and path.samefile(n) for n in inputs):
        raise InputError(f"{path} is also an input; write to another file.")


@contextmanager
def explained_failures(name: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        advice = "free some space" if error.errno == errno.ENOSPC else "choose another place"
        raise InputError(f"Cannot write {name} ({error.strerror}); {advice}.") from error


@contextmanager
def drafted(
    path: Path, recipe: str | None = None, resume: bool = False, is_journal: bool = False
) -> Iterator[Draft]:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path} (it is not a plain file); choose another place.")
    with explained_failures(path):
        draft = Draft(path.resolve(), recipe, resume, is_journal)
        try:
            yield draft
            draft.finish()
        except BaseException:
            draft.abandon()
            raise
