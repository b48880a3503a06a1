"""Joining the rows of a table of words or regions into the texts that they make up.

Such a table repeats each word for every participant, so work is done once for each distinct row.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

from inference.files.cell_values import MISSING, key_of, keys_of, positions_of
from inference.files.entry import Entry, Item
from inference.files.row_entries import RowReader
from inference.files.table import HeldRows
from inference.files.word_order import Placing, Slot


@dataclass(frozen=True)
class Repeats:
    """Tells which rows get the result of an earlier one."""

    rows: HeldRows
    firsts: list[int]  # the indices of the rows that repeat none
    sources: list[int]  # for every row, the index in `firsts` of the one that it is like

    @cached_property
    def counts(self) -> dict[int | None, int]:
        """Count the rows that each first row stands for, by its number."""
        counts = Counter(self.sources)
        return {self.rows.numbers[first]: counts[n] for n, first in enumerate(self.firsts)}


class Items:
    def __init__(self, reader: RowReader) -> None:
        assert reader.spec.joined
        self._reader, self._joined, self._rows = reader, reader.spec.joined, reader.table.held
        self._keys = {name: keys_of(self._rows.cells[name]) for name in self._joined.columns}
        likes = self._likes()
        self._alone = {n: next(reader.entries_of(self._rows.row(n))) for n in set(likes)}
        self._names = self._item_names()
        # Plain tuples are quicker to make than `Slot`s, which compare equal to them.
        self._slots = list(zip(*self._places(), likes, strict=True))
        commonest_first = [Slot(*each) for each, _ in Counter(self._slots).most_common()]
        placing = Placing(commonest_first, self._alone, self._joined, reader.spec.joiner)
        self._placed, self.gap = placing.placed, placing.gap

    def entries(self, indices: Sequence[int] | None = None) -> Iterator[Entry]:
        """Yield the entries of these rows, or of all."""
        indices = range(len(self._slots)) if indices is None else indices
        # Scores are kept as long as their item is, so each pass lends out copies of its own.
        left = Counter(self._placed[self._slots[index]].item for index in indices)
        lent: dict[Item, Item] = {}
        for index in indices:
            name, _, like = slot = self._slots[index]
            alone, row = self._alone[like], self._rows.row(index)
            item, region, error = self._placed[slot]
            if item is None:
                yield Entry(
                    alone.text, alone.context, self._reader.origin_of(row), error, alone.notes
                )
                continue
            origin = self._reader.origin_of(
                row,
                item=name,
                item_text=item.excerpt(region),
                region=self._region_name(index, region),
            )
            own = lent[item] = lent.get(item) or replace(item)
            left[item] -= 1
            if not left[item]:
                del lent[item]
            yield Entry(alone.text, alone.context, origin, None, alone.notes, own, region)

    def openings(self) -> list[int]:
        """List the index of each item's first row that has a place in it."""
        firsts: dict[str | None, int] = {}
        for slot, index in sorted(_first_indices(self._slots).items(), key=lambda each: each[1]):
            if self._placed[slot].item:
                firsts.setdefault(slot[0], index)
        return list(firsts.values())

    def notes(self) -> Iterator[tuple[str, int, int]]:
        """Yield each note with a row's number, and how many rows it stands for."""
        if any(entry.notes for entry in self._alone.values()):
            for like, count in Counter(like for _, _, like in self._slots).items():
                yield from ((n, self._rows.numbers[like], count) for n in self._alone[like].notes)

    @cached_property
    def repeats(self) -> Repeats:
        """Rows repeat each other if they have one result, and count as one item in a mean."""
        units = [name for name in self._joined.items if name != self._reader.spec.group][:1]
        numbers: dict[tuple[Any, ...], int] = {}
        by_slot = {
            slot: numbers.setdefault((placed, *slot[1:]), len(numbers))
            for slot, placed in self._placed.items()
        }
        kinds = list(
            zip(map(by_slot.__getitem__, self._slots), *map(self._keys.get, units), strict=True)
        )
        firsts = _first_indices(kinds)
        order = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        return Repeats(self._rows, sorted(firsts.values()), list(map(order.__getitem__, kinds)))

    def _likes(self) -> list[int]:
        """For each row, find the first that has the very same cells to read."""
        spec, cells = self._reader.spec, self._rows.cells
        names = [*spec.read, *spec.fields, *filter(None, [spec.group, self._joined.region_names])]
        contents: list[Any] = list(zip(*(map(id, cells[name]) for name in names), strict=True))
        for index, row in self._rows.unusual.items():
            contents[index] = contents[index], row.error, row.note, row.cut
        for keys in self._keys.values():
            if "" in keys:  # such a cell may be a spreadsheet's error, which spoils only its row
                contents = [
                    each if key else n
                    for n, (each, key) in enumerate(zip(contents, keys, strict=True))
                ]
        return list(map(_first_indices(contents).__getitem__, contents))

    def _item_names(self) -> list[str | None]:
        if not self._joined.items:
            return list(repeat("", len(self._rows.numbers)))
        keys = list(zip(*(self._keys[name] for name in self._joined.items), strict=True))
        names = {
            each: None if self._is_missing(each[0]) else " / ".join(each) for each in set(keys)
        }
        return list(map(names.__getitem__, keys))

    def _is_missing(self, key: str) -> bool:
        return not key or (key.casefold() in MISSING and not self._reader.spec.verbatim)

    def _places(self) -> tuple[Iterable[str | None], Iterable[float | None]]:
        """Give each row's item and position.

        Without a column of positions, a row that has no item is taken to be lost from the one
        before it. It gets no item, and leaves a gap there.
        """
        if self._joined.position:
            return self._names, positions_of(self._keys[self._joined.position])
        counts, latest, positions = Counter[str | None](), None, []
        for name in self._names:
            latest = latest if name is None else name
            counts[latest] += 1
            positions.append(counts[latest])
        return self._names, positions

    def _region_name(self, index: int, region: int) -> str | None:
        """Regions are compared by their names, or else by their positions."""
        if not self._reader.spec.group:
            return None
        column = self._joined.region_names or self._joined.position
        return key_of(self._rows.cells[column][index]) if column else str(region + 1)


def _first_indices(values: list[Any]) -> dict[Any, int]:
    """Give the index at which each value first stands."""
    return dict(zip(reversed(values), range(len(values) - 1, -1, -1), strict=True))
