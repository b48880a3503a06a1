"""Putting each item's words in order, and finding where one is missing.

An item is a text that several rows make up. Rows that have the same word at the same position of
the same item, such as one row for each participant, are handled once, as one `WordRow`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from inference.files.cell_values import normalized_cell
from inference.files.entry import Entry, Item
from inference.files.spacing import add_joiners
from inference.files.spec import Joined
from inference.records import Context

Words = dict[Any, str]  # by position, which is never None here
WordRowTuple = tuple[str | None, float | None, int]  # a `WordRow`, or the equal plain tuple
MIN_OFFSET_START = 100  # an item that starts here or later (101, 102) lacks no opening words


class WordRow(NamedTuple):
    """A table's row, reduced to what decides its result. Rows that are equal here are repeats."""

    item_name: str | None
    position: float | None
    content_id: int  # the same for rows with the same text, context, group and region name


class Placement(NamedTuple):
    """The item that a row's word is in and its index there, or else why the row has no place."""

    item: Item | None
    region: int
    error: str | None = None

    @classmethod
    def failed(cls, error: str | None) -> "Placement":
        return cls(item=None, region=0, error=error)


class Gap(NamedTuple):
    """A position that an item skips."""

    item: str
    before: float  # the position that follows it


class Cutoff(NamedTuple):
    """The position from which an item's words cannot be scored, and why."""

    position: float
    why: str | None


class WordOrder:
    """Joins rows of words into items, and records each row's `Placement` in `placements`.

    If two rows have different words at one position, the one that comes first in `rows` wins.
    """

    def __init__(
        self,
        rows: Sequence[WordRow],
        entry_by_content_id: Mapping[int, Entry],
        joined: Joined,
        joiner: str | None,
    ) -> None:
        self._entry_by_content_id = entry_by_content_id
        self._joined = joined
        self._joiner = joiner
        self.placements: dict[WordRowTuple, Placement] = {}
        self.gap: Gap | None = None  # the first skipped position that the user must be asked about
        self._item_cache: dict[tuple[object, ...], Item] = {}  # so that equal texts share an `Item`
        rows_by_item: dict[str | None, list[WordRow]] = defaultdict(list)
        for row in rows:
            rows_by_item[row.item_name].append(row)
            if error := self._row_error(row):
                self.placements[row] = Placement.failed(error)

        # A gap in an item may be explained by a row that has that position, but names no item.
        self._positions_without_item = {row.position for row in rows_by_item.pop(None, ())}
        # An item that starts late may lack words, or may just follow the table's way of numbering.
        # Where all the items start and end tells these two cases apart.
        item_positions = [
            positions for positions in map(_positions, rows_by_item.values()) if positions
        ]
        self._last_positions = set(map(max, item_positions))
        self._lowest_position = min(map(min, item_positions), default=1)
        self._table_step = _step_of(chain.from_iterable(item_positions))

        for item_name, item_rows in rows_by_item.items():
            self._place(str(item_name), item_rows)

    def _row_error(self, row: WordRow) -> str | None:
        """Return an error if a row is unreadable, or has no item or no position."""
        if error := self._entry_by_content_id[row.content_id].error:
            return error
        if row.item_name is None:
            return "It has no item."
        if row.position is None:
            return "It has no number for its position."
        return None

    def _place(self, item_name: str, rows: list[WordRow]) -> None:
        """Join one item's words, and record for each row its index in the item, or its error."""
        # So far, only the rows with an error have a placement.
        valid_rows = [row for row in rows if row not in self.placements]
        words, context = self._words_and_context(valid_rows)
        # Words after a gap or an unreadable row lack part of their context, so they are left out.
        cutoff = self._cutoff(item_name, rows, words)
        positions = [position for position in sorted(words) if position < cutoff.position]
        kept_words = [words[position] for position in positions]
        item = self._shared_item(kept_words, context, has_missing_word=cutoff.why is not None)
        index_by_position = {position: index for index, position in enumerate(positions)}
        for row in valid_rows:
            if row.position not in index_by_position:
                self.placements[row] = Placement.failed(cutoff.why)
            elif error := self._conflict(row, words[row.position], item):
                self.placements[row] = Placement.failed(error)
            else:
                self.placements[row] = Placement(item, region=index_by_position[row.position])

    def _words_and_context(self, rows: list[WordRow]) -> tuple[Words, Context]:
        """Return an item's word at each position, and its context.

        Where the rows disagree, the first word or context that is not empty wins.
        """
        words: Words = {}
        context: Context = ""
        for row in rows:
            entry = self._entry_by_content_id[row.content_id]
            words[row.position] = words.get(row.position) or entry.text
            context = context or entry.context
        return words, context

    def _shared_item(self, words: list[str], context: Context, has_missing_word: bool) -> Item:
        """Return the `Item` for these words and this context. Equal items share a cached object."""
        key = (*words, repr(context), has_missing_word)
        if key not in self._item_cache:
            regions = add_joiners(words, self._joiner, self._joined.attach_punctuation)
            self._item_cache[key] = Item(regions, context, has_missing_word=has_missing_word)
        return self._item_cache[key]

    def _conflict(self, row: WordRow, word: str, item: Item) -> str | None:
        """Return an error if a row's text or context disagrees with its item, or the item is empty.

        `word` is what the item has at the row's position.
        """
        entry = self._entry_by_content_id[row.content_id]
        # The plain test comes first for speed.
        is_same_text = entry.text == word or normalized_cell(entry.text) == normalized_cell(word)
        is_same_context = entry.context in ("", item.context)  # a row may leave its context empty
        if not (is_same_text and is_same_context):
            return "Its text or context differs from the rest of its item's at this place."
        return None if item.text else "All the rows of its item are empty."

    def _cutoff(self, item_name: str, rows: list[WordRow], readable_words: Words) -> Cutoff:
        """Return the first position that is unreadable or follows a gap, or else infinity.

        Words from there on are not scored, as their context is incomplete. The first gap that the
        user must be asked about is also recorded in `self.gap`.
        """
        positions = sorted(_positions(rows))
        cutoffs = [
            Cutoff(position, "A row before it in its item cannot be read.")
            for position in positions
            if position not in readable_words
        ]
        step = self._item_step(positions)
        after_gap = _first_after_gap(positions, step, self._lowest_position, self._last_positions)
        # `gaps="absent"` says that a skipped position is a region that the item never had, so no
        # word is lost. The option applies only if a column gives the positions.
        has_position_column = bool(self._joined.position)
        gaps_are_intended = has_position_column and self._joined.gaps == "absent"
        if after_gap is not None and not gaps_are_intended:
            cutoffs.append(Cutoff(after_gap, "A word before it is missing from its item."))
            if not self.gap and self._is_unexplained(after_gap - step, rows):
                self.gap = Gap(item_name, after_gap)
        return min(cutoffs, default=Cutoff(position=float("inf"), why=None))

    def _item_step(self, positions: Sequence[float]) -> int:
        """Return the step that an item counts in. One position shows none, so use the table's."""
        return _step_of(positions) if len(positions) > 1 else self._table_step

    def _is_unexplained(self, missing_position: float, rows: list[WordRow]) -> bool:
        """Tell whether the user must be asked about the gap at this position."""
        has_position_column = bool(self._joined.position)
        user_has_answered = bool(self._joined.gaps)
        if not has_position_column or user_has_answered:
            return False
        # A row with no item or no position may hold the missing word, which would explain the gap.
        may_be_in_row_without_item = missing_position in self._positions_without_item
        may_be_in_row_without_position = any(row.position is None for row in rows)
        return not (may_be_in_row_without_item or may_be_in_row_without_position)


