"""Groups of rows, and 95% intervals. An interval counts items, however many rows repeat each."""

import json
from collections.abc import Sequence
from statistics import fmean

from inference.errors import InputError
from inference.files.cell_values import folded
from inference.records import Origin

CONFIDENCE = 0.95
Estimate = tuple[float | None, float | None, float | None]  # a value, and its interval's ends


def _cell_of(origin: Origin, column: str | None) -> str | None:
    """By default, the `column` is the one by which the rows were grouped when they were read."""
    if not (column := origin.group_column if column is None else column):
        return None
    for name, cell in (origin.row or {}).items():
        if folded(name) == folded(column):
            return cell.strip() if isinstance(cell, str) else json.dumps(cell)
    raise InputError(f"The rows have no column {column!r}; give the group by its name.")


class Groups:
    """Names each row's group. "Low" and "low" are one group, but "A" and "a" are two."""

    def __init__(self, column: str | None) -> None:
        self._column, self._spellings = column, dict[str, str]()

    def of(self, origin: Origin) -> str | None:
        name = _cell_of(origin, self._column)
        if name and len(name) > 2:
            name = self._spellings.setdefault(name.casefold(), name)
        is_by_version = (self._column or origin.group_column) == origin.version_column
        if origin.version and not is_by_version:  # a mean never mixes a text's versions
            return f"{name} · {origin.version}"
        return name


def share(count: int, rows: int, items: int) -> Estimate:
    """Give Wilson's interval."""
    from scipy.stats import binomtest  # slow to import

    if not rows:
        return None, None, None
    low, high = binomtest(round(count / rows * items), items).proportion_ci(CONFIDENCE, "wilson")
    return count / rows, float(low), float(high)


def mean(items: Sequence[float]) -> Estimate:
    """Give Student's interval, which needs two items."""
    from scipy.stats import sem, t

    if len(items) < 2:
        return fmean(items), None, None
    reach = float(t.ppf((1 + CONFIDENCE) / 2, len(items) - 1) * sem(items))
    return fmean(items), fmean(items) - reach, fmean(items) + reach
