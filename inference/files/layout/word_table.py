"""A table of words in memory, on which ways to cut it into texts are tried.

A "group" is the rows that agree in some columns, as in SQL's GROUP BY. A cell's "key" is its
normalized text, by which rows are compared.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from inference.files.cell_values import MISSING, R_MISSING, is_blank, normalized_cells, positions_of
from inference.files.table import Cells

Words = tuple[str, ...]
GroupKey = tuple[str, ...]  # a group's value in each of the columns that it is grouped by
Value = TypeVar("Value")
EMPTY_REGION = "(nothing)"  # it stands in for the text of an empty region


class Factorized(NamedTuple):
    """A column as numbers, so that rows are quick to group."""

    codes: np.ndarray  # [rows]
    keys: np.ndarray  # [distinct values], by code


class WordTable:
    """Some of a table's rows, which can be grouped by any of its columns."""

    def __init__(
        self, cells: Cells, word_column: str, rows: np.ndarray, factorized: dict[str, Factorized]
    ) -> None:
        self._cells = cells  # of the whole table
        self.word_column = word_column
        self._rows = rows  # the indices of the rows that are included
        self._factorized = factorized  # a cache, which all the selections from one table share

    @classmethod
    def of(cls, cells: Cells, word_column: str) -> "WordTable":
        """Make a table of the rows whose word is not "NA" or a spreadsheet error.

        A blank word is kept, as an empty region.
        """
        words = [EMPTY_REGION if is_blank(cell) else cell for cell in cells[word_column]]
        all_rows = cls(
            {**cells, word_column: words}, word_column, rows=np.arange(len(words)), factorized={}
        )
        # A spreadsheet error, such as #N/A, is normalized to "". Blank words were replaced above.
        sheet_error = ""
        missing_words = (sheet_error, R_MISSING)  # R writes "NA" for a missing value
        return all_rows._without(word_column, lambda word: word in missing_words)

    def having(self, columns: Iterable[str]) -> "WordTable":
        """Keep the rows that have a value in each of these columns."""
        table = self
        for name in columns:
            table = table._without(name, lambda key: key.casefold() in ("", *MISSING))
        return table

    def __len__(self) -> int:
        return len(self._rows)

    def count_groups(self, columns: Sequence[str]) -> int:
        """Count the groups of rows that agree in these columns."""
        if len(self) == 0:
            return 0
        return int(self._group_numbers(columns).max()) + 1  # they are numbered from 0

    def count_runs(self, columns: Sequence[str]) -> int:
        """Count the stretches of neighbouring rows that agree in these columns."""
        # A run starts wherever the group number changes. The -1 makes the first row start one.
        return int(np.count_nonzero(np.diff(self._group_numbers(columns), prepend=-1)))

    def varies(self, column: str, within: Sequence[str]) -> bool:
        """Tell whether a column has two values among rows that agree in the columns `within`."""
        return self.count_groups([*within, column]) > self.count_groups(within)

    def words_by_group(self, columns: Sequence[str]) -> dict[GroupKey, list[str]]:
        """Return each group's words, in the file's order."""
        return self._grouped(columns, self._normalized_cells(self.word_column))

    def positions(self, columns: Sequence[str], position_column: str) -> dict[GroupKey, set[float]]:
        """Return each group's set of numbers in `position_column`, if it has any."""
        table = self._distinct([*columns, position_column])
        position_by_row = positions_of(table._normalized_cells(position_column))
        groups = {}
        for group_key, positions in table._grouped(columns, position_by_row).items():
            numbers = {number for number in positions if number is not None}
            if numbers:
                groups[group_key] = numbers
        return groups

    def texts(self, item_columns: Sequence[str], position_column: str | None) -> list[Words]:
        """Return each item's words in order, without its empty regions."""
        if position_column is None:
            texts = list(self.words_by_group(item_columns).values())
        else:
            texts = self._words_by_position(item_columns, position_column)
        return [tuple(word for word in words if word != EMPTY_REGION) for words in texts]

    def _words_by_position(
        self, item_columns: Sequence[str], position_column: str
    ) -> list[list[str]]:
        """Return each item's words sorted by position, taking the first row at each position."""
        table = self._distinct([*item_columns, position_column])
        numbers = positions_of(table._normalized_cells(position_column))
        positions = [number or 0 for number in numbers]  # a position that is no number sorts as 0
        words = table._normalized_cells(self.word_column)
        groups = table._grouped(item_columns, zip(positions, words, strict=True))
        return [[word for _, word in sorted(numbered)] for numbered in groups.values()]

    def _without(self, name: str, is_unwanted: Callable[[str], bool]) -> "WordTable":
        """Leave out the rows whose key in a column is unwanted."""
        codes, keys = self._column(name)
        unwanted = np.array([is_unwanted(key) for key in keys], dtype=bool)  # by code
        return WordTable(
            self._cells, self.word_column, self._rows[~unwanted[codes]], self._factorized
        )

    def _distinct(self, columns: Sequence[str]) -> "WordTable":
        """Keep the first of the rows that agree in these columns."""
        _, first_rows = np.unique(self._group_numbers(columns), return_index=True)
        return WordTable(self._cells, self.word_column, self._rows[first_rows], self._factorized)

    def _column(self, name: str) -> Factorized:
        """Return a column's codes for the included rows, and the key that each code stands for.

        A column is factorized when first needed, as eye-tracking data has a hundred of them.
        """
        if name not in self._factorized:
            self._factorized[name] = _factorize(
                np.array(normalized_cells(self._cells[name]), dtype=object)
            )
        codes, keys = self._factorized[name]
        return Factorized(codes[self._rows], keys)

    def _normalized_cells(self, name: str) -> list[str]:
        """Return a column's normalized cell for each included row."""
        codes, keys = self._column(name)
        return keys[codes].tolist()

    def _group_numbers(self, columns: Sequence[str]) -> np.ndarray:
        """Return each row's group number. Groups count from 0, in order of first appearance."""
        groups = np.zeros(len(self), dtype=np.int64)  # [rows]
        for name in columns:
            codes, keys = self._column(name)
            # Combine (group so far, code) into one number, and renumber so that it stays small.
            groups = _factorize(groups * len(keys) + codes).codes
        return groups

    def _grouped(
        self, columns: Sequence[str], values: Iterable[Value]
    ) -> dict[GroupKey, list[Value]]:
        """Group `values`, which has one value for each row, by the rows' keys in these columns."""
        groups = defaultdict(list)
        keys_by_column = [self._normalized_cells(name) for name in columns]
        for *key, value in zip(*keys_by_column, values, strict=True):  # row by row
            groups[tuple(key)].append(value)
        return groups


def _factorize(values: np.ndarray) -> Factorized:
    import pandas  # slow to import, and only tables of words need it

    return Factorized(*pandas.factorize(values))
