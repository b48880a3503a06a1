"""The one shape of analysis, and the few ways to run one.

An analysis is a generator that yields `Progress` and returns its result. It yields once before it
first waits for the model, so that several can be begun together and share the model's passes.
"""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any, Generic, TypeVar

from inference.backends.protocol import started_ahead

LONGEST_SENTENCE = 64  # tokens

Part = TypeVar("Part")
Whole = TypeVar("Whole")
Told = TypeVar("Told")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Progress(Generic[Part]):
    done: int
    total: int  # 0 if it is not known
    found: Sequence[Part] = ()  # what is new since the last step, such as tokens or edits

    @property
    def share(self) -> float:
        return self.done / self.total if self.total else 0.0


Analysis = Generator[Progress[Part], None, Whole]
OnProgress = Callable[[int, int], object]  # takes `done` and `total`


def finish(analysis: Analysis[Any, Whole], progress: OnProgress | None = None) -> Whole:
    """Wait for the result."""
    with closing(analysis):
        while True:
            try:
                step = next(analysis)
            except StopIteration as end:
                return end.value
            if progress:
                progress(step.done, step.total)


def parts_of(analysis: Analysis[Part, Any], progress: OnProgress | None = None) -> Iterator[Part]:
    """Yield the parts as they are found."""
    with closing(analysis):
        for step in analysis:
            if progress:
                progress(step.done, step.total)
            yield from step.found


def throttled(
    analysis: Analysis[Part, Whole], tell: Callable[[Progress[Part]], Told], seconds: float = 0
) -> Generator[Told, None, Whole]:
    """Yield what `tell` makes of the steps, and return the result.

    Steps that come within so many `seconds` are told as one. The first that gets anywhere never
    waits, and what came before a failure is not lost.
    """
    told = step = None
    found: list[Part] = []
    due = 0.0
    with closing(analysis):
        while True:
            try:
                step = next(analysis)
            except Exception as end:
                if step and step is not told:
                    yield tell(replace(step, found=found))
                if isinstance(end, StopIteration):
                    return end.value
                raise
            found += step.found
            if time.monotonic() >= due or not (told and (told.done or told == step)):
                told, due = step, time.monotonic() + seconds
                yield tell(replace(step, found=found))
                found = []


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
    firsts = ((next(analysis), analysis) for analysis in analyses)
    return starmap(_resumed, started_ahead(firsts, weigh=lambda each: _weight(each[0])))


def _weight(first: Progress[Any]) -> float:
    """More sentences are begun than long texts, so that more find others that start alike."""
    return 1 / 4 if first.total <= LONGEST_SENTENCE else 1


def rereads(times: int, longest: int = sys.maxsize) -> Callable[[Function], Function]:
    """Mark an analysis that reads its text many times, and at most `longest` characters each time.

    ZeroGPU reserves its time by this.
    """

    def mark(analysis: Function) -> Function:
        vars(analysis)["characters_read"] = lambda length: times * min(length, longest)
        return analysis

    return mark
