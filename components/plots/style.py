"""What all the figures share."""

from html import escape
from typing import Any

Figure = dict[str, Any]  # Plotly's `data` and `layout`

ORANGE, BLUE, INK, GRID = "#e0702b", "#3b82d6", "#57534e", "#e7e5e4"
# Okabe and Ito's colours, which colour-blind people can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
LONGEST_SUBTITLE = 60


def shorten_and_escape(text: str, longest: int = 40) -> str:
    """Shorten and escape a text for a figure.

    Plotly reads tags in any text, and a notebook reads two dollar signs as a formula.
    """
    short = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return escape(short.replace("\n", "↵"), quote=False).replace("$", "&#36;")


def axis(title: str, **more: Any) -> dict[str, Any]:
    named = {"text": title, "standoff": 6, "font": {"size": 12}}
    return {"title": named, "gridcolor": GRID, "zeroline": False, "automargin": True, **more}


def figure(title: str, source: str, traces: list[dict[str, Any]], **layout: Any) -> Figure:
    """Return a figure in our style.

    `source` names what made the numbers, so that a saved picture does too.
    """
    subtitle = {"text": shorten_and_escape(source, LONGEST_SUBTITLE), "font": {"size": 11}}
    heading = {"text": f"<b>{title}</b>", "font": {"size": 14}, "subtitle": subtitle}
    usual = {
        "title": {**heading, "x": 0, "xanchor": "left", "pad": {"l": 8}},
        "template": {},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": INK},
        "margin": {"l": 44, "r": 12, "t": 68, "b": 36},
        "paper_bgcolor": "white",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
    }
    return {"data": traces, "layout": usual | layout}


# A script fills this in, since it has the table's rows as they come.
HISTOGRAM = figure(
    "",
    "",
    [{"type": "histogram", "marker": {"color": colour}} for colour in (ORANGE, BLUE)],
    xaxis=axis("", showgrid=False),
    yaxis=axis("rows"),
    barmode="stack",
    colorway=COLOURS,
    bargap=0.08,
)
