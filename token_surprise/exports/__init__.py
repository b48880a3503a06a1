"""Results as files and DataFrames, and opening them again."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from inference.analyses import exported
from inference.errors import InputError
from inference.files.input_file import File
from inference.limits import NO_LIMITS
from inference.records import Records
from inference.results.export_layout import ExportLayout
from inference.results.own_table import OwnTable
from inference.results.result import Result
from token_surprise.exports import notebook
from token_surprise.exports.drafts import check_not_an_input, drafted
from token_surprise.exports.methods_section import describe_methods
from token_surprise.exports.writers import OWN_TABLE, format_of, writer_for, written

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
    own rows with some `measures` added, and naming any chooses it. Without its
    `caption`, an SVG figure does not say how it was made.
    """
    path, results = Path(path), _listed(results)
    ending = format_of(path)
    format = format or (OWN_TABLE if measures else ending)
    check_not_an_input(path, {result.origin.file for result in results})
    writer = writer_for(
        format, ExportLayout.of(results), unit, measures=measures, path=path, has_caption=caption
    )
    with drafted(path) as draft:
        for part in written(results, writer):
            draft.write(part)


def to_html(results: Results) -> str:
    """Give a fragment for a notebook or `gr.HTML`: heatmaps with an inspector, or tables."""
    return notebook.fragment_of(_listed(results))


def display(records: Sequence[Any]) -> str | None:
    """Show a list of results or of other records in a notebook."""
    if not records:
        return None
    return to_html(records) if isinstance(records[0], Result) else notebook.records_table(records)


def methods(results: Results) -> str:
    """Write a paragraph on how results were made, with the references to cite."""
    return describe_methods(_listed(results))


def to_dataframe(results: Results, unit: str | None = None) -> Any:
    """A pandas table of one result or many, with the columns of the CSV."""
    layout = ExportLayout.of(results := _listed(results))
    return layout.kind.table(unit, layout.carried).to_dataframe(results)


def to_own_table(results: Results, measures: str | Sequence[str] = (), unit: str = "text") -> Any:
    """A pandas table of the rows that were scored, as their file had them, with some measures."""
    layout = ExportLayout.of(results := _listed(results))
    own = OwnTable(layout, measures, unit)
    if layout.is_side_by_side:
        for result in results:
            own.add(result)
        table, rows = own.side_by_side()
        whole = table.to_dataframe(rows)
    else:
        whole = own.row_by_row().to_dataframe(results)
    frame = _one_frame(results)
    if frame is None:
        return whole
    # The user's own DataFrame keeps its index and its columns' types.
    theirs = frame.iloc[[(number or 0) - 1 for number in own.row_numbers(results)]].copy()
    for name in whole.columns[len(layout.own) :]:
        theirs[name] = whole[name].to_numpy()
    return theirs


def _one_frame(results: list[Result]) -> Any:
    """Give the DataFrame that all these results are of, if there is one."""
    frames = list({id(each.origin.frame): each.origin.frame for each in results}.values())
    if not frames or any(frame is None for frame in frames):
        return None
    return frames[0] if all(frame.equals(frames[0]) for frame in frames) else None


def read_results(path: str | os.PathLike[str]) -> list[exported.Stored]:
    """The results in an exported JSON file, or a host's saved answers."""
    return Records(exported.read_results(File.at(path), NO_LIMITS))


def _listed(results: Results) -> list[Result]:
    found = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(each, Result) for each in found):
        raise InputError("Give one result or several, such as the scores of texts.")
    return found
