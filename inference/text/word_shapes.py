"""What counts as a whole word, and which tokens can begin or continue one.

A word is letters and digits, with any apostrophes and hyphens inside it. In a script without
spaces nothing marks its end, so there it ends with the first token that completes a character.
"""

import re
import unicodedata
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from inference.text.joining import UNSPACED_LETTER
from inference.text.vocabulary import Vocabulary

# These patterns are matched against a text's shape, which has a symbol for each character:
# "a" a letter or digit, "u" one of a script without spaces, "-" an apostrophe or a hyphen,
# "?" a byte of an unfinished character, " " a space, and "." anything else.
WORD = re.compile(r"a+(-a+)*")
UNSPACED_WORD = re.compile(r"u+")
WORD_PREFIX = re.compile(r"(a+(-a+)*-?|u*)\?{0,3}")  # it may yet grow into a word
PIECE = re.compile(r" ?[au?-]+| ")  # a token that can be part of a word, or the space before one
CONTINUATION = re.compile(r"-?[a?]|-$")  # the start of a token that may carry a word on


def shape_of(data: bytes) -> str:
    """Return a text's shape, which has one symbol for each character."""
    return "".join(map(_shape_symbol, data.decode(errors="surrogateescape")))


@cache
def _shape_symbol(character: str) -> str:
    """Return the symbol for a character's class, such as "a" for a letter or a digit."""
    category = unicodedata.category(character)
    if category == "Cs":  # a surrogate, which stands for a byte that could not be decoded
        return "?"
    if category[0] in "LMN":  # letters, marks and numbers
        # "u" is for unspaced scripts, such as Chinese.
        return "u" if UNSPACED_LETTER.match(character) else "a"
    if character in "'’-‐‑":
        return "-"
    return " " if character == " " else "."


class WordTokens(NamedTuple):
    """Boolean masks over a vocabulary, by the part that each token can play in a word."""

    pieces_with_space: np.ndarray  # a space, and perhaps a piece of a word
    pieces_without_space: np.ndarray  # a piece of a word, and nothing else
    continues_word: np.ndarray  # after a letter, the word goes on or may do so


_cache: WeakKeyDictionary[Vocabulary, WordTokens] = WeakKeyDictionary()


def word_tokens_of(vocabulary: Vocabulary) -> WordTokens:
    """Return masks of the tokens that can start, be part of or continue a word. They are cached."""
    if vocabulary not in _cache:
        shapes = [shape_of(data) for data in vocabulary.bytes]
        is_piece = np.array([bool(PIECE.fullmatch(shape)) for shape in shapes])
        has_space = np.array([shape.startswith(" ") for shape in shapes])
        continues = np.array([bool(CONTINUATION.match(shape)) for shape in shapes])
        _cache[vocabulary] = WordTokens(
            pieces_with_space=is_piece & has_space,
            pieces_without_space=is_piece & ~has_space,
            continues_word=continues,
        )
    return _cache[vocabulary]
