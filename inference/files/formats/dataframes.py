"""Tables that are in memory already: a pandas DataFrame, or a Dataset of the datasets library."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from inference.errors import InputError
from inference.files.cell_values import as_json_values
from inference.files.table import BATCH_ROWS, Row, Table


def is_frame(value: object) -> bool:
    """Recognise a DataFrame or a Dataset, without importing either library."""
    is_pandas = hasattr(value, "iloc") and hasattr(value, "columns")
    return is_pandas or (hasattr(value, "column_names") and hasattr(value, "iter"))


@dataclass(frozen=True)
class Frame:
    """A DataFrame or a Dataset, which can stand wherever a `File` would."""

    name: str
    data: Any  # a `pandas.DataFrame` or a `datasets.Dataset`

    @classmethod
    def of(cls, data: Any) -> "Frame":
        if hasattr(data, "iloc"):
            return cls("The DataFrame", data.copy())  # it may change while its rows are scored
        return cls("The Dataset", data.with_format(None))  # gives Python's values, not tensors

    @property
    def is_pandas(self) -> bool:
        return hasattr(self.data, "iloc")

    def batches(self) -> Iterator[list[list[object]]]:
        """Yield the cells by column, a few rows at a time. A missing cell is None."""
        if not self.is_pandas:
            yield from (list(batch.values()) for batch in self.data.iter(BATCH_ROWS))
            return
        for start in range(0, len(self.data), BATCH_ROWS):
            part = self.data.iloc[start : start + BATCH_ROWS].astype(object)
            by_row = part.where(part.notna(), other=None).to_numpy()
            yield by_row.transpose().tolist()


def read_frame(frame: Frame) -> Table:
    """Read a frame as a table, whose rows are numbered from 1."""
    if frame.is_pandas:
        names = frame.data.columns
    elif frame.data.column_names and hasattr(frame.data, "__len__"):
        names = frame.data.column_names
    else:
        raise InputError("A streamed Dataset cannot be read twice; load it without streaming.")
    columns = [str(name) for name in names]
    if len(set(columns)) < len(columns):
        raise InputError(f"{frame.name} has two columns of one name; rename one of them.")
    if not (len(frame.data) and columns):
        raise InputError(f"{frame.name} has no rows to score; give a table with some text in it.")

    def rows() -> Iterator[Row]:
        number = 0
        for batch in frame.batches():
            for cells in zip(*as_json_values(batch), strict=True):
                number += 1
                yield Row(number, dict(zip(columns, cells, strict=True)))

    dataframe = frame.data if frame.is_pandas else None
    return Table(frame.name, dict(enumerate(columns, 1)), len(frame.data), rows, frame=dataframe)
