"""Putting each item's words in order, and finding where one is missing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from inference.files.cell_values import key_of
from inference.files.entry import Entry, Item
from inference.files.spacing import space_out
from inference.files.spec import Joined

Words = dict[Any, str]  # by position


class Slot(NamedTuple):
    """All that decides a row's result. Rows that agree in it are repeats."""

    item: str | None
    position: float | None
    like: int  # the index of the first row whose cells are read alike


class Placed(NamedTuple):
    """Where a slot's word stands, or why it has no place."""

    item: Item | None
    region: int
    error: str | None = None


class Gap(NamedTuple):
    item: str
    before: float


class Placing:
    def __init__(
        self, slots: Sequence[Slot], alone: Mapping[int, Entry], joined: Joined, joiner: str | None
    ) -> None:
        """Of two words at one place, the earlier slot's is read. `alone` has each `like` row."""
        self._alone, self._joined, self._joiner = alone, joined, joiner
        self.placed: dict[tuple[Any, ...], Placed] = {}  # by slot
        self.gap: Gap | None = None  # the first one that nothing explains
        self._items: dict[tuple[Any, ...], Item] = {}  # participants who read one text share it
        by_item: dict[str | None, list[Slot]] = defaultdict(list)
        for slot in slots:
            by_item[slot.item].append(slot)
            if error := self._own_error(slot):
                self.placed[slot] = Placed(None, 0, error)
        self._nameless = {slot.position for slot in by_item.pop(None, ())}
        positions = list(filter(None, map(_positions, by_item.values())))
        self._ends, self._lowest = set(map(max, positions)), min(map(min, positions), default=1)
        for name, own in by_item.items():
            self._place(str(name), own)

    def _own_error(self, slot: Slot) -> str | None:
        if error := self._alone[slot.like].error:
            return error
        if slot.item is None:
            return "It has no item."
        return "It has no number for its position." if slot.position is None else None

    def _place(self, name: str, slots: list[Slot]) -> None:
        valid = [slot for slot in slots if slot not in self.placed]
        words: Words = {}
        context = ""
        for slot in valid:
            entry = self._alone[slot.like]
            words[slot.position] = words.get(slot.position) or entry.text
            context = context or entry.context
        stop, why_it_stops = self._first_stop(name, slots, words)
        places = [place for place in sorted(words) if place < stop]
        item = self._item([words[place] for place in places], context, bool(why_it_stops))
        regions = {place: index for index, place in enumerate(places)}
        for slot in valid:
            if slot.position not in regions:
                self.placed[slot] = Placed(None, 0, why_it_stops)
            elif error := self._conflict(slot, words[slot.position], item):
                self.placed[slot] = Placed(None, 0, error)
            else:
                self.placed[slot] = Placed(item, regions[slot.position])

    def _item(self, cells: list[str], context: Any, is_cut: bool) -> Item:
        key = (*cells, repr(context), is_cut)
        if key not in self._items:
            regions = space_out(cells, self._joiner, self._joined.attach_punctuation)
            self._items[key] = Item(regions, context, is_cut=is_cut)
        return self._items[key]

    def _conflict(self, slot: Slot, word: str, item: Item) -> str | None:
        own = self._alone[slot.like]
        is_same_text = own.text == word or key_of(own.text) == key_of(word)
        if not is_same_text or own.context not in ("", item.context):
            return "Its text or context differs from the rest of its item's at this place."
        return None if item.text else "All the rows of its item are empty."

    def _first_stop(self, name: str, slots: list[Slot], words: Words) -> tuple[float, str | None]:
        """Find where an item's words end early, and why. No word is scored after a missing one."""
        places = sorted(_positions(slots))
        unread = [place for place in places if place not in words]
        stops = [(place, "A row before it in its item cannot be read.") for place in unread]
        gap = _first_gap(places, self._lowest, self._ends) if places else None
        is_absent = self._joined.position and self._joined.gaps == "absent"
        if gap is not None and not is_absent:
            stops.append((gap, "A word before it is missing from its item."))
            is_lost = gap - 1 in self._nameless or any(slot.position is None for slot in slots)
            if self._joined.position and not (self._joined.gaps or is_lost or self.gap):
                self.gap = Gap(name, gap)
        return min(stops) if stops else (float("inf"), None)


def _positions(slots: Sequence[Slot]) -> set[float]:
    return {slot.position for slot in slots if slot.position is not None}


def _first_gap(places: Sequence[float], lowest: float, ends: set[float]) -> float | None:
    """Give the first place that follows a missing one.

    Items may be numbered in tens or from a hundred, or go on from where another one ends.
    """
    if any(place != int(place) for place in places):
        return None
    step = 10 if all(place % 10 == 0 for place in places) else 1
    if min(lowest, 1) * step < places[0] < 100 and places[0] - step not in ends:
        return places[0]
    return next((b for a, b in pairwise(places) if b - a > step), None)
