"""A file is written whole or not at all: as a hidden draft, which takes its name at the end.

One run at a time may write a file. Its drafts lie in a folder beside it until a run finishes.
"""

import errno
import json
import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from inference.errors import InputError

logger = logging.getLogger(__name__)

SECONDS_PER_BOOKMARK = 1.0
Recipe = Callable[[int], str]  # names all that decides a run's first so many rows


class Written(NamedTuple):
    """A draft's whole rows."""

    rows: int = 0
    failures: int = 0  # the input's rows that got no numbers; a word counts for each participant
    size: int = 0  # in bytes


NOTHING = Written()


class Draft:
    """With a `recipe`, it keeps a bookmark, and outlives an interruption."""

    def __init__(self, path: Path, recipe: Recipe | None, written: Written = NOTHING) -> None:
        self._path, self._recipe, self.written = path, recipe, written
        self._bookmarked = 0.0
        self._is_worth_keeping = written.rows > 0
        self._output: Draft | None = None
        self._file = path.open("ab")
        self._file.truncate(written.size)

    def as_journal(self) -> "Draft":
        """Let this draft only keep the rows, and give another one for the file made of them."""
        self._output = Draft(self._path.with_suffix(".output"), None)
        return self._output

    def earlier_lines(self) -> Iterator[bytes]:
        """Yield what an interrupted run wrote. Read them all before you write."""
        with self._path.open("rb") as file:
            yield from file

    def write(self, text: str) -> None:
        self._file.write(text.encode(errors="backslashreplace"))
        self._file.flush()

    def write_row(self, text: str, failed_rows: int) -> None:
        self.write(text)
        rows, failures, _ = self.written
        self.written = Written(rows + 1, failures + failed_rows, self._file.tell())
        if not failed_rows:
            self._is_worth_keeping = True
        if time.monotonic() > self._bookmarked + SECONDS_PER_BOOKMARK:
            self._save_bookmark()

    def finish(self, final: Path) -> None:
        os.fsync(self._file.fileno())
        self._file.close()
        if self._output:
            self._output.finish(final)
            return
        if final.exists():
            shutil.copymode(final, self._path)  # a private file stays private
        self._path.replace(final)

    def abandon(self) -> None:
        if self._output:
            self._output.abandon()
        with suppress(OSError):  # on a full disk, the last bookmark stands
            self._file.close()
        if self._recipe and self._is_worth_keeping:
            with suppress(OSError):
                self._save_bookmark()
            logger.warning(
                "Stopped after %d rows; the same command with --resume goes on.", self.written.rows
            )
        else:
            self._path.unlink(missing_ok=True)
            self._path.with_suffix(".resume").unlink(missing_ok=True)

    def _save_bookmark(self) -> None:
        if not self._recipe:
            return
        fresh = self._path.with_suffix(".new")
        fresh.write_text(json.dumps([self._recipe(self.written.rows), *self.written]))
        fresh.replace(self._path.with_suffix(".resume"))
        self._bookmarked = time.monotonic()


class _Interrupted(NamedTuple):
    written: Written
    recipe: str
    path: Path


def _interrupted_runs(folder: Path) -> list[_Interrupted]:
    """List the drafts that could be continued, the longest first."""
    found = []
    for bookmark in folder.glob("*.resume"):
        with suppress(ValueError, TypeError, FileNotFoundError):  # it or its draft is damaged
            recipe, *counts = json.loads(bookmark.read_text())
            run = _Interrupted(Written(*counts), recipe, bookmark.with_suffix(".part"))
            if run.path.stat().st_size >= run.written.size:
                found.append(run)
    return sorted(found, reverse=True)


def _open_draft(folder: Path, name: str, recipe: Recipe | None, resume: bool) -> Draft:
    interrupted = _interrupted_runs(folder)
    if recipe and resume:
        for run in interrupted:
            if run.recipe == recipe(run.written.rows):
                logger.info("Resuming after %d rows.", run.written.rows)
                return Draft(run.path, recipe, run.written)
        if interrupted:
            raise InputError(
                f"The interrupted run of {name} had other files, settings or another model; "
                "repeat its command, or leave out --resume to start anew."
            )
        logger.info("There is no interrupted run of %s, so this one starts anew.", name)
    elif recipe and interrupted:
        rows = interrupted[0].written.rows
        logger.info("Starting anew. Until this run ends, --resume can go on after %d rows.", rows)
    return Draft(folder / f"{secrets.token_hex(8)}.part", recipe)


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
def drafts_folder(path: Path) -> Iterator[Path]:
    """Give the folder for a file's drafts, which no other run can have meanwhile."""
    import filelock  # it is slow to import, and most commands write no file

    final = path.resolve()
    folder, lock_file = (final.with_name(f".{final.name}.{end}") for end in ("drafts", "lock"))
    if not final.parent.is_dir():
        raise OSError(errno.ENOENT, "there is no such folder")
    lock_file.touch()  # the lock would take some failures to make its file for another run
    try:
        lock = filelock.FileLock(lock_file).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing {path}; wait for its end, or write to another file."
        ) from None
    with lock:
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            yield folder
        finally:
            with suppress(OSError):  # it still holds an interrupted run
                folder.rmdir()
            with suppress(OSError):  # on Windows, the lock removes its own file
                lock_file.unlink()


@contextmanager
def drafted(path: Path, recipe: Recipe | None = None, resume: bool = False) -> Iterator[Draft]:
    """Give a draft, which replaces the file at `path` if this block ends well."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path} (it is not a plain file); choose another place.")
    with explained_failures(path), drafts_folder(path) as folder:
        draft = _open_draft(folder, path.name, recipe, resume)
        try:
            yield draft
            draft.finish(path.resolve())
        except BaseException:
            draft.abandon()
            raise
        shutil.rmtree(folder, ignore_errors=True)
