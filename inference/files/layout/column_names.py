"""Every column name that we know. The manual lists them in one table.

A pattern must fit the whole name, in lower case and with spaces for its punctuation.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

Names = tuple[str, ...]  # patterns, the likeliest first
NUMBERED = "( ?(id|no|nr|n|num|number|idx|index|name))?"

TEXT: Names = ("(text|sentence|word|region|passage|content)s?",)
STIMULUS: Names = ("(sentence|word|region)s?",)  # a question beside one only tests the reader
PART: Names = (".*(word|token|region|segment|chunk).*",)  # it may hold a part of a sentence
CONTEXT: Names = ("context|prefix",)
PERHAPS_CONTEXT: Names = ("(.* |pre)?context( .*)?|preamble|lead ?in",)  # worth a question
CONTINUATION: Names = ("target|continuation|completion|suffix",)  # the text after a context
TARGET: Names = ("(target|critical)( ?word)?",)

CONVERSATION: Names = ("messages|conversations?",)
QUESTION: Names = ("instruction", "question( stem)?", "query")
PROMPT: Names = ("history", QUESTION[0], "context", "prompt", *QUESTION[1:], "input")  # as read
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
MARKS = ("0123456789", "123456789", "abcdefghij")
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
TRIAL: Names = (f"trial{NUMBERED}",)  # it is an item only if no other column is
REGION: Names = (f"(region|segment|chunk|roi|ia) ?(pos|position)?{NUMBERED}",)
POSITION: Names = (
    f"(zone|position|(word|token|sent|text|doc|disc) ?pos(ition)?){NUMBERED}",
    f"(word|token|w){NUMBERED}|pos",
    *REGION,
)
PARTICIPANT: Names = (
    "(.* )?(subj|particip|worker|reader|list|version|session|trial).*",
    "pid|pp( nr)?",
)
CONDITION: Names = ("cond.*",)
GROUP_OF_TEXTS: Names = ("cond|condition",)
GROUP_OF_PAIRS: Names = ("group",)


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.removesuffix(" (2)")).strip().casefold()


@lru_cache(maxsize=1 << 14)
def fits(name: str, patterns: Names) -> bool:
    return any(re.fullmatch(pattern, plain(name)) for pattern in patterns)


def named(columns: Iterable[str], patterns: Names) -> list[str]:
    """List the columns whose names fit, in the order of the patterns."""
    listed = list(columns)
    found = (name for pattern in patterns for name in listed if fits(name, (pattern,)))
    return list(dict.fromkeys(found))


def first_named(columns: Iterable[str], patterns: Names) -> str | None:
    return next(iter(named(columns, patterns)), None)


def option_columns(columns: Sequence[str]) -> list[str]:
    """Find a series of columns such as A, B and C, or option1 and option2."""
    series: dict[str, dict[int, str]] = {}
    for name in columns:
        match = OPTION.fullmatch(plain(name))
        if match and (match["stem"] or match["mark"].isalpha()):
            mark = match["mark"]
            place = int(mark[:9]) if mark.isdecimal() else ord(mark) - ord("a") + 1
            series.setdefault(match["stem"], {})[place] = name
    longest: list[str] = []
    for own in series.values():
        run, place = [], 0 if 0 in own else 1
        while place in own:
            run.append(own[place])
            place += 1
        longest = max(longest, run, key=len)
    return longest if len(longest) > 1 else []


def numbered_series(columns: Sequence[str]) -> list[list[str]]:
    """Find columns of any name that count 1, 2 and so on, or end in a, b and so on."""
    series: dict[str, dict[str, str]] = {}
    for name in columns:
        spelled = plain(name)
        digit = re.search(r"(?<= )\d(?= )", spelled)
        place = digit.start() if digit else len(spelled) - 1
        stem, mark = spelled[:place] + spelled[place + 1 :], spelled[place:][:1]
        series.setdefault(stem, {})[mark] = name
    series.pop("column ", None)  # our own names, for a table without a header
    found = []
    for own in series.values():
        marks = "".join(sorted(own))
        if len(marks) > 1 and any(row.startswith(marks) for row in MARKS):
            found.append([own[mark] for mark in marks])
    return found


def is_usual(cell: str) -> bool:
    """Tell whether a cell is the usual name of a column that is scored."""
    is_a_bare_name = re.fullmatch(r"[\w -]{1,40}(?<![_-])", cell.strip().replace(".", " ", 1))
    is_a_sentence = cell.strip().endswith(".")
    return bool(is_a_bare_name) and not is_a_sentence and fits(cell, (*TEXT, *GOOD, *BAD))


def look_like_a_header(cells: Iterable[str]) -> bool:
    """A test's header may have no usual name of a text, but its options' letters give it away."""
    names = {cell.strip().casefold() for cell in cells}
    return any(map(is_usual, names)) or names >= {"a", "b", "answer"}
