"""Joining the rows of a table of words or regions into the texts that they make up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

from inference.files.entries import Columns, Entry, Item
from inference.files.keys import MISSING, POSITION_NAMES, key_of, named, place_in
from inference.files.options import TextOptions
from inference.files.spacing import space_out
from inference.files.word_rows import gap_question

Regions = dict[float, int]  # by position: the index of the item's region that stands there


class Items:
    """Holds each item's words, and streams the rows. Rows of one item and position share a word."""

    def __init__(self, columns: Columns, first_pass: Iterable[Entry]) -> None:
        options = columns.options
        assert columns.grouping and isinstance(options, TextOptions)
        self._columns, self._grouping, self._options = columns, columns.grouping, options
        self._region_column = next(iter(named(columns.carried, POSITION_NAMES[2:])), None)
        self._words: dict[str, dict[float, str]] = defaultdict(dict)
        self._contexts: dict[str, Any] = {}
        self._row_counts: Counter[str] = Counter()
        self._stops: dict[str, tuple[float, str]] = {}  # where an item's words end early, and why
        lost: dict[str | None, list[tuple[float | None, Entry]]] = defaultdict(list)
        for name, place, entry in self._placed(first_pass):
            if name is None or place is None or entry.error:
                lost[name].append((place, entry))
                continue
            self._row_counts[name] += 1
            self._words[name][place] = self._words[name].get(place) or entry.text
            self._contexts[name] = self._contexts.get(name) or entry.context
        self._find_stops(lost)

    def entries(self) -> Iterator[Entry]:
        """An item is dropped after its last row, and its scores with it."""
        made: dict[str, tuple[Item, Regions]] = {}
        left = self._row_counts.copy()
        for name, place, entry in self._placed(self._columns.entries()):
            if name is None or place is None or entry.error:
                yield entry
                continue
            item, regions = made[name] = made.get(name) or self._item(name)
            left[name] -= 1
            if not left[name]:
                del made[name]
            if error := self._fault(name, place, entry, item):
                yield replace(entry, error=error)
            else:
                origin = replace(entry.origin, item=name, item_text=item.excerpt(regions[place]))
                if self._columns.group:
                    origin = replace(
                        origin, region=self._region_of(origin.row or {}, regions[place])
                    )
                yield replace(entry, item=item, region=regions[place], origin=origin)

    def _placed(self, entries: Iterable[Entry]) -> Iterator[tuple[str | None, float | None, Entry]]:
        """Without positions, a row that has no item is taken to be lost from the one before it."""
        (items, position), counts, latest = self._grouping, Counter[str | None](), None
        for entry in entries:
            cells = entry.origin.row or {}
            keys = [key_of(cells.get(column)) for column in items]
            name = None if keys and self._is_missing(keys[0]) else " / ".join(keys)
            place = place_in(cells.get(position)) if position else None
            if name is None or (position and place is None):
                lacking = "item" if name is None else "number for its position"
                entry = replace(entry, error=entry.error or f"It has no {lacking}.")
            if not position:
                name = latest = latest if name is None else name
                counts[name] += 1
                place = counts[name]
            yield name, place, entry

    def _region_of(self, cells: dict[str, Any], index: int) -> str:
        """Regions are compared by their names, or else by their positions."""
        column = self._region_column or self._grouping.position
        return key_of(cells.get(column)) if column else str(index + 1)

    def _is_missing(self, key: str) -> bool:
        return not key or (key.casefold() in MISSING and not self._options.verbatim)

    def _item(self, name: str) -> tuple[Item, Regions]:
        words, (stop, _) = self._words[name], self._stops.get(name, (float("inf"), ""))
        places = list(takewhile(lambda place: place < stop, sorted(words)))
        joining = self._options.joiner, self._options.attach_punctuation
        regions = space_out([words[place] for place in places], *joining)
        item = Item(name, regions, self._contexts[name], is_cut=name in self._stops)
        return item, {place: index for index, place in enumerate(places)}

    def _fault(self, name: str, place: float, entry: Entry, item: Item) -> str | None:
        if name in self._stops and place >= self._stops[name][0]:
            return self._stops[name][1]
        is_same_text = key_of(entry.text) == key_of(self._words[name][place])
        if not is_same_text or entry.context not in ("", item.context):
            return "Its text or context differs from the rest of its item's at this place."
        return None if item.text else "All the rows of its item are empty."

    def _find_stops(self, lost: dict[str | None, list[tuple[float | None, Entry]]]) -> None:
        """The words after a missing one cannot be scored in their sentence."""
        ends = {max(words) for words in self._words.values()}
        lowest = min((min(words) for words in self._words.values()), default=1)
        nameless = {place for place, _ in lost[None]}
        for name, words in self._words.items():
            holes = [(p, e) for p, e in lost[name] if p is not None and p not in words]
            stops = [
                (place, f"Row {entry.origin.row_number} before it in its item cannot be read.")
                for place, entry in holes
            ]
            places = sorted({*words, *(place for place, _ in holes)})
            gap = _first_gap(places, lowest, ends) if self._grouping.position else None
            if gap is not None and self._options.gaps != "absent":
                is_explained = gap - 1 in nameless or any(p is None for p, _ in lost[name])
                if not (self._options.gaps or is_explained):
                    raise gap_question(self._columns.table, name, self._grouping.position, gap)
                stops.append((gap, "A word before it is missing from its item."))
            if stops:
                self._stops[name] = min(stops)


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
