"""What the pictures that have no script share: spans, their colours and a caption."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from components import assets
from components.scales import SURPRISAL_STEPS
from inference.results import Scores

# These would steer a terminal, or are not allowed in XML.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
LONGEST_CONTEXT = 300
ENDINGS = {"stopped": "was stopped", "failed": "failed"}


class Span(NamedTuple):
    text: str
    bits: float | None


def spans_of(scores: Scores, unit: str) -> Iterator[Span]:
    """They join to the text. The tokens of a split character make one span."""
    if unit == "word" or scores.error:
        end = 0
        for word in scores.words:
            yield Span(scores.text[end : word.start], None)
            is_corrected = word.surprisal is not None
            yield Span(word.text, word.surprisal if is_corrected else word.surprisal_uncorrected)
            end = word.end
        yield Span(scores.text[end:], None)
        return
    bits: float | None = 0.0
    for token in scores.tokens:
        bits = None if bits is None or token.surprisal is None else bits + token.surprisal
        if token.text:
            yield Span(token.text, bits)
            bits = 0.0


def shade_of(bits: float | None) -> int:
    return bisect_right(SURPRISAL_STEPS, bits or 0)


def colour_of(bits: float | None) -> str:
    return _light_colours()[shade_of(bits)]


@cache
def _light_colours() -> list[str]:
    found = re.findall(r"--shade-\d: (#\w+)", assets.read("heatmap.css"))
    return ["#ffffff", *found[: len(SURPRISAL_STEPS)]]


def visible(text: str) -> str:
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def place_of(scores: Scores) -> str:
    row = f"row {scores.row_number}" if scores.row_number else None
    return ", ".join(filter(None, [scores.file, row]))


def context_of(scores: Scores) -> str | None:
    """What was read before the text, in a line. JSON and CSV have all of it."""
    context = scores.context
    if isinstance(context, str):
        return f"after the context {_quoted(context)}" if context else None
    said = "; ".join(f"{each.get('role')}: {each.get('content')}" for each in context)
    return f"as the reply in the chat {_quoted(said)}"


def _quoted(text: str) -> str:
    shown = text[-LONGEST_CONTEXT:].replace("\n", "↵")
    return f"“{shown}”" if len(shown) == len(text) else f"“…{shown}” ({len(text):,} characters)"


def method_of(scores: Scores) -> list[str]:
    settings = scores.settings
    extras = {name: getattr(settings, name) for name in ("quantize", "adapter", "checkpoint")}
    state = (
        []
        if scores.run_state == "complete"
        else [f"incomplete: the run {ENDINGS[scores.run_state]}"]
    )
    return [
        *state,
        scores.model,
        f"revision {settings.revision or 'unknown'}",
        f"{settings.precision or 'unknown'} precision",
        f"start token {settings.start_token or 'off'}",
        f"window {settings.window:,}",
        f"stride {settings.stride:,}",
        *["on vLLM, so words are uncorrected"] * (settings.backend == "vllm"),
        *(f"{name} {value}" for name, value in extras.items() if value),
    ]
