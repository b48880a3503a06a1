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
OTHER_ENDINGS = {"jsonl": "json", "ndjson": "json", "htm": "html", "tsv": "csv", "tab": "csv"}
NOT_WRITTEN = ("xlsx", "xlsm", "xls", "ods", "parquet", "docx", "pdf", "png", "jpg", "gz", "zip")
OWN_TABLE = "table"
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a file as UTF-8


class Writer(NamedTuple):
    head: str
    part: Callable[[Any], str]
    tail: Callable[[], str] = str
    table: Table | None = None  # if each part is just rows of it


def format_of(path: Path) -> str:
    if (ending := path.suffix.lower().removeprefix(".")) in NOT_WRITTEN:
        raise InputError(
            f"Results cannot be written as .{ending}; end the name in .csv, which a spreadsheet "
            "opens, or in .json, .html or .svg."
        )
    return OTHER_ENDINGS.get(ending, ending)


def _as_named(table: Table, path: Path | None) -> Table:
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
    """Every kind of result can be written as JSON and CSV. `colour` is the key of a scale.

    `by` is the measure whose means are plotted. HTML that `is_embedded` in another page has no
    header and no charts.
    """
    if format == OWN_TABLE:
        return _own_table_writer(layout, OwnTable(layout, measures, unit), path, is_for_excel)
    # A suite or some guesses may stand beside texts, and then the unit is those texts'.
    for kind in {*layout.kinds} - {SuiteResult, NextTokens, NextWords} or layout.kinds:
        kind.checked_unit(unit)
    if format == "json":
        return Writer("", to_json)
    if format == "csv":
        usual = "text" if layout.has_rows and "text" in layout.kind.COLUMNS else None
        table = _as_named(layout.kind.table(unit or usual, layout.carried), path)
    elif format == "html":
        return _html_writer(layout, unit or "token", colour, by, is_embedded)
    elif format == "svg":
        return _svg_writer(layout, unit or "token", colour, has_caption)
    else:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r:.40}.")
    return Writer(table.head(), table.part, table=table)


def _own_table_writer(
    layout: ExportLayout, own: OwnTable, path: Path | None, is_for_excel: bool
) -> Writer:
    def as_saved(table: Table) -> tuple[str, Table]:
        table = _as_named(table, path)
        return (BYTE_ORDER_MARK if table.delimiter == ";" or is_for_excel else ""), table

    def keep(result: Any) -> str:
        own.add(result)
        return ""

    def joined() -> str:
        table, rows = own.side_by_side()
        mark, table = as_saved(table)
        return mark + table.to_csv(rows)

    if layout.is_side_by_side:
        return Writer("", keep, joined)
    mark, table = as_saved(own.row_by_row())
    return Writer(mark + table.head(), table.part, table=table)


def summary_text(overview: Overview, format: str, path: Path | None = None) -> str:
    """Write its rows as JSON or CSV, or else plot its means."""
    if format in ("html", "svg"):
        writer = writer_for(format, ExportLayout({Conditions}))
        return "".join(written([overview.conditions], writer))
    rows = overview.rows
    if format == "json":
        return "".join(json.dumps(row) + "\n" for row in rows)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return _as_named(Table(columns, lambda row: [map(row.get, columns)]), path).to_csv(rows)


def _html_writer(
    layout: ExportLayout, unit: str, colour: str | None, by: str | None, is_embedded: bool
) -> Writer:
    is_listed = layout.holds_only(Scored | SuiteResult | Conditions | RowChoices)
    if is_listed or (layout.has_rows and layout.holds_only(Compared)):
        document = html.Document(unit, colour, by, is_embedded)
        return Writer(html.head("results", is_embedded), document.part, document.tail)
    if layout.holds_only(Compared):
        tail = partial(html.compared_tail, _compared_scale(layout, colour).key, is_embedded)
        return Writer(html.head("compared", is_embedded), html.compared_part, tail)
    raise InputError("These results cannot be written as html; choose json or csv.")


def _svg_writer(layout: ExportLayout, unit: str, colour: str | None, has_caption: bool) -> Writer:
    if layout.holds_only(Scored | Next):
        scale = _chosen(scales_for(layout.is_hosted), colour)
        picture = svg.Picture(unit, scale, layout.has_several_models, has_caption)
        return Writer("", picture.add, picture.draw)
    if layout.holds_only(Compared):
        picture = svg.Picture(unit, _compared_scale(layout, colour), has_caption=has_caption)
        return Writer("", picture.add_compared, picture.draw)
    if layout.holds_only(SuiteResult | Conditions):
        return summing_up(partial(draw_means, has_caption=has_caption))
    raise InputError("These results cannot be written as svg; choose json or csv.")


def _compared_scale(layout: ExportLayout, colour: str | None) -> Scale:
    return _chosen([KL, CHANGE], colour) if Divergence in layout.kinds else CHANGE


def _chosen(scales: Sequence[Scale], key: str | None) -> Scale:
    return next((scale for scale in scales if scale.key == key), scales[0])


def summing_up(tail: Callable[[list[Any]], str]) -> Writer:
    """Make a writer that waits for all the results."""
    results: list[Any] = []

    def keep(result: Any) -> str:
        results.append(result)
        return ""

    return Writer("", keep, lambda: tail(results))


def written(results: Iterable[Any], writer: Writer) -> Iterator[str]:
    yield writer.head
    yield from map(writer.part, results)
    yield writer.tail()
