"""What a command says on standard error: its reading, its progress, and the rows that failed."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

from inference.analysis import Analysis, OnProgress, found_by
from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.records import Origin
from inference.results.captions import place_of
from inference.results.result import Result
from inference.results.scores import Scores
from inference.scoring.tokens import BITS_PER_NAT
from token_surprise.cli.flags import with_flags
from token_surprise.exports.spans import visible

Kind = TypeVar("Kind", bound=Result)

REPEATS_OF_A_NOTE = 5
BAR_DELAY_SECONDS = 1
BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left]"


class Bar(tqdm):
    """It appears after a second. tqdm's own would be drawn sooner by any message, and then stay."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._due = time.monotonic() + BAR_DELAY_SECONDS
        super().__init__(*arguments, delay=BAR_DELAY_SECONDS, leave=False, **options)

    def display(self, *arguments: Any, **options: Any) -> Any:
        return time.monotonic() >= self._due and super().display(*arguments, **options)


@contextmanager
def progress_bar(done_before: int = 0) -> Iterator[OnProgress]:
    with Bar(initial=done_before, bar_format=BAR_FORMAT) as bar:

        def show(done: int, total: int) -> None:
            bar.total = done_before + total
            bar.update(done_before + done - bar.n)

        yield show


def report(message: str) -> None:
    tqdm.write(visible(message), file=sys.stderr)


class Report:
    """It says how the inputs are read as it is made, and sums up the rows at its `end`."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._notes = inputs, Counter[str]()
        self._rows = self._failures = 0
        for reading in inputs.readings:
            report(reading)
        if inputs.readings and inputs.preview and not inputs.suites:
            report(f"The first text is {inputs.preview[0]!r}.")

    def row(self, origin: Origin, error: str | None, notes: Iterable[str]) -> None:
        place = place_of(origin) or "Note"
        self._rows += 1
        if error:
            self._failures += 1
            report(f"{place}: not scored. {with_flags(error)}")
        for note in dict.fromkeys(notes):
            if note not in self._inputs.row_notes:  # those were said before the scoring began
                self._notes[note] += 1
                if self._notes[note] <= REPEATS_OF_A_NOTE:
                    report(f"{place}: {note}")

    def following(self, analysis: Analysis[Kind, None], done: int = 0) -> Iterator[Kind]:
        """Yield the results, with a progress bar. `done` counts the rows of an earlier run."""
        with progress_bar(done) as bar:
            yield from self.passing(found_by(analysis, bar), done)

    def passing(self, results: Iterable[Kind], done: int = 0) -> Iterator[Kind]:
        bits, tokens = 0.0, 0
        self._rows += done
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
        """Call this once the output is written, as it fails if no row could be scored."""
        for note, count in self._notes.items():
            if count > REPEATS_OF_A_NOTE:
                report(f"{count - REPEATS_OF_A_NOTE:,} more rows: {note}")
        counted = f"{self._failures:,} of {self._rows:,} rows could not be scored."
        if self._failures and self._failures == self._rows:
            raise InputError(counted)
        if self._failures:
            report(counted)
