"""A suite's mean surprisal by region as SVG, which Plotly cannot write without a browser."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import cycle

from components.plots.style import COLOURS
from inference.analyses.suites import RegionMean, SuiteResult
from inference.results.captions import settings_in_words

WIDTH, LEFT, RIGHT, TOP, BOTTOM, LINE = 720, 52, 704, 34, 234, 16
DASHES = ("none", "7 3", "2 3", "9 3 2 3")
NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def draw_suites(results: Sequence[SuiteResult]) -> str:
    """Draw the suites one under another. The text takes the colour of its surroundings."""
    groups, height = [], 0
    for result in results:
        parts, own_height = _draw(result)
        groups.append(f'<g transform="translate(0 {height})">\n' + "\n".join(parts) + "\n</g>\n")
        height += own_height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" role="img" '
        'fill="currentColor"><title>Mean surprisal by region and condition</title>\n'
        f"{''.join(groups)}</svg>\n"
    )


def _draw(result: SuiteResult) -> tuple[list[str], int]:
    means = [mean for mean in result.means if math.isfinite(mean.bits)]
    names = dict(sorted((mean.region_number, mean.region_name) for mean in means))
    slot = (RIGHT - LEFT) / max(len(names), 1)
    xs = {number: LEFT + slot * (n + 0.5) for n, number in enumerate(names)}
    highest = max([1.0, *(mean.bits + mean.standard_error for mean in means)])
    step = next(
        size * 10**n for n in range(99) for size in (1, 2, 5) if size * 10**n * 5 >= highest
    )
    scale = (BOTTOM - TOP) / (top := step * math.ceil(highest / step))
    parts = [
        _text(0, 16, result.verdict, 'font-size="14" font-weight="600"'),
        _text(-(TOP + BOTTOM) / 2, 12, "bits", 'transform="rotate(-90)" text-anchor="middle"'),
    ]
    for tick in range(0, top + 1, step):
        y = BOTTOM - scale * tick
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity="0.15"/>')
        parts.append(_text(LEFT - 8, y + 4, str(tick), 'text-anchor="end"'))
    for number, name in names.items():
        for n, line in enumerate([str(number), *textwrap.wrap(name, max(int(slot / 7), 2))[:2]], 1):
            parts.append(_text(xs[number], BOTTOM + LINE * n, line, 'text-anchor="middle"'))
    x, y = LEFT, BOTTOM + 4 * LINE + 4
    conditions = dict.fromkeys(mean.condition for mean in means)
    for n, (condition, colour, dash) in enumerate(zip(conditions, cycle(COLOURS), cycle(DASHES))):
        if x > LEFT and x + 40 + 7 * len(condition) > RIGHT:
            x, y = LEFT, y + LINE
        shift = (n - (len(conditions) - 1) / 2) * min(4, slot / 3 / len(conditions))
        own = sorted((m for m in means if m.condition == condition), key=lambda m: m.region_number)
        points = [(xs[mean.region_number] + shift, mean) for mean in own]
        line = "L".join(f"{at:.1f} {BOTTOM - scale * mean.bits:.1f}" for at, mean in points)
        parts += [
            f'<g fill="{colour}" stroke="{colour}">',
            f'<path d="M{line}M{x} {y - 4}h26" fill="none" stroke-width="2" '
            f'stroke-dasharray="{dash}"/>',
            *(mark for at, mean in points for mark in _marks(at, mean, scale)),
            "</g>",
            _text(x + 32, y, condition),
        ]
        x += 52 + 7 * len(condition)
    method = " · ".join([result.model, *settings_in_words(result.settings)])
    for line in textwrap.wrap(f"Means over the items, with standard errors. {method}", 110):
        parts.append(_text(0, y := y + LINE + 2, line, 'font-size="11"'))
    return parts, y + LINE


def _marks(x: float, mean: RegionMean, scale: float) -> Iterator[str]:
    y, reach = BOTTOM - scale * mean.bits, scale * mean.standard_error
    about = _escaped(f"{mean.condition}, {mean.region_name}: {mean.bits:.3f} bits")
    yield f'<path d="M{x:.1f} {y - reach:.1f}v{2 * reach:.1f}"/>'
    yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"><title>{about}</title></circle>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape(NOT_XML.sub("\ufffd", text))
