"""Joining the rows of a table of words or regions into texts, which are called items.

Such a table repeats each word for every participant, so work is done once for each distinct row. A
row's "prototype" is the first row with the same text, context, group and region name. Its "slot" is
the tuple (item name, position, index of its prototype).
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, TypeVar

from inference.files.cell_values import MISSING, key_of, keys_of, positions_of
from inference.files.entry import Entry, Item
from inference.files.row_entries import RowReader
from inference.files.table import InMemoryRows
from inference.files.word_order import Slot, WordOrder

Value = TypeVar("Value", bound=Hashable)


class RowNote(NamedTuple):
    """A note that some rows have."""

    text: str
    row_number: int | None  # of the first of them
    row_count: int


@dataclass(frozen=True)
class Repeats:
    """Which rows get the result of an earlier one."""

    rows: InMemoryRows
    firsts: list[int]  # the indices of the rows that repeat none
    sources: list[int]  # for every row, the index in `firsts` of the one that it repeats or is

    @cached_property
    def counts(self) -> dict[int | None, int]:
        """How many rows each first row stands for, by its number."""
        counts = Counter(self.sources)
        return {
            self.rows.numbers[first]: counts[source] for source, first in enumerate(self.firsts)
        }


class _ItemCopies:
    """Gives an item's rows one shared copy of it, and forgets that copy after the last row.

    `scoring/per_entry.py` caches scores for as long as their `Item` object lives. `Items` keeps the
    originals alive, so scores that were cached under those would never be freed.
    """

    def __init__(self, item_of_each_row: Iterable[Item | None]) -> None:
        self._rows_left = Counter(item_of_each_row)
        self._copies: dict[Item, Item] = {}

    def take(self, item: Item) -> Item:
        """Return the copy for the item's next row."""
        if item not in self._copies:
            self._copies[item] = replace(item)
        copy = self._copies[item]
        self._rows_left[item] -= 1
        if self._rows_left[item] == 0:
            del self._copies[item]
        return copy


