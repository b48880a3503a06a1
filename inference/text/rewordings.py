"""Small changes to a word that stay close to what was written. The model judges them later."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from inference.text.tokenizer import Tokenizer

# Letters, perhaps with an apostrophe. Parts of a path, an address or a #tag do not count.
SPELLED_WORD = re.compile(r"(?<![\w@#/\\])[^\W\d_]+(?:['’][^\W\d_]+)?(?![\w@/\\])")
MAX_WORD_LENGTH = 30
MIN_STEM_LENGTH = 3
MIN_LENGTH_FOR_TWO_EDITS = 5

# The lists are English. No change adds or removes a negation.
ARTICLES = ["a", "an", "the"]
PREPOSITIONS = ["of", "to", "in", "on", "at", "for", "with", "from", "by", "about", "as", "into"]
FUNCTION_WORDS = ["is", "are", "was", "were", "be", "been", "has", "have", "had", "it", "that"]
SMALL_WORDS = {*ARTICLES, *PREPOSITIONS, *FUNCTION_WORDS}
IRREGULAR = """
a an, am is are be been being, was were been, has have had having, do does did done, don't doesn't,
isn't aren't, wasn't weren't, hasn't haven't, this these, that those, much many, less fewer,
other another others, who whom whose who's which, there their they're, your you're, its it's,
to too, then than, I me, he him his, she her, we us, they them their, go goes went gone, come came,
become became, begin began begun, see saw seen, take took taken, give gave given, make made,
get got, know knew known, write wrote written, buy bought, think thought, find found, tell told,
say said, eat ate eaten, run ran, choose chose chosen, speak spoke spoken, child children, man men,
woman women, person people
"""
IRREGULAR_GROUPS = [group.split() for group in IRREGULAR.split(",")]
# The part before the apostrophe, in a contraction that was typed without one.
BEFORE_MISSING_APOSTROPHE = re.compile(
    r"(do|does|did|is|are|was|were|has|have|had|ca|wo|could|should|would)n(?=t$)"
    r"|i(?=(m|ve)$)|(you|they)(?=(re|ve)$)|(that|what|there|he|she|let)(?=s$)"
)
# Each group has endings that one stem may take, such as carr-y, carr-ies and carr-ied.
ENDINGS = [("", "s", "ed", "ing", "ly"), ("", "es"), ("e", "ed", "ing"), ("y", "ies", "ied", "ily")]

# The bits that each kind of change must save to be suggested. A margin is needed because even a
# correct text gets likelier with fewer words or commoner ones.
MIN_BITS_SAVED = {
    "spelling": 6.0,
    "other word": 8.0,
    "form": 5.5,
    "case": 4.5,
    "small word": 8.5,
    "insertion": 5.0,
    "deletion": 11.0,
    "repeat": 4.0,
    "comma": 6.0,
    "no comma": 8.0,
}
SECOND_EDIT_BITS = 5.0


class _Candidate(NamedTuple):
    """A text that might take one word's place."""

    text: str
    kind: str  # a key of `MIN_BITS_SAVED`
    extra_min_bits_saved: float = 0


class Rewording(NamedTuple):
    """A change that puts `replacement` in place of the characters from `start` to `end`."""

    start: int
    end: int
    replacement: str
    kind: str
    extra_min_bits_saved: float = 0

    @property
    def min_bits_saved(self) -> float:
        """The bits that this change must save to be suggested."""
        return MIN_BITS_SAVED[self.kind] + self.extra_min_bits_saved


