"""Putting other words in the place of a text's token, with the space that they need there."""

from typing import NamedTuple

from inference.scoring.prepared_text import PreparedText
from inference.scoring.windows import Window
from inference.text.joining import UNSPACED_LETTER, space_between
from inference.text.validation import check_text

ANY_WORD = "a"  # stands for a word in a script that has spaces


class Branch(NamedTuple):
    """One of several continuations of the same tokens, ready to be scored."""

    text: str
    ids: list[int]
    windows: list[Window]
    notes: tuple[str, ...]
    joiner: str  # what the model reads between those tokens and `text`


def as_branch(text: PreparedText) -> Branch:
    """Return a whole text as a continuation of its context."""
    return Branch(text.text, text.ids, list(text.windows()), text.notes, text.settings.joiner)


def branch_at(text: PreparedText, index: int, words: str) -> Branch:
    """Return the branch that has `words` in the place of the token at `index`.

    The words are read after exactly the ids that came before that token. An `index` of
    `len(text.ids)` puts them after the whole text.
    """
    if index < len(text.ids):
        # If `words` already stand there, reuse the text's ids, so that the score is the same.
        branch = _branch_of_own_tokens(text, index, words)
        if branch:
            return branch
    space = _space_before(text, index, words)
    words = check_text(words, "choice")
    before = _text_before(text, index) + space
    text.job.tokenizer.check_not_half_a_word(before, words, advice="pick the word's first token")
    tokens = text.split_continuation(space, words)
    windows = list(text.windows_over(text.ids_before(index), tokens.ids))
    return Branch("".join(tokens.texts), tokens.ids, windows, tokens.notes, space)


def _branch_of_own_tokens(text: PreparedText, index: int, words: str) -> Branch | None:
    """Return a branch of the text's own tokens if `words` is what stands there, or else None.

    The words must spell the token at `index`, or the multi-token character that it begins.
    """
    last = _last_token_of_character(text, index)
    token_text = text.texts[last]
    # The first token's text leaves out the space that joins it to the context.
    as_model_reads = text.leading_space + token_text if index == 0 else token_text
    # `words` may be given with or without the leading space.
    accepted_spellings = (as_model_reads, as_model_reads.removeprefix(" "), token_text)
    if words not in accepted_spellings:
        return None
    windows = list(text.windows(index, last + 1))
    omitted_space = as_model_reads.removesuffix(words)
    return Branch(words, text.ids[index : last + 1], windows, notes=(), joiner=omitted_space)


def _last_token_of_character(text: PreparedText, index: int) -> int:
    """Return `index`, or if that token begins a split character, the index of its last token.

    A character that is split over several tokens has its text in the last of them.
    """
    indices_with_text = (n for n in range(index, len(text.ids)) if text.texts[n])
    return next(indices_with_text, index)


def word_start(text: PreparedText, index: int) -> int:
    """Return the index of the first token, from this one on, that can start a word.

    Whitespace tokens are skipped, except a single space before a word. The search ends at the
    text's last token.
    """
    token_bytes = text.job.tokenizer.vocabulary.bytes
    while index + 1 < len(text.ids):
        current, following = token_bytes[text.ids[index]], token_bytes[text.ids[index + 1]]
        is_word_next = following != b"" and not following[:1].isspace()
        is_space_before_word = current == b" " and is_word_next
        if is_space_before_word or not current.isspace():
            break
        index += 1
    return index


def space_before_any_word(text: PreparedText, index: int) -> str:
    """Return the space, if any, that a word would have in this token's place.

    The word is not known yet, so it is assumed to be in the script of the text before it.
    """
    last_character = _text_before(text, index)[-1:]
    word = last_character if UNSPACED_LETTER.match(last_character) else ANY_WORD
    return _space_before(text, index, word)


def _space_before(text: PreparedText, index: int, words: str) -> str:
    """Return the space, if any, that these words would have in this token's place."""
    if _has_space_at(text, index):
        # Keep the token's space, unless `words` start with something like a comma.
        return space_between(ANY_WORD, words)
    if index < len(text.ids):
        token_bytes = text.job.tokenizer.vocabulary.bytes[text.ids[index]]
        # `bytes.isalnum` knows only ASCII, so any other bytes may be letters too.
        may_be_word_part = token_bytes[:1].isalnum() or not token_bytes.isascii()
        if may_be_word_part:
            return ""  # letters with no space before them continue a word or start a line
    # At punctuation or at the end of the text, the usual rules of spacing decide.
    return space_between(_text_before(text, index), words)


def _has_space_at(text: PreparedText, index: int) -> bool:
    """Tell whether this token starts with a space. Past the last token, whether a space is due."""
    tokenizer = text.job.tokenizer
    if index < len(text.ids):
        return tokenizer.vocabulary.bytes[text.ids[index]].startswith(b" ")
    is_first_word = not text.ids and not text.context
    return text.ends_in_space or (is_first_word and tokenizer.adds_space)


def _text_before(text: PreparedText, index: int) -> str:
    """Return all the text before this token, with the context unless that is a chat."""
    context = text.context if isinstance(text.context, str) else ""
    if not text.ids:  # there is no first token to carry the joiner, so the context ends with it
        context += text.settings.joiner
    return context + text.text[: text.offsets[index]]
