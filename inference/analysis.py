"""The one shape of analysis, and the few ways to run one.

An analysis is a generator that yields `Progress` and returns its result. It yields once before it
first waits for the model, so that several can be begun together and share the model's passes.
"""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from inference.backends.protocol import started_ahead

LONGEST_SENTENCE = 64  # tokens
SENTENCE_WEIGHT = 1 / 4

Part = TypeVar("Part")
Whole = TypeVar("Whole")
Report = TypeVar("Report")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Progress(Generic[Part]):
    """How far an analysis has come."""

    done: int
    total: int  # 0 if it is not known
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
    """Yield what `report` makes of the steps, and return the result.

    Steps that come within so many `seconds` are reported as one. The first that gets anywhere
    never waits, and what came before a failure is not lost.
    """
    latest: Progress[Part] | None = None
    reported: Progress[Part] | None = None
    unreported_parts: list[Part] = []
    next_report_time = 0.0
    with closing(analysis):
        while True:
            try:
                latest = next(analysis)
            except Exception as end:
                if latest is not None and latest is not reported:
                    yield report(replace(latest, found=unreported_parts))
                if isinstance(end, StopIteration):
                    return end.value
                raise
            unreported_parts += latest.found
            if time.monotonic() >= next_report_time or _is_first_news(latest, reported):
                reported = latest
                next_report_time = time.monotonic() + seconds
                yield report(replace(latest, found=unreported_parts))
                unreported_parts = []


def _is_first_news(latest: Progress[Part], reported: Progress[Part] | None) -> bool:
    """Tell whether a step differs from the last report, when that had nothing done yet."""
    if reported is None:
        return True
    return reported.done == 0 and latest != reported


def from_parts(parts: Iterable[Part], total: int = 0) -> Analysis[Part, None]:
    """Make an analysis of work that only yields its parts."""
    yield Progress(0, total)
    for done, part in enumerate(parts, 1):
        yield Progress(done, total, [part])


def begun(analysis: Analysis[Part, Whole]) -> Analysis[Part, Whole]:
    """Take the first step now, so that the work is under way before anybody waits for it."""
    return _resumed(next(analysis), analysis)


def _resumed(first: Progress[Part], analysis: Analysis[Part, Whole]) -> Analysis[Part, Whole]:
    yield first
    return (yield from analysis)


def together(analyses: Iterable[Analysis[Part, Whole]]) -> Iterator[Analysis[Part, Whole]]:
    """Yield the analyses in order, with some of the later ones begun already."""
    first_steps = ((next(analysis), analysis) for analysis in analyses)
    for first, analysis in started_ahead(first_steps, weigh=_weight):
        yield _resumed(first, analysis)


def _weight(started: tuple[Progress[Any], Analysis[Any, Any]]) -> float:
    """Count a sentence as less than a text, so that more of them find others that start alike."""
    first, _ = started
    return SENTENCE_WEIGHT if first.total <= LONGEST_SENTENCE else 1


def rereads(times: int, longest: int = sys.maxsize) -> Callable[[Function], Function]:
    """Mark an analysis that reads its text many times, and at most `longest` characters each time.

    ZeroGPU reserves its time by this.
    """

    def mark(analysis: Function) -> Function:
        vars(analysis)["characters_read"] = lambda length: times * min(length, longest)
        return analysis

    return mark
