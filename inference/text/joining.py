"""What a writer puts between two pieces of text: one space, or nothing."""

import re

# The scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, Chinese and Japanese.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"
UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
TAIL_LENGTH = 20  # characters, which are enough to judge the end of a text
# The start of a text that takes no space before it.
ATTACHES_LEFT = re.compile(
    r"""[,;:!?)\]}%…”»。，、！？：；）」』]  # closing punctuation
    | \.(?![^\W_])  # a full stop, but not that of .5 or .NET
    | ''  # a closing quotation mark, as in TeX
    | ['’](?:s|re|ve|ll|d|m)\b | n['’]t\b  # the end of a contraction
    | ['’](?![^\W_])  # a closing single mark, or the apostrophe of dogs'
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The end of a text that takes no space after it.
ATTACHES_RIGHT = re.compile(
    r"""(?: [(\[{‘«„¿¡$£] | ``  # opening punctuation, or a currency sign
    | [^\W_][-/—]  # as in well-known
    | (?:^|[\s(\[]) (?:  # at the start of a word:
        [“']  # an opening quotation mark
        | (?:[cdjlmnst]|\w*qu|(?:de|a|ne|su|da)ll|un)['’]  # an elision, as in l', qu' or dell'
      )
    ) $""",
    re.IGNORECASE | re.VERBOSE,
)


def context_and_joiner(context: str, text: str, joiner: str | None) -> tuple[str, str]:
    """Return the context, and the joiner that goes between it and the text.

    A given `joiner` is used as it is. Otherwise it is a space or nothing, and a space at the end of
    the context moves into it: ("Hello ", "world", None) gives ("Hello", " ").
    """
    if joiner is not None:
        return context, (joiner if context else "")
    if not context.endswith(" "):
        return context, space_between(context, text)
    # A word's token includes the space before it. Left on the context, the space would be a token.
    trimmed = context.removesuffix(" ")
    had_single_space = bool(trimmed) and not trimmed[-1].isspace()
    if had_single_space and text.startswith(" "):  # the text has a space, so add no second
        return trimmed, ""
    return trimmed, " "


def space_between(before: str, after: str) -> str:
    """Return the space that a writer would put between these texts, or an empty string."""
    tail = before[-TAIL_LENGTH:]
    if not before or not after or before[-1].isspace() or after[0].isspace():
        return ""
    if tail.endswith("-") and after.partition(" ")[0] in ("and", "or"):  # as in pre- and post-war
        return " "
    if ATTACHES_LEFT.match(after) or ATTACHES_RIGHT.search(tail):
        return ""
    if _is_unspaced(tail, after) or _touches_quote(before, after):
        return ""
    return " "


def _is_unspaced(before: str, after: str) -> bool:
    """Tell whether two texts meet inside a script that has no spaces, such as Chinese."""
    last_word = before.rpartition(" ")[2]
    if UNSPACED_LETTER.match(after):
        # "我用Python" + "写" takes no space, but "I met" + "李明" takes one.
        return bool(UNSPACED_LETTER.search(last_word))
    # "我用" + "Python" takes no space, but "I met 李明" + "today" takes one.
    ends_in_unspaced_letter = bool(UNSPACED_LETTER.match(last_word[-1]))
    is_in_spaced_sentence = " " in before
    return ends_in_unspaced_letter and not is_in_spaced_sentence


def _touches_quote(before: str, after: str) -> bool:
    """Tell whether the texts meet just inside a straight quotation mark.

    That is right after an opening mark, or right before a closing one. The two look alike, so a
    quotation counts as open if the line so far has an odd number of marks.
    """
    if '"' not in (before[-1], after[0]):
        return False
    line_start = before.rfind("\n") + 1
    is_open = before.count('"', line_start) % 2 == 1
    if before[-1] == '"':
        # A mark right after a letter or a digit cannot open a quotation, as in: 5"
        before_mark = before[-2:-1]
        return is_open and not before_mark.isalnum()
    # A mark right before a letter or a digit cannot close a quotation, as in: "Hello
    after_mark = after[1:2]
    return is_open and not after_mark.isalnum()
