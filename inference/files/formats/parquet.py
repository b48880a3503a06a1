"""Parquet, a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow
from pyarrow.parquet import ParquetFile

from inference.errors import InputError, first_line
from inference.files.cell_values import as_json_values
from inference.files.input_file import CHUNK_BYTES, File
from inference.files.table import Row, Table
from inference.limits import Limits

BATCH_ROWS = 64


def read_parquet(file: File, limits: Limits) -> Table:
    with _opened(file) as parquet:
        names = parquet.schema_arrow.names
        metadata = parquet.metadata
    limits.check("rows", metadata.num_rows, f"{file.name} has")
    limits.check("columns", len(names), f"{file.name} has")
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    stated_bytes = sum(group.total_byte_size for group in row_groups)
    limits.check("unpacked_mb", stated_bytes / 1e6, f"{file.name} has")

    def rows() -> Iterator[Row]:
        number = unpacked_bytes = 0
        with _opened(file) as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, use_threads=False):
                unpacked_bytes += batch.nbytes  # repeated values unpack beyond the stated size
                limits.check("unpacked_mb", unpacked_bytes / 1e6, f"{file.name} has")
                for cells in as_json_values(batch.to_pylist()):
                    number += 1
                    yield Row(number, cells)

    return Table(file.name, dict(enumerate(names, 1)), metadata.num_rows, rows)


@contextmanager
def _opened(file: File) -> Iterator[ParquetFile]:
    try:
        with file.open() as stream:
            yield ParquetFile(stream, buffer_size=CHUNK_BYTES, pre_buffer=False)
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"{file.name} is not a valid Parquet file ({first_line(error):.100}); save it again."
        ) from None
