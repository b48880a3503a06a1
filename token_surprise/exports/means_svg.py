"""Means with their error bars as SVG, which Plotly cannot write without a browser.

A panel is one plot. A place is a position on its x axis, such as a sentence's region, and its slot
is the width that it gets. A point's `y_error` is half the length of its error bar.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain

from components.plots.means import Panel, Point, panels_of
from components.plots.style import COLOURS
from inference.analyses.conditions import Conditions
from inference.analyses.suites import SuiteResult

# Lengths are in pixels.
MARGIN = 8
WIDTH = 728
LEFT, RIGHT, TOP, BOTTOM = 52, 704, 34, 234  # the edges of a panel's plot area
Y_TITLE_BASELINE = 12  # from the left edge, as the y axis's title is rotated
LINE_HEIGHT = 16
LETTER_WIDTH = 7  # on average
LEGEND_TOP = 302  # the baseline of its first line, under the x axis's labels
# A legend entry is a sample of the series' line or dot, and then the series' name.
SAMPLE_WIDTH, DOT_INDENT, NAME_INDENT, ENTRY_GAP = 26, 19, 32, 20
SAMPLE_ABOVE_BASELINE = 4  # to the middle of the legend's line or dot
DOT_RADIUS = 3
GAP_BETWEEN_LINES, GAP_BETWEEN_DOTS = 4, 24  # how far apart two series stand at one place
HEADING_COLUMNS, CAPTION_COLUMNS = 84, 110
MAX_TICK_STEPS = 5
MAX_EXPONENT = 308  # of a float, in base 10
DASHES = ("none", "7 3", "2 3", "9 3 2 3")
NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def draw_means(results: Sequence[SuiteResult | Conditions], has_caption: bool = True) -> str:
    """Draw the panels one under another. The text takes the colour of its surroundings."""
    groups = []
    height = 0
    for panel in chain.from_iterable(map(panels_of, results)):
        # A long heading's earlier lines stand above the panel, which moves down to make room.
        *earlier_lines, last_line = textwrap.wrap(panel.heading, HEADING_COLUMNS) or [""]
        for line in earlier_lines:
            groups.append(_group(height, [_heading(line)]))
            height += LINE_HEIGHT + 2
        parts, panel_height = _draw_panel(panel, has_caption)
        groups.append(_group(height, [_heading(last_line), *parts]))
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
        self.slot_width = (RIGHT - LEFT) / max(len(panel.x_labels), 1)
        self.x_of_place = {
            place: LEFT + self.slot_width * (index + 0.5)
            for index, place in enumerate(panel.x_labels)
        }
        self.ticks = _ticks(panel.points)

    def y_of(self, value: float) -> float:
        lowest, highest = self.ticks[0], self.ticks[-1]
        return BOTTOM - (BOTTOM - TOP) * (value - lowest) / (highest - lowest)


def _draw_panel(panel: Panel, has_caption: bool) -> tuple[list[str], int]:
    """Return the SVG elements under a panel's heading, and the panel's height."""
    axes = _Axes(panel)
    parts = [_y_axis_title(panel.unit), *_grid_lines(axes), *_x_axis_labels(panel, axes)]
    legend = _legend_positions(panel.series)
    for series in panel.series:
        parts += _draw_series(panel, axes, series, *legend[series])
    y = max((entry_y for _, entry_y in legend.values()), default=LEGEND_TOP)
    if has_caption:
        for line in textwrap.wrap(panel.caption, CAPTION_COLUMNS):
            y += LINE_HEIGHT + 2
            parts.append(_text(0, y, line, 'font-size="11"'))
    return parts, y + LINE_HEIGHT


def _legend_positions(all_series: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Return the x and y of each series' entry in the legend, which wraps at the right edge."""
    positions = {}
    x, y = LEFT, LEGEND_TOP
    for series in all_series:
        entry_width = NAME_INDENT + LETTER_WIDTH * len(series)
        if x > LEFT and x + entry_width > RIGHT:
            x, y = LEFT, y + LINE_HEIGHT
        positions[series] = (x, y)
        x += entry_width + ENTRY_GAP
    return positions


