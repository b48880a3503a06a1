"""Means with their error bars as SVG, which Plotly cannot write without a browser."""

import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import cycle

from components.plots.means import Panel, Point, panels_of
from components.plots.style import COLOURS
from inference.analyses.conditions import Conditions
from inference.analyses.suites import SuiteResult

MARGIN = 8
WIDTH, LEFT, RIGHT, TOP, BOTTOM, LINE = 728, 52, 704, 34, 234, 16
DASHES = ("none", "7 3", "2 3", "9 3 2 3")
NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def draw_means(results: Sequence[SuiteResult | Conditions], has_caption: bool = True) -> str:
    """Draw the panels one under another. The text takes the colour of its surroundings."""
    groups, height = [], 0
    for panel in (each for result in results for each in panels_of(result)):
        parts, own_height = _draw(panel, has_caption)
        groups.append(
            f'<g transform="translate({MARGIN} {height})">\n' + "\n".join(parts) + "\n</g>\n"
        )
        height += own_height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" role="img" '
        'fill="currentColor"><title>Means by condition</title>\n'
        f"{''.join(groups)}</svg>\n"
    )


def _draw(panel: Panel, has_caption: bool) -> tuple[list[str], int]:
    slot = (RIGHT - LEFT) / max(len(panel.places), 1)
    xs = {number: LEFT + slot * (n + 0.5) for n, number in enumerate(panel.places)}
    ticks = _ticks(panel.points)

    def height(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0])

    parts = [
        _text(0, 16, panel.heading, 'font-size="14" font-weight="600"'),
        _text(-(TOP + BOTTOM) / 2, 12, panel.unit, 'transform="rotate(-90)" text-anchor="middle"'),
    ]
    for tick in ticks:
        y = height(tick)
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity="0.15"/>')
        parts.append(_text(LEFT - 8, y + 4, str(tick), 'text-anchor="end"'))
    for number, name in panel.places.items():
        numbered = [str(number)] if panel.has_lines and name != str(number) else []
        for n, line in enumerate([*numbered, *textwrap.wrap(name, max(int(slot / 7), 2))[:2]], 1):
            parts.append(_text(xs[number], BOTTOM + LINE * n, line, 'text-anchor="middle"'))
    x, y = LEFT, BOTTOM + 4 * LINE + 4
    names = dict.fromkeys(point.series for point in panel.points)
    for n, (series, colour, dash) in enumerate(zip(names, cycle(COLOURS), cycle(DASHES))):
        if x > LEFT and x + 40 + 7 * len(series) > RIGHT:
            x, y = LEFT, y + LINE
        shift = (n - (len(names) - 1) / 2) * min(
            4 if panel.has_lines else 24, slot / 3 / len(names)
        )
        own = [
            (xs[each.place] + shift, each) for each in sorted(panel.points) if each.series == series
        ]
        line = "M" + "L".join(f"{at:.1f} {height(point.value):.1f}" for at, point in own)
        stroke = f'<path d="{line}M{x} {y - 4}h26" fill="none" stroke-width="2" '
        stroke += f'stroke-dasharray="{dash}"/>'
        dot = f'<rect x="{x + 19}" y="{y - 7}" width="6" height="6" rx="3"/>'
        parts += [
            f'<g fill="{colour}" stroke="{colour}">',
            stroke if panel.has_lines else dot,
            *(mark for at, point in own for mark in _marks(panel, at, point, height)),
            "</g>",
            _text(x + 32, y, series),
        ]
        x += 52 + 7 * len(series)
    for line in textwrap.wrap(panel.caption, 110) if has_caption else ():
        parts.append(_text(0, y := y + LINE + 2, line, 'font-size="11"'))
    return parts, y + LINE


def _ticks(points: Sequence[Point]) -> range:
    highest = max([1.0, *(point.value + point.reach for point in points)])
    lowest = min([0.0, *(point.value - point.reach for point in points)])
    steps = (size * 10**n for n in range(309) for size in (1, 2, 5))
    step = next(each for each in steps if 5 * each >= highest - lowest)
    return range(step * math.floor(lowest / step), step * math.ceil(highest / step) + 1, step)


def _marks(panel: Panel, x: float, point: Point, height: Callable[[float], float]) -> Iterator[str]:
    top, bottom = height(point.value + point.reach), height(point.value - point.reach)
    about = _escaped(f"{point.series}, {panel.places[point.place]}: {point.value:.3f} {panel.unit}")
    yield f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}"/>'
    y = height(point.value)
    yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"><title>{about}</title></circle>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(NOT_XML.sub("\ufffd", text))
