"""A command's standard error: how its files are read, its progress, and the rows that failed."""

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

ResultType = TypeVar("ResultType", bound=Result)

MAX_REPEATS_OF_A_NOTE = 5
BAR_DELAY_SECONDS = 1
BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left]"
LINE_FORMAT = "{percentage:.0f}% done: {n_fmt} of {total_fmt} in {elapsed}, {remaining} left."
SECONDS_PER_LINE = 30


class Bar(tqdm):
    """A progress bar that appears after a second.

    With tqdm's `delay` alone, any message would draw it sooner, and it would then stay.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._appears_at = time.monotonic() + BAR_DELAY_SECONDS
        super().__init__(*arguments, delay=BAR_DELAY_SECONDS, leave=False, **options)

    def display(self, *arguments: Any, **options: Any) -> Any:
        return time.monotonic() >= self._appears_at and super().display(*arguments, **options)


def _progress_lines(done_before: int) -> OnProgress:
    """Return a callback that writes a line of progress every `SECONDS_PER_LINE` seconds."""
    started_at = last_line_at = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last_line_at
        if done and time.monotonic() >= last_line_at + SECONDS_PER_LINE:
            last_line_at = time.monotonic()
            line = tqdm.format_meter(
                n=done_before + done,
                total=done_before + total,
                elapsed=last_line_at - started_at,
                bar_format=LINE_FORMAT,
                initial=done_before,
            )
            report(line)

    return show


@contextmanager
def progress_bar(done_before: int = 0) -> Iterator[OnProgress]:
    """Yield a progress callback, which draws a bar in a terminal and writes lines in a log.

    `done_before` is the work that an interrupted run has done already.
    """
    if not sys.stderr.isatty():
        yield _progress_lines(done_before)
        return
    with Bar(initial=done_before, bar_format=BAR_FORMAT) as bar:

        def show(done: int, total: int) -> None:
            bar.total = done_before + total
            bar.update(done_before + done - bar.n)

        yield show


def report(message: str) -> None:
    """Write a line to standard error, with its control characters escaped."""
    tqdm.write(visible(message), file=sys.stderr)


class ReportingHandler(logging.Handler):
    """Reports each line of the log, with its settings spelled as flags."""

    def emit(self, record: logging.LogRecord) -> None:
        report(with_flags(self.format(record)))


def _report_how_files_are_read(inputs: Inputs) -> None:
    """Say how each file is read, and quote the first text unless there are SyntaxGym suites."""
    if not inputs.readings:  # the input is --text
        return
    for sentence in inputs.readings:
        report(sentence)
    if inputs.preview and not inputs.suites:
        report(f"The first text is {inputs.preview[0]!r}.")


class Report:
    """What a run says on standard error.

    It says how the inputs are read when it is made, and sums up the rows at its `end`.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._note_counts = Counter[str]()
        self._rows = 0
        self._failed_rows = 0
        self._failure: str | None = None
        _report_how_files_are_read(inputs)

    def count_earlier(self, result_count: int, failed_rows: int) -> None:
        """Add the counts of the interrupted run that this one resumes."""
        if repeats := self._inputs.repeats:
            # One result may stand for several rows, and each model goes through the rows again.
            rows_of_each_result = cycle(repeats.counts.values())
            self._rows += sum(islice(rows_of_each_result, result_count))
        else:
            self._rows += result_count
        self._failed_rows += failed_rows

    def fail(self, why: str) -> None:
        """Note a failure that ends the run once the results so far are written."""
        self._failure = why

    @property
    def failure(self) -> str | None:
        """Why the run will end with an error, if it will."""
        if self._failure:
            return self._failure
        if self._rows > 0 and self._failed_rows == self._rows:
            return self._failed_rows_message()
        return None

    def _failed_rows_message(self) -> str:
        return f"{self._failed_rows:,} of {self._rows:,} rows could not be scored."

    def add_row(self, origin: Origin, error: str | None, notes: Iterable[str]) -> None:
        """Count the input rows that one result stands for, and report its error and notes."""
        place = place_of(origin) or "Note"
        count = self._inputs.count_rows_for(origin)
        self._rows += count
        if error:
            self._failed_rows += count
            more = f" and {count - 1:,} more" if count > 1 else ""
            report(f"{place}{more}: not scored. {with_flags(error)}")
        for note in dict.fromkeys(notes):
            if note in self._inputs.row_notes:
                continue  # it was reported before the scoring began
            self._note_counts[note] += 1
            if self._note_counts[note] <= MAX_REPEATS_OF_A_NOTE:
                report(f"{place}: {note}")

    def track(
        self, analysis: Analysis[ResultType, None], done_before: int = 0
    ) -> Iterator[ResultType]:
        """Yield an analysis's results, while showing its progress and reporting its rows.

        `done_before` counts the rows of the interrupted run that this one continues.
        """
        with progress_bar(done_before) as bar:
            yield from self._report_rows(parts_of(analysis, bar), done_before)

    def _report_rows(
        self, results: Iterable[ResultType], done_before: int = 0
    ) -> Iterator[ResultType]:
        """Yield the results, and report each.

        After conversations, report their mean loss, unless a resumed run has seen only some.
        """
        bits = 0.0
        tokens = 0
        for result in results:
            self.add_row(result.origin, result.fault, result.all_notes)
            if isinstance(result, Scores):
                bits += result.summary.bits or 0
                tokens += result.summary.scored_tokens
            yield result
        if self._inputs.has_conversations and tokens and not done_before:
            loss = bits / tokens / BITS_PER_NAT
            report(f"The mean loss over the assistant's {tokens:,} tokens is {loss:.4f} nats.")

    def end(self) -> None:
        """Sum up the notes and the failed rows, and raise the run's `failure` if it has one.

        Call this only once the output is written.
        """
        for note, count in self._note_counts.items():
            if count > MAX_REPEATS_OF_A_NOTE:
                report(f"{count - MAX_REPEATS_OF_A_NOTE:,} more rows: {note}")
        if 0 < self._failed_rows < self._rows:  # if all failed, `failure` says so below
            report(self._failed_rows_message())
        if self.failure:
            raise InputError(self.failure)
