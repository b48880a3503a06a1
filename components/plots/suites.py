"""A suite's mean surprisal by region, with a line for each condition."""

import math
from itertools import cycle

from components.plots.style import COLOURS, Figure, axis, figure, plain
from inference.analyses.suites import SuiteResult

DASHES = ("solid", "dash", "dot", "dashdot")  # so that the lines differ in print too


def regions(result: SuiteResult) -> Figure:
    finite = (mean for mean in result.means if math.isfinite(mean.bits))
    means = sorted(finite, key=lambda mean: mean.region_number)
    names = {mean.region_number: plain(mean.region_name, 14) for mean in means}
    conditions, lines = dict.fromkeys(mean.condition for mean in result.means), []
    for condition, colour, dash in zip(conditions, cycle(COLOURS), cycle(DASHES)):
        own = [mean for mean in means if mean.condition == condition]
        lines.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": plain(condition),
                "offsetgroup": plain(condition),
                "x": [mean.region_number for mean in own],
                "y": [mean.bits for mean in own],
                "error_y": {"array": [mean.standard_error for mean in own], "thickness": 1},
                "line": {"color": colour, "dash": dash},
                "hovertemplate": "%{y:.3f} bits",
            }
        )
    return figure(
        "Mean surprisal by region",
        f"{result.name} · {result.model}",
        lines,
        xaxis=axis(
            "",
            tickvals=[*names],
            ticktext=[*names.values()],
            showgrid=False,
            ticklabeloverflow="allow",
        ),
        yaxis=axis("bits ± s.e.", rangemode="tozero"),
        showlegend=True,
        scattermode="group",  # side by side, so that no condition hides another
        scattergap=0.85,
    )
