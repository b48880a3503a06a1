"""Means with their error bars: a suite's by region, and an experiment's by group."""

import math
from itertools import cycle
from typing import NamedTuple

from components.plots.style import COLOURS, Figure, axis, figure, shorten_and_escape
from inference.analyses.conditions import Conditions, GroupMean
from inference.analyses.suites import SuiteResult
from inference.results.captions import settings_in_words

DASHES = ("solid", "dash", "dot", "dashdot")  # so that the lines differ in print too
INTERVALS_CAPTION = "Means over the items, with 95% intervals."
NO_INTERVALS_CAPTION = "Each mean is of one item, and so has no interval."


class Point(NamedTuple):
    """One mean. `x` is its position on the x axis, and `series` names its line."""

    series: str
    x: int
    value: float
    y_error: float  # half the length of its error bar


class Panel(NamedTuple):
    """One plot of means, from which the page's figure and the SVG file are both drawn."""

    title: str
    source: str
    heading: str  # for a file, which has no page around it
    caption: str
    unit: str
    x_labels: dict[int, str]  # the label for each position on the x axis
    points: list[Point]
    has_lines: bool = True

    @property
    def series(self) -> list[str]:
        """The names of the series, in the order of their first points."""
        return list(dict.fromkeys(point.series for point in self.points))

    def points_of(self, series: str) -> list[Point]:
        """Return a series' points, from left to right."""
        return sorted(point for point in self.points if point.series == series)


def panels_of(result: SuiteResult | Conditions) -> list[Panel]:
    """Return a result's panels: one for each model if its means are by region, or else one.

    A suite always gets one panel, and conditions without any means get none.
    """
    if isinstance(result, SuiteResult):
        return [_suite_panel(result)]
    if not result.means:
        return []
    if not any(mean.region for mean in result.means):
        return [_group_means_panel([*result.means], x_field="group", series_field="label")]
    model_labels = dict.fromkeys(mean.label for mean in result.means)
    by_model = ([mean for mean in result.means if mean.label == label] for label in model_labels)
    return [_group_means_panel(means, x_field="region", series_field="group") for means in by_model]


def _suite_panel(result: SuiteResult) -> Panel:
    """Return a panel with the regions along the x axis, and a line for each condition."""
    means = [mean for mean in result.means if math.isfinite(mean.bits)]
    x_labels = dict(sorted((mean.region_number, mean.region_name) for mean in means))
    points = [
        Point(
            series=mean.condition,
            x=mean.region_number,
            value=mean.bits,
            y_error=mean.standard_error,
        )
        for mean in means
    ]
    method = " · ".join([result.model, *settings_in_words(result.settings)])
    return Panel(
        title="Mean surprisal by region",
        source=f"{result.name} · {result.model}",
        heading=result.verdict,
        caption=f"Means over the items, with standard errors. {method}",
        unit="bits",
        x_labels=x_labels,
        points=points,
    )


def _group_means_panel(means: list[GroupMean], x_field: str, series_field: str) -> Panel:
    """Return a panel of means, arranged by two fields of `GroupMean`.

    Each value of `x_field` gets a tick on the x axis, and each of `series_field` gets a series.
    """

    def name(mean: GroupMean, field: str) -> str:
        value = getattr(mean, field)
        if value is None:
            return "all"
        return value or "(empty)"

    def point(mean: GroupMean) -> Point:
        # The mean of a single item has no `low` or `high`, and gets an error bar of length 0.
        half_interval = ((mean.high or 0) - (mean.low or 0)) / 2
        x = x_by_label[name(mean, x_field)]
        return Point(
            series=name(mean, series_field), x=x, value=mean.mean or 0, y_error=half_interval
        )

    x_labels = dict.fromkeys(name(mean, x_field) for mean in means)
    x_by_label = {label: x for x, label in enumerate(x_labels, 1)}
    measure = means[0].measure
    model_labels = ", ".join(dict.fromkeys(mean.label for mean in means))
    has_intervals = any(mean.low is not None for mean in means)
    interval_note = INTERVALS_CAPTION if has_intervals else NO_INTERVALS_CAPTION
    title = f"Mean {measure.replace('_', ' ')} by {x_field}"
    return Panel(
        title=title,
        source=model_labels,
        heading=f"{title}: {model_labels}",
        caption=" ".join([interval_note, *dict.fromkeys(f"{mean.method}." for mean in means)]),
        unit="bits" if measure == "surprisal" else measure.replace("_", " "),
        x_labels=dict(enumerate(x_labels, 1)),
        points=[point(mean) for mean in means],
        has_lines=x_field == "region",
    )


def draw(panel: Panel) -> Figure:
    """Draw a panel, with error bars, and a colour and a dash for each series."""
    lines = []
    for series, colour, dash in zip(panel.series, cycle(COLOURS), cycle(DASHES)):
        points = panel.points_of(series)
        lines.append(
            {
                "type": "scatter",
                "mode": "lines+markers" if panel.has_lines else "markers",
                "name": shorten_and_escape(series),
                "offsetgroup": shorten_and_escape(series),
                "x": [point.x for point in points],
                "y": [point.value for point in points],
                "error_y": {"array": [point.y_error for point in points], "thickness": 1},
                "line": {"color": colour, "dash": dash},
                "hovertemplate": f"%{{y:.3f}} {panel.unit}",
            }
        )
    # The share of each tick's width that stays empty. Points on lines stay closer to their tick.
    gap_between_ticks = 0.85 if panel.has_lines else 0.6
    return figure(
        panel.title,
        panel.source,
        lines,
        xaxis=axis(
            "",
            tickvals=[*panel.x_labels],
            ticktext=[shorten_and_escape(name, longest=14) for name in panel.x_labels.values()],
            range=[min(panel.x_labels, default=1) - 0.5, max(panel.x_labels, default=1) + 0.5],
            showgrid=False,
            ticklabeloverflow="allow",
        ),
        yaxis=axis(panel.unit, rangemode="tozero"),
        showlegend=True,
        scattermode="group",  # side by side, so that no series hides another
        scattergap=gap_between_ticks,
    )
