"""The tokens or words of a text as the heatmap draws them. `heatmap/tokens.js` does the same."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.results.measures import probability_of, total, worst_of
from inference.results.scores import Scores, word_tokens
from inference.results.tokens import Token


class Unit(NamedTuple):
    """One span of the heatmap: a word, a token, or the tokens of a split character."""

    position: int  # of its first token
    text: str
    start: int
    surprisal: float | None
    tokens: Sequence[Token]

    def value(self, key: str) -> float | None:
        """Return the span's number for a colouring.

        Surprisal adds up over its tokens. The other numbers are the most surprising token's.
        """
        if self.surprisal is None or key == "surprisal":
            return self.surprisal
        if key == "probability":
            return probability_of(self.surprisal)
        return getattr(worst_of(self.tokens), key, None)


def units_of(scores: Scores, unit: str) -> Iterator[Unit]:
    """Yield a text's spans by word or by token. The tokens of a split character share a span."""
    if unit == "word":
        for word, indices in zip(scores.words, word_tokens(scores), strict=True):
            tokens = scores.tokens[indices.start : indices.stop]
            yield Unit(indices.start, word.text, word.start, word.bits, tokens)
        return
    first = 0
    for index, token in enumerate(scores.tokens):
        # A character that is split over tokens has its text in the last one.
        if token.text:
            tokens = scores.tokens[first : index + 1]
            bits = total([piece.surprisal for piece in tokens])
            yield Unit(first, token.text, token.start, bits, tokens)
            first = index + 1
