"""Putting each item's words in order, and finding where one is missing.

An item is a text that several rows make up. A `Slot` stands for all the rows that have the same
word at the same position of the same item, such as one row for each participant.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from inference.files.cell_values import key_of
from inference.files.entry import Entry, Item
from inference.files.spacing import add_joiners
from inference.files.spec import Joined
from inference.records import Context

Words = dict[Any, str]  # by position, which is never None here
SlotKey = tuple[str | None, float | None, int]  # a `Slot`, or the plain tuple that equals it
OFFSET_NUMBERING = 100  # an item that starts here or later is numbered so, and lacks no words


class Slot(NamedTuple):
    """All that decides a row's result. Rows that agree in it are repeats."""

    item: str | None
    position: float | None
    prototype: int  # the index of the first row that has the same text and context


class Placement(NamedTuple):
    """Where a slot's word stands, or why it has no place."""

    item: Item | None
    region: int
    error: str | None = None

    @classmethod
    def failed(cls, error: str | None) -> "Placement":
        return cls(None, 0, error)


class Gap(NamedTuple):
    """A position that an item skips."""

    item: str
    before: float  # the position that follows it


class Cutoff(NamedTuple):
    """The position from which an item's words cannot be scored, and why."""

    position: float
    why: str | None


class WordOrder:
    """Joins slots into items, and records each slot's `Placement` in `placements`.

    If two slots have different words at one position, the one that comes first in `slots` wins.
    """

    def __init__(
        self,
        slots: Sequence[Slot],
        prototypes: Mapping[int, Entry],
        joined: Joined,
        joiner: str | None,
    ) -> None:
        self._prototypes = prototypes
        self._joined = joined
        self._joiner = joiner
        self.placements: dict[SlotKey, Placement] = {}
        self.gap: Gap | None = None  # the first one that nothing explains
        self._items: dict[tuple[object, ...], Item] = {}  # participants with one text share it
        by_item: dict[str | None, list[Slot]] = defaultdict(list)
        for slot in slots:
            by_item[slot.item].append(slot)
            if error := self._row_error(slot):
                self.placements[slot] = Placement.failed(error)
        self._positions_without_item = {slot.position for slot in by_item.pop(None, ())}
        item_positions = [positions for positions in map(_positions, by_item.values()) if positions]
        self._last_positions = set(map(max, item_positions))
        self._lowest_position = min(map(min, item_positions), default=1)
        for name, item_slots in by_item.items():
            self._place(str(name), item_slots)

    def _row_error(self, slot: Slot) -> str | None:
        """Return the error of a slot that is unreadable or lacks an item or a position, if any."""
        if error := self._prototypes[slot.prototype].error:
            return error
        if slot.item is None:
            return "It has no item."
        if slot.position is None:
            return "It has no number for its position."
        return None

    def _place(self, name: str, slots: list[Slot]) -> None:
        """Join one item's words, and give each of its slots a placement."""
        # So far, only the slots with an error have a placement.
        valid = [slot for slot in slots if slot not in self.placements]
        words: Words = {}
        context: Context = ""
        for slot in valid:  # the first word and context that are not empty win
            entry = self._prototypes[slot.prototype]
            words[slot.position] = words.get(slot.position) or entry.text
            context = context or entry.context
        cutoff = self._cutoff(name, slots, words)
        positions = [position for position in sorted(words) if position < cutoff.position]
        item = self._item(
            [words[position] for position in positions], context, is_cut=bool(cutoff.why)
        )
        region_at = {position: index for index, position in enumerate(positions)}
        for slot in valid:
            if slot.position not in region_at:
                self.placements[slot] = Placement.failed(cutoff.why)
            elif error := self._conflict(slot, words[slot.position], item):
                self.placements[slot] = Placement.failed(error)
            else:
                self.placements[slot] = Placement(item, region_at[slot.position])

    def _item(self, cells: list[str], context: Context, is_cut: bool) -> Item:
        """Return the one `Item` that has these words and this context."""
        key = (*cells, repr(context), is_cut)
        if key not in self._items:
            regions = add_joiners(cells, self._joiner, self._joined.attach_punctuation)
            self._items[key] = Item(regions, context, is_cut=is_cut)
        return self._items[key]

    def _conflict(self, slot: Slot, word: str, item: Item) -> str | None:
        """Return an error if a slot disagrees with its item, or if the item has no text.

        `word` is what the item has at the slot's position.
        """
        entry = self._prototypes[slot.prototype]
        # The plain comparison comes first only because it is faster.
        is_same_text = entry.text == word or key_of(entry.text) == key_of(word)
        if not is_same_text or entry.context not in ("", item.context):
            return "Its text or context differs from the rest of its item's at this place."
        return None if item.text else "All the rows of its item are empty."

    def _cutoff(self, name: str, slots: list[Slot], words: Words) -> Cutoff:
        """Return the first position that is unreadable or follows a gap, or else infinity.

        Words from there on are not scored, as their context is incomplete. The first gap that
        nothing explains is also recorded in `self.gap`.
        """
        positions = sorted(_positions(slots))
        cutoffs = [
            Cutoff(position, "A row before it in its item cannot be read.")
            for position in positions
            if position not in words
        ]
        after_gap = _first_after_gap(positions, self._lowest_position, self._last_positions)
        # The `gaps` option speaks only of a column of positions, and not of the file's order.
        gaps_are_meant = self._joined.position and self._joined.gaps == "absent"
        if after_gap is not None and not gaps_are_meant:
            cutoffs.append(Cutoff(after_gap, "A word before it is missing from its item."))
            if not self.gap and self._is_unexplained(after_gap, slots):
                self.gap = Gap(name, after_gap)
        return min(cutoffs, default=Cutoff(float("inf"), None))

    def _is_unexplained(self, after_gap: float, slots: list[Slot]) -> bool:
        """Tell whether the user must be asked about the gap before this position.

        There is no need if no column gives the positions, if the `gaps` option is set, or if the
        missing word may be in a row that lacks its item or its position.
        """
        if not self._joined.position or self._joined.gaps:
            return False
        if after_gap - 1 in self._positions_without_item:
            return False
        return all(slot.position is not None for slot in slots)


def _positions(slots: Sequence[Slot]) -> set[float]:
    return {slot.position for slot in slots if slot.position is not None}


def _first_after_gap(
    positions: Sequence[float], lowest: float, last_positions: set[float]
) -> float | None:
    """Return the first of an item's sorted positions that follows a missing one.

    Items may be numbered in tens or from a hundred, or go on from where another one ends.
    `lowest` is the lowest position of all items, and `last_positions` are where they end.
    """
    if not positions or any(position != int(position) for position in positions):
        return None  # fractions such as 1, 1.5, 2 have no regular step that could be skipped
    step = 10 if all(position % 10 == 0 for position in positions) else 1
    first = positions[0]
    expected_first = min(lowest, 1) * step  # 1 or 10, or else 0 if any item counts from 0
    starts_late = expected_first < first < OFFSET_NUMBERING  # so it may lack its first words
    continues_another_item = first - step in last_positions
    if starts_late and not continues_another_item:
        return first
    for earlier, later in pairwise(positions):
        if later - earlier > step:
            return later
    return None
