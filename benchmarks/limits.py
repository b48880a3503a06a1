"""How soon a server refuses what is past a limit, and how it bears ten times the usual size."""

import asyncio
import io
import json
import time
import zipfile
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.common import parser, print_table, prose
from benchmarks.serving import Refused, Running, Visitor, running_server, visitors

Work = Callable[[Visitor, int], Awaitable[Any]]


def text_of(characters: int) -> str:
    return (prose() * (1 + characters // len(prose())))[:characters]


def table_of(rows: int) -> bytes:
    return b"text\n" + b"".join(b"Owl %d hunts.\n" % number for number in range(rows))


def bomb_of(megabytes: int) -> bytes:
    """Return a small .xlsx archive that unpacks to `megabytes`."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * megabytes * 10**6)
    return data.getvalue()


def complete(visitor: Visitor, **more: Any) -> Awaitable[Any]:
    return visitor.ask("/v1/completions", {"prompt": "Owls", "ignore_eos": True, **more})


def chat(visitor: Visitor, count: int) -> Awaitable[Any]:
    messages = [{"role": "user", "content": str(number)} for number in range(count)]
    return visitor.ask("/v1/chat/completions", {"messages": messages, "max_tokens": 1})


BOMB = bomb_of(1000)
# The work, its usual size (0 if only the refusal is timed), and a size past its limit.
WORK: dict[str, tuple[Work, int, int]] = {
    "Characters": (lambda v, n: v.ask("/v1/score", {"text": text_of(n)}), 20_000, 9_000_000),
    "Rows, on the page": (lambda v, n: v.page_file("a.csv", table_of(n)), 500, 400_000),
    "Messages": (chat, 30, 200_000),
    "New tokens": (lambda v, n: complete(v, max_tokens=n), 256, 10**6),
    "Choices": (lambda v, n: complete(v, max_tokens=64, n=n), 1, 100),
    "Alternatives": (lambda v, n: complete(v, max_tokens=64, logprobs=n), 2, 100),
    "Characters, on the page": (lambda v, n: v.page_chat(text_of(n)), 0, 9_000_000),
    "Bytes": (lambda v, n: complete(v, user="a" * n), 0, 50 * 10**6),
    "Unpacked MB, on the page": (lambda v, n: v.page_file("a.xlsx", BOMB), 0, 1000),
    "Nesting": (lambda v, n: complete(v, user=json.loads("[" * n + "]" * n)), 0, 500),
}


async def refusal_seconds(server: Running, work: Work, size: int) -> float:
    """Return the seconds until the server refuses the work. Exit if it does not."""
    (visitor,) = visitors(server, 1)
    start = time.perf_counter()
    try:
        await work(visitor, size)
    except Refused:
        return time.perf_counter() - start
    raise SystemExit(f"A size of {size:,} was not refused.")


async def cost(server: Running, work: Work, size: int) -> tuple[float, float]:
    """Return the work's seconds, and the most MB that the server's memory grew by meanwhile."""
    (visitor,) = visitors(server, 1)
    before = peak = server.megabytes()
    start, task = time.perf_counter(), asyncio.ensure_future(work(visitor, size))
    while not (await asyncio.wait([task], timeout=0.02))[0]:
        peak = max(peak, server.megabytes())
    task.result()
    return time.perf_counter() - start, peak - before


def main() -> None:
    flags = parser(__doc__).parse_args()
    refusals, costs = [], []
    with running_server(
        "--model", flags.model, "--device", flags.device, "--cache-mb", "0"
    ) as server:
        asyncio.run(cost(server, WORK["Rows, on the page"][0], 5))  # warm up
        for name, (work, usual, too_large) in WORK.items():
            if usual:
                small, large = (asyncio.run(cost(server, work, n)) for n in (usual, 10 * usual))
                times = [f"{small[0]:.2f} → {large[0]:.2f}", f"{large[0] / small[0]:.1f}×"]
                costs.append([name, f"{usual:,}", *times, f"{small[1]:.0f} → {large[1]:.0f}"])
            refused = asyncio.run(refusal_seconds(server, work, too_large))
            refusals.append([name, f"{too_large:,}", f"{refused:.2f}"])
    print_table(
        ["Work", "Usual size", "Seconds, then at ten times", "Ratio", "More memory, MB"], costs
    )
    print_table(["Work", "Size", "Refused after, s"], refusals)


if __name__ == "__main__":
    main()