class Items:
    """The rows of a table of words, each with its place in the text of its item."""

    def __init__(self, reader: RowReader) -> None:
        assert reader.spec.joined
        self._reader = reader
        self._joined = reader.spec.joined
        self._rows = reader.table.rows_in_memory
        self._keys = {name: keys_of(self._rows.cells[name]) for name in self._joined.columns}
        prototypes = self._prototypes()
        self._prototype_entries = {
            index: next(reader.entries_of(self._rows.row(index))) for index in set(prototypes)
        }
        item_names = self._item_names()
        # Plain tuples are quicker to make than `Slot`s, which compare equal to them.
        self._slots = list(zip(item_names, self._positions(item_names), prototypes, strict=True))
        # Where rows disagree on a word, `WordOrder` takes the first slot, so the majority wins.
        commonest_first = [Slot(*slot) for slot, _ in Counter(self._slots).most_common()]
        order = WordOrder(
            commonest_first, self._prototype_entries, self._joined, reader.spec.joiner
        )
        self._placements = order.placements
        self.gap = order.gap

    def entries(self, indices: Sequence[int] | None = None) -> Iterator[Entry]:
        """Yield the entries of the rows at these indices, or of all rows."""
        if indices is None:
            indices = range(len(self._slots))
        copies = _ItemCopies(self._placements[self._slots[index]].item for index in indices)
        for index in indices:
            slot = self._slots[index]
            name, _, prototype = slot
            entry = self._prototype_entries[prototype]
            row = self._rows.row(index)
            item, region, error = self._placements[slot]
            if item is None:  # the row has no place in a text, and `error` says why
                origin = self._reader.origin_of(row)
                yield Entry(entry.text, entry.context, origin, error=error, notes=entry.notes)
                continue
            origin = self._reader.origin_of(
                row,
                item=name,
                item_text=item.excerpt(region),
                region=self._region_name(index, region),
            )
            item_copy = copies.take(item)
            yield Entry(
                entry.text, entry.context, origin, notes=entry.notes, item=item_copy, region=region
            )

    def first_rows(self) -> list[int]:
        """List the index of each item's first row that has no error."""
        first_by_item: dict[str | None, int] = {}
        for index in sorted(_first_indices(self._slots).values()):
            slot = self._slots[index]
            name, _, _ = slot
            if self._placements[slot].item:
                first_by_item.setdefault(name, index)
        return list(first_by_item.values())

    def notes(self) -> Iterator[RowNote]:
        """Yield each prototype's notes, with the number of rows that have that prototype."""
        if not any(entry.notes for entry in self._prototype_entries.values()):
            return
        row_counts = Counter(prototype for _, _, prototype in self._slots)
        for prototype, row_count in row_counts.items():
            for note in self._prototype_entries[prototype].notes:
                yield RowNote(note, self._rows.numbers[prototype], row_count)

    @cached_property
    def repeats(self) -> Repeats:
        """Which rows repeat an earlier row's result, as one word does for each participant."""
        # Two items with the same text stay apart, as each counts as an item in a mean. The first
        # item column other than the group tells them apart; a later one may be the participant.
        item_columns = [name for name in self._joined.items if name != self._reader.spec.group]
        item_keys = [self._keys[name] for name in item_columns[:1]]
        # A row repeats another if they have the same signature.
        signatures = list(zip(self._result_ids(), *item_keys, strict=True))

        firsts = sorted(_first_indices(signatures).values())
        source_by_signature = {signatures[first]: source for source, first in enumerate(firsts)}
        return Repeats(self._rows, firsts, list(map(source_by_signature.__getitem__, signatures)))

    def _result_ids(self) -> Iterator[int]:
        """Give each row a number, which is the same for rows that get the same result.

        Rows of two items can share a number, if the items have the same text.
        """
        ids: dict[Hashable, int] = {}
        id_by_slot = {}
        for slot, placement in self._placements.items():
            _, position, prototype = slot
            id_by_slot[slot] = ids.setdefault((placement, position, prototype), len(ids))
        return map(id_by_slot.__getitem__, self._slots)

    def _prototypes(self) -> list[int]:
        """Find the index of each row's prototype."""
        spec = self._reader.spec
        compared_columns = [*spec.read_columns, *spec.template_columns]
        compared_columns += [name for name in (spec.group, self._joined.region_names) if name]
        # Strings are interned, so comparing ids compares them. Ids also work for unhashable cells.
        cell_ids = [map(id, self._rows.cells[name]) for name in compared_columns]
        contents: list[Hashable] = list(zip(*cell_ids, strict=True))
        for index, row in self._rows.unusual.items():  # errors and notes must match too
            contents[index] = (contents[index], row.error, row.note, row.split_text)
        for keys in self._keys.values():
            if "" not in keys:  # the usual case, which is quick to see
                continue
            # An empty item or position may hide an error such as #REF!, so its row is read anew.
            for index, key in enumerate(keys):
                if not key:
                    contents[index] = index
        return list(map(_first_indices(contents).__getitem__, contents))

    def _item_names(self) -> list[str | None]:
        """Return each row's item name, such as "3 / plural" for two item columns.

        The name is None if the first item column has no value.
        """
        if not self._joined.items:  # the whole table is one text
            return list(repeat("", len(self._rows.numbers)))
        row_keys = list(zip(*(self._keys[name] for name in self._joined.items), strict=True))
        names = {
            keys: None if self._is_missing(keys[0]) else " / ".join(keys) for keys in set(row_keys)
        }
        return list(map(names.__getitem__, row_keys))

    def _is_missing(self, key: str) -> bool:
        """Tell whether an item's key is empty, or is a missing value such as "NA"."""
        return not key or (key.casefold() in MISSING and not self._reader.spec.verbatim)

    def _positions(self, item_names: list[str | None]) -> Sequence[float | None]:
        """Return each row's position in its item.

        Without a column of positions, rows are counted in the file's order. A row that has no item
        counts towards the item before it, and so leaves a gap there.
        """
        if self._joined.position:
            return positions_of(self._keys[self._joined.position])
        row_counts: Counter[str | None] = Counter()
        latest_item = None
        positions = []
        for name in item_names:
            if name is not None:
                latest_item = name
            row_counts[latest_item] += 1
            positions.append(row_counts[latest_item])
        return positions

    def _region_name(self, index: int, region: int) -> str | None:
        """Return the label that matches a region across groups: its name, or else its position.

        `index` is the row's, and `region` is its index in its item. Without groups, return None.
        """
        if not self._reader.spec.group:
            return None
        column = self._joined.region_names or self._joined.position
        return key_of(self._rows.cells[column][index]) if column else str(region + 1)


def _first_indices(values: list[Value]) -> dict[Value, int]:
    """Return the index at which each value first stands."""
    # Going backwards, an earlier index overwrites a later one.
    return dict(zip(reversed(values), range(len(values) - 1, -1, -1), strict=True))
