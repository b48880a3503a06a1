"""The surprisal of words, corrected for their boundaries as in Pimentel and Meister (2024)."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from inference.results.tokens import Token, Word
from inference.scoring.token_records import known
from inference.text.joining import UNSPACED_LETTER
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
RUN = re.compile(r"\S+")
JOINED = "Words that share a token are counted as one word."


def boundary_logs(kinds: np.ndarray, kind_mass: np.ndarray) -> list[float]:
    """Give log₂ of a word boundary's probability before each token, and after the last.

    `kinds` has each token's kind. `kind_mass` has a row per scored token, and one for the end.
    """
    following = np.append(kinds, TokenKind.END_OF_TEXT)
    unscored = len(following) - len(kind_mass)
    counted = BOUNDARY_KINDS[following]
    if following[0] != TokenKind.SPACE:
        counted[0] = np.arange(len(TokenKind)) != TokenKind.SPACE
    mass = (kind_mass * counted[unscored:]).sum(axis=1)
    return [0.0] * unscored + np.log2(mass.clip(min=1e-300)).tolist()


def word_rule(asked: str, text: str) -> str:
    """Name the rule that `auto` comes to for this text. It stays `auto` for a mix of scripts."""
    if asked != "auto":
        return asked
    if not UNSPACED_LETTER.search(text):
        return "whitespace"
    return "unicode" if all(map(UNSPACED_LETTER.search, text.split())) else "auto"


def unicode_cuts(text: str, rule: str, token_edges: Sequence[int]) -> tuple[list[int], list[str]]:
    """Find where Unicode's rules and ICU's dictionaries part words that touch, and give notes."""
    from icu4py.breakers import WordBreaker  # an Endpoint lacks it

    found: set[int] = set()
    for run in RUN.finditer(text):
        if rule == "unicode" or UNSPACED_LETTER.search(run[0]):
            ends = accumulate(map(len, WordBreaker(run[0], "und")), initial=run.start())
            found.update(end for end in ends if run.start() < end < run.end())
    cuts = sorted(found.intersection(token_edges))
    return cuts, [JOINED] if len(cuts) < len(found) else []


def find_words(
    text: str, tokens: Sequence[Token], boundaries: Sequence[float], cuts: Sequence[int]
) -> list[Word]:
    """Find the words of these tokens of the text. `boundaries` are their `boundary_logs`.

    A run without whitespace is split at any of the `cuts`. Its parts add up to its surprisal.
    """
    starts, words, first = [token.start for token in tokens], [], 0
    for match in RUN.finditer(text, tokens[0].start, tokens[-1].end) if tokens else ():
        inner = cuts[bisect_right(cuts, match.start()) : bisect_left(cuts, match.end())]
        for start, end in pairwise(dict.fromkeys([match.start(), *inner, match.end()])):
            after = bisect_left(starts, end)
            plain = corrected = None
            if first < after and tokens[first].surprisal is not None:
                plain = sum(token.surprisal or 0.0 for token in tokens[first:after])
                opening = boundaries[first] if start == match.start() else 0.0
                closing = boundaries[after] if end == match.end() else 0.0
                corrected = known(plain - closing + opening)
            words.append(Word(text[start:end], start, end, corrected, plain))
            first = after
    return words
