"""What the peers' scripts share. It needs nothing but the standard library."""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any


def report(
    name: str,
    jobs: dict[str, Any],
    score: Callable[[list[int]], object],
    generate: Callable[[list[list[int]]], object],
    batches: bool,
) -> None:
    """Print a peer's median seconds as a JSON row. The first round only warms up.

    The columns are scoring, one reply, and if the peer `batches`, several replies at once.
    """
    prompts = iter(jobs["prompts"])
    works = [score, lambda _: generate([next(prompts)])]
    if batches:
        works.append(lambda _: generate([next(prompts) for _ in range(jobs["visitors"])]))
    row = [name]
    for work in works:
        times = []
        for text in jobs["texts"]:
            start = time.perf_counter()
            work(text)
            times.append(time.perf_counter() - start)
        row.append(f"{statistics.median(times[1:]):.3f}")
    print(json.dumps(row if batches else [*row, "not run"]), flush=True)
