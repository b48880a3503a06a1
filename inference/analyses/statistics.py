"""Groups of rows, and 95% confidence intervals.

An item is one distinct text or question. An interval's sample size is the number of items, so that
rows which repeat an item do not narrow it.
"""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from inference.errors import InputError
from inference.files.cell_values import folded
from inference.records import Origin

CONFIDENCE = 0.95
MAX_CASE_SENSITIVE_LENGTH = 2  # characters of a group's name; longer names ignore case


class Estimate(NamedTuple):
    """A value, and the ends of its confidence interval."""

    value: float | None
    low: float | None
    high: float | None


def _cell_of(origin: Origin, column: str | None) -> str | None:
    """Return a row's cell as text. Without a `column`, return None."""
    if not column:
        return None
    for name, cell in (origin.row or {}).items():
        if folded(name) == folded(column):
            return cell.strip() if isinstance(cell, str) else json.dumps(cell)
    raise InputError(f"The rows have no column {column!r}; give the group by its name.")


class Groups:
    """Names each row's group. "Low" and "low" are one group, but "A" and "a" are two."""

    def __init__(self, column: str | None) -> None:
        """Group rows by their cell in `column`.

        With None, use the group column that each row's `Origin` records. With "", use no column.
        """
        self._column = column
        self._first_spellings: dict[str, str] = {}  # by the case-folded name

    def of(self, origin: Origin) -> str | None:
        """Return the name of a row's group, with its version if the row has several texts.

        A version is the name of the column whose text was scored.
        """
        column = origin.group_column if self._column is None else self._column
        name = _cell_of(origin, column)
        if name and len(name) > MAX_CASE_SENSITIVE_LENGTH:
            # "Low" and "low" are one group, which keeps the spelling that came first.
            name = self._first_spellings.setdefault(name.casefold(), name)
        name_is_the_version = column == origin.version_column
        if origin.version and not name_is_the_version:  # keep each version's mean separate
            return origin.version if name is None else f"{name} · {origin.version}"
        return name


def share(count: int, rows: int, sample_size: int) -> Estimate:
    """Return the proportion `count / rows`, with Wilson's interval.

    `sample_size` is the number of distinct items. It is less than `rows` if rows repeat an item, as
    repeats are not independent evidence.
    """
    from scipy.stats import binomtest  # slow to import

    if not rows:
        return Estimate(None, None, None)
    scaled_count = round(count / rows * sample_size)  # about the same proportion
    low, high = binomtest(scaled_count, sample_size).proportion_ci(CONFIDENCE, "wilson")
    return Estimate(count / rows, float(low), float(high))


def mean(items: Sequence[float]) -> Estimate:
    """Return the mean of one value per item, with Student's interval if there are two or more."""
    from scipy.stats import sem, t  # slow to import

    average = fmean(items)
    if len(items) < 2:
        return Estimate(average, None, None)
    half_width = float(t.ppf((1 + CONFIDENCE) / 2, len(items) - 1) * sem(items))
    return Estimate(average, average - half_width, average + half_width)
