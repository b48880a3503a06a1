"""What the pictures that have no script share: spans, their colours and a caption."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from components import assets
from components.scales import SURPRISAL, Scale
from inference.analyses.comparing import Compared
from inference.results.scores import Scores

# These would steer a terminal, or are not allowed in XML.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Span(NamedTuple):
    text: str
    bits: float | None


def spans_of(scores: Scores, unit: str) -> Iterator[Span]:
    """Yield spans that join to the text. The tokens of a split character make one span."""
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


def changed_spans(result: Compared, unit: str, colour: str) -> Iterator[Span]:
    end = 0
    for each in result.changes(unit):
        yield Span(result.text[end : each.start], None)
        yield Span(each.text, each.kl if colour == "kl" else each.change)
        end = each.end


def colour_of(value: float | None, scale: Scale = SURPRISAL) -> str:
    return _light_colours()[scale.shade_of(value)]


@cache
def _light_colours() -> dict[int, str]:
    """The light theme's come first in the style sheet. Cool shades are the negative ones."""
    found = re.findall(r"--(shade|cool)-(\d): (#\w+)", assets.read("heatmap.css"))
    colours = {int(n) * (-1 if kind == "cool" else 1): colour for kind, n, colour in found[::-1]}
    return {**colours, 0: "#ffffff"}


def visible(text: str) -> str:
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
