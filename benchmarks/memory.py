"""Peak memory beside plain transformers, and how time and memory grow with the text."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from typing import Any

from benchmarks.common import Texts, parser, print_table, seconds


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def plain(name: str, job: str) -> float:
    """Score or generate with plain transformers, and return the process's peak MB."""
    from benchmarks.baseline import Baseline

    baseline = Baseline(name, "cpu")
    texts = Texts(baseline.tokenizer)
    baseline.forward(texts.text(1000)) if job == "score" else baseline.generate(texts.text(16), 64)
    return peak_megabytes()


def ours(name: str, job: str, length: int = 1000) -> tuple[float, float, float]:
    """Score or generate, and return the peak MB, the seconds, and the MB of any scores."""
    import token_surprise

    model = token_surprise.load(name, device="cpu")
    texts = Texts(model.tokenizer.pretrained)
    results: list[Any] = []
    if job == "score":
        took = seconds(lambda text: results.append(model.score(text)), texts.text(length))
    else:
        took = seconds(list, model.generate(texts.text(16), max_new_tokens=64, ignore_eos=True))
    return peak_megabytes(), took, deep_size(results, set()) / 1e6


def deep_size(value: Any, seen: set[int]) -> int:
    """Return the bytes of a value with its items and dataclass fields, each object counted once."""
    if id(value) in seen:
        return 0
    seen.add(id(value))
    parts = value if isinstance(value, list | tuple) else ()
    fields = [getattr(value, name) for name in getattr(value, "__dataclass_fields__", ())]
    return sys.getsizeof(value) + sum(deep_size(part, seen) for part in (*parts, *fields))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, so that its peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    arguments = parser(__doc__)
    # The short one runs before and after the long one, to show how much the machine drifts.
    arguments.add_argument("--lengths", type=int, nargs="*", default=[10_000, 100_000, 10_000])
    flags = arguments.parse_args()
    rows = []
    for job in ("score", "generate"):
        theirs, (own, _, _) = (in_new_process(way, flags.model, job) for way in (plain, ours))
        rows.append([job, f"{theirs:,.0f}", f"{own:,.0f}", f"{own / theirs:.2f}×"])
    print_table(["Job", "Plain peak, MB", "Our peak, MB", "Ratio"], rows)
    rows = []
    for length in flags.lengths:
        peak, took, result = in_new_process(ours, flags.model, "score", length)
        rows.append([f"{length:,}", f"{took:.1f}", f"{peak:,.0f}", f"{result:,.0f}"])
    print_table(["Tokens", "Seconds", "Peak, MB", "Result, MB"], rows)


if __name__ == "__main__":
    main()
