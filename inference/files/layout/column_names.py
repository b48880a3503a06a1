"""Every column name that we know. The manual lists them in one table.

A pattern must fit the whole name, in lower case and with spaces for its punctuation.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from inference.files.cell_values import parse_index

Names = tuple[str, ...]  # patterns, the likeliest first
NUMBERED = "( ?(id|no|nr|n|num|number|idx|index|name))?"  # an optional ending, as in "item id"

TEXT: Names = ("(text|sentence|word|region|passage|content)s?",)
STIMULUS: Names = ("(sentence|word|region)s?",)  # a question beside one tests the participant
WORD_OR_REGION: Names = ("word|region",)
PLAIN_REGION: Names = ("region",)
PART: Names = (".*(word|token|region|segment|chunk).*",)  # it may hold a part of a sentence
CONTEXT: Names = ("context|prefix",)
PERHAPS_CONTEXT: Names = ("(.* |pre)?context( .*)?|preamble|lead ?in",)  # worth a question
CONTINUATION: Names = ("target|continuation|completion|suffix",)  # the text after a context
TARGET: Names = ("(target|critical)( ?word)?",)

CONVERSATION: Names = ("messages|conversations?",)
QUESTION: Names = ("instruction", "question( stem)?", "query")
# The parts of a prompt, in the order in which the model reads them.
PROMPT: Names = ("history", QUESTION[0], "context", "prompt", *QUESTION[1:], "input")
WHOLE_PROMPT: Names = ("prompt",)
PROMPT_OR_INPUT: Names = ("prompt|input",)
PLAIN_ANSWER: Names = ("answer",)
REPLY: Names = ("completion|output|response|answers?|target",)
SYSTEM: Names = ("system", "system prompt")
TOOLS: Names = ("tools", "functions")

_SIDE = "(sent(ence)?|text|word|continuation|completion|ending|response|messages)"
GOOD: Names = (
    f"({_SIDE} ?)?(good|grammatical|acceptable|correct|chosen)( ?{_SIDE})?",
    "preferred (output|response)",
)
BAD: Names = (
    f"({_SIDE} ?)?(bad|ungrammatical|unacceptable|incorrect|rejected)( ?{_SIDE})?",
    "(non ?|dis)preferred (output|response)",
)
PREFERENCE: Names = (".*(chosen|rejected|preferred).*",)  # sides that are replies to a prompt

OPTION = re.compile(
    r"(?P<stem>(option|opt|choice|ans(wer)?|ending|sol(ution)?)?) ?(?P<mark>[a-z]|\d+)"
)
COUNTING_ORDERS = ("0123456789", "123456789", "abcdefghij")
OPTION_LIST: Names = ("(question )?(choices|options|endings)",)
DISTRACTOR: Names = (r"(distractor|(incorrect|wrong)( answer)?) ?\d*",)
ANSWER: Names = (
    "answers? ?(key|idx|index)?",
    "(correct|right)( ?(answer|option|choice))?",
    "gold|key|labels?",
    "(gold|true|correct) (label|answer|index|idx)",
)

# These two only order the readings that a question offers.
PASSAGE: Names = ("article|paragraph|story|premise|para|ctx|background",)
EXPLANATION: Names = (".*(explanation|rationale|solution|support|fact|cot|exp)s?( ?\\d+)?",)

ITEM: Names = (
    f"(order number of )?(item|stim|stimulus|set){NUMBERED}",
    f"(story|text|passage|paragraph|article|doc|document|disc|discourse){NUMBERED}",
    f"(sent|sentence|utterance){NUMBERED}",
)
ID: Names = ("(.* )?id",)
LABEL: Names = ("label",)
TRIAL: Names = (f"trial{NUMBERED}",)  # it is an item only if no other column is
REGION: Names = (f"(region|segment|chunk|roi|ia) ?(pos|position)?{NUMBERED}",)
EXPLICIT_POSITION: Names = (
    f"(zone|position|(word|token|sent|text|doc|disc) ?pos(ition)?){NUMBERED}",
)
POSITION: Names = (*EXPLICIT_POSITION, f"(word|token|w){NUMBERED}|pos", *REGION)
PARTICIPANT: Names = (
    "(.* )?(subj|particip|worker|reader|list|version|session|trial).*",
    "pid|pp( nr)?",
)
CONDITION: Names = ("cond.*",)
GROUP_OF_TEXTS: Names = ("cond|condition",)
GROUP_OF_PAIRS: Names = ("group",)


def normalized(name: str) -> str:
    """Return a name as the patterns see it: "Item_ID" becomes "item id"."""
    return re.sub(r"[\W_]+", " ", name).strip().casefold()


def _names_without_repeat_suffix(columns: Iterable[str]) -> dict[str, str]:
    """Map each column to the name that the user wrote.

    Reading a header renames a repeated "text" to "text (2)". The suffix is removed again only if a
    column "text" exists. Otherwise the user wrote "text (2)".
    """
    names = list(columns)
    known = {name.casefold() for name in names}
    written = {}
    for name in names:
        stem = name.removesuffix(" (2)")
        written[name] = stem if stem.casefold() in known else name
    return written


@lru_cache(maxsize=1 << 14)
def fits(name: str, patterns: Names) -> bool:
    """Tell whether a column's name fits any of the patterns."""
    return any(re.fullmatch(pattern, normalized(name)) for pattern in patterns)


