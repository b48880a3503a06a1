"""What a command says on standard error: its reading, its progress, and the rows that failed."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any, TypeVar

from tqdm import tqdm

from inference.analysis import Analysis, OnProgress, parts_of
from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.records import Origin
from inference.results.captions import place_of
from inference.results.result import Result
from inference.results.scores import Scores
from inference.scoring.token_records import BITS_PER_NAT
from token_surprise.cli.flags import with_flags
from token_surprise.exports.spans import visible

Kind = TypeVar("Kind", bound=Result)

REPEATS_OF_A_NOTE = 5
BAR_DELAY_SECONDS = 1
BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left]"
LINE_FORMAT = "{percentage:.0f}% done: {n_fmt} of {total_fmt} in {elapsed}, {remaining} left."
SECONDS_PER_LINE = 30


class Bar(tqdm):
    """It appears after a second. tqdm's own would be drawn sooner by any message, and then stay."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._due = time.monotonic() + BAR_DELAY_SECONDS
        super().__init__(*arguments, delay=BAR_DELAY_SECONDS, leave=False, **options)

    def display(self, *arguments: Any, **options: Any) -> Any:
        return time.monotonic() >= self._due and super().display(*arguments, **options)


def _progress_lines(done_before: int) -> OnProgress:
    """Give what writes a line of progress now and then."""
    began = written = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal written
        if done and time.monotonic() >= written + SECONDS_PER_LINE:
            written = time.monotonic()
            counts = done_before + done, done_before + total, written - began
            report(tqdm.format_meter(*counts, bar_format=LINE_FORMAT, initial=done_before))

    return show


@contextmanager
def progress_bar(done_before: int = 0) -> Iterator[OnProgress]:
    """Show progress as a bar in a terminal, and as lines in a log."""
    if not sys.stderr.isatty():
        yield _progress_lines(done_before)
        return
    with Bar(initial=done_before, bar_format=BAR_FORMAT) as bar:

        def show(done: int, total: int) -> None:
            bar.total = done_before + total
            bar.update(done_before + done - bar.n)

        yield show


def report(message: str) -> None:
    """Write a line to standard error. Names and texts in it cannot steer the terminal."""
    tqdm.write(visible(message), file=sys.stderr)


class ReportingHandler(logging.Handler):
    """Reports each line of the log, with its settings spelled as flags."""

    def emit(self, record: logging.LogRecord) -> None:
        report(with_flags(self.format(record)))


class Report:
    """It says how the inputs are read as it is made, and sums up the rows at its `end`."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._notes = inputs, Counter[str]()
        self._rows = self._failures = 0
        self._failure: str | None = None
        for reading in inputs.readings:
            report(reading)
        if inputs.readings and inputs.preview and not inputs.suites:
            report(f"The first text is {inputs.preview[0]!r}.")

    def count_earlier(self, rows: int, failures: int) -> None:
        """Count the rows of the interrupted run that this one continues."""
        if repeats := self._inputs.repeats:  # each of those stands for several
            rows = sum(islice(cycle(repeats.counts.values()), rows))
        self._rows += rows
        self._failures += failures

    def fail(self, why: str) -> None:
        """Note a failure that ends the run once the results so far are written."""
        self._failure = why

    @property
    def failure(self) -> str | None:
        """Why the run will end with an error, if it will."""
        has_no_numbers = 0 < self._failures == self._rows
        return self._failure or (self._count_of_failures() if has_no_numbers else None)

    def _count_of_failures(self) -> str:
        return f"{self._failures:,} of {self._rows:,} rows could not be scored."

    def row(self, origin: Origin, error: str | None, notes: Iterable[str]) -> None:
        place = place_of(origin) or "Note"
        count = self._inputs.rows_like(origin)
        self._rows += count
        if error:
            self._failures += count
            more = f" and {count - 1:,} more" if count > 1 else ""
            report(f"{place}{more}: not scored. {with_flags(error)}")
        for note in dict.fromkeys(notes):
            if note not in self._inputs.row_notes:  # those were said before the scoring began
                self._notes[note] += 1
                if self._notes[note] <= REPEATS_OF_A_NOTE:
                    report(f"{place}: {note}")

    def following(self, analysis: Analysis[Kind, None], done: int = 0) -> Iterator[Kind]:
        """Yield the results, with a progress bar. `done` counts the rows of an earlier run."""
        with progress_bar(done) as bar:
            yield from self.passing(parts_of(analysis, bar), done)

    def passing(self, results: Iterable[Kind], done: int = 0) -> Iterator[Kind]:
        bits, tokens = 0.0, 0
        for result in results:
            self.row(result.origin, result.fault, result.all_notes)
            if isinstance(result, Scores):
                bits += result.summary.bits or 0
                tokens += result.summary.scored_tokens
            yield result
        if self._inputs.has_conversations and tokens and not done:
            loss = bits / tokens / BITS_PER_NAT
            report(f"The mean loss over the assistant's {tokens:,} tokens is {loss:.4f} nats.")

    def end(self) -> None:
        """Call this once the output is written, as it raises the run's `failure`."""
        for note, count in self._notes.items():
            if count > REPEATS_OF_A_NOTE:
                report(f"{count - REPEATS_OF_A_NOTE:,} more rows: {note}")
        if 0 < self._failures < self._rows:
            report(self._count_of_failures())
        if self.failure:
            raise InputError(self.failure)
