"""Writes a file whole or not at all: as a hidden partial file, which is renamed at the end.

One run at a time may write a file. The partial files lie in a work folder beside it until a run
finishes. Each may have a bookmark: a `.resume` file with the run's fingerprint and its count of
complete rows, from which `--resume` goes on.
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
# Takes a number of rows, and identifies everything that decides those first rows of a run.
Fingerprinter = Callable[[int], str]


class RowCounts(NamedTuple):
    """How many complete rows a partial file holds."""

    rows: int = 0
    failures: int = 0  # the input's rows that got no numbers; a word counts for each participant
    size_in_bytes: int = 0


NO_ROWS = RowCounts()


class PartialFile:
    """A file that is being written. With a `fingerprinter`, it can be resumed once interrupted."""

    def __init__(
        self, path: Path, fingerprinter: Fingerprinter | None, row_counts: RowCounts = NO_ROWS
    ) -> None:
        """Open the file. When resuming, `row_counts` is the saved progress (the bookmark)."""
        self._path = path
        self._fingerprinter = fingerprinter
        self.row_counts = row_counts
        self._bookmarked_at = 0.0
        self._is_worth_keeping = row_counts.rows > 0
        # The real output, if this file only logs the results for `--resume`.
        self._separate_output: PartialFile | None = None
        self._file = path.open("ab")
        self._file.truncate(row_counts.size_in_bytes)  # drop what was written after the bookmark

    def open_separate_output(self) -> "PartialFile":
        """Return a new file for the output. This file then only logs the results for `--resume`."""
        self._separate_output = PartialFile(self._path.with_suffix(".output"), fingerprinter=None)
        return self._separate_output

    def earlier_lines(self) -> Iterator[bytes]:
        """Yield the lines that an interrupted run wrote. Read them all before you write."""
        with self._path.open("rb") as file:
            yield from file

    def write(self, text: str) -> None:
        self._file.write(text.encode(errors="backslashreplace"))
        self._file.flush()

    def write_row(self, text: str, failed_rows: int) -> None:
        """Write one result, count it and its `failed_rows`, and save a bookmark now and then."""
        self.write(text)
        rows, failures, _ = self.row_counts
        self.row_counts = RowCounts(rows + 1, failures + failed_rows, self._file.tell())
        if not failed_rows:
            self._is_worth_keeping = True
        if time.monotonic() > self._bookmarked_at + SECONDS_PER_BOOKMARK:
            self._save_bookmark()

    def finish(self, final: Path) -> None:
        """Close this file, and move the run's output to `final`.

        The output is this file, unless `open_separate_output` has made another file for it.
        """
        os.fsync(self._file.fileno())
        self._file.close()
        if self._separate_output:
            # This file only logged the results for `--resume`, and is deleted with the work folder.
            self._separate_output.finish(final)
            return
        if final.exists():
            shutil.copymode(final, self._path)  # a private file stays private
        self._path.replace(final)

    def abandon(self) -> None:
        """Close the file after a failure. Keep it for `--resume` if it has a valid row."""
        if self._separate_output:
            self._separate_output.abandon()
        with suppress(OSError):  # on a full disk, the last bookmark stands
            self._file.close()
        if self._fingerprinter and self._is_worth_keeping:
            with suppress(OSError):
                self._save_bookmark()
            logger.warning(
                "Stopped after %d rows; the same command with --resume goes on.",
                self.row_counts.rows,
            )
        else:
            self._path.unlink(missing_ok=True)
            self._path.with_suffix(".resume").unlink(missing_ok=True)

    def _save_bookmark(self) -> None:
        """Save the fingerprint and the row counts atomically, if the file can be resumed."""
        if not self._fingerprinter:
            return
        new_bookmark = self._path.with_suffix(".new")
        new_bookmark.write_text(
            json.dumps([self._fingerprinter(self.row_counts.rows), *self.row_counts])
        )
        new_bookmark.replace(self._path.with_suffix(".resume"))
        self._bookmarked_at = time.monotonic()


class _InterruptedRun(NamedTuple):
    row_counts: RowCounts
    fingerprint: str
    path: Path


def _interrupted_runs(folder: Path) -> list[_InterruptedRun]:
    """List the runs that could be resumed, the longest first."""
    runs = []
    for bookmark in folder.glob("*.resume"):
        with suppress(ValueError, TypeError, FileNotFoundError):  # skip a damaged run
            fingerprint, *counts = json.loads(bookmark.read_text())
            run = _InterruptedRun(RowCounts(*counts), fingerprint, bookmark.with_suffix(".part"))
            has_all_bookmarked_rows = run.path.stat().st_size >= run.row_counts.size_in_bytes
            if has_all_bookmarked_rows:
                runs.append(run)
    return sorted(runs, reverse=True)  # the tuples compare by their count of rows first


def _open_partial_file(
    folder: Path, name: str, fingerprinter: Fingerprinter | None, resume: bool
) -> PartialFile:
    """Open the interrupted run's file if `resume` asks for it, and else a new one.

    `fingerprinter` is None for an output that cannot be resumed.
    """
    interrupted = _interrupted_runs(folder)
    if fingerprinter and interrupted:
        if resume:
            return _resume_matching_run(interrupted, name, fingerprinter)
        longest_run = interrupted[0]
        rows = longest_run.row_counts.rows
        logger.info("Starting anew. Until this run ends, --resume can go on after %d rows.", rows)
    elif fingerprinter and resume:
        logger.info("There is no interrupted run of %s, so this one starts anew.", name)
    return PartialFile(folder / f"{secrets.token_hex(8)}.part", fingerprinter)


def _resume_matching_run(
    interrupted: list[_InterruptedRun], name: str, fingerprinter: Fingerprinter
) -> PartialFile:
    """Open the first interrupted run that had this run's files, settings and model, or raise."""
    for run in interrupted:
        if run.fingerprint == fingerprinter(run.row_counts.rows):
            logger.info("Resuming after %d rows.", run.row_counts.rows)
            return PartialFile(run.path, fingerprinter, run.row_counts)
    raise InputError(
        f"The interrupted run of {name} had other files, settings or another model; "
        "repeat its command, or leave out --resume to start anew."
    )


