"""The surprisal of words, corrected for their boundaries as in Pimentel and Meister (2024).

A token carries the space before its word, so only the next token shows that a word has ended. The
correction adds the surprisal of the boundary after a word, and subtracts that of the one before it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from inference.results.tokens import Token, Word
from inference.scoring.token_records import none_if_nan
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
NON_WHITESPACE = re.compile(r"\S+")
SMALLEST_PROBABILITY = 1e-300  # keeps a logarithm finite
SHARED_TOKEN_NOTE = "Words that share a token are counted as one word."


def boundary_logprobs(kinds: np.ndarray, kind_mass: np.ndarray) -> list[float]:
    """Return log₂ of a word boundary's probability before each token, and after the last.

    `kinds` has each token's `TokenKind`. `kind_mass` has the model's total probability for each
    kind, with a row per predicted token and one for what follows the text.
    """
    following_kinds = np.append(kinds, TokenKind.END_OF_TEXT)  # [tokens + 1]
    unscored_count = len(following_kinds) - len(kind_mass)  # 1 if nothing predicts the first token
    # Which kinds count as a boundary at a position depends on the token that really comes there.
    counts_as_boundary = BOUNDARY_KINDS[following_kinds]  # [tokens + 1, kinds]
    if following_kinds[0] != TokenKind.SPACE:
        # The text starts without a space, so any token without a leading space could start it.
        counts_as_boundary[0] = np.arange(len(TokenKind)) != TokenKind.SPACE
    mass = (kind_mass * counts_as_boundary[unscored_count:]).sum(axis=1)
    return [0.0] * unscored_count + np.log2(mass.clip(min=SMALLEST_PROBABILITY)).tolist()


def word_rule(rule: str, text: str) -> str:
    """Return the rule for splitting this text into words, with `auto` resolved if possible.

    `auto` becomes "whitespace" if no letter is from a script without spaces, such as Chinese, and
    "unicode" if every run of non-whitespace has such a letter. A mixed text keeps `auto`.
    """
    if rule != "auto":
        return rule
    if not UNSPACED_LETTER.search(text):
        return "whitespace"
    return "unicode" if all(map(UNSPACED_LETTER.search, text.split())) else "auto"


def unicode_cuts(text: str, rule: str, token_edges: Sequence[int]) -> tuple[list[int], list[str]]:
    """Find the word breaks that have no whitespace, by Unicode's rules and ICU's dictionaries.

    Return the offsets of the breaks that fall between two tokens, and a note if any fell inside a
    token and was dropped. Unless the `rule` is "unicode", only scripts without spaces are broken.
    """
    from icu4py.breakers import WordBreaker  # an Inference Endpoint lacks this package

    breaks: set[int] = set()
    for run in NON_WHITESPACE.finditer(text):
        if rule == "unicode" or UNSPACED_LETTER.search(run[0]):
            pieces = WordBreaker(run[0], "und")  # the locale "undetermined"
            ends = accumulate(map(len, pieces), initial=run.start())
            breaks.update(end for end in ends if run.start() < end < run.end())
    cuts = sorted(breaks.intersection(token_edges))
    notes = [SHARED_TOKEN_NOTE] if len(cuts) < len(breaks) else []
    return cuts, notes


def find_words(
    text: str, tokens: Sequence[Token], log2_boundary_probs: Sequence[float], cuts: Sequence[int]
) -> list[Word]:
    """Group consecutive tokens of the text into words, each with its surprisal.

    `log2_boundary_probs` has log₂ of a word boundary's probability before each token, and after the
    last. A word's corrected surprisal gains the bits of the boundary after it, and loses those of
    the boundary before it.

    A run of non-whitespace is one word, unless it is split at some of the character offsets in
    `cuts`. No correction is made at a cut, so the parts' surprisals add up to the whole run's.
    """
    if not tokens:
        return []
    token_starts = [token.start for token in tokens]
    words = []
    first = 0  # a word's tokens are `tokens[first:stop]`
    for run in NON_WHITESPACE.finditer(text, tokens[0].start, tokens[-1].end):
        inner_cuts = cuts[bisect_right(cuts, run.start()) : bisect_left(cuts, run.end())]
        distinct_edges = dict.fromkeys([run.start(), *inner_cuts, run.end()])
        for start, end in pairwise(distinct_edges):
            stop = bisect_left(token_starts, end)
            uncorrected = corrected = None
            has_own_tokens = first < stop  # else it lies in a token of the word before it
            if has_own_tokens and tokens[first].surprisal is not None:
                uncorrected = sum(token.surprisal or 0.0 for token in tokens[first:stop])
                bits_before = -log2_boundary_probs[first] if start == run.start() else 0.0
                bits_after = -log2_boundary_probs[stop] if end == run.end() else 0.0
                corrected = none_if_nan(uncorrected + bits_after - bits_before)
            words.append(Word(text[start:end], start, end, corrected, uncorrected))
            first = stop
    return words
