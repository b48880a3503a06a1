"""An entry is one text of a file, ready to be scored."""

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
    """A text that several rows make up. Each region starts with the space before it."""

    regions: list[str]
    context: Context
    is_cut: bool = False  # it ends before a word that is missing
    is_one_row: bool = False  # a sentence with a target in it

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
    conversation: Conversation | None = None  # it is scored in place of the text, which shows it
    choices: Mapping[str, str] = field(default_factory=dict)  # each text's letter, or ""
    answer: str | None = None  # the right one of them

    @property
    def scorable(self) -> str | Conversation:
        """The conversation or the text. It raises the entry's error, if there is one."""
        self.check()
        return self.conversation or self.text

    def check(self) -> None:
        if self.error:
            raise InputError(self.error)

    def whole_text_entry(self) -> "Entry":
        """Return an entry for the whole text that this row is a part of."""
        item = self.item
        if not item:
            return self
        origin = Origin(self.origin.file, self.origin.row_number, self.origin.item)
        if item.is_one_row:
            origin = replace(self.origin, item=None, item_text=None)
        error = "A word is missing from its item." if item.is_cut else None
        return Entry(item.text, item.context, origin, error)

    def row_error_message(self, error: InputError) -> str:
        """Return the message of an error that spoils only this row, and raise any other."""
        if isinstance(error, Unavailable | Stopped) or self.origin.row_number is None:
            raise error
        return str(error)
