"""Each format as a head, a part for each result and a tail, so that results can be streamed."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from components.scales import CHANGE, KL, Scale, scales_for
from inference.analyses.choices import RowChoices
from inference.analyses.comparison import Compared
from inference.analyses.conditions import Conditions
from inference.analyses.divergence import Divergence
from inference.analyses.next import Next, NextTokens, NextWords
from inference.analyses.overview import Overview
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.records import to_json
from inference.results.export_layout import ExportLayout
from inference.results.own_table import OwnTable
from inference.results.scores import Scored
from inference.results.table_writer import Table
from token_surprise.exports import html, svg
from token_surprise.exports.means_svg import draw_means

FORMATS = ("json", "csv", "html", "svg")
FORMAT_OF_ENDING = {"jsonl": "json", "ndjson": "json", "htm": "html", "tsv": "csv", "tab": "csv"}
UNSUPPORTED_ENDINGS = (
    "xlsx",
    "xlsm",
    "xls",
    "ods",
    "parquet",
    "docx",
    "pdf",
    "png",
    "jpg",
    "gz",
    "zip",
)
OWN_TABLE = "table"  # the format of the user's input table, with measures added as columns
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a file as UTF-8


class Writer(NamedTuple):
    """A format: the text before the results, that of each result, and the text after them."""

    head: str
    part: Callable[[Any], str]
    tail: Callable[[], str] = lambda: ""
    table: Table | None = None  # set if each part is just rows of this table


def format_of(path: Path) -> str:
    """Return the format that a file's ending names. Refuse an ending such as .xlsx."""
    ending = path.suffix.lower().removeprefix(".")
    if ending in UNSUPPORTED_ENDINGS:
        raise InputError(
            f"Results cannot be written as .{ending}; end the name in .csv, which a spreadsheet "
            "opens, or in .json, .html or .svg."
        )
    return FORMAT_OF_ENDING.get(ending, ending)


def _with_delimiter_for(table: Table, path: Path | None) -> Table:
    """Return the table with tabs as its delimiter, if the file's ending asks for them."""
    is_tabbed = path and path.suffix.lower() in (".tsv", ".tab")
    return table._replace(delimiter="\t") if is_tabbed else table


def writer_for(
    format: str,
    layout: ExportLayout,
    unit: str | None = None,
    *,
    measures: str | Sequence[str] = (),
    path: Path | None = None,
    colour: str | None = None,
    is_for_excel: bool = False,
    by: str | None = None,
    has_caption: bool = True,
    is_embedded: bool = False,
) -> Writer:
    """Return the writer for a format. Every kind of result can be written as JSON and CSV.

    `colour` is the key of a colour scale, and `by` is the measure whose means are plotted.
    With `is_embedded`, HTML has no header and no charts, as it goes inside another page.
    The format `OWN_TABLE` is the user's table with the `measures` added.
    Nothing is written to `path`: if it ends in .tsv or .tab, a table is tab-separated.
    """
    if format == OWN_TABLE:
        return _own_table_writer(layout, OwnTable(layout, measures, unit), path, is_for_excel)
    _check_unit(layout, unit)
    if format == "json":
        return Writer(head="", part=to_json)
    if format == "csv":
        return _csv_writer(layout, unit, path)
    if format == "html":
        return _html_writer(layout, unit or "token", colour, by, is_embedded)
    if format == "svg":
        return _svg_writer(layout, unit or "token", colour, has_caption)
    raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r:.40}.")


def _check_unit(layout: ExportLayout, unit: str | None) -> None:
    """Refuse a unit that the results do not have.

    If suites or next-token guesses are mixed with texts, only the texts need to have it.
    """
    text_kinds = set(layout.kinds) - {SuiteResult, NextTokens, NextWords}
    for kind in text_kinds or layout.kinds:
        kind.checked_unit(unit)


def _csv_writer(layout: ExportLayout, unit: str | None, path: Path | None) -> Writer:
    """Return a CSV writer. If the input was a table, each text gets one CSV row by default."""
    has_text_unit = "text" in layout.kind.COLUMNS  # its keys are units
    default_unit = "text" if layout.is_from_table and has_text_unit else None
    table = _with_delimiter_for(layout.kind.table(unit or default_unit, layout.carried), path)
    return Writer(table.head(), table.part, table=table)


