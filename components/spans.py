"""The tokens or words of a text as the heatmap draws them. `reading/tokens.js` does the same."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.results.measures import probability_of, total, worst_of
from inference.results.scores import Scores, word_tokens
from inference.results.tokens import Token


class Unit(NamedTuple):
    position: int  # of its first token
    text: str
    start: int
    surprisal: float | None
    tokens: Sequence[Token]

    def value(self, key: str) -> float | None:
        """Surprisal adds up over its tokens. The other numbers are the most surprising one's."""
        if self.surprisal is None or key == "surprisal":
            return self.surprisal
        if key == "probability":
            return probability_of(self.surprisal)
        return getattr(worst_of(self.tokens), key, None)


def units_of(scores: Scores, unit: str) -> Iterator[Unit]:
    """The tokens of a split character make one unit."""
    if unit == "word":
        for word, own in zip(scores.words, word_tokens(scores), strict=True):
            tokens = scores.tokens[own.start : own.stop]
            yield Unit(own.start, word.text, word.start, word.bits, tokens)
        return
    first = 0
    for after, token in enumerate(scores.tokens, 1):
        if token.text:
            tokens = scores.tokens[first:after]
            bits = total([each.surprisal for each in tokens])
            yield Unit(first, token.text, token.start, bits, tokens)
            first = after
