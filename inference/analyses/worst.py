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
    """Check that results of this kind have a numeric measure of this name, and normalise it."""
    numeric = [measure for measure in kind.MEASURES.get("text", ()) if measure not in NOT_NUMBERS]
    normalised = name.strip().lower()
    if normalised not in numeric:
        raise InputError(f"There is no measure {name!r:.40} to go by; use {', '.join(numeric)}.")
    return normalised


def measure_of(result: Result, name: str) -> float | None:
    """Return one measure of a result's whole text, or None if the result has no numbers."""
    if result.fault:
        return None
    measures = next(iter(result.measured("text")))
    return measures.get(name)


def worst(results: Iterable[Kind], count: int = 10, by: str | None = None) -> list[Kind]:
    """Return each model's `count` highest results by the measure `by`, the highest first.

    By default, scores rank by their bits per token, and comparisons by how much they changed. Only
    the highest results are kept in memory.
    """
    count = checked("worst", Count, count)
    measure = None
    has_valid_rows = False
    heaps: defaultdict[ModelIdentity, list[tuple[float, int, Kind]]] = defaultdict(list)
    for number, result in enumerate(results):
        if not result.fault:
            has_valid_rows = True
        measure = checked_measure(type(result), by or result.RANKED_BY)
        value = measure_of(result, measure)
        if value is None:
            continue
        heap = heaps[ModelIdentity.of(result)]
        entry = (value, -number, result)  # of two equal rows, the earlier ranks higher
        if len(heap) < count:
            heapq.heappush(heap, entry)
        else:
            heapq.heappushpop(heap, entry)
    # Only some scores have an ifd (instruction-following difficulty), so say why none ranks.
    if measure == "ifd" and has_valid_rows and not heaps:
        raise InputError("No row has an ifd; score answers to prompts, with `ifd=True`.")
    highest = Records()
    for heap in heaps.values():
        highest.extend(result for _, _, result in sorted(heap, reverse=True))
    return highest