def check_not_an_input(path: Path, inputs: Iterable[str | None]) -> None:
    """Refuse an output path that is the same file as one of the inputs."""
    if not path.exists():
        return
    for name in inputs:
        if name and os.path.exists(name) and path.samefile(name):
            raise InputError(f"{path} is also an input; write to another file.")


@contextmanager
def explained_write_errors(name: object) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that says what to do. A broken pipe passes through."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        advice = "free some space" if error.errno == errno.ENOSPC else "choose another place"
        raise InputError(f"Cannot write {name} ({error.strerror}); {advice}.") from error


@contextmanager
def locked_work_folder(path: Path) -> Iterator[Path]:
    """Yield the folder for a path's partial files, and lock out other runs meanwhile."""
    import filelock  # it is slow to import, and most commands write no file

    final = path.resolve()
    folder = final.with_name(f".{final.name}.drafts")
    lock_file = final.with_name(f".{final.name}.lock")
    if not final.parent.is_dir():
        raise OSError(errno.ENOENT, "there is no such folder")
    lock_file.touch()  # filelock would mistake some failures to make it for another run's lock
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
            with suppress(OSError):  # the folder stays if it holds an interrupted run
                folder.rmdir()
            with suppress(OSError):  # on Windows, the lock removes its own file
                lock_file.unlink()


@contextmanager
def atomic_write(
    path: Path, fingerprinter: Fingerprinter | None = None, resume: bool = False
) -> Iterator[PartialFile]:
    """Yield a partial file, which replaces the file at `path` if the block raises no error.

    With a `fingerprinter`, an interrupted run's rows are kept, and `resume` goes on after them.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path} (it is not a plain file); choose another place.")
    with explained_write_errors(path), locked_work_folder(path) as folder:
        file = _open_partial_file(folder, path.name, fingerprinter, resume)
        try:
            yield file
            file.finish(path.resolve())
        except BaseException:
            file.abandon()
            raise
        shutil.rmtree(folder, ignore_errors=True)
