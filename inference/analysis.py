"""The generator protocol that every analysis follows, and the helpers that run one.

An analysis is a generator that yields `Progress` steps and returns its result. A step carries the
parts of the result that are new, such as scored tokens. An analysis yields once before it first
waits for the model, so that several can be started together and share forward passes.
"""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from inference.backends.protocol import started_ahead

SHORT_TEXT_TOKENS = 64
SHORT_TEXT_WEIGHT = 1 / 4
UNKNOWN_TOTAL = 0

Part = TypeVar("Part")
Whole = TypeVar("Whole")
Report = TypeVar("Report")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Progress(Generic[Part]):
    """How far an analysis has come."""

    done: int
    total: int  # `UNKNOWN_TOTAL` if it is not known
    found: Sequence[Part] = ()  # what is new since the last step, such as tokens or edits

    @property
    def share(self) -> float:
        return self.done / self.total if self.total else 0.0


Analysis = Generator[Progress[Part], None, Whole]
OnProgress = Callable[[int, int], object]  # takes `done` and `total`


def finish(analysis: Analysis[Any, Whole], progress: OnProgress | None = None) -> Whole:
    """Run an analysis to its end, and return its result."""
    with closing(analysis):
        while True:
            try:
                step = next(analysis)
            except StopIteration as end:
                return end.value
            if progress:
                progress(step.done, step.total)


def parts_of(analysis: Analysis[Part, Any], progress: OnProgress | None = None) -> Iterator[Part]:
    """Run an analysis, and yield its parts as they are found."""
    with closing(analysis):
        for step in analysis:
            if progress:
                progress(step.done, step.total)
            yield from step.found


def throttled(
    analysis: Analysis[Part, Whole], report: Callable[[Progress[Part]], Report], seconds: float = 0
) -> Generator[Report, None, Whole]:
    """Yield `report(step)` at most once every `seconds`, and return the analysis's result.

    Steps in between are merged into the latest, with all the parts found since the last report.
    Throttling starts only once a report has shown some work done. Unreported steps are flushed when
    the analysis ends or fails.
    """
    latest: Progress[Part] | None = None
    reported: Progress[Part] | None = None
    unreported_parts: list[Part] = []
    next_report_time = 0.0
    with closing(analysis):
        while True:
            try:
                latest = next(analysis)
            except Exception as end:  # a failure, or the StopIteration of a normal end
                if latest is not None and latest is not reported:
                    yield report(replace(latest, found=unreported_parts))
                if isinstance(end, StopIteration):
                    return end.value
                raise
            unreported_parts += latest.found
            if time.monotonic() >= next_report_time or _skips_throttle(latest, reported):
                reported = latest
                next_report_time = time.monotonic() + seconds
                yield report(replace(latest, found=unreported_parts))
                unreported_parts = []


def _skips_throttle(latest: Progress[Part], reported: Progress[Part] | None) -> bool:
    """Tell whether to report `latest` without waiting, so that the first progress shows at once."""
    if reported is None:
        return True
    no_work_shown_yet = reported.done == 0
    return no_work_shown_yet and latest != reported


def progress_only(analysis: Analysis[Any, Whole]) -> Analysis[Any, Whole]:
    """Pass on every step of an analysis, but without its partial output, such as tokens."""
    return throttled(analysis, report=lambda step: replace(step, found=()))


def as_analysis(parts: Iterable[Part], total: int = UNKNOWN_TOTAL) -> Analysis[Part, None]:
    """Wrap an iterable as an analysis that has one step for each item, and no result."""
    yield Progress(0, total)
    for done, part in enumerate(parts, 1):
        yield Progress(done, total, [part])


def start_now(analysis: Analysis[Part, Whole]) -> Analysis[Part, Whole]:
    """Run an analysis's first step now, so that its work is under way before anybody waits.

    The analysis that is returned still yields that step.
    """
    return _resumed(next(analysis), analysis)


def _resumed(first: Progress[Part], analysis: Analysis[Part, Whole]) -> Analysis[Part, Whole]:
    """Put a step that was already taken back in front of its analysis."""
    yield first
    return (yield from analysis)


def together(analyses: Iterable[Analysis[Part, Whole]]) -> Iterator[Analysis[Part, Whole]]:
    """Yield the analyses in order, with later ones already started so that they share batches."""
    first_steps = ((next(analysis), analysis) for analysis in analyses)
    for first, analysis in started_ahead(first_steps, weigh=_weight):
        yield _resumed(first, analysis)


def _weight(started: tuple[Progress[Any], Analysis[Any, Any]]) -> float:
    """Return how much a started analysis counts against the limit on texts in flight.

    A text of at most `SHORT_TEXT_TOKENS` counts less, so that more are in flight at once and
    can share their prefixes.
    """
    first, _ = started
    return SHORT_TEXT_WEIGHT if first.total <= SHORT_TEXT_TOKENS else 1


def rereads(times: int, longest: int = sys.maxsize) -> Callable[[Function], Function]:
    """Return a decorator that records how much an analysis reads, for ZeroGPU's time estimate.

    The analysis reads its text `times` times, and at most `longest` characters each time.
    """

    def mark(analysis: Function) -> Function:
        vars(analysis)["characters_read"] = lambda length: times * min(length, longest)
        return analysis

    return mark
