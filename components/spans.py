"""The tokens or words of a text as the heatmap draws them. `reading/tokens.js` does the same."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
            return 2**-self.surprisal
        worst = max(self.tokens, key=lambda token: token.surprisal or 0, default=None)
        return getattr(worst, key, None)


def units_of(scores: Scores, unit: str) -> Iterator[Unit]:
    """The tokens of a split character make one unit."""
    if unit == "word":
        for word, own in zip(scores.words, word_tokens(scores), strict=True):
            bits = word.surprisal_uncorrected if word.surprisal is None else word.surprisal
            yield Unit(own.start, word.text, word.start, bits, scores.tokens[own.start : own.stop])
        return
    first = 0
    for after, token in enumerate(scores.tokens, 1):
        if token.text:
            tokens = scores.tokens[first:after]
            known = [each.surprisal for each in tokens if each.surprisal is not None]
            bits = sum(known) if len(known) == len(tokens) else None
            yield Unit(first, token.text, token.start, bits, tokens)
            first = after
