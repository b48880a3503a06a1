"""Charts of a scored text. Colours suit both themes; `page.css` colours the lettering."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from components.scales import RANK_BAND_NAMES
from inference.results import Scores, Token

ACCENT = "#e0702b"
FAINT = "rgba(224, 112, 43, 0.4)"
GRID = "rgba(128, 128, 128, 0.18)"
BAND_COLOURS = ("#f6dcae", "#f5bd6b", "#ee9445", "#dc5a3a")
MOST_POINTS = 2000  # more marks than this make the page slow to scroll, and hide each other


def draw(scores: Scores) -> tuple[go.Figure, go.Figure, go.Figure]:
    numbered = [(n, token) for n, token in enumerate(scores.tokens, 1) if token.rank is not None]
    positions, tokens = [n for n, _ in numbered], [token for _, token in numbered]
    return along_text(positions, tokens), rank_bands(scores), against_entropy(tokens)


def along_text(positions: list[int], tokens: Sequence[Token]) -> go.Figure:
    bits = [token.surprisal for token in tokens]
    hover = {"customdata": _labels(tokens), "hovertemplate": "%{customdata} %{y:.1f} bits"}
    if len(tokens) <= 100:
        traces = [go.Bar(x=positions, y=bits, marker_color=ACCENT, name="", **hover)]
        return _figure("Surprisal along the text", "token", "bits", traces)
    width = len(tokens) // 25
    mean = np.convolve(np.array(bits, float), np.full(width, 1 / width), "valid").tolist()
    line: dict[str, Any] = {"mode": "lines", "name": ""}
    traces = [
        go.Scatter(x=positions, y=bits, line={"color": FAINT, "width": 0.7}, **line, **hover),
        go.Scatter(x=positions[width // 2 :], y=mean, line_color=ACCENT, hoverinfo="skip", **line),
    ]
    return _figure("Surprisal along the text", f"token (line: mean of {width})", "bits", traces)


def rank_bands(scores: Scores) -> go.Figure:
    counts = list(scores.summary.rank_buckets)
    bars = go.Bar(
        x=RANK_BAND_NAMES,
        y=counts,
        marker_color=BAND_COLOURS,
        texttemplate="%{y:,}",
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    return _figure("Rank bands", "place among the model's guesses", "tokens", [bars])


def against_entropy(tokens: Sequence[Token]) -> go.Figure:
    x_title = "entropy: how unsure the model was"
    if any(token.entropy is None for token in tokens):
        figure = _figure("Surprisal against entropy", x_title, "bits", [])
        why = {"text": "Not known: vLLM gives only<br>the likeliest tokens.", "showarrow": False}
        figure.add_annotation(xref="paper", yref="paper", x=0.5, y=0.5, **why)
        return figure.update_xaxes(visible=False).update_yaxes(visible=False)
    points = {"x": [token.entropy for token in tokens], "y": [token.surprisal for token in tokens]}
    hover = "entropy %{x}, surprisal %{y}"
    if len(tokens) <= MOST_POINTS:
        marks = go.Scatter(
            mode="markers",
            marker={"color": ACCENT, "opacity": 0.65, "size": 7 if len(tokens) < 200 else 4},
            customdata=_labels(tokens),
            hovertemplate="%{customdata}<br>" + hover.replace("}", ":.1f}"),
            name="",
            **points,
        )
    else:
        marks = go.Histogram2d(
            colorscale=[[0, "rgba(224,112,43,0)"], [0.001, "rgba(224,112,43,0.2)"], [1, ACCENT]],
            zmin=0,
            zmax=len(tokens) / 100,
            showscale=False,
            hovertemplate="%{z} tokens<br>" + hover,
            name="",
            **points,
        )
    return _figure("Surprisal against entropy", x_title, "bits", [marks])


def _labels(tokens: Sequence[Token]) -> list[str]:
    # Plotly reads tags in hover text.
    return [f"“{html.escape(token.text, quote=False)}”".replace("\n", "↵") for token in tokens]


def _figure(title: str, x_title: str, y_title: str, traces: list[Any]) -> go.Figure:
    axis = {"gridcolor": GRID, "zerolinecolor": GRID, "automargin": True}
    layout = {
        "template": "none",
        "title": {"text": title, "x": 0.04, "font": {"size": 14}},
        "xaxis": {"title": {"text": x_title, "standoff": 8}, **axis, "showgrid": False},
        "yaxis": {"title": {"text": y_title, "standoff": 4}, "rangemode": "tozero", **axis},
        "font": {"size": 11},
        "height": 270,
        "margin": {"l": 48, "r": 14, "t": 50, "b": 46},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hoverlabel": {"bgcolor": "#292524", "bordercolor": "#292524", "font_color": "#fafaf9"},
        "showlegend": False,
        "dragmode": False,  # a finger on a chart scrolls the page
    }
    return go.Figure(traces, layout)
