"""Token Surprise beside plain transformers, and beside llama.cpp and vLLM where installed."""

import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import token_surprise
from benchmarks import peers
from benchmarks.baseline import Baseline
from benchmarks.common import Texts, parser, print_table, seconds
from inference.settings import Sampling

SCORED, PROMPT, NEW, VISITORS, CHAT, SENTENCES = 1000, 16, 64, 8, 1500, 1000
Times = tuple[float, float]  # seconds: what we are compared with, then ours


class Trials:
    """Each method times one piece of work both ways, back to back, on fresh text."""

    def __init__(self, name: str, device: str, engine: str) -> None:
        self.exact = token_surprise.load(name, device=device, engine=engine, precision="exact")
        self.fast = token_surprise.load(name, device=device, engine=engine, precision="fast")
        self.baseline = Baseline(name, self.exact.info.device)
        self.texts = Texts(self.baseline.tokenizer)
        self.chat_length = min(CHAT, self.exact.info.context_length - 100)

    def score(self, model: token_surprise.Model) -> Times:
        text = self.texts.text(SCORED)
        return seconds(self.baseline.score, text), seconds(model.score, text)

    def reply(self, prompt: str) -> list[int]:
        tokens = self.exact.generate(prompt, max_new_tokens=NEW, temperature=0, ignore_eos=True)
        return [token.id for token in tokens]

    def generate(self, visitors: int) -> Times:
        """Time greedy replies to `visitors` prompts: the baseline's in turn, and ours at once."""
        prompts = [self.texts.text(PROMPT) for _ in range(visitors)]
        theirs: list[list[int]] = []
        ours: list[list[int]] = []
        with ThreadPoolExecutor(visitors) as pool:
            times = (
                seconds(theirs.extend, (self.baseline.generate(each, NEW) for each in prompts)),
                seconds(lambda: ours.extend(pool.map(self.reply, prompts))),
            )
        if ours != theirs:
            print("Note: some greedy tokens differ from transformers'.", file=sys.stderr)
        return times

    def sample(self) -> Times:
        """Time a reply with our default sampling, which drafting hardly helps."""
        prompt, usual = self.texts.text(PROMPT), Sampling()
        sampling: Any = {name: getattr(usual, name) for name in ("temperature", "top_p", "top_k")}
        ours = partial(self.exact.generate, prompt, max_new_tokens=NEW, ignore_eos=True, **sampling)
        theirs = partial(self.baseline.generate, prompt, NEW, **sampling)
        return seconds(theirs), seconds(lambda: list(ours()))

    def edit(self) -> Times:
        """Time scoring a new text, and then the same text with another ending, from the cache."""
        text = self.texts.text(SCORED - 15)
        endings = [f"{text}. {self.texts.text(14)}" for _ in range(2)]
        return seconds(self.exact.score, endings[0]), seconds(self.exact.score, endings[1])

    def new_turn(self) -> Times:
        """Time the first token of a long chat's next reply, without and with the prefix cache."""

        def first_token(messages: list[dict[str, str]]) -> None:
            next(self.exact.chat(messages, max_new_tokens=1))

        roles = ["user", "assistant"] * 5 + ["user"]
        length = self.chat_length // len(roles) - 7  # the template adds the rest
        chat = [{"role": role, "content": self.texts.text(length)} for role in roles]
        reply = "".join(token.text for token in self.exact.chat(chat, max_new_tokens=24, seed=0))
        question = self.texts.text(12)
        chat += [{"role": "assistant", "content": reply}, {"role": "user", "content": question}]
        with_cache = seconds(first_token, chat)
        scheduler = self.exact.backend.scheduler  # type: ignore[attr-defined]
        scheduler.stop()
        scheduler.prefix_cache.clear()
        return seconds(first_token, chat), with_cache

    def many(self) -> Times:
        """Time many short sentences: the baseline's one by one, and ours in batches."""
        sentences = [self.texts.text(5 + n % 7) for n in range(SENTENCES)]  # 8 tokens on average
        theirs = seconds(lambda: [len(self.baseline.forward(each)) for each in sentences])
        return theirs, seconds(list, self.exact.score_many(sentences))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--engine", default="auto")
    arguments.add_argument("--rounds", type=int, default=5)
    peers.add_flags(arguments)
    flags = arguments.parse_args()
    trials = Trials(flags.model, flags.device, flags.engine)
    for model in (trials.exact, trials.fast):  # warm up
        model.score(trials.texts.text(300))
    trials.generate(1)

    # The work, and whether it is long enough for one round to do.
    works: dict[str, tuple[Callable[[], Times], bool]] = {
        f"Score {SCORED:,} tokens, exact": (lambda: trials.score(trials.exact), False),
        f"Score {SCORED:,} tokens, fast": (lambda: trials.score(trials.fast), False),
        f"Sample {NEW} tokens": (trials.sample, False),
        f"Generate {NEW} tokens": (lambda: trials.generate(1), False),
        f"{VISITORS} visitors generating": (lambda: trials.generate(VISITORS), True),
        "Score again after an edit": (trials.edit, False),
        f"New turn after {trials.chat_length:,} tokens": (trials.new_turn, False),
        f"{SENTENCES:,} short sentences": (trials.many, True),
    }
    rows = []
    for name, (work, is_long) in works.items():
        rounds = [work() for _ in range(1 if is_long else flags.rounds)]
        theirs, ours = (statistics.median(column) for column in zip(*rounds, strict=True))
        rows.append([name, f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.1f}×"])
    print(f"{flags.model}: {trials.exact.info.summary}\n")
    print_table(["Work", "Baseline, s", "Ours, s", "Ratio"], rows)

    jobs = {
        "texts": [trials.texts.ids(SCORED) for _ in range(flags.rounds + 1)],
        "prompts": [trials.texts.ids(PROMPT) for _ in range((flags.rounds + 1) * (VISITORS + 1))],
        "new": NEW,
        "visitors": VISITORS,
    }
    peers.compare(flags, jobs)


if __name__ == "__main__":
    main()
