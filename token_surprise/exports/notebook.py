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
from inference.results.captions import context_caption, method_captions
from inference.results.export_layout import ExportLayout
from inference.results.result import Result
from inference.results.scores import Scored, Scores
from token_surprise.exports.spans import spans_of, visible
from token_surprise.exports.writers import file_parts, writer_for

CARD_STYLE = "background:#fff;color:#1c1917;padding:10px 14px;border-radius:8px;margin-block:4px"
TEXT_STYLE = "white-space:break-spaces;unicode-bidi:plaintext;font-size:16px;line-height:1.8"
CAPTION_STYLE = "color:#57534e;font-size:12px;margin-top:6px"
FRAME_STYLE = "display:block;width:100%;height:0;border:0"  # its script sets the height
# Without these, a notebook would read two dollar signs as a formula.
MATHJAX_IGNORE_CLASSES = "tex2jax_ignore mathjax_ignore"
MAX_ROWS = 60
MAX_STATIC_HEATMAPS = 10


def fragment_of(results: Sequence[Result]) -> str:
    """Render results as heatmaps or as a picture if their kind has one, and else as tables."""
    layout = ExportLayout.of(results)
    if layout.holds_only(Scored) or layout.holds_only(Compared):
        return _with_inspector(results, layout)
    if layout.holds_only(Next) or layout.holds_only(SuiteResult | Conditions):
        return _card("".join(file_parts(results, writer_for("svg", layout))))
    return "".join(map(_result_table, results))


def records_table(records: Sequence[Record]) -> str:
    """Render a row for each record, with those of its fields that hold one value."""
    return _table([_scalar_fields(record) for record in records])


def _scalar_fields(record: Record) -> dict[str, Any]:
    fields = record.to_dict()
    return {name: value for name, value in fields.items() if not isinstance(value, list | dict)}


def _with_inspector(results: Sequence[Result], layout: ExportLayout) -> str:
    """Render static heatmaps, and an interactive frame that replaces them if scripts may run."""
    text_results = [
        scored for result in results for scored in result.text_results if isinstance(scored, Scores)
    ]
    static = "".join(map(_static_heatmap, text_results[:MAX_STATIC_HEATMAPS]))
    if len(text_results) > MAX_STATIC_HEATMAPS:
        left_out = len(text_results) - MAX_STATIC_HEATMAPS
        static += _caption([f"{left_out:,} more need scripts to be shown"])
    document = "".join(file_parts(results, writer_for("html", layout, is_embedded=True)))
    srcdoc = escape(document)
    frame = f'<iframe title="Token Surprise" style="{FRAME_STYLE}" srcdoc="{srcdoc}"></iframe>'
    return f'<div class="{MATHJAX_IGNORE_CLASSES}"><div>{static}</div>{frame}</div>'


def _static_heatmap(scores: Scores) -> str:
    """Render one text's heatmap, legend and caption as HTML that needs no script."""
    scale = scales_for(scores.settings.is_hosted)[0]  # the default one
    heatmap = "".join(
        _span(text, scale.shade_of(value), "not scored" if value is None else scale.spelled(value))
        for text, value in spans_of(scores, "token", scale)
    )
    boxes = "".join(_span(f" {label} ", shade, label) for shade, label in enumerate(scale.labels))
    legend = f"{scale.ends[0]} {boxes} {scale.ends[1]} ({scale.unit})"
    total = [] if scores.summary.bits is None else [f"{scores.summary.bits:,.3f} bits in all"]
    facts = [*total, context_caption(scores), *method_captions(scores), scores.error, *scores.notes]
    return _card(
        f'<div style="{TEXT_STYLE}">{heatmap}</div>'
        f'<div style="{CAPTION_STYLE}">{legend}</div>'
        f"{_caption(facts)}"
    )


def _result_table(result: Result) -> str:
    """Render a result as a table, over a caption with its method, error and notes."""
    default_unit = result.checked_unit(None)
    rows = list(result.own_cells(default_unit))
    text_results = result.text_results
    method_phrases = method_captions(text_results[0]) if text_results else []
    return _table(rows) + _card(_caption([*method_phrases, result.fault, *result.all_notes]))


def _table(rows: list[dict[str, Any]]) -> str:
    """Render at most `MAX_ROWS` of the rows as an HTML table, without its empty columns."""
    import pandas  # slow to import

    table = pandas.DataFrame(rows).dropna(axis="columns", how="all")
    is_long = len(table) > MAX_ROWS
    return table.to_html(
        index=False,
        border=0,
        classes=MATHJAX_IGNORE_CLASSES,
        max_rows=MAX_ROWS,
        show_dimensions=is_long,
        float_format="{:#.5g}".format,
    )


def _card(markup: str) -> str:
    return f'<div class="{MATHJAX_IGNORE_CLASSES}" style="{CARD_STYLE}">{markup}</div>'


def _caption(facts: Sequence[str | None]) -> str:
    text = " · ".join(filter(None, facts))
    return f'<div style="{CAPTION_STYLE}">{escape(visible(text))}</div>'


def _span(text: str, shade: int, title: str) -> str:
    style = f"background:{shade_colours()[shade]};padding-block:2px;border-radius:3px"
    return f'<span data-token title="{title}" style="{style}">{escape(visible(text))}</span>'
