"""Results as files and DataFrames, and opening them again."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inference.analyses import exported
from inference.errors import InputError
from inference.files.input_file import File
from inference.limits import NO_LIMITS
from inference.records import Records
from inference.results.export_layout import ExportLayout
from inference.results.own_table import OwnTable
from inference.results.result import Result
from token_surprise.exports import notebook
from token_surprise.exports.atomic_files import atomic_write, check_not_an_input
from token_surprise.exports.methods_section import describe_methods
from token_surprise.exports.writers import OWN_TABLE, file_parts, format_of, writer_for

if TYPE_CHECKING:
    from pandas import DataFrame

Results = Result | Iterable[Result]


def export(
    results: Results,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    unit: str | None = None,
    measures: str | Sequence[str] = (),
    caption: bool = True,
) -> None:
    """Write one result or several. The file is written whole or not at all.

    `format` is `json`, `csv`, `html` or `svg`. By default it is the ending of `path`. `unit` is
    `token`, `word` or `text`, or `passage` for a divergence. The format `table` gives the input's
    own rows with `measures` as added columns, and is the default if any are named. With
    `caption=False`, an SVG figure does not say how it was made.
    """
    path = Path(path)
    results = _as_list(results)
    ending = format_of(path)
    if not format:
        format = OWN_TABLE if measures else ending
    check_not_an_input(path, {result.origin.file for result in results})
    writer = writer_for(
        format, ExportLayout.of(results), unit, measures=measures, path=path, has_caption=caption
    )
    with atomic_write(path) as file:
        for part in file_parts(results, writer):
            file.write(part)


def to_html(results: Results) -> str:
    """Return a fragment for a notebook or `gr.HTML`: heatmaps with an inspector, or tables."""
    return notebook.fragment_of(_as_list(results))


def display(records: Sequence[Any]) -> str | None:
    """Return a notebook's HTML for a list of results or other records, or None if it is empty."""
    if not records:
        return None
    return to_html(records) if isinstance(records[0], Result) else notebook.records_table(records)


def methods(results: Results) -> str:
    """Write a paragraph on how results were made, with the references to cite."""
    return describe_methods(_as_list(results))


def to_dataframe(results: Results, unit: str | None = None) -> "DataFrame":
    """Return a pandas table of one result or many, with the columns of the CSV."""
    results = _as_list(results)
    layout = ExportLayout.of(results)
    return layout.kind.table(unit, layout.carried).to_dataframe(results)


def to_own_table(
    results: Results, measures: str | Sequence[str] = (), unit: str = "text"
) -> "DataFrame":
    """Return the input's scored rows as a pandas table, with `measures` as added columns."""
    results = _as_list(results)
    layout = ExportLayout.of(results)
    own_table = OwnTable(layout, measures, unit)
    if layout.is_side_by_side:  # several results, as of several models, share one row
        for result in results:
            own_table.add(result)
        table, rows = own_table.side_by_side()
        full_table = table.to_dataframe(rows)
    else:
        full_table = own_table.row_by_row().to_dataframe(results)
    frame = _source_frame(results)
    if frame is None:
        return full_table
    # The user's own DataFrame keeps its index and its columns' types.
    row_numbers = own_table.row_numbers(results)  # from 1, and never None for a DataFrame's rows
    positions = [(number or 0) - 1 for number in row_numbers]
    scored_rows = frame.iloc[positions].copy()
    added_columns = full_table.columns[len(layout.input_columns) :]
    for name in added_columns:
        scored_rows[name] = full_table[name].to_numpy()
    return scored_rows


def _source_frame(results: list[Result]) -> "DataFrame | None":
    """Return the DataFrame that all these results come from, if there is one."""
    # Many results share one DataFrame, so each is compared only once.
    frames_by_id = {id(result.origin.frame): result.origin.frame for result in results}
    frames = list(frames_by_id.values())
    if not frames or any(frame is None for frame in frames):
        return None
    return frames[0] if all(frame.equals(frames[0]) for frame in frames) else None


def read_results(path: str | os.PathLike[str]) -> list[exported.Stored]:
    """Read the results in an exported JSON file, or a host's saved answers."""
    return Records(exported.read_results(File.at(path), NO_LIMITS))


def _as_list(results: Results) -> list[Result]:
    items = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(item, Result) for item in items):
        raise InputError("Give one result or several, such as the scores of texts.")
    return items
