"""What the pictures that have no script share: spans, their colours and a caption."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from components.scales import SURPRISAL, TOKENS, Scale
from components.spans import units_of
from inference.analyses.comparison import Compared
from inference.results.scores import Scores

# These would steer a terminal, or are not allowed in XML.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Span(NamedTuple):
    text: str
    value: float | None


def spans_of(scores: Scores, unit: str, scale: Scale = SURPRISAL) -> Iterator[Span]:
    """Yield spans that join to the text."""
    end = 0
    for number, each in enumerate(units_of(scores, "token" if scale is TOKENS else unit)):
        if end < each.start:
            yield Span(scores.text[end : each.start], None)
        yield Span(each.text, number % 2 if scale is TOKENS else each.value(scale.key))
        end = each.start + len(each.text)
    if end < len(scores.text):
        yield Span(scores.text[end:], None)


def changed_spans(result: Compared, unit: str, colour: str) -> Iterator[Span]:
    end = 0
    for each in result.changes(unit):
        yield Span(result.text[end : each.start], None)
        yield Span(each.text, each.kl if colour == "kl" else each.change)
        end = each.end


def visible(text: str) -> str:
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