def _own_table_writer(
    layout: ExportLayout, own_table: OwnTable, path: Path | None, is_for_excel: bool
) -> Writer:
    """Return a writer of the user's own table, with measures added as columns."""

    def byte_order_mark(table: Table) -> str:
        # A table with semicolons most likely came from Excel, and goes back to it.
        return BYTE_ORDER_MARK if table.delimiter == ";" or is_for_excel else ""

    def collect(result: Any) -> str:
        own_table.add(result)
        return ""

    def render_collected() -> str:
        """Return the results as CSV, where each model or version has its own measure columns."""
        table, rows = own_table.side_by_side()
        table = _with_delimiter_for(table, path)
        return byte_order_mark(table) + table.to_csv(rows)

    if layout.is_side_by_side:  # several results fill one row, so all are collected first
        return Writer(head="", part=collect, tail=render_collected)
    table = _with_delimiter_for(own_table.row_by_row(), path)
    return Writer(byte_order_mark(table) + table.head(), table.part, table=table)


def summary_text(
    overview: Overview, format: str, path: Path | None = None, has_caption: bool = True
) -> str:
    """Return an overview's rows as JSON or CSV, or a plot of its means as HTML or SVG."""
    if format in ("html", "svg"):
        writer = writer_for(format, ExportLayout({Conditions}), has_caption=has_caption)
        return "".join(file_parts([overview.conditions], writer))
    rows = overview.rows
    if format == "json":
        return "".join(json.dumps(row) + "\n" for row in rows)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(columns, lambda row: [map(row.get, columns)])  # one line of cells for each row
    return _with_delimiter_for(table, path).to_csv(rows)


def _html_writer(
    layout: ExportLayout, unit: str, scale_key: str | None, by: str | None, is_embedded: bool
) -> Writer:
    """Return a writer of one HTML page: the results view, or the view of a lone comparison."""
    always_fits_results_view = layout.holds_only(Scored | SuiteResult | Conditions | RowChoices)
    # Comparisons go there too if they come from a table's rows.
    if always_fits_results_view or (layout.is_from_table and layout.holds_only(Compared)):
        document = html.Document(unit, scale_key, by, is_embedded)
        return Writer(html.head("results/results.html", is_embedded), document.part, document.tail)
    if layout.holds_only(Compared):
        tail = partial(html.compared_tail, _compared_scale(layout, scale_key).key, is_embedded)
        return Writer(
            html.head("compare/comparison_view.html", is_embedded), html.compared_part, tail
        )
    raise InputError("These results cannot be written as html; choose json or csv.")


def _svg_writer(
    layout: ExportLayout, unit: str, scale_key: str | None, has_caption: bool
) -> Writer:
    """Return the SVG writer for these results. `scale_key` chooses a heatmap's colour scale."""
    if layout.holds_only(Scored | Next):
        scale = _find_scale(scales_for(layout.is_hosted), scale_key)
        picture = svg.Picture(unit, scale, layout.has_several_models, has_caption)
        return Writer(head="", part=picture.add, tail=picture.draw)
    if layout.holds_only(Compared):
        picture = svg.Picture(unit, _compared_scale(layout, scale_key), has_caption=has_caption)
        return Writer(head="", part=picture.add_compared, tail=picture.draw)
    if layout.holds_only(SuiteResult | Conditions):
        return collecting_writer(partial(draw_means, has_caption=has_caption))
    raise InputError("These results cannot be written as svg; choose json or csv.")


def _compared_scale(layout: ExportLayout, scale_key: str | None) -> Scale:
    """Return a comparison's colour scale. Only a divergence has KL, which is then the default."""
    return _find_scale([KL, CHANGE], scale_key) if Divergence in layout.kinds else CHANGE


def _find_scale(scales: Sequence[Scale], key: str | None) -> Scale:
    """Return the scale that has this key, or else the first."""
    return next((scale for scale in scales if scale.key == key), scales[0])


def collecting_writer(render: Callable[[list[Any]], str]) -> Writer:
    """Return a writer that collects all the results, and renders them together at the end."""
    results: list[Any] = []

    def collect(result: Any) -> str:
        results.append(result)
        return ""

    return Writer(head="", part=collect, tail=lambda: render(results))


def file_parts(results: Iterable[Any], writer: Writer) -> Iterator[str]:
    """Yield the text of a whole file, piece by piece."""
    yield writer.head
    yield from map(writer.part, results)
    yield writer.tail()