def _draw_series(
    panel: Panel, axes: _Axes, series: str, legend_x: int, legend_y: int
) -> Iterator[str]:
    """Yield a series' line, dots and error bars, and its entry in the legend."""
    index = panel.series.index(series)
    colour, dash = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
    shift = _sideways_shift(panel, axes, index)
    placed = [(axes.x_of_place[point.x] + shift, point) for point in panel.points_of(series)]

    yield f'<g fill="{colour}" stroke="{colour}">'
    if panel.has_lines:
        data_line = "M" + "L".join(f"{x:.1f} {axes.y_of(point.value):.1f}" for x, point in placed)
        legend_line = f"M{legend_x} {legend_y - SAMPLE_ABOVE_BASELINE}h{SAMPLE_WIDTH}"
        style = f'fill="none" stroke-width="2" stroke-dasharray="{dash}"'
        yield f'<path d="{data_line}{legend_line}" {style}/>'
    else:
        yield _legend_dot(legend_x, legend_y)
    for x, point in placed:
        yield from _error_bar_and_dot(panel, axes, x, point)
    yield "</g>"
    yield _text(legend_x + NAME_INDENT, legend_y, series)


def _sideways_shift(panel: Panel, axes: _Axes, series_index: int) -> float:
    """Return how far a series is moved along x, so that its error bars hide no other series'."""
    count = len(panel.series)
    usual_gap = GAP_BETWEEN_LINES if panel.has_lines else GAP_BETWEEN_DOTS
    gap = min(usual_gap, axes.slot_width / 3 / count)  # together, a third of the slot at most
    middle_index = (count - 1) / 2
    return (series_index - middle_index) * gap


def _legend_dot(legend_x: int, legend_y: int) -> str:
    """Return a legend entry's dot, as a square with fully rounded corners."""
    left = legend_x + DOT_INDENT
    top = legend_y - SAMPLE_ABOVE_BASELINE - DOT_RADIUS
    size = 2 * DOT_RADIUS
    return f'<rect x="{left}" y="{top}" width="{size}" height="{size}" rx="{DOT_RADIUS}"/>'


def _y_axis_title(title: str) -> str:
    # The rotation turns the coordinates too, so the distance down the page is given as -x.
    middle_y = (TOP + BOTTOM) / 2
    rotated = 'transform="rotate(-90)" text-anchor="middle"'
    return _text(-middle_y, Y_TITLE_BASELINE, title, rotated)


def _grid_lines(axes: _Axes) -> Iterator[str]:
    for tick in axes.ticks:
        y = axes.y_of(tick)
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity="0.15"/>'
        yield _text(LEFT - 8, y + 4, str(tick), 'text-anchor="end"')


def _x_axis_labels(panel: Panel, axes: _Axes) -> Iterator[str]:
    """Yield the x axis's labels, with each name wrapped to two lines at most.

    In a plot by region, the region's number stands above its name.
    """
    max_characters = max(int(axes.slot_width / LETTER_WIDTH), 2)
    is_by_region = panel.has_lines  # only a plot by region joins its points
    for place, name in panel.x_labels.items():
        lines = textwrap.wrap(name, max_characters, max_lines=2, placeholder="…")
        region_number = str(place)
        if is_by_region and name != region_number:  # do not repeat a name that is just the number
            lines.insert(0, region_number)
        for line_number, line in enumerate(lines, 1):
            y = BOTTOM + LINE_HEIGHT * line_number
            yield _text(axes.x_of_place[place], y, line, 'text-anchor="middle"')


def _ticks(points: Sequence[Point]) -> range:
    """Return whole-number ticks for the y axis, whose range covers 0, 1 and every error bar."""
    highest = max([1.0, *(point.value + point.y_error for point in points)])
    lowest = min([0.0, *(point.value - point.y_error for point in points)])
    # The step is the smallest of 1, 2, 5, 10, 20, … that spans the range in `MAX_TICK_STEPS`.
    round_steps = (digit * 10**n for n in range(MAX_EXPONENT + 1) for digit in (1, 2, 5))
    step = next(size for size in round_steps if MAX_TICK_STEPS * size >= highest - lowest)
    return range(step * math.floor(lowest / step), step * math.ceil(highest / step) + 1, step)


def _error_bar_and_dot(panel: Panel, axes: _Axes, x: float, point: Point) -> Iterator[str]:
    """Yield a mean's error bar, and its dot with a tooltip."""
    top = axes.y_of(point.value + point.y_error)
    bottom = axes.y_of(point.value - point.y_error)
    x_label = panel.x_labels[point.x]
    tooltip = _escaped(f"{point.series}, {x_label}: {point.value:.3f} {panel.unit}")
    yield f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}"/>'
    y = axes.y_of(point.value)
    yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{DOT_RADIUS}"><title>{tooltip}</title></circle>'


def _group(y: int, parts: Sequence[str]) -> str:
    return f'<g transform="translate({MARGIN} {y})">\n' + "\n".join(parts) + "\n</g>\n"


def _heading(line: str) -> str:
    return _text(0, 16, line, 'font-size="14" font-weight="600"')


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(NOT_XML.sub("\ufffd", text))
