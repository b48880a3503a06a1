"""An entry is one text of a file, ready to be scored.

An item is a longer text that is scored whole and reported in regions, such as a sentence whose
words each have a row. Each region is an entry that points to the item.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

from inference.errors import InputError, Stopped, Unavailable
from inference.records import Context, Origin
from inference.text.messages import Conversation

EXCERPT_CHARACTERS = 1000  # a whole story in each of its rows would be gigabytes
EXCERPT_LEAD = 900  # how many of those come before the region's end


@dataclass(frozen=True, eq=False)
class Item:
    """A text that is divided into regions. Each region starts with the space before it."""

    regions: list[str]
    context: Context
    has_missing_word: bool = False  # the text stops just before a missing word
    has_target: bool = False  # it is the sentence of one row, and one of its regions is the target

    @cached_property
    def text(self) -> str:
        return "".join(self.regions)

    @cached_property
    def ends(self) -> list[int]:
        """The offset in the text at which each region ends."""
        return list(accumulate(map(len, self.regions)))

    def excerpt(self, region: int) -> str:
        """Return the whole text, or the part around a region if the text is long."""
        if len(self.text) <= EXCERPT_CHARACTERS:
            return self.text
        start = max(self.ends[region] - EXCERPT_LEAD, 0)
        end = start + EXCERPT_CHARACTERS
        before = "…" if start else ""
        after = "…" if end < len(self.text) else ""
        return before + self.text[start:end] + after


@dataclass(frozen=True)
class Entry:
    """A text to score, with what comes before it and where it came from."""

    text: str
    context: Context = ""
    origin: Origin = field(default_factory=Origin)
    error: str | None = None
    notes: tuple[str, ...] = ()
    item: Item | None = None  # the whole text, if this one is a word, a region or a target
    region: int = 0  # its index among the item's regions
    conversation: Conversation | None = None  # if set, it is scored and `text` only displays it
    choices: Mapping[str, str] = field(default_factory=dict)  # choice's text -> its letter, or ""
    answer: str | None = None  # the text of the right choice

    @property
    def scorable(self) -> str | Conversation:
        """The conversation, or else the text. Raises the entry's error, if there is one."""
        self.check()
        return self.conversation or self.text

    def check(self) -> None:
        if self.error:
            raise InputError(self.error)

    def whole_text_entry(self) -> "Entry":
        """Return an entry for the whole item that this entry is a region of, or else itself."""
        item = self.item
        if not item:
            return self
        if item.has_target:
            # The item is one row's sentence. Keep that row's origin, without the two fields that
            # mark a text as part of an item.
            origin = replace(self.origin, item=None, item_text=None)
        else:
            # The item joins several cells, so keep only its location and its name.
            item_name = self.origin.item
            origin = Origin(self.origin.file, self.origin.row_number, item=item_name)
        error = "A word is missing from its item." if item.has_missing_word else None
        return Entry(item.text, item.context, origin, error)

    def row_error_message(self, error: InputError) -> str:
        """Return an error's message, to be recorded in this row's result.

        Raise the error instead if it ends the whole run, or if the entry is not a row of a file.
        """
        if isinstance(error, Unavailable | Stopped) or self.origin.row_number is None:
            raise error
        return str(error)
