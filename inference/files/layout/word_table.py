"""A table of words in memory, on which ways to cut it into texts are tried."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from inference.files.cell_values import MISSING, R_MISSING, is_blank, keys_of, positions_of
from inference.files.table import Cells

Words = tuple[str, ...]
NOTHING = "(nothing)"  # the text of an empty region


class Coded(NamedTuple):
    """A column as numbers, so that rows are quick to group."""

    codes: np.ndarray
    keys: np.ndarray  # by code


class WordTable:
    def __init__(
        self, cells: Cells, text: str, rows: np.ndarray, coded: dict[str, Coded] | None = None
    ) -> None:
        self._cells, self.text, self._rows = cells, text, rows
        self._coded = {} if coded is None else coded

    @classmethod
    def of(cls, cells: Cells, text: str) -> "WordTable":
        """Take the rows that have a word, or an empty region."""
        words = [NOTHING if is_blank(cell) else cell for cell in cells[text]]
        every = cls({**cells, text: words}, text, np.arange(len(words)))
        return every._without(text, lambda key: key in ("", R_MISSING))

    def having(self, columns: Iterable[str]) -> "WordTable":
        """Keep the rows that have a value in each of these columns."""
        table = self
        for name in columns:
            table = table._without(name, lambda key: key.casefold() in ("", *MISSING))
        return table

    def _without(self, name: str, is_unwanted: Any) -> "WordTable":
        codes, keys = self._column(name)
        unwanted = np.array([is_unwanted(key) for key in keys], dtype=bool)
        return WordTable(self._cells, self.text, self._rows[~unwanted[codes]], self._coded)

    def __len__(self) -> int:
        return len(self._rows)

    def _column(self, name: str) -> Coded:
        """A column is coded when it is first needed, as eye-tracking data has a hundred."""
        if name not in self._coded:
            self._coded[name] = _coded(np.array(keys_of(self._cells[name]), dtype=object))
        codes, keys = self._coded[name]
        return Coded(codes[self._rows], keys)

    def _groups(self, columns: Sequence[str]) -> np.ndarray:
        """Number the groups of rows that agree in these columns, in the order of their first."""
        groups = np.zeros(len(self), dtype=np.int64)
        for name in columns:
            codes, keys = self._column(name)
            groups = _coded(groups * len(keys) + codes).codes
        return groups

    def count(self, columns: Sequence[str]) -> int:
        """Count the groups of rows that agree in these columns."""
        return int(self._groups(columns).max(initial=-1)) + 1

    def varies(self, column: str, within: Sequence[str]) -> bool:
        return self.count([*within, column]) > self.count(within)

    def count_runs(self, columns: Sequence[str]) -> int:
        """Count the stretches of neighbouring rows that agree in these columns."""
        return int(np.count_nonzero(np.diff(self._groups(columns), prepend=-1)))

    def _distinct(self, columns: Sequence[str]) -> "WordTable":
        """Keep the first of the rows that agree in these columns."""
        _, firsts = np.unique(self._groups(columns), return_index=True)
        return WordTable(self._cells, self.text, self._rows[firsts], self._coded)

    def _keys(self, name: str) -> list[str]:
        codes, keys = self._column(name)
        return keys[codes].tolist()

    def _by(self, columns: Sequence[str], values: Iterable[Any]) -> dict[Words, list[Any]]:
        groups = defaultdict(list)
        for *key, value in zip(*map(self._keys, columns), values, strict=True):
            groups[tuple(key)].append(value)
        return groups

    def words(self, columns: Sequence[str]) -> dict[Words, list[str]]:
        """Give each group's words, in the file's order."""
        return self._by(columns, self._keys(self.text))

    def positions(self, columns: Sequence[str], position: str) -> dict[Words, set[float]]:
        table = self._distinct([*columns, position])
        groups = table._by(columns, positions_of(table._keys(position)))
        known = {key: set(own) - {None} for key, own in groups.items()}
        return {key: own for key, own in known.items() if own}

    def texts(self, items: Sequence[str], position: str | None) -> list[Words]:
        """Give each item's words in order, without its empty regions."""
        groups = list(self.words(items).values()) if position is None else []
        if position is not None:
            table = self._distinct([*items, position])
            places = [place or 0 for place in positions_of(table._keys(position))]
            placed = table._by(items, zip(places, table._keys(self.text), strict=True))
            groups = [[word for _, word in sorted(own)] for own in placed.values()]
        return [tuple(word for word in words if word != NOTHING) for words in groups]


def _coded(values: np.ndarray) -> Coded:
    import pandas  # slow to import, and only tables of words need it

    return Coded(*pandas.factorize(values))
