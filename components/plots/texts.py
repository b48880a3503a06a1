"""Figures of a scored text, and of two readings of one.

A point's `customdata` is the position of its span, by which a script finds that in the heatmap.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from components import assets
from components.plots.style import BLUE, INK, ORANGE, Figure, axis, figure, plain
from components.scales import CHANGE, KL, RANK
from components.spans import units_of
from inference.analyses.comparison import Compared
from inference.results.labels import ModelIdentity, labels_of
from inference.results.measures import rank_counts
from inference.results.scores import Scores

MOST_BARS, MOST_LABELS, MOST_POINTS, MEAN_POINTS = 120, 24, 1500, 60
NO_ENTROPY = "Not known: the model's server<br>gives only the likeliest tokens."


class Point(NamedTuple):
    position: int
    text: str
    value: float
    entropy: float | None = None


def surprisal(scores: Scores, unit: str) -> Figure:
    return _along("Surprisal along the text", _source(scores), _points(scores, unit), "bits")


def ranks(scores: Scores, unit: str) -> Figure:
    """A rank is a token's, whatever the unit."""
    colours = [assets.shade_colours()[shade] for shade in RANK.shades]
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
    across = axis("place among the model's guesses", type="category", showgrid=False)
    return figure(title, _source(scores), [bars], xaxis=across, yaxis=axis("tokens"))


def entropy(scores: Scores, unit: str) -> Figure:
    points = _points(scores, unit)
    known = [point for point in points if point.entropy is not None]
    if len(known) > MOST_POINTS:  # dots that would lie on one another are drawn once
        known = [*{(int((p.entropy or 0) * 4), int(p.value * 2)): p for p in known}.values()]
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


OF_SCORES = {"surprisal": surprisal, "ranks": ranks, "entropy": entropy}


def difference(result: Compared, kind: str, unit: str = "token") -> Figure:
    """`kind` is `kl` or `change`."""
    scorers = [ModelIdentity.of(side) for side in result.sides]
    labels = labels_of(scorers)
    a, b = (
        labels[scorer] + (" (hosted)" if side.settings.is_hosted else "")
        for scorer, side in zip(scorers, result.sides, strict=True)
    )
    sides = f"A and B: {a}" if a == b else f"A: {a} · B: {b}"
    scale, source = (KL, sides) if kind == KL.key else (CHANGE, f"B minus A · {sides}")
    values = ((n, span.text, getattr(span, kind)) for n, span in enumerate(result.changes(unit)))
    points = [Point(*each) for each in values if each[2] is not None and math.isfinite(each[2])]
    return _along(f"{scale.name} along the text", source, points, scale.unit)


def _along(title: str, source: str, points: Sequence[Point], unit: str) -> Figure:
    """A short text gets a bar for each span. A long one gets a line through its peaks."""
    if len(points) <= MOST_BARS:
        named = points[:: math.ceil(len(points) / MOST_LABELS) or 1]
        ticks = {
            "tickvals": [point.position + 1 for point in named],
            "ticktext": [plain(point.text.strip(" "), 9) for point in named],
        }
        colours = [BLUE if point.value < 0 else ORANGE for point in points]
        bars = {**_trace(points, unit), "type": "bar", "marker": {"color": colours}}
        across = axis("", tickangle=-55, showgrid=False, **ticks)
        return figure(
            title, source, [bars], xaxis=across, yaxis=axis(unit, fixedrange=True), hovermode="x"
        )
    parts = _stretches(points, MOST_POINTS)
    peaks = [max(part, key=lambda point: abs(point.value)) for part in parts]
    name = "each" if len(parts[0]) == 1 else f"the highest of {len(parts[0])}"
    line = {"type": "scatter", "mode": "lines"}
    own = {**line, **_trace(peaks, unit), "name": name, "line": {"color": ORANGE, "width": 1}}
    parts = _stretches(points, MEAN_POINTS)
    mean = {
        **line,
        "name": f"the mean of {len(parts[0])}",
        "x": [fmean(point.position + 1 for point in part) for part in parts],
        "y": [round(fmean(point.value for point in part), 6) for part in parts],
        "line": {"color": BLUE, "width": 3},
        "hoverinfo": "skip",
    }
    return figure(
        title,
        source,
        [own | {"opacity": 0.6}, mean],
        xaxis=axis("token", showgrid=False),
        yaxis=axis(unit, rangemode="tozero", fixedrange=True),
        hovermode="x",
        showlegend=True,
    )


def _stretches(points: Sequence[Point], most: int) -> list[Sequence[Point]]:
    size = math.ceil(len(points) / most)
    return [points[start : start + size] for start in range(0, len(points), size)]


def _trace(points: Sequence[Point], unit: str) -> dict[str, Any]:
    return {
        "x": [point.position + 1 for point in points],
        "y": [round(point.value, 6) for point in points],
        "customdata": [point.position for point in points],
        "hovertext": [plain(point.text) for point in points],
        "hovertemplate": f"%{{hovertext}}<br>%{{y:.3f}} {unit}<extra></extra>",
    }


def _points(scores: Scores, unit: str) -> list[Point]:
    return [
        Point(each.position, each.text, each.surprisal, each.value("entropy"))
        for each in units_of(scores, unit)
        if each.surprisal is not None and math.isfinite(each.surprisal)
    ]


def _source(scores: Scores) -> str:
    return f"{scores.model}, after a context" if scores.context else scores.model
