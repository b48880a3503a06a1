"""The tokens or words of a text as the heatmap draws them. `heatmap/tokens.js` does the same."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.results.measures import probability_of, total, worst_of
from inference.results.scores import Scores, word_tokens
from inference.results.tokens import Token


class Unit(NamedTuple):
    """One span of the heatmap: a word, a token, or the tokens of a split character."""

    position: int  # the index of its first token
    text: str
    start: int
    surprisal: float | None
    tokens: Sequence[Token]

    def value(self, key: str) -> float | None:
        """Return the value of the measure `key`, by which the heatmap colours this span.

        Surprisal and probability are those of the whole span. Any other measure is taken from the
        span's most surprising token.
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
