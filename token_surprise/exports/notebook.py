"""Results as fragments of HTML, for a notebook or another Gradio app."""

from collections.abc import Sequence
from html import escape
from typing import Any

from components.assets import shade_colours
from components.scales import scales_for
from inference.analyses.comparison import Compared
from inference.analyses.conditions import Conditions
from inference.analyses.next import Next
from inference.analyses.suites import SuiteResult
from inference.records import Record
from inference.results.captions import context_of, method_of
from inference.results.export_layout import ExportLayout
from inference.results.result import Result
from inference.results.scores import Scored, Scores
from token_surprise.exports.spans import spans_of, visible
from token_surprise.exports.writers import writer_for, written

CARD = "background:#fff;color:#1c1917;padding:10px 14px;border-radius:8px;margin-block:4px"
TEXT = "white-space:break-spaces;unicode-bidi:plaintext;font-size:16px;line-height:1.8"
CAPTION = "color:#57534e;font-size:12px;margin-top:6px"
FRAME = "display:block;width:100%;height:0;border:0"  # its own script gives it its height
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # a notebook would read two dollar signs as a formula
MOST_ROWS, MOST_STILL_HEATMAPS = 60, 10


def fragment_of(results: Sequence[Result]) -> str:
    layout = ExportLayout.of(results)
    if layout.holds_only(Scored) or layout.holds_only(Compared):
        return _with_inspector(results, layout)
    if layout.holds_only(Next) or layout.holds_only(SuiteResult | Conditions):
        return _card("".join(written(results, writer_for("svg", layout))))
    return "".join(map(_result_table, results))


def records_table(records: Sequence[Record]) -> str:
    """Give a row for each record, with those of its fields that hold one value."""
    rows = [
        {
            name: value
            for name, value in each.to_dict().items()
            if not isinstance(value, list | dict)
        }
        for each in records
    ]
    return _table(rows)


def _with_inspector(results: Sequence[Result], layout: ExportLayout) -> str:
    """Where scripts may run, the frame takes the place of the still heatmaps before it."""
    sides = [side for each in results for side in each.sides if isinstance(side, Scores)]
    still = "".join(map(_still_heatmap, sides[:MOST_STILL_HEATMAPS]))
    if len(sides) > MOST_STILL_HEATMAPS:
        still += _caption([f"{len(sides) - MOST_STILL_HEATMAPS:,} more need scripts to be shown"])
    document = "".join(written(results, writer_for("html", layout, is_embedded=True)))
    frame = f'<iframe title="Token Surprise" style="{FRAME}" srcdoc="{escape(document)}"></iframe>'
    return f'<div class="{NO_MATHS}"><div>{still}</div>{frame}</div>'


def _still_heatmap(scores: Scores) -> str:
    scale = scales_for(scores.settings.is_hosted)[0]
    text = "".join(
        _span(text, scale.shade_of(value), "not scored" if value is None else scale.spelled(value))
        for text, value in spans_of(scores, "token", scale)
    )
    legend = "".join(_span(f" {each} ", shade, each) for shade, each in enumerate(scale.labels))
    total = [] if scores.summary.bits is None else [f"{scores.summary.bits:,.3f} bits in all"]
    facts = [*total, context_of(scores), *method_of(scores), scores.error, *scores.notes]
    return _card(
        f'<div style="{TEXT}">{text}</div>'
        f'<div style="{CAPTION}">{scale.ends[0]} {legend} {scale.ends[1]} ({scale.unit})</div>'
        f"{_caption(facts)}"
    )


def _result_table(result: Result) -> str:
    rows = list(result.own_cells(result.checked_unit(None)))
    methods = [part for side in result.sides[:1] for part in method_of(side)]
    return _table(rows) + _card(_caption([*methods, result.fault, *result.all_notes]))


def _table(rows: list[dict[str, Any]]) -> str:
    import pandas  # slow to import

    table = pandas.DataFrame(rows).dropna(axis="columns", how="all")
    is_long = len(table) > MOST_ROWS
    return table.to_html(
        index=False,
        border=0,
        classes=NO_MATHS,
        max_rows=MOST_ROWS,
        show_dimensions=is_long,
        float_format="{:#.5g}".format,
    )


def _card(markup: str) -> str:
    return f'<div class="{NO_MATHS}" style="{CARD}">{markup}</div>'


def _caption(facts: Sequence[str | None]) -> str:
    return f'<div style="{CAPTION}">{escape(visible(" · ".join(filter(None, facts))))}</div>'


def _span(text: str, shade: int, title: str) -> str:
    style = f"background:{shade_colours()[shade]};padding-block:2px;border-radius:3px"
    return f'<span data-token title="{title}" style="{style}">{escape(visible(text))}</span>'
