"""Texts, timing and tables for the benchmarks."""

import argparse
import shutil
import time
from collections.abc import Callable, Sequence
from pydoc_data.topics import topics
from typing import Any

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


def parser(description: str | None, model: str = SMALL_MODEL) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--model", default=model)
    made.add_argument("--device", default="auto")
    return made


def prose() -> str:
    """Return about 100,000 tokens of English that every Python has: its language reference."""
    paragraphs = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    return "\n".join(dict.fromkeys(each for each in paragraphs if len(each) > 60))


class Texts:
    """Hands out each stretch of the prose once, so that no cache has seen it."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._ids: list[int] = tokenizer.encode(prose(), add_special_tokens=False, verbose=False)
        self._used = 0

    def ids(self, count: int) -> list[int]:
        """Return the next `count` token ids of the prose."""
        # If the prose runs out it is used again, cut at other places.
        start = self._used % (len(self._ids) - min(count, len(self._ids) - 1))
        self._used += count
        return (self._ids * (count // len(self._ids) + 2))[start : start + count]

    def text(self, count: int) -> str:
        return self.tokenizer.decode(self.ids(count))


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def chromium_path() -> str | None:
    """Find a Chromium on the PATH. With none, Playwright uses its own."""
    return shutil.which("chromium-headless-shell") or shutil.which("chromium")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