def named(columns: Iterable[str], patterns: Names) -> list[str]:
    """List the columns whose names fit a pattern, in the order of the patterns."""
    header_names = _names_without_repeat_suffix(columns)
    matches: list[str] = []
    for pattern in patterns:
        matches += [column for column, name in header_names.items() if fits(name, (pattern,))]
    return list(dict.fromkeys(matches))


def first_named(columns: Iterable[str], patterns: Names) -> str | None:
    return next(iter(named(columns, patterns)), None)


def option_columns(columns: Sequence[str]) -> list[str]:
    """Find the longest series of columns such as A, B and C, or option1 and option2.

    Find none if the series is in doubt, as with A, B, B or A, B, D.
    """
    by_stem: dict[str, list[tuple[int, str]]] = {}  # each option's number and column
    # A repeated "B" was renamed "B (2)". Match it as "B", so that the repeat breaks the series.
    for column, header_name in _names_without_repeat_suffix(columns).items():
        match = OPTION.fullmatch(normalized(header_name))
        # A bare letter such as "A" names an option, but a bare number does not.
        if match and (match["stem"] or match["mark"].isalpha()):
            number = _mark_as_number(match["mark"])
            by_stem.setdefault(match["stem"], []).append((number, column))
    longest = max(map(_unbroken_series, by_stem.values()), key=len, default=[])
    return longest if len(longest) > 1 else []


def _mark_as_number(mark: str) -> int:
    """Return the number of an option's mark: "2" and "b" both give 2."""
    if mark.isdecimal():
        return parse_index(mark)
    return ord(mark) - ord("a") + 1


def _unbroken_series(numbered_names: list[tuple[int, str]]) -> list[str]:
    """List the names whose numbers run from 0 or 1 without a gap. A has the number 1, B has 2.

    Return [] if the run ends in a repeat (A, B, B) or skips just one number (A, B, D). A name
    further off, such as X beside A and B, is an unrelated column and is ignored.
    """
    counts = Counter(number for number, _ in numbered_names)
    first = 0 if counts[0] else 1
    end = first
    while counts[end] == 1:
        end += 1
    repeats_a_number = counts[end] > 1
    skips_one_number = counts[end + 1] > 0
    if repeats_a_number or skips_one_number:
        return []
    return [name for number, name in sorted(numbered_names) if number < end]


def numbered_series(columns: Sequence[str]) -> list[list[str]]:
    """List each series of columns that differ only in a counter, such as sent1, sent2, sent3.

    The counter is one digit or letter, and runs from 0, 1 or "a" without a gap.
    """
    by_stem: dict[str, dict[str, str]] = {}
    for name in columns:
        stem, counter = _stem_and_counter(normalized(name))
        by_stem.setdefault(stem, {})[counter] = name
    by_stem.pop("column ", None)  # "column_1" and so on are our names for columns that have none
    series = []
    for names_by_counter in by_stem.values():
        counters = "".join(sorted(names_by_counter))  # such as "123" or "ab"
        has_no_gap = any(order.startswith(counters) for order in COUNTING_ORDERS)
        if len(counters) > 1 and has_no_gap:
            series.append([names_by_counter[counter] for counter in counters])
    return series


def _stem_and_counter(name: str) -> tuple[str, str]:
    """Split a name into its stem and its counter: "sent2" -> ("sent", "2").

    The counter is a lone digit as in "input 1 text", or else the last character.
    """
    if digit := re.search(r"(?<= )\d(?= )", name):
        return name[: digit.start()] + name[digit.end() :], digit.group()
    return name[:-1], name[-1:]


def is_text_column_name(cell: str) -> bool:
    """Tell whether a cell is a usual name for a scored column, such as "text" or "good"."""
    # A name is short, and does not end in "_" or "-". One dot is allowed, as R writes
    # "sentence.good" for a name with a space.
    without_one_dot = cell.strip().replace(".", " ", 1)
    is_a_bare_name = re.fullmatch(r"[\w -]{1,40}(?<![_-])", without_one_dot)
    is_a_sentence = cell.strip().endswith(".")
    return bool(is_a_bare_name) and not is_a_sentence and fits(cell, (*TEXT, *GOOD, *BAD))


def has_usual_names(cells: Iterable[str]) -> bool:
    """Tell whether a row has a usual name such as "text", or all of "a", "b" and "answer"."""
    names = {cell.strip().casefold() for cell in cells}
    return any(map(is_text_column_name, names)) or names >= {"a", "b", "answer"}