def _positions(rows: Sequence[WordRow]) -> set[float]:
    return {row.position for row in rows if row.position is not None}


def _step_of(positions: Iterable[float]) -> int:
    """Return 10 if the positions count in tens, or else 1."""
    return 10 if all(position % 10 == 0 for position in positions) else 1


def _first_after_gap(
    positions: Sequence[float], step: int, lowest: float, last_positions: set[float]
) -> float | None:
    """Return the first of an item's sorted positions that follows a missing one, or None.

    These are not gaps: counting by `step` (10, 20), starting at 100 or more (101, 102), and going
    on from another item's end. `lowest` is the lowest position of all items, and `last_positions`
    holds each item's last position.
    """
    if not positions or any(position != int(position) for position in positions):
        return None  # fractions such as 1, 1.5, 2 have no regular step that could be skipped
    first = positions[0]
    continues_another_item = first - step in last_positions
    if _starts_late(first, step, lowest) and not continues_another_item:
        return first
    for earlier, later in pairwise(positions):
        if later - earlier > step:
            return later
    return None


def _starts_late(first: float, step: int, lowest: float) -> bool:
    """Tell whether an item whose positions start at `first` seems to lack its opening words.

    `step` is 10 if the item counts in tens, or else 1. `lowest` is the table's lowest position.
    """
    if first >= MIN_OFFSET_START:  # 101, 102 is a way of numbering, and no words are missing
        return False
    start_of_numbering = min(lowest, 1)  # normally 1, but 0 if any item counts from 0
    return first > start_of_numbering * step
