"""Figures of a scored text, and of two scorings of one.

A point's `customdata` is the position of its span, by which a script finds that in the heatmap.

A span is a token or a word, as `unit` says.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from components import assets
from components.plots.style import BLUE, INK, ORANGE, Figure, axis, figure, shorten_and_escape
from components.scales import CHANGE, KL, RANK
from components.spans import units_of
from inference.analyses.comparison import Compared
from inference.results.labels import ModelIdentity, labels_of
from inference.results.measures import rank_counts
from inference.results.scores import Scores

MAX_BARS = 120  # a longer text is drawn as a line
MAX_LABELS = 24
MAX_POINTS = 1500
MEAN_LINE_POINTS = 60
NO_ENTROPY = "Not known: the model's server<br>gives only the likeliest tokens."


class Point(NamedTuple):
    position: int
    text: str
    value: float
    entropy: float | None = None

    @property
    def x(self) -> int:
        """The point's place on the x axis, which counts from 1."""
        return self.position + 1


def surprisal(scores: Scores, unit: str) -> Figure:
    """Draw each span's surprisal along the text."""
    points = _points(scores, unit)
    title = "Surprisal along the text"
    # The x axis counts tokens even for words, since a word is placed at its first token.
    return _along(title, _source(scores), points, x_unit="token", y_unit="bits")


def ranks(scores: Scores, unit: str) -> Figure:
    """Draw how many tokens fall in each range of ranks. `unit` is ignored: words have no rank."""
    colours = [assets.shade_colours()[shade] for shade in RANK.shades]
    # The summary has no counts if any rank is unknown. The known ranks are then counted here.
    counts = scores.summary.rank_buckets or rank_counts(scores.tokens)
    bars = {
        "type": "bar",
        "x": RANK.labels,
        "y": counts,
        "marker": {"color": colours, "line": {"color": INK, "width": 0.5}},
        "texttemplate": "%{y:,}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "none",
    }
    unknown = scores.summary.scored_tokens - sum(counts)
    title = f"Rank bands ({unknown:,} not known)" if unknown else "Rank bands"
    x_axis = axis("place among the model's guesses", type="category", showgrid=False)
    return figure(title, _source(scores), [bars], xaxis=x_axis, yaxis=axis("tokens"))


def entropy(scores: Scores, unit: str) -> Figure:
    """Draw each span's surprisal against its entropy."""
    points = _points(scores, unit)
    known = [point for point in points if point.entropy is not None]
    if len(known) > MAX_POINTS:  # dots that would lie on one another are drawn once
        # Keep one dot in each cell of ¼ bit of entropy by ½ bit of surprisal.
        by_cell = {(int((point.entropy or 0) * 4), int(point.value * 2)): point for point in known}
        known = list(by_cell.values())
    dots = {
        **_trace(known, "bits"),
        "type": "scatter",
        "mode": "markers",
        "x": [round(point.entropy or 0, 6) for point in known],
        "marker": {"color": ORANGE, "opacity": 0.7, "size": 7 if len(known) < 200 else 4},
    }
    note = {"text": NO_ENTROPY, "showarrow": False, "xref": "paper", "yref": "paper"}
    return figure(
        "Surprisal against entropy",
        _source(scores),
        [dots],
        xaxis=axis("entropy: how unsure the model was", rangemode="tozero"),
        yaxis=axis("bits", rangemode="tozero"),
        annotations=[note] if points and not known else [],
    )


SCORE_PLOT_BY_KIND = {"surprisal": surprisal, "ranks": ranks, "entropy": entropy}


def difference(result: Compared, kind: str, unit: str = "token") -> Figure:
    """Draw a comparison along the text. `kind` is `kl` or `change`."""
    identities = [ModelIdentity.of(side) for side in result.text_results]
    labels = labels_of(identities)
    label_a, label_b = (
        labels[identity] + (" (hosted)" if side.settings.is_hosted else "")
        for identity, side in zip(identities, result.text_results, strict=True)
    )
    sides = f"A and B: {label_a}" if label_a == label_b else f"A: {label_a} · B: {label_b}"
    if kind == KL.key:
        scale = KL
        source = sides
    else:
        scale = CHANGE
        source = f"B minus A · {sides}"
    points = []
    for position, span in enumerate(result.changes(unit)):
        value = getattr(span, kind)
        if value is not None and math.isfinite(value):
            points.append(Point(position, span.text, value))
    return _along(f"{scale.name} along the text", source, points, x_unit=unit, y_unit=scale.unit)