class Rewordings:
    """The candidate changes to one text. The dictionary is the tokenizer's whole-word tokens."""

    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        self._tokenizer = tokenizer
        self._text = text
        self._counts = Counter(SPELLED_WORD.findall(text))

    @cached_property
    def _dictionary(self) -> dict[str, None]:
        """The words that are one token after a space, as a set in the order of their ids."""
        labels = self._tokenizer.vocabulary.labels
        words = (label[1:] for label in labels if label[:1] == " " and label[1:].isalpha())
        return dict.fromkeys(words)

    def between(self, start: int, end: int) -> Iterator[Rewording]:
        """Yield the changes to the sentence that lies between these character offsets."""
        text = self._text
        previous = None
        for match in SPELLED_WORD.finditer(text, start, end):
            word = match[0]
            word_start, word_end = match.span()
            if len(word) > MAX_WORD_LENGTH:
                continue
            opens_sentence = not any(map(str.isalnum, text[start:word_start]))
            for replacement, kind, extra_min_bits_saved in self._replacements(word, opens_sentence):
                yield Rewording(word_start, word_end, replacement, kind, extra_min_bits_saved)
            follows_space = text.endswith(" ", 0, word_start)
            if follows_space and not opens_sentence:
                yield from self._changes_before(match, previous)
            if text.startswith(", ", word_end):
                yield Rewording(word_end, word_end + 1, "", "no comma")
            previous = match

    def _changes_before(
        self, match: re.Match[str], previous: re.Match[str] | None
    ) -> Iterator[Rewording]:
        """Yield the changes that start at the space before a word.

        They insert a small word or a comma, delete a small or repeated word, or join the word to
        the `previous` one.
        """
        word = match[0]
        space = match.start() - 1
        for small in sorted(SMALL_WORDS):
            yield Rewording(space, space, f" {small}", "insertion")
        neighbour = previous[0] if previous and previous.end() == space else ""
        if word.lower() == neighbour.lower():
            yield Rewording(space, match.end(), "", "repeat")
        elif word in SMALL_WORDS:
            yield Rewording(space, match.end(), "", "deletion")
        if neighbour:
            yield Rewording(space, space, ",", "comma")
            if neighbour + word in self._dictionary:
                yield Rewording(space - len(neighbour), match.end(), neighbour + word, "spelling")

    def _replacements(self, word: str, opens_sentence: bool) -> Iterator[_Candidate]:
        """Yield what might stand in a word's place, with the text's capitals and apostrophes."""
        is_capitalized = word[0].isupper()
        has_capital_mid_sentence = is_capitalized and not opens_sentence
        lacks_opening_capital = opens_sentence and not is_capitalized
        if has_capital_mid_sentence or lacks_opening_capital:
            yield _Candidate(word[0].swapcase() + word[1:], "case")
        elif not is_capitalized:  # a lower-case word in mid-sentence may be a name
            yield _Candidate(word.capitalize(), "case")
        if has_capital_mid_sentence and word != "I":
            return  # a name may be spelt in any way
        uncapitalized = word if word == "I" else word[0].lower() + word[1:]
        for replacement, kind, extra_min_bits_saved in self._similar_to(
            uncapitalized.replace("’", "'")
        ):
            if "’" in self._text:
                replacement = replacement.replace("'", "’")
            if replacement == uncapitalized:
                continue
            if opens_sentence:
                replacement = replacement[0].upper() + replacement[1:]
            yield _Candidate(replacement, kind, extra_min_bits_saved)

    def _similar_to(self, word: str) -> Iterator[_Candidate]:
        """Yield a word's other forms, related small words, contraction and near spellings."""
        yield from _group_members(word, IRREGULAR_GROUPS, "form")
        yield from _group_members(word, [ARTICLES, PREPOSITIONS], "small word")
        yield from self._regular_forms(word)
        if match := BEFORE_MISSING_APOSTROPHE.match(word):  # dont -> don't, im -> I'm
            first_part = "I" if match[0] == "i" else match[0]
            yield _Candidate(f"{first_part}'{word[match.end() :]}", "form")
        yield from self._near_spellings(word)

    def _regular_forms(self, word: str) -> Iterator[_Candidate]:
        """Yield the dictionary's words that have this one's stem and a related ending."""
        for endings in ENDINGS:
            stems = [word.removesuffix(ending) for ending in endings if word.endswith(ending)]
            for stem in stems:
                if len(stem) < MIN_STEM_LENGTH:
                    continue
                for ending in endings:
                    if stem + ending in self._dictionary:
                        yield _Candidate(stem + ending, "form")

    def _near_spellings(self, word: str) -> Iterator[_Candidate]:
        """Yield the words that are one or two edits away, and the word split in two."""
        dictionary = self._dictionary
        is_known = word in dictionary or self._counts[word] > 1
        # A real or repeated word is probably meant, so its kind has a higher `MIN_BITS_SAVED`.
        kind = "other word" if is_known else "spelling"
        max_edits = 1 if is_known or len(word) < MIN_LENGTH_FOR_TWO_EDITS else 2
        matches = process.extract(
            word, dictionary.keys(), scorer=OSA.distance, score_cutoff=max_edits, limit=None
        )
        for other, edits, _ in matches:
            if other.islower():  # this leaves out words with capitals, such as names
                yield _Candidate(other, kind, extra_min_bits_saved=SECOND_EDIT_BITS * (edits - 1))
        for cut in range(1, len(word)):
            halves = word[:cut], word[cut:]
            if all(self._is_word(half) for half in halves):
                yield _Candidate(" ".join(halves), kind)

    def _is_word(self, text: str) -> bool:
        """Tell whether a text is in the dictionary. Of the single letters, only "a" counts."""
        return text in self._dictionary and (len(text) > 1 or text == "a")


def _group_members(word: str, groups: list[list[str]], kind: str) -> Iterator[_Candidate]:
    """Yield every member of each group that has the word."""
    for group in groups:
        if word in group:
            for member in group:
                yield _Candidate(member, kind)
