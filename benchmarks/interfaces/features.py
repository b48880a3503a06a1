"""Each feature at one size, as every interface would ask for it."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import token_surprise
from benchmarks.common import prose
from benchmarks.interfaces import on_the_page

CONTEXTS = ("Notes on a programming language.", "A letter from a friend.")
CHOICES = ("the value", "a name", "an error", "this statement")


class Size(NamedTuple):
    name: str
    words: int  # of a text that is read once
    reread_words: int  # of a text that an analysis reads many times
    rows: int
    new_tokens: int
    rounds: int


SMALL = Size("small", words=25, reread_words=25, rows=8, new_tokens=24, rounds=3)
LARGE = Size("large", words=1200, reread_words=120, rows=160, new_tokens=200, rounds=1)


@dataclass(frozen=True)
class Feature:
    """One feature's request for each interface. An interface that is not timed has None."""

    name: str
    python: Callable[[], object]
    command: list[str] | None = None
    http: tuple[str, dict[str, Any]] | None = None  # a route and its body
    page: on_the_page.Flow | None = None


class Material:
    """Cuts texts and files from the end of the prose, which other benchmarks seldom reach."""

    def __init__(self, folder: Path) -> None:
        paragraphs = reversed(prose().splitlines())
        self._words = cycle(word for line in paragraphs for word in line.split() if word.isalpha())
        self._folder = folder

    def text(self, words: int) -> str:
        """Return a text that has a full stop after every twelfth word, and ends in mid-sentence."""
        text = ""
        for number, word in enumerate(islice(self._words, words), 1):
            ends_sentence = number % 12 == 0 and number < words
            text += f"{word}. " if ends_sentence else f"{word} "
        return text.strip()

    def table(self, name: str, rows: list[dict[str, str]]) -> Path:
        """Write rows as a CSV file, and return its path."""
        path = self._folder / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path

    def suite(self, item_count: int) -> Path:
        """Write a SyntaxGym suite whose two conditions share their first region."""
        items = []
        for number in range(1, item_count + 1):
            first_region = {"region_number": 1, "content": self.text(6)}
            conditions = [
                {
                    "condition_name": name,
                    "regions": [first_region, {"region_number": 2, "content": self.text(4)}],
                }
                for name in ("a", "b")
            ]
            items.append({"item_number": number, "conditions": conditions})
        suite = {
            "meta": {"name": "benchmark", "metric": "sum"},
            "region_meta": {"1": "start", "2": "end"},
            "predictions": [{"type": "formula", "formula": "(2;%a%) < (2;%b%)"}],
            "items": items,
        }
        path = self._folder / "suite.json"
        path.write_text(json.dumps(suite), encoding="utf-8")
        return path


def features(model: token_surprise.Model, size: Size, material: Material) -> Iterator[Feature]:
    yield from _about_a_text(model, size, material)
    yield from _about_a_file(model, size, material)
    yield from _questions(model, size, material)


def _about_a_text(model: token_surprise.Model, size: Size, material: Material) -> Iterator[Feature]:
    text = material.text(size.words) + "."
    yield Feature(
        "Score a text",
        partial(model.score, text),
        ["score", "--text", text],
        ("/v1/score", {"text": text}),
        partial(on_the_page.score, text),
    )

    compared = material.text(size.words // 2) + "."
    first, second = CONTEXTS
    yield Feature(
        "Compare two contexts",
        lambda: token_surprise.compare(model.score(compared, first), model.score(compared, second)),
        ["compare", "--text", compared, "--context", first, "--context", second],
        page=partial(on_the_page.compare, compared, CONTEXTS),
    )

    message = "Write a very long story about a lighthouse keeper."
    messages = [{"role": "user", "content": message}]
    length = size.new_tokens
    yield Feature(
        "Chat",
        lambda: list(model.chat(messages, max_new_tokens=length, temperature=0)),
        ["generate", "--chat", "--input", message, "--temperature=0", f"--max-new-tokens={length}"],
        (
            "/v1/chat/completions",
            {"messages": messages, "max_tokens": length, "temperature": 0, "stream": True},
        ),
        partial(on_the_page.chat, message, length),
    )


def _about_a_file(model: token_surprise.Model, size: Size, material: Material) -> Iterator[Feature]:
    sentences = [material.text(10) + "." for _ in range(size.rows)]
    texts = material.table("texts", [{"text": sentence} for sentence in sentences])
    yield Feature(
        "Score a file",
        lambda: list(model.score_file(texts)),
        ["score", str(texts)],
        ("/v1/score", {"text": sentences}),
        partial(on_the_page.score_file, texts),
    )

    stems = [material.text(6) for _ in range(size.rows // 2)]
    rows = [{side: f"{stem} {material.text(4)}." for side in ("good", "bad")} for stem in stems]
    pairs = material.table("pairs", rows)
    yield Feature(
        "Minimal pairs",
        lambda: list(model.score_pairs(pairs)),
        ["pairs", str(pairs)],
        page=partial(on_the_page.score_file, pairs),
    )

    suite = material.suite(size.rows // 2)
    yield Feature(
        "A suite",
        partial(model.score_suite, suite),
        ["suite", str(suite)],
        page=partial(on_the_page.score_file, suite),
    )

    options = dict(zip("ABCD", CHOICES, strict=True))
    rows = [{"question": material.text(20), **options, "answer": "A"} for _ in stems[::2]]
    test = material.table("test", rows)
    yield Feature(
        "Multiple choice",
        lambda: list(model.score_choices_in_file(test)),
        ["choices", str(test)],
        page=partial(on_the_page.score_file, test),
    )


def _questions(model: token_surprise.Model, size: Size, material: Material) -> Iterator[Feature]:
    text = material.text(size.reread_words)
    yield Feature(
        "Next tokens",
        partial(model.next_tokens, text),
        ["next", "--text", text],
        page=partial(on_the_page.next_tokens, text),
    )
    yield Feature(
        "Next words",
        partial(model.next_words, text),
        ["next", "--unit", "word", "--text", text],
        page=partial(on_the_page.next_words, text),
    )
    sentence = text + "."
    yield Feature(
        "Leads",
        partial(model.leads, sentence),
        ["leads", "--text", sentence],
        page=partial(on_the_page.leads, sentence),
    )
    yield Feature(
        "Why this token?",
        partial(model.explain, sentence, -1),
        page=partial(on_the_page.why, sentence),
    )
    short = material.text(min(size.reread_words, 60)) + "."
    yield Feature(
        "The lens",
        partial(model.lens, short),
        ["lens", "--text", short],
        page=partial(on_the_page.lens, short),
    )
    wording = material.text(size.reread_words // 3) + "."
    yield Feature(
        "Likelier wording",
        partial(model.suggest, wording),
        ["suggest", "--text", wording],
        page=partial(on_the_page.wording, wording),
    )
