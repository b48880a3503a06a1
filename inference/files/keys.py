"""The columns by which a study tells its items, positions, conditions and readers apart."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from string import ascii_letters
from typing import Any, NamedTuple

from inference.files.cells import SHEET_ERROR, number_in

NUMBERED = "( ?(id|no|nr|n|num|number|idx|index|name))?"
ITEM_NAMES = (  # the likeliest first
    f"(order number of )?(item|stim|stimulus|set){NUMBERED}",
    f"(story|text|passage|paragraph|article|doc|document){NUMBERED}",
    f"(sent|sentence|utterance){NUMBERED}",
    f"trial{NUMBERED}",
)
POSITION_NAMES = (
    f"(zone|position|(word|token) ?pos(ition)?){NUMBERED}",
    f"(word|token|w){NUMBERED}|pos",
    f"(region|segment|chunk|roi|ia) ?(pos|position)?{NUMBERED}",
)
CONDITION_NAMES = ("cond.*",)
READER_NAMES = (r"(.* )?(subj|particip|worker|reader|list|version|session|trial).*", "id|pid|pp")
SENTENCE_END = re.compile(r"[.!?。！？]\W?$")
R_MISSING = "NA"
MISSING = ("na", "nan", "n/a", "null")  # as statistics programs write an empty cell


class Grouping(NamedTuple):
    items: list[str]  # rows that agree in these columns make up one text
    position: str | None

    @property
    def columns(self) -> list[str]:
        return [*self.items, *filter(None, [self.position])]


def named(columns: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """List the columns whose names fit, in the order of the patterns."""
    plain = {name: re.sub(r"[\W_]+", " ", name).strip().casefold() for name in columns}
    found = (name for each in patterns for name in columns if re.fullmatch(each, plain[name]))
    return list(dict.fromkeys(found))


def key_of(cell: Any) -> str:
    """Give what tells one item from another, or nothing if the cell is no use."""
    text = "" if cell is None else str(cell).strip()
    return "" if SHEET_ERROR.fullmatch(text) else sys.intern(unicodedata.normalize("NFKC", text))


def place_in(cell: Any) -> float | None:
    """Read a position, such as 3 or R3."""
    return number_in(str(cell).lstrip(f"{ascii_letters}_ "))
