"""Joining the rows of a table of words or regions into texts, which are called items.

Such a table repeats each word for every participant, so work is done once for each distinct row.
A row's "content" is its text, context, group and region name. Its "content id" is the index of the
first row with the same content.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, TypeVar

from inference.files.cell_values import MISSING, normalized_cell, normalized_cells, positions_of
from inference.files.entry import Entry, Item
from inference.files.row_entries import RowReader
from inference.files.table import InMemoryRows
from inference.files.word_order import WordOrder, WordRow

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
    scored_row_indices: list[int]  # of the rows that repeat no earlier row
    result_indices: list[int]  # for every row, an index into the scored rows' results

    @cached_property
    def counts(self) -> dict[int | None, int]:
        """Map each scored row's row number to how many rows get its result, itself included."""
        row_count_by_result = Counter(self.result_indices)
        return {
            self.rows.row_numbers[row_index]: row_count_by_result[result_index]
            for result_index, row_index in enumerate(self.scored_row_indices)
        }


class _ItemCopies:
    """Gives an item's rows one shared copy of it, and forgets that copy after the last row.

    `scoring/per_entry.py` caches scores for as long as their `Item` object lives. `Items` keeps the
    originals alive, so scores that were cached under those would never be freed.
    """

    def __init__(self, item_of_each_row: Iterable[Item | None]) -> None:
        self._rows_left = Counter(item_of_each_row)
        self._copies: dict[Item, Item] = {}

    def copy_for_next_row(self, item: Item) -> Item:
        """Return the copy of `item` that all its rows share, and count one of them as done.

        Scores stay cached for as long as the copy lives, so it is dropped after the last row.
        """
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
        """Read each distinct row once, and find each row's place in its item's text."""
        assert reader.spec.joined
        self._reader = reader
        self._joined = reader.spec.joined
        self._rows = reader.table.rows_in_memory
        # The normalized cells of the item columns and the position column.
        self._normalized_by_column = {
            name: normalized_cells(self._rows.cells[name]) for name in self._joined.columns
        }

        # A row's content id is the index of the first row with the same text, context, group and
        # region name. Such rows share one entry.
        content_ids = self._content_ids()
        self._entry_by_content_id = {
            content_id: self._read_entry(row_index=content_id) for content_id in set(content_ids)
        }

        item_names = self._item_names()
        positions = self._positions(item_names)
        # Plain tuples are quicker to make than `WordRow`s, which compare equal to them.
        self._word_rows = list(zip(item_names, positions, content_ids, strict=True))
        # Where rows disagree on a word, `WordOrder` takes the first, so the majority wins.
        commonest_first = [WordRow(*row) for row, _count in Counter(self._word_rows).most_common()]
        order = WordOrder(
            commonest_first, self._entry_by_content_id, self._joined, reader.spec.joiner
        )
        self._placements = order.placements
        self.gap = order.gap

    def entries(self, indices: Sequence[int] | None = None) -> Iterator[Entry]:
        """Yield the entries of the rows at these indices, or of all rows."""
        if indices is None:
            indices = range(len(self._word_rows))
        # Scores stay cached while their `Item` is alive, and `self` keeps every original alive.
        # So the entries get copies, each of which can be freed after its item's last row.
        copies = _ItemCopies(self._item_of_each_row(indices))
        for index in indices:
            word_row = self._word_rows[index]
            item_name, _position, content_id = word_row
            content = self._entry_by_content_id[content_id]  # the row's text, context and notes
            row = self._rows.row(index)
            item, region, error = self._placements[word_row]
            if item is None:  # the row has no place in a text, and `error` says why
                origin = self._reader.origin_of(row)
                yield Entry(content.text, content.context, origin, error=error, notes=content.notes)
                continue
            origin = self._reader.origin_of(
                row,
                item=item_name,
                item_text=item.excerpt(region),
                region=self._region_name(index, region),
            )
            item_copy = copies.copy_for_next_row(item)
            yield Entry(
                content.text,
                content.context,
                origin,
                notes=content.notes,
                item=item_copy,
                region=region,
            )

    def _item_of_each_row(self, indices: Sequence[int]) -> Iterator[Item | None]:
        """Yield the item that each of these rows is part of, or None for a row with an error."""
        for index in indices:
            word_row = self._word_rows[index]
            yield self._placements[word_row].item

    def first_valid_row_of_each_item(self) -> list[int]:
        """List the index of each item's first row that has no error."""
        first_by_item: dict[str | None, int] = {}
        for index in _distinct_indices(self._word_rows):  # a repeated row cannot be the first
            word_row = self._word_rows[index]
            item_name, _position, _content_id = word_row
            is_valid = self._placements[word_row].item is not None
            if is_valid:
                first_by_item.setdefault(item_name, index)
        return list(first_by_item.values())

    def notes(self) -> Iterator[RowNote]:
        """Yield the rows' notes. Rows with the same content give each note once, with a count."""
        if not any(entry.notes for entry in self._entry_by_content_id.values()):
            return
        row_counts = Counter(content_id for _item_name, _position, content_id in self._word_rows)
        for content_id, row_count in row_counts.items():
            # A content id is the index of the first row with that content.
            for note in self._entry_by_content_id[content_id].notes:
                yield RowNote(note, self._rows.row_numbers[content_id], row_count)

    @cached_property
    def repeats(self) -> Repeats:
        """The rows that reuse an earlier row's result, as when many participants read one word."""
        signatures = self._repeat_signatures()  # equal for rows that repeat each other
        scored_row_indices = _distinct_indices(signatures)
        result_index_by_signature = {
            signatures[row_index]: result_index
            for result_index, row_index in enumerate(scored_row_indices)
        }
        result_indices = list(map(result_index_by_signature.__getitem__, signatures))
        return Repeats(self._rows, scored_row_indices, result_indices=result_indices)

    def _repeat_signatures(self) -> list[Hashable]:
        """Give each row a value, which is equal for rows that can share one result.

        Such rows have the same word, at the same place in the same text, and are of the same item.
        Two items with equal texts stay apart, because each counts in a mean over items.
        """
        occurrence_ids = self._occurrence_ids()
        item_column = self._main_item_column()
        if item_column is None:
            return list(occurrence_ids)
        item_keys = self._normalized_by_column[item_column]
        return list(zip(occurrence_ids, item_keys, strict=True))

    def _main_item_column(self) -> str | None:
        """Return the first column that names the items, as a later one may name the participant.

        The group column is skipped, because rows of different groups already differ in content id.
        """
        group_column = self._reader.spec.group
        return next(
            (column for column in self._joined.item_columns if column != group_column), None
        )

    def _occurrence_ids(self) -> Iterator[int]:
        """Give each row the id of its word's occurrence: that word, at that place in that text.

        Rows of different items share an id if the items have the same text.
        """
        id_by_occurrence: dict[Hashable, int] = {}
        id_by_row = {}
        for row, placement in self._placements.items():  # each distinct row once
            _item_name, position, content_id = row
            # A placement is the joined text and the word's index in it, or else the row's error.
            occurrence = (placement, position, content_id)
            next_id = len(id_by_occurrence)
            id_by_row[row] = id_by_occurrence.setdefault(occurrence, next_id)
        return map(id_by_row.__getitem__, self._word_rows)

    def _read_entry(self, row_index: int) -> Entry:
        """Return a row's entry. A table of words has one text column, so a row has only one."""
        return next(self._reader.entries_of(self._rows.row(row_index)))

    def _content_ids(self) -> list[int]:
        """Give each row its content id, which is the index of the first row with the same content.

        A row's content is its text, context, group and region name.
        """
        spec = self._reader.spec
        compared_columns = [*spec.read_columns, *spec.template_columns]
        compared_columns += [name for name in (spec.group, self._joined.region_names) if name]
        # Cells may be unhashable, so compare their addresses. Equal strings are interned, and so
        # have the same address.
        cell_addresses = [map(id, self._rows.cells[name]) for name in compared_columns]
        contents: list[Hashable] = list(zip(*cell_addresses, strict=True))
        # A row with an error, a note or a cell cut at a comma matches only rows with the same.
        for index, row in self._rows.flagged_rows.items():
            contents[index] = (contents[index], row.error, row.note, row.comma_split)
        # An empty item or position may hide an error such as #REF!, so its row must match no other.
        for index in self._rows_with_empty_item_or_position():
            contents[index] = index
        first_index_by_content = _first_indices(contents)
        return list(map(first_index_by_content.__getitem__, contents))

    def _rows_with_empty_item_or_position(self) -> Iterator[int]:
        """Yield the index of each row whose item or position is blank or a spreadsheet error."""
        for cells in self._normalized_by_column.values():
            if "" in cells:  # a quick test, as most columns have no empty cell
                yield from (index for index, cell in enumerate(cells) if not cell)

    def _item_names(self) -> list[str | None]:
        """Return each row's item name, such as "3 / plural" for two item columns.

        The name is None if the first item column has no value.
        """
        if not self._joined.item_columns:  # the whole table is one text
            return list(repeat("", len(self._rows.row_numbers)))
        column_keys = [self._normalized_by_column[name] for name in self._joined.item_columns]
        row_keys = list(zip(*column_keys, strict=True))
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
            return positions_of(self._normalized_by_column[self._joined.position])
        row_counts: Counter[str | None] = Counter()
        latest_item = None
        positions = []
        for name in item_names:
            if name is not None:
                latest_item = name
            row_counts[latest_item] += 1
            positions.append(row_counts[latest_item])
        return positions

    def _region_name(self, row_index: int, index_in_item: int) -> str | None:
        """Return the label that matches a region across groups: its name, or else its position.

        Return None if the table has no groups.
        """
        if not self._reader.spec.group:
            return None
        column = self._joined.region_names or self._joined.position
        return (
            normalized_cell(self._rows.cells[column][row_index])
            if column
            else str(index_in_item + 1)
        )


def _first_indices(values: list[Value]) -> dict[Value, int]:
    """Return the index at which each value first stands."""
    # Going backwards, an earlier index overwrites a later one.
    return dict(zip(reversed(values), range(len(values) - 1, -1, -1), strict=True))


def _distinct_indices(values: list[Value]) -> list[int]:
    """List the index of each value's first occurrence, in order: ["a", "a", "b"] -> [0, 2]."""
    return sorted(_first_indices(values).values())
