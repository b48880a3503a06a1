"""The surprisal of words, corrected for their boundaries as in Pimentel and Meister (2024)."""

import re
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from inference.results import Token, Word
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
    text: str, tokens: Sequence[Token], kinds: np.ndarray, kind_mass: np.ndarray
) -> tuple[Word, ...]:
    """`kinds` is by token id. `kind_mass` has a row per scored token, and one for the end."""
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
        after = bisect_left(starts, match.end())
        plain = corrected = None
        if unscored <= first < after:
            plain = sum(token.surprisal or 0.0 for token in tokens[first:after])
            corrected = known(plain - boundary_bits[after] + boundary_bits[first])
        words.append(Word(match[0], match.start(), match.end(), corrected, plain))
        first = after
    return tuple(words)
