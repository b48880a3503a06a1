"""A crowd on one server: how fast it is answered, and whether anything goes wrong."""

import argparse
import asyncio
import csv
import io
import random
import statistics
import sys
import time
from collections import Counter

from benchmarks.baseline import Baseline
from benchmarks.common import parser, print_table, prose, seconds
from benchmarks.serving import Refused, Running, Visitor, running_server, visitors
from inference.backends.local.hardware import choose_device

CROWD = 32
REPLY_TOKENS = 48
WORDS = prose().split()
KINDS = ("chat", "page chat", "score", "file")
WARM_UP_SHARE = 0.3  # the cache of prefixes fills meanwhile


def some_words(draw: random.Random, count: int) -> str:
    start = draw.randrange(len(WORDS) - count)
    return " ".join(WORDS[start : start + count])


async def measure_speed(server: Running, count: int, duration: float) -> tuple[list[float], float]:
    """Have `count` clients chat for `duration` seconds.

    Return each reply's time to its first token, and the tokens per second of all clients together.
    """
    waits: list[float] = []
    tokens, start = 0, time.perf_counter()

    async def keep_asking(visitor: Visitor, draw: random.Random) -> None:
        nonlocal tokens
        while (asked := time.perf_counter()) < start + duration:
            settings = {"temperature": 0, "max_tokens": REPLY_TOKENS, "ignore_eos": True}
            reply = visitor.chat(some_words(draw, 12), **settings)
            times = [time.perf_counter() async for _ in reply]
            waits.append(times[0] - asked)
            tokens += REPLY_TOKENS

    crowd = enumerate(visitors(server, count))
    await asyncio.gather(*(keep_asking(each, random.Random(f"{count} {n}")) for n, each in crowd))
    return waits, tokens / (time.perf_counter() - start)


class Member:
    """One client of the crowd. Its name is in all that it sends, so that a mix-up shows."""

    def __init__(self, number: int, visitor: Visitor, outcomes: Counter[tuple[str, str]]) -> None:
        self._visitor, self._outcomes = visitor, outcomes
        self._name, self._draw = f"Visitor {number}", random.Random(number)
        self._question = f"I am {self._name}. Explain: {some_words(self._draw, 12)}"
        self._alone = ""

    async def ask_alone(self) -> None:
        """Record the greedy reply on an idle server, which later replies must equal."""
        self._alone = await self._chat()

    async def keep_asking(self) -> None:
        while True:
            kind = self._draw.choice(KINDS)
            # A third of the requests hang up unless they are answered within a short, random time.
            patience = self._draw.uniform(0.05, 2) if self._draw.random() < 1 / 3 else None
            try:
                outcome = "right" if await asyncio.wait_for(self._ask(kind), patience) else "wrong"
            except TimeoutError:
                outcome = "hung up"
            except Refused as refusal:
                outcome = "refused"
                print(refusal, file=sys.stderr)
            except Exception as error:
                outcome = "failed"
                print(repr(error), file=sys.stderr)
            self._outcomes[kind, outcome] += 1

    async def _chat(self) -> str:
        sampling = {"temperature": 0, "max_tokens": REPLY_TOKENS}
        return "".join([text async for text in self._visitor.chat(self._question, **sampling)])

    async def _ask(self, kind: str) -> bool:
        """Make one request of a kind, and tell whether its answer is right."""
        if kind == "chat":
            return await self._chat() == self._alone
        if kind == "page chat":
            sampling = {"temperature": 0, "max_new_tokens": REPLY_TOKENS}
            return await self._visitor.page_chat(self._question, **sampling) == self._alone
        if kind == "score":
            text = f"{self._name}: {some_words(self._draw, self._draw.randint(20, 300))}"
            scores = await self._visitor.ask("/v1/score", {"text": text})
            return "".join(token["text"] for token in scores["tokens"]) == text
        texts, table = (
            [f"{self._name}: {some_words(self._draw, 8)}" for _ in range(20)],
            io.StringIO(),
        )
        csv.writer(table).writerows([text] for text in ["text", *texts])
        exported = await self._visitor.page_file("texts.csv", table.getvalue().encode())
        return [
            row["text"] for row in csv.DictReader(io.StringIO(exported)) if row["bits"]
        ] == texts


async def endure(server: Running, minutes: float) -> bool:
    """Run the crowd for some minutes, print what happened, and tell whether the server passed.

    It passes if no request fails or is answered wrongly, it is idle within 2 s of the end, and its
    memory varies by less than 10% after the warm-up.
    """
    outcomes: Counter[tuple[str, str]] = Counter()
    watcher, *crowd = visitors(server, CROWD + 1)
    members = [Member(number, visitor, outcomes) for number, visitor in enumerate(crowd)]
    for member in members:
        await member.ask_alone()
    tasks = [asyncio.create_task(member.keep_asking()) for member in members]
    memory = []  # the median of each tenth of the run
    for _ in range(10):
        samples = [await asyncio.sleep(minutes / 10, server.megabytes()) for _ in range(60)]
        memory.append(statistics.median(samples))
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    idle = await watcher.seconds_until_idle()

    ends = ("right", "hung up", "refused", "wrong", "failed")
    print_table(["Request", *ends], [[k, *(str(outcomes[k, end]) for end in ends)] for k in KINDS])
    spread = max(warm := memory[round(10 * WARM_UP_SHARE) :]) / min(warm) - 1
    figures = [f"{idle:.2f}", " ".join(f"{each:.0f}" for each in memory), f"{spread:.1%}"]
    print_table(["Idle after, s", "Memory by tenths, MB", "Its spread after warm-up"], [figures])
    has_faults = any(end in ("wrong", "failed") for _, end in outcomes)
    return not has_faults and idle < 2 and spread < 0.1


def plain_rate(flags: argparse.Namespace) -> float:
    """Return the tokens per second of plain transformers' `generate`, for one client."""
    baseline, draw = Baseline(flags.model, str(choose_device(flags.device))), random.Random(0)
    prompts = [some_words(draw, 12) for _ in range(3)]
    return REPLY_TOKENS / statistics.median(
        seconds(baseline.generate, each, REPLY_TOKENS) for each in prompts
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=10)
    flags = arguments.parse_args()
    plain, rows = plain_rate(flags), []
    with running_server("--model", flags.model, "--device", flags.device) as server:
        for count in (1, 8, CROWD):
            waits, rate = asyncio.run(measure_speed(server, count, duration=3 * flags.minutes))
            cuts = statistics.quantiles(waits, n=20, method="inclusive")
            # Of 19 cut points, these are the median and the 95th percentile.
            times = [f"{1000 * cuts[n]:.0f}" for n in (9, 18)]
            rows.append([str(count), *times, f"{rate:.0f}", f"{rate / plain:.1f}×"])
        heads = ["First token: median, ms", "95th percentile", "Tokens/s"]
        print_table(["Clients", *heads, f"Against generate ({plain:.0f})"], rows)
        sys.exit(not asyncio.run(endure(server, flags.minutes)))


if __name__ == "__main__":
    main()