def _along(title: str, source: str, points: Sequence[Point], x_unit: str, y_unit: str) -> Figure:
    """Draw values along a text: as bars, or as lines if there are too many."""
    if len(points) <= MAX_BARS:
        return _as_bars(title, source, points, y_unit)
    return _as_lines(title, source, points, x_unit, y_unit)


def _as_bars(title: str, source: str, points: Sequence[Point], y_unit: str) -> Figure:
    """Draw a bar for each span, and label at most `MAX_LABELS` of them."""
    bars_per_label = max(math.ceil(len(points) / MAX_LABELS), 1)
    labelled = points[::bars_per_label]
    ticks = {
        "tickvals": [point.x for point in labelled],
        "ticktext": [shorten_and_escape(point.text.strip(" "), longest=9) for point in labelled],
    }
    colours = [BLUE if point.value < 0 else ORANGE for point in points]
    bars = {**_trace(points, y_unit), "type": "bar", "marker": {"color": colours}}
    x_axis = axis("", tickangle=-55, showgrid=False, **ticks)
    y_axis = axis(y_unit, fixedrange=True)
    return figure(title, source, [bars], xaxis=x_axis, yaxis=y_axis, hovermode="x")


def _as_lines(title: str, source: str, points: Sequence[Point], x_unit: str, y_unit: str) -> Figure:
    """Draw a long text's values as two lines: their local peaks, and their local means."""
    return figure(
        title,
        source,
        [_peak_line(points, y_unit), _mean_line(points)],
        xaxis=axis(x_unit, showgrid=False),
        yaxis=axis(y_unit, rangemode="tozero", fixedrange=True),
        hovermode="x",
        showlegend=True,
    )


def _peak_line(points: Sequence[Point], y_unit: str) -> dict[str, Any]:
    """Cut the points into bins, and return a line through each bin's value furthest from 0."""
    bins = _bins(points, max_bins=MAX_POINTS)
    peaks = [max(bin_points, key=lambda point: abs(point.value)) for bin_points in bins]
    bin_size = len(bins[0])
    legend_label = "each" if bin_size == 1 else f"the highest of {bin_size}"
    return {
        "type": "scatter",
        "mode": "lines",
        **_trace(peaks, y_unit),
        "name": legend_label,
        "line": {"color": ORANGE, "width": 1},
        "opacity": 0.6,
    }


def _mean_line(points: Sequence[Point]) -> dict[str, Any]:
    """Cut the points into bins, and return a line through each bin's mean."""
    bins = _bins(points, max_bins=MEAN_LINE_POINTS)
    bin_size = len(bins[0])
    return {
        "type": "scatter",
        "mode": "lines",
        "name": f"the mean of {bin_size}",
        "x": [fmean(point.x for point in bin_points) for bin_points in bins],
        "y": [round(fmean(point.value for point in bin_points), 6) for bin_points in bins],
        "line": {"color": BLUE, "width": 3},
        "hoverinfo": "skip",
    }


def _bins(points: Sequence[Point], max_bins: int) -> list[Sequence[Point]]:
    """Cut the points, in order, into bins of equal size. The last bin may be smaller."""
    size = math.ceil(len(points) / max_bins)
    return [points[start : start + size] for start in range(0, len(points), size)]


def _trace(points: Sequence[Point], y_unit: str) -> dict[str, Any]:
    """Return a Plotly trace's coordinates and hover texts."""
    return {
        "x": [point.x for point in points],
        "y": [round(point.value, 6) for point in points],
        "customdata": [point.position for point in points],
        "hovertext": [shorten_and_escape(point.text) for point in points],
        "hovertemplate": f"%{{hovertext}}<br>%{{y:.3f}} {y_unit}<extra></extra>",
    }


def _points(scores: Scores, unit: str) -> list[Point]:
    """Return a point for each span that has a finite surprisal."""
    return [
        Point(span.position, span.text, span.surprisal, span.value("entropy"))
        for span in units_of(scores, unit)
        if span.surprisal is not None and math.isfinite(span.surprisal)
    ]


def _source(scores: Scores) -> str:
    """Return a figure's subtitle, which names the model."""
    return f"{scores.model}, after a context" if scores.context else scores.model
