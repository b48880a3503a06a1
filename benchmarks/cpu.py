"""One person on a CPU: each job beside its peer, and beside the machine's measured limit.

A peer is what we are compared with. Drafting is speculative decoding.
"""

import sys
from collections.abc import Callable, Iterator
from statistics import mean
from typing import Any

from transformers import AutoConfig

import token_surprise
from benchmarks import machine, peers
from benchmarks.common import Texts, parser, print_table, seconds
from inference.backends.local.engines.tuned.network import head_size_of
from inference.backends.local.kernels.cpu.tile import TILE

PROMPT, NEW, COPIED, SCORED = 16, 64, 100, 1000
Row = tuple[str, str, float, float, float | None]  # work, peer, its seconds, ours, and the limit


class Trials:
    def __init__(self, flags: Any) -> None:
        self.flags, self.config = flags, AutoConfig.from_pretrained(flags.model)
        self.exact, self.small = (
            token_surprise.load(flags.model, device="cpu", cache_mb=0, quantize=quantize)
            for quantize in (None, "8bit")
        )
        self.texts = Texts(self.exact.tokenizer.pretrained)
        config, head = self.config, head_size_of(self.config)
        # Count the weights of the matrix products: Q, K, V and O, the MLP, and the output head.
        width = 2 * head * (config.num_attention_heads + config.num_key_value_heads)
        per_layer = config.hidden_size * (width + 3 * config.intermediate_size)
        self.weights = config.num_hidden_layers * per_layer + config.vocab_size * config.hidden_size

    def reply(self, model: Any, prompt: Any, drafts: bool, **sampling: Any) -> tuple[float, Any]:
        """Generate a reply, with or without drafting, and return its seconds and its token ids."""
        engine, ids = model.backend.scheduler.engine, list[int]()
        engine.cheap_rows = TILE if drafts else 1
        asked = {"max_new_tokens": NEW, "temperature": 0, "ignore_eos": True, **sampling}
        return seconds(lambda: ids.extend(t.id for t in model.generate(prompt, **asked))), ids

    def against_llama_cpp(self) -> Iterator[Row]:
        """Yield rows that time a reply against llama.cpp, and against the memory bandwidth.

        The machine's speed drifts, so the two take turns on each prompt. The times are means:
        drafts help a few replies greatly and most a little, so a median would hide their worth.
        """
        read_once = self.weights / max(machine.bytes_per_second() for _ in range(3))
        # The last is the bytes for each weight. Q8_0 stores 32 weights in 34 bytes.
        ways = [(self.exact, "exact", "BF16", 2), (self.small, "8bit", "Q8_0", 34 / 32)]
        for model, name, kind, size in ways:
            with peers.llama_cpp_replies(self.flags, kind, NEW) as theirs:
                rounds = []
                for _ in range(3 * self.flags.rounds + 1):
                    ids = self.texts.ids(PROMPT)
                    peer = theirs(ids)
                    plain, _ = self.reply(model, ids, False)
                    drafted, _ = self.reply(model, ids, True)
                    rounds.append((peer, plain, drafted))
            peer, plain, drafted = map(mean, zip(*rounds[1:], strict=True))
            limit = NEW * size * read_once
            yield f"One reply, {name}", f"llama.cpp, {kind}", peer, drafted, limit
            yield "The same, with no drafting", f"llama.cpp, {kind}", peer, plain, limit

    def drafting(self, work: str, model: Any, prompt: Callable[[], Any], **sampling: Any) -> Row:
        """Time replies with and without drafting, and exit if their tokens differ."""
        times = []
        for seed in range(2 * self.flags.rounds):
            ids, order = prompt(), [False, True] if seed % 2 else [True, False]
            found = {way: self.reply(model, ids, way, seed=seed, **sampling) for way in order}
            if found[False][1] != found[True][1]:
                sys.exit("Drafting changed a reply.")
            times.append((found[False][0], found[True][0]))
        plain, drafted = map(mean, zip(*times, strict=True))
        return work, "Ours, with no drafting", plain, drafted, None

    def request_to_correct(self) -> list[int]:
        """Return the ids of a chat that asks to correct a paragraph, so its reply mostly copies.

        The reply's first words are given, as a small model might otherwise write about the text.
        """
        text = " ".join(self.texts.text(COPIED).split()[1:])
        ask = f"Correct the spelling in this paragraph:\n\n{text.replace(' the ', ' teh ', 2)}"
        begun = {"role": "assistant", "content": " ".join(text.split()[:3])}
        return self.exact.tokenizer.chat.fit(
            [{"role": "user", "content": ask}, begun], sys.maxsize
        )[0]

    def scoring(self) -> Row:
        """Time scoring against the machine's arithmetic limit. Both are the best of all rounds."""
        config = self.config
        attention = config.num_hidden_layers * config.hidden_size * SCORED**2
        operations = 2 * (self.weights * SCORED + attention)
        rounds = [
            (operations / machine.operations_per_second(), seconds(self.exact.score, text))
            for text in (self.texts.text(SCORED) for _ in range(self.flags.rounds))
        ]
        limit, ours = map(min, zip(*rounds, strict=True))
        return f"Score {SCORED:,} tokens, exact", "The arithmetic limit", limit, ours, limit


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=5)
    peers.add_flags(arguments)
    flags = arguments.parse_args()
    trials = Trials(flags)
    rows = [*trials.against_llama_cpp()] if flags.llama_cpp else []
    free = {"temperature": 1, "top_k": 0, "top_p": 1}
    to_correct, opening = trials.request_to_correct, lambda: trials.texts.ids(PROMPT)
    rows += [
        trials.drafting("Correct a paragraph", trials.exact, to_correct, max_new_tokens=90),
        trials.drafting("A sampled reply, exact", trials.exact, opening, **free),
        trials.drafting("A sampled reply, 8bit", trials.small, opening, **free),
        trials.scoring(),
    ]
    print_table(
        ["Work", "Against", "Its seconds", "Ours", "Ratio", "Limit, s"],
        [
            [work, peer, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}×", f"{limit:.2f}" if limit else ""]
            for work, peer, a, b, limit in rows
        ],
    )


if __name__ == "__main__":
    main()
