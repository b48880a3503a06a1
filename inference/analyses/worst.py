"""The rows of a data set that rank highest by some measure."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from inference.errors import InputError
from inference.records import Records
from inference.results.labels import ModelIdentity
from inference.results.result import Result
from inference.settings import Count, checked

Kind = TypeVar("Kind", bound=Result)
NOT_NUMBERS = ("preferred", "choice", "completions")


def checked_measure(kind: type[Result], name: str) -> str:
    known = [each for each in kind.MEASURES.get("text", ()) if each not in NOT_NUMBERS]
    if name.strip().lower() not in known:
        raise InputError(f"There is no measure {name!r:.40} to go by; use {', '.join(known)}.")
    return name.strip().lower()


def measure_of(result: Result, name: str) -> float | None:
    return None if result.fault else next(iter(result.measured("text"))).get(name)


def worst(results: Iterable[Kind], count: int = 10, by: str | None = None) -> list[Kind]:
    """Give each model's highest rows by a measure, the highest first. Only those are held.

    By default, scores rank by their bits per token, and comparisons by how much they changed.
    """
    count, has_rows = checked("worst", Count, count), False
    heaps: defaultdict[ModelIdentity, list[tuple[float, int, Kind]]] = defaultdict(list)
    for number, result in enumerate(results):
        has_rows |= not result.fault
        value = measure_of(result, checked_measure(type(result), by or result.RANKED_BY))
        if value is not None:
            heap = heaps[ModelIdentity.of(result)]
            (heapq.heappush if len(heap) < count else heapq.heappushpop)(
                heap, (value, -number, result)
            )
    if by == "ifd" and has_rows and not heaps:
        raise InputError("No row has an ifd; score answers to prompts, with `ifd=True`.")
    return Records(result for heap in heaps.values() for *_, result in sorted(heap, reverse=True))
