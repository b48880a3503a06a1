"""Means with their error bars: a suite's by region, and an experiment's by group."""

import math
from itertools import cycle
from typing import NamedTuple

from components.plots.style import COLOURS, Figure, axis, figure, plain
from inference.analyses.conditions import Conditions, GroupMean
from inference.analyses.suites import SuiteResult
from inference.results.captions import settings_in_words

DASHES = ("solid", "dash", "dot", "dashdot")  # so that the lines differ in print too
INTERVALS = "Means over the items, with 95% intervals."
ONE_ITEM = "Each mean is of one item, and so has no interval."


class Point(NamedTuple):
    series: str
    place: int
    value: float
    reach: float  # of its error bar, each way


class Panel(NamedTuple):
    """The page's figure and the SVG file are both drawn from this."""

    title: str
    source: str
    heading: str  # for a file, which has no page around it
    caption: str
    unit: str
    places: dict[int, str]  # their names
    points: list[Point]
    has_lines: bool = True


def panels_of(result: SuiteResult | Conditions) -> list[Panel]:
    if isinstance(result, SuiteResult):
        return [_of_suite(result)]
    if not any(each.region for each in result.means):
        return [_of_groups([*result.means], "group", "label")] if result.means else []
    labels = dict.fromkeys(each.label for each in result.means)
    by_model = ([each for each in result.means if each.label == label] for label in labels)
    return [_of_groups(means, "region", "group") for means in by_model]


def _of_suite(result: SuiteResult) -> Panel:
    means = [mean for mean in result.means if math.isfinite(mean.bits)]
    method = " · ".join([result.model, *settings_in_words(result.settings)])
    return Panel(
        title="Mean surprisal by region",
        source=f"{result.name} · {result.model}",
        heading=result.verdict,
        caption=f"Means over the items, with standard errors. {method}",
        unit="bits",
        places=dict(sorted((mean.region_number, mean.region_name) for mean in means)),
        points=[Point(m.condition, m.region_number, m.bits, m.standard_error) for m in means],
    )


def _of_groups(means: list[GroupMean], along: str, apart: str) -> Panel:
    def name(mean: GroupMean, field: str) -> str:
        return "all" if getattr(mean, field) is None else getattr(mean, field) or "(empty)"

    places = {each: n for n, each in enumerate(dict.fromkeys(name(m, along) for m in means), 1)}
    measure, source = means[0].measure, ", ".join(dict.fromkeys(each.label for each in means))
    about = ONE_ITEM if all(each.low is None for each in means) else INTERVALS
    title = f"Mean {measure.replace('_', ' ')} by {along}"
    return Panel(
        title=title,
        source=source,
        heading=f"{title}: {source}",
        caption=" ".join([about, *dict.fromkeys(f"{each.method}." for each in means)]),
        unit="bits" if measure == "surprisal" else measure.replace("_", " "),
        places={number: each for each, number in places.items()},
        points=[
            Point(
                name(m, apart),
                places[name(m, along)],
                m.mean or 0,
                ((m.high or 0) - (m.low or 0)) / 2,
            )
            for m in means
        ],
        has_lines=along == "region",
    )


def draw(panel: Panel) -> Figure:
    names, lines = dict.fromkeys(point.series for point in panel.points), []
    for series, colour, dash in zip(names, cycle(COLOURS), cycle(DASHES)):
        own = sorted(point for point in panel.points if point.series == series)
        lines.append(
            {
                "type": "scatter",
                "mode": "lines+markers" if panel.has_lines else "markers",
                "name": plain(series),
                "offsetgroup": plain(series),
                "x": [point.place for point in own],
                "y": [point.value for point in own],
                "error_y": {"array": [point.reach for point in own], "thickness": 1},
                "line": {"color": colour, "dash": dash},
                "hovertemplate": f"%{{y:.3f}} {panel.unit}",
            }
        )
    return figure(
        panel.title,
        panel.source,
        lines,
        xaxis=axis(
            "",
            tickvals=[*panel.places],
            ticktext=[plain(name, 14) for name in panel.places.values()],
            range=[min(panel.places, default=1) - 0.5, max(panel.places, default=1) + 0.5],
            showgrid=False,
            ticklabeloverflow="allow",
        ),
        yaxis=axis(panel.unit, rangemode="tozero"),
        showlegend=True,
        scattermode="group",  # side by side, so that no series hides another
        scattergap=0.85 if panel.has_lines else 0.6,
    )
