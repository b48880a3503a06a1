"""Models that the tuned engine does not run, in batches, and a chat beside a long text."""

import multiprocessing
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import Any

import psutil
import torch
import transformers

import token_surprise
from benchmarks.common import SMALL_MODEL, Texts, parser, print_table, prose, seconds
from inference.backends.protocol import Cancel
from inference.errors import Stopped

PYTHIA = "EleutherAI/pythia-160m"
SENTENCES, PEERS_BATCH, ROUNDS = 200, 32, 5
SMALL = {"hidden_size": 512, "num_hidden_layers": 8, "num_attention_heads": 8, "vocab_size": 50304}
SMALL |= {"num_key_value_heads": 2, "intermediate_size": 1536, "eos_token_id": 0}
RANDOM: dict[str, tuple[str, dict[str, Any]]] = {
    "A mixture of experts (Mixtral's layout)": ("mixtral", {"intermediate_size": 768}),
    "A hybrid (LFM2's layout)": ("lfm2", {"full_attn_idxs": [2, 5]}),
    "A hybrid (Qwen 3.5's layout)": (
        "qwen3_5_text",
        {"head_dim": 64, "linear_num_key_heads": 4, "linear_num_value_heads": 4},
    ),
}
PHASES, PHASE_SECONDS = 10, 10


def save_random(folder: str, kind: str, **changes: Any) -> None:
    """Save a small model of the architecture `kind`, with random weights and Pythia's tokenizer."""
    config = transformers.AutoConfig.for_model(kind, **SMALL | changes)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(PYTHIA).save_pretrained(folder)


def sentences() -> Iterator[str]:
    """Return the distinct sentences of the prose that have 20 to 120 characters."""
    parts = (each.strip() + "." for each in prose().replace("\n", " ").split(". "))
    return (each for each in dict.fromkeys(parts) if 20 <= len(each) <= 120)


@torch.inference_mode()
def in_padded_batches(module: Any, tokenizer: Any, texts: list[str]) -> None:
    """Score texts with plain transformers, in padded batches sorted by length, as the baseline."""
    rows = sorted(([0, *ids] for ids in tokenizer(texts).input_ids), key=len)
    for start in range(0, len(rows), PEERS_BATCH):
        batch = [torch.tensor(row) for row in rows[start : start + PEERS_BATCH]]
        ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
        logprobs = module(input_ids=ids, use_cache=False).logits[:, :-1].log_softmax(dim=2)
        logprobs.gather(2, ids[:, 1:, None]).tolist()


def scoring(label: str, name: str, rounds: int) -> list[str]:
    """Time the scoring of sentences, against `in_padded_batches`, and return a table row."""
    model = token_surprise.load(name, device="cpu", cache_mb=0)
    plain = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    texts = [text for text, _ in zip(sentences(), range(SENTENCES), strict=False)]
    sides = [
        lambda some: in_padded_batches(plain, model.tokenizer.pretrained, some),
        lambda some: list(model.score_many(some)),
    ]
    for side in sides:
        side(texts[:8])
    times = [[seconds(side, texts) for side in sides] for _ in range(rounds)]
    ratio, ours = median(a / b for a, b in times), median(b for _, b in times)
    return [f"{label}: {SENTENCES} sentences", model.info.engine, f"{ours:.1f} s", f"{ratio:.2f}×"]


def chat_beside_a_score(name: str) -> list[list[str]]:
    """Measure how a chat and a long scoring slow each other, and return the table's rows.

    The scoring runs through equal phases. Every other phase has a chat in its middle, and `read`
    counts the tokens read in the phases without a chat and with one.
    """
    model, cancel = token_surprise.load(name, device="cpu"), Cancel()
    texts = Texts(model.tokenizer.pretrained)

    def chat() -> float:
        messages = [{"role": "user", "content": texts.text(8)}]
        return seconds(lambda: list(model.chat(messages, max_new_tokens=16, ignore_eos=True)))

    def score() -> None:
        with suppress(Stopped):
            model.score(prose()[:200_000], cancel=cancel)

    alone, beside, read = median(chat() for _ in range(6)), [], [0.0, 0.0]
    threading.Thread(target=score).start()
    for phase in range(PHASES):
        before, end = model.backend.activity().tokens_read, time.monotonic() + PHASE_SECONDS
        time.sleep(PHASE_SECONDS / 2)
        beside += [chat()] if phase % 2 else []
        time.sleep(max(end - time.monotonic(), 0))
        read[phase % 2] += model.backend.activity().tokens_read - before
    cancel.set()
    return [
        [name, f"{alone:.2f} s", f"{median(beside) / alone:.1f}×", f"{1 - read[1] / read[0]:.0%}"]
    ]


def growth_of_the_peak(vocabulary: int, rows: int) -> float:
    """Return the most MB that memory grows by while a tiny hybrid model scores `rows` texts."""
    with tempfile.TemporaryDirectory() as folder:
        shape = {"hidden_size": 32, "num_hidden_layers": 2, "full_attn_idxs": [1]}
        save_random(folder, "lfm2", vocab_size=vocabulary, **shape)
        model = token_surprise.load(folder, device="cpu")
        # The process's own peak would be that of loading, so its memory is sampled instead.
        process, is_done = psutil.Process(), threading.Event()
        sizes = [process.memory_info().rss]

        def sample() -> None:
            while not is_done.wait(0.002):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=sample).start()
        for _ in model.score_many(f"Row {n} of a table with many rows." for n in range(rows)):
            pass
        is_done.set()
        return (max(sizes) - sizes[0]) / 1e6


def memory() -> Iterator[list[str]]:
    """Yield a table row for each vocabulary size and row count, each from a new process."""
    for case in [(50_304, 100), (50_304, 1000), (500_000, 100), (1_000_000, 100)]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            yield [*(f"{each:,.0f}" for each in (*case, pool.apply(growth_of_the_peak, case)))]


def main() -> None:
    arguments = parser(__doc__, SMALL_MODEL)
    parts = ["batches", "chat", "memory"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--rounds", type=int, default=ROUNDS)
    flags = arguments.parse_args()
    if "batches" in flags.parts:
        rows = []
        for label, (kind, changes) in RANDOM.items():
            with tempfile.TemporaryDirectory() as folder:
                save_random(folder, kind, **changes)
                rows.append(scoring(label, folder, flags.rounds))
        print_table(["Work", "Engine", "Our time", "Times as fast"], rows)
    if "chat" in flags.parts:
        header = ["Model", "A chat alone", "Beside a score, as long", "Lost by the score"]
        print_table(header, chat_beside_a_score(flags.model))
    if "memory" in flags.parts:
        print_table(["Vocabulary", "Rows", "The peak grows by, MB"], list(memory()))


if __name__ == "__main__":
    main()
