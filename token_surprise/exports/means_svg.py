"""Means with their error bars as SVG, which Plotly cannot write without a browser.

A panel is one plot. A place is a position on its x axis, such as a sentence's region, and its slot
is the width that it gets. A point's `reach` is half the length of its error bar.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, cycle

from components.plots.means import Panel, Point, panels_of
from components.plots.style import COLOURS
from inference.analyses.conditions import Conditions
from inference.analyses.suites import SuiteResult

# Lengths are in pixels.
MARGIN = 8
WIDTH = 728
LEFT, RIGHT, TOP, BOTTOM = 52, 704, 34, 234  # the edges of a panel's plot area
LINE_HEIGHT = 16
LETTER_WIDTH = 7  # on average
CAPTION_COLUMNS = 110
MAX_TICK_STEPS = 5
MAX_EXPONENT = 308  # of a float, in base 10
DASHES = ("none", "7 3", "2 3", "9 3 2 3")
NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def draw_means(results: Sequence[SuiteResult | Conditions], has_caption: bool = True) -> str:
    """Draw the panels one under another. The text takes the colour of its surroundings."""
    groups = []
    height = 0
    for panel in chain.from_iterable(map(panels_of, results)):
        parts, panel_height = _draw_panel(panel, has_caption)
        groups.append(
            f'<g transform="translate({MARGIN} {height})">\n' + "\n".join(parts) + "\n</g>\n"
        )
        height += panel_height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" role="img" '
        'fill="currentColor"><title>Means by condition</title>\n'
        f"{''.join(groups)}</svg>\n"
    )


class _Axes:
    """Maps a panel's places to x and its values to y, in pixels."""

    def __init__(self, panel: Panel) -> None:
        self.slot_width = (RIGHT - LEFT) / max(len(panel.places), 1)
        self.x_of_place = {
            place: LEFT + self.slot_width * (index + 0.5)
            for index, place in enumerate(panel.places)
        }
        self.ticks = _ticks(panel.points)

    def y_of(self, value: float) -> float:
        lowest, highest = self.ticks[0], self.ticks[-1]
        return BOTTOM - (BOTTOM - TOP) * (value - lowest) / (highest - lowest)


def _draw_panel(panel: Panel, has_caption: bool) -> tuple[list[str], int]:
    """Return a panel's SVG elements, and its height."""
    axes = _Axes(panel)
    parts = [
        _text(0, 16, panel.heading, 'font-size="14" font-weight="600"'),
        _text(-(TOP + BOTTOM) / 2, 12, panel.unit, 'transform="rotate(-90)" text-anchor="middle"'),
        *_grid_lines(axes),
        *_place_labels(panel, axes),
    ]
    legend_x, legend_y = LEFT, BOTTOM + 4 * LINE_HEIGHT + 4  # of the legend's next entry
    all_series = dict.fromkeys(point.series for point in panel.points)
    for index, (series, colour, dash) in enumerate(zip(all_series, cycle(COLOURS), cycle(DASHES))):
        name_width = LETTER_WIDTH * len(series)
        # Wrap the legend if this entry, a sample and a name, would pass the right edge.
        if legend_x > LEFT and legend_x + 40 + name_width > RIGHT:
            legend_x = LEFT
            legend_y += LINE_HEIGHT
        # The series stand a little apart, so that their error bars do not hide one another.
        gap = min(4 if panel.has_lines else 24, axes.slot_width / 3 / len(all_series))
        shift = (index - (len(all_series) - 1) / 2) * gap
        points = [point for point in sorted(panel.points) if point.series == series]
        placed = [(axes.x_of_place[point.place] + shift, point) for point in points]

        parts.append(f'<g fill="{colour}" stroke="{colour}">')
        if panel.has_lines:  # one path draws the series and its sample in the legend
            line = "L".join(f"{x:.1f} {axes.y_of(point.value):.1f}" for x, point in placed)
            parts.append(
                f'<path d="M{line}M{legend_x} {legend_y - 4}h26" fill="none" stroke-width="2" '
                f'stroke-dasharray="{dash}"/>'
            )
        else:
            parts.append(
                f'<rect x="{legend_x + 19}" y="{legend_y - 7}" width="6" height="6" rx="3"/>'
            )
        for x, point in placed:
            parts += _error_bar_and_dot(panel, axes, x, point)
        parts += ["</g>", _text(legend_x + 32, legend_y, series)]
        legend_x += 52 + name_width
    y = legend_y
    if has_caption:
        for line in textwrap.wrap(panel.caption, CAPTION_COLUMNS):
            y += LINE_HEIGHT + 2
            parts.append(_text(0, y, line, 'font-size="11"'))
    return parts, y + LINE_HEIGHT


def _grid_lines(axes: _Axes) -> Iterator[str]:
    for tick in axes.ticks:
        y = axes.y_of(tick)
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity="0.15"/>'
        yield _text(LEFT - 8, y + 4, str(tick), 'text-anchor="end"')


def _place_labels(panel: Panel, axes: _Axes) -> Iterator[str]:
    """Yield the x axis's labels: two lines of each name at most, under any region number."""
    columns = max(int(axes.slot_width / LETTER_WIDTH), 2)
    for place, name in panel.places.items():
        lines = textwrap.wrap(name, columns)[:2]
        # Only a plot by region has lines. A region's name may be just its number.
        if panel.has_lines and name != str(place):
            lines.insert(0, str(place))
        for number, line in enumerate(lines, 1):
            y = BOTTOM + LINE_HEIGHT * number
            yield _text(axes.x_of_place[place], y, line, 'text-anchor="middle"')


def _ticks(points: Sequence[Point]) -> range:
    """Return whole-number ticks for the y axis, whose range covers 0, 1 and every error bar."""
    highest = max([1.0, *(point.value + point.reach for point in points)])
    lowest = min([0.0, *(point.value - point.reach for point in points)])
    # The step is the smallest of 1, 2, 5, 10, 20, … that spans the range in `MAX_TICK_STEPS`.
    round_steps = (digit * 10**n for n in range(MAX_EXPONENT + 1) for digit in (1, 2, 5))
    step = next(size for size in round_steps if MAX_TICK_STEPS * size >= highest - lowest)
    return range(step * math.floor(lowest / step), step * math.ceil(highest / step) + 1, step)


def _error_bar_and_dot(panel: Panel, axes: _Axes, x: float, point: Point) -> Iterator[str]:
    top = axes.y_of(point.value + point.reach)
    bottom = axes.y_of(point.value - point.reach)
    title = _escaped(f"{point.series}, {panel.places[point.place]}: {point.value:.3f} {panel.unit}")
    yield f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}"/>'
    y = axes.y_of(point.value)
    yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"><title>{title}</title></circle>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(NOT_XML.sub("\ufffd", text))
