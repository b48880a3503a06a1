"""Each format as a head, a part for each result and a tail, so that results can be streamed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from components.scales import CHANGE, KL
from components.suite_plot import draw_suites
from inference.analyses.comparing import Compared
from inference.analyses.diverging import Divergence
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.records import to_json
from inference.results.layout import Layout
from inference.results.own_table import own_table
from inference.results.scores import Scored
from token_surprise.exports import html, svg

FORMATS = ("json", "csv", "html", "svg")
OWN_TABLE = "table"


class Writer(NamedTuple):
    head: str
    part: Callable[[Any], str]
    tail: Callable[[], str] = str


def format_of(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    return {"jsonl": "json", "ndjson": "json", "htm": "html"}.get(suffix, suffix)


def writer_for(
    format: str,
    layout: Layout,
    unit: str | None = None,
    *,
    measures: str | Sequence[str] = (),
    path: Path | None = None,
    group: str | None = None,
    colour: str | None = None,
) -> Writer:
    """Every kind of result can be written as JSON and CSV. `colour` is `kl` or `change`."""
    for kind in layout.kinds:
        kind.checked_unit(unit)
    if format == "json":
        return Writer("", to_json)
    if format == "csv":
        is_by_text = (
            layout.has_rows and "text" in layout.kind.COLUMNS
        )  # a row for each that was read
        table = layout.kind.table(unit or ("text" if is_by_text else None), layout.carried)
    elif format == OWN_TABLE:
        has_tabs = path and format_of(path) in ("tsv", "tab")
        table = own_table(layout, measures, unit)._replace(delimiter="\t" if has_tabs else ",")
    elif format in FORMATS:
        return _picture_writer(format, layout, unit or "token", group, colour)
    else:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r:.40}.")
    return Writer(table.head(), table.part)


def _picture_writer(
    format: str, layout: Layout, unit: str, group: str | None, colour: str | None
) -> Writer:
    if layout.holds_only(Scored):
        if format == "html":
            document = html.Document(unit, group)
            return Writer(html.head("results"), document.part, document.tail)
        picture = svg.Picture(unit)
        return Writer("", picture.add, picture.draw)
    if layout.holds_only(Compared):
        colour = colour or ("kl" if Divergence in layout.kinds else "change")
        if format == "html":
            head = html.head("compared", "compare.css")
            return Writer(head, html.compared_part, partial(html.compared_tail, colour))
        picture = svg.Picture(unit, KL if colour == "kl" else CHANGE)
        return Writer("", picture.add_compared, picture.draw)
    if layout.holds_only(SuiteResult) and format == "svg":
        return summing_up(draw_suites)
    raise InputError(f"These results cannot be written as {format}; choose json or csv.")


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
