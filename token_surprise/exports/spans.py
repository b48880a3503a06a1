"""A text as spans with a value each, for the heatmaps that are drawn without a script."""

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
    """Yield each token or word with its value on the `scale`, and any text between with None."""
    end = 0
    for number, span in enumerate(units_of(scores, "token" if scale is TOKENS else unit)):
        if end < span.start:
            yield Span(scores.text[end : span.start], None)
        if scale is TOKENS:  # two colours in turn show where the tokens end
            yield Span(span.text, number % 2)
        else:
            yield Span(span.text, span.value(scale.key))
        end = span.start + len(span.text)
    if end < len(scores.text):
        yield Span(scores.text[end:], None)


def changed_spans(result: Compared, unit: str, colour: str) -> Iterator[Span]:
    """Yield a comparison's spans: with their KL if `colour` is "kl", and else their change."""
    end = 0
    for span in result.changes(unit):
        yield Span(result.text[end : span.start], None)
        yield Span(span.text, span.kl if colour == "kl" else span.change)
        end = span.end
    yield Span(result.text[end:], None)


def visible(text: str) -> str:
    """Replace control characters with their escapes, such as `\\x1b`."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
