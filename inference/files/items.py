"""Tables with a word or a region in each row, as reading-time studies have."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from inference.errors import InputError
from inference.files.entries import Entry, Item
from inference.files.table import is_blank


class Items:
    """Joins rows into items. Without positions it holds one item at a time, else all of them."""

    def __init__(self, columns: Sequence[str], position: str | None, joiner: str | None) -> None:
        self._columns, self._position, self._joiner = (
            columns,
            position,
            " " if joiner is None else joiner,
        )

    def check(self, entries: Iterable[Entry]) -> None:
        """An item that comes back may go on, or be another participant's reading of it."""
        seen = set()
        for name, run in groupby(filter(self._name, entries), self._name):
            if name in seen and not self._position:
                entry = next(run)
                raise InputError(
                    f"In {entry.file}, item {name!r:.40} comes back in row {entry.number:,}; give "
                    "the rows' order as --position-column, or add an --item-column that tells the "
                    "readings apart."
                )
            seen.add(name)

    def join(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        block: list[Entry] = []
        current = None
        for entry in entries:
            name = self._name(entry) or current
            if name != current and not self._position:
                yield from self._join_block(block)
                block, current = [], name
            block.append(entry)
        yield from self._join_block(block)

    def _name(self, entry: Entry) -> str | None:
        cells = [(entry.row or {}).get(column) for column in self._columns]
        return None if any(map(is_blank, cells)) else " / ".join(str(c).strip() for c in cells)

    def _join_block(self, block: list[Entry]) -> list[Entry]:
        items: dict[str, dict[float, list[int]]] = {}  # the indices in the block, by position
        for index, entry in enumerate(block):
            name = self._name(entry)
            place = _number((entry.row or {}).get(self._position)) if self._position else index
            if name is None or place is None:
                lacking = "item" if name is None else "number for its position"
                block[index] = replace(entry, error=entry.error or f"It has no {lacking}.")
            else:
                items.setdefault(name, {}).setdefault(place, []).append(index)
        for name, places in items.items():
            self._join_item(name, [places[place] for place in sorted(places)], block)
        return block

    def _join_item(self, name: str, places: list[list[int]], block: list[Entry]) -> None:
        context = next((block[n].context for rows in places for n in rows if block[n].context), "")
        item = Item(name, [], context)
        gap: tuple[str, ...] = ()
        for indices in places:
            usable = [n for n in indices if not block[n].error]
            if not usable:
                gap = (f"It is scored without row {block[indices[0]].number} before it.",)
                continue
            first = block[usable[0]]
            is_led = item.regions or (context and isinstance(context, str))
            item.regions.append((self._joiner if is_led else "") + first.text.strip())
            for n in usable:
                entry = block[n]
                if entry.text.strip() != first.text.strip() or entry.context not in ("", context):
                    error = "Its text or context differs from the rest of its item's at this place."
                    block[n] = replace(entry, error=error)
                    continue
                trimmed = ["Space around its text is left out."] * (
                    entry.text != entry.text.strip()
                )
                notes = (*entry.notes, *trimmed, *gap)
                block[n] = replace(entry, item=item, region=len(item.regions) - 1, notes=notes)


def _number(cell: object) -> float | None:
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
