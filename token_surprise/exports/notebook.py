"""The heatmap in a notebook. It has no script, so it also shows where scripts are not trusted."""

from html import escape

from components.assets import shade_colours
from components.scales import scales_for
from inference.results.captions import context_of, method_of
from inference.results.scores import Scored, Scores
from token_surprise.exports.spans import spans_of, visible

CARD = "background:#fff;color:#1c1917;padding:10px 14px;border-radius:8px;margin-block:4px"
TEXT = "white-space:break-spaces;unicode-bidi:plaintext;font-size:16px;line-height:1.8"
CAPTION = "color:#57534e;font-size:12px;margin-top:6px"
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # a notebook would read two dollar signs as a formula


def to_html(result: Scored) -> str:
    return "".join(map(_card, result.sides))


def _card(scores: Scores) -> str:
    scale = scales_for(scores.settings.is_hosted)[0]
    text = "".join(
        _span(text, scale.shade_of(value), "not scored" if value is None else scale.spelled(value))
        for text, value in spans_of(scores, "token", scale)
    )
    legend = "".join(_span(f" {each} ", shade, each) for shade, each in enumerate(scale.labels))
    total = [] if scores.summary.bits is None else [f"{scores.summary.bits:,.3f} bits in all"]
    facts = filter(
        None, [*total, context_of(scores), *method_of(scores), scores.error, *scores.notes]
    )
    return (
        f'<div class="{NO_MATHS}" style="{CARD}"><div style="{TEXT}">{text}</div>'
        f'<div style="{CAPTION}">{scale.ends[0]} {legend} {scale.ends[1]} ({scale.unit})<br>'
        f"{escape(visible(' · '.join(facts)))}</div></div>"
    )


def _span(text: str, shade: int, title: str) -> str:
    style = f"background:{shade_colours()[shade]};padding-block:2px;border-radius:3px"
    return f'<span data-token title="{title}" style="{style}">{escape(visible(text))}</span>'
