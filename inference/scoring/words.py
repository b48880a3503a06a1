"""The surprisal of words, corrected for their boundaries as in Pimentel and Meister (2024)."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from inference.results.records import Token, Word
from inference.scoring.tokens import known
from inference.text.vocabulary import TokenKind

# Row: the kind of the token that follows a boundary. Columns: the kinds that count as a boundary.
BOUNDARY_KINDS = np.array(
    [
        [1, 1, 1, 1],  # OTHER: the token before held the whitespace, so the boundary is certain
        [0, 1, 0, 1],  # SPACE
        [0, 1, 1, 1],  # OTHER_WHITESPACE
        [0, 1, 0, 1],  # END_OF_TEXT
    ]
)


def find_words(
    text: str,
    tokens: Sequence[Token],
    kinds: np.ndarray,
    kind_mass: np.ndarray,
    cuts: Sequence[int] = (),
) -> tuple[Word, ...]:
    """`kinds` is by token id. `kind_mass` has a row per scored token, and one for the end.

    A word is split at any of the `cuts` inside it. Its parts add up to its surprisal.
    """
    following = np.append(kinds[[token.id for token in tokens]], TokenKind.END_OF_TEXT)
    unscored = len(following) - len(kind_mass)
    counted = BOUNDARY_KINDS[following]
    if following[0] != TokenKind.SPACE:
        counted[0] = np.arange(len(TokenKind)) != TokenKind.SPACE
    mass = (kind_mass * counted[unscored:]).sum(axis=1)
    boundary_bits = [0.0] * unscored + np.log2(mass.clip(min=1e-300)).tolist()

    starts = [token.start for token in tokens]
    words = []
    first = 0
    for match in re.finditer(r"\S+", text):
        inner = cuts[bisect_right(cuts, match.start()) : bisect_left(cuts, match.end())]
        for start, end in pairwise(dict.fromkeys([match.start(), *inner, match.end()])):
            after = bisect_left(starts, end)
            plain = corrected = None
            if unscored <= first < after:
                plain = sum(token.surprisal or 0.0 for token in tokens[first:after])
                opening = boundary_bits[first] if start == match.start() else 0.0
                closing = boundary_bits[after] if end == match.end() else 0.0
                corrected = known(plain - closing + opening)
            words.append(Word(text[start:end], start, end, corrected, plain))
            first = after
    return tuple(words)
