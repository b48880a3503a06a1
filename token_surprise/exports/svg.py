"""The heatmap as a figure for a paper.

It is set in a fixed-width font, so that the colours fit the letters whichever font the reader has.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from xml.sax.saxutils import escape

from wcwidth import wcwidth

from components.scales import SURPRISAL, Scale
from inference.analyses.comparing import Compared
from inference.results.captions import context_of, method_of, origin_of, place_of
from inference.results.scores import Scored, Scores
from token_surprise.exports.spans import Span, changed_spans, colour_of, spans_of, visible

COLUMNS = 72
FONT_SIZE, CELL, LINE, MARGIN = 15, 9, 26, 8
CAPTION_COLUMNS, CAPTION_LINE = 96, 15
FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
PIECE = re.compile(r"\n| +|[^ \n]{1,24}")


class Picture:
    def __init__(self, unit: str, scale: Scale = SURPRISAL) -> None:
        self._scale = scale
        self._unit = "word" if unit == "word" else "token"
        self._elements: list[str] = []
        self._methods: dict[str, None] = {}
        self._y = MARGIN

    def add(self, result: Scored) -> str:
        """Lay out a result, but write nothing yet, because an SVG file begins with its height."""
        for scores in result.sides:
            self._add_text(scores)
            self._methods[" · ".join(method_of(scores))] = None
        self._y += LINE // 3
        return ""

    def add_compared(self, result: Compared) -> str:
        if result.fault:
            self._add_spans([Span(result.text, None)], [f"{place_of(result.a)}: {result.fault}"])
        else:
            origins = [f"A: {origin_of(result.a)}", f"B: {origin_of(result.b)}"]
            self._add_spans(changed_spans(result, self._unit, self._scale.key), origins)
        return ""

    def _add_spans(self, spans: Iterable[Span], captions: Iterable[str]) -> None:
        for paragraph in _paragraphs(spans, self._scale):
            directions = map(_is_right_to_left, (span.text for span in paragraph))
            is_mirrored = next((each for each in directions if each is not None), False)
            for line in _wrapped(paragraph):
                self._add_line(line, is_mirrored)
        for caption in captions:
            self._add_caption(caption)

    def draw(self) -> str:
        self._add_legend()
        for method in self._methods:
            self._add_caption(method)
        title = f"{self._scale.name} of each {self._unit}"
        width, height = COLUMNS * CELL + 2 * MARGIN, self._y + MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="{FONT_SIZE}" '
            f'fill="#1c1917" role="img">\n<title>{title}</title>\n'
            f'<rect width="{width}" height="{height}" fill="#ffffff"/>\n'
            + "\n".join(self._elements)
            + "\n</svg>\n"
        )

    def _add_text(self, scores: Scores) -> None:
        captions = [f"Read {context}."] if (context := context_of(scores)) else []
        if scores.error:
            captions.append(f"Row {scores.row_number} is not scored. {scores.error}")
        self._add_spans(spans_of(scores, self._unit), captions)

    def _add_line(self, line: list[Span], is_mirrored: bool) -> None:
        x = MARGIN + (CELL * (COLUMNS - _width(line)) if is_mirrored else 0)
        letters = []
        for span in _as_seen(line, is_mirrored):
            width = CELL * _width([span])
            if span.bits is not None:
                self._add_box(x, width, LINE - 4, span.bits)
            if span.text.strip():
                letters.append(
                    f'<text x="{x + width / 2:g}" y="{self._y + 16}" text-anchor="middle">'
                    f"{escape(span.text)}</text>"
                )
            x += width
        self._elements += letters
        self._y += LINE

    def _add_box(self, x: float, width: float, height: float, bits: float) -> None:
        self._elements.append(
            f'<rect x="{x:g}" y="{self._y}" width="{width:g}" height="{height}" '
            f'fill="{colour_of(bits, self._scale)}" shape-rendering="crispEdges">'
            f"<title>{bits:.3f} {self._scale.unit}</title></rect>"
        )

    def _add_legend(self) -> None:
        scale = self._scale
        lowest = 0 if scale.steps[0] > 0 else 2 * scale.steps[0]
        for index, (step, label) in enumerate(
            zip((lowest, *scale.steps), scale.labels, strict=True)
        ):
            self._add_box(MARGIN + 32 * index, 32, 16, step)
            self._add_small(MARGIN + 32 * index + 16, label, "middle")
        name = scale.name[0].lower() + scale.name[1:] if scale.name[1].islower() else scale.name
        self._add_small(MARGIN + 32 * (index + 1) + 8, f"{scale.unit} of {name}, by {self._unit}")
        self._y += CAPTION_LINE + 6

    def _add_caption(self, text: str) -> None:
        for line in textwrap.wrap(visible(text), CAPTION_COLUMNS, break_on_hyphens=False):
            self._add_small(MARGIN, line)
            self._y += CAPTION_LINE

    def _add_small(self, x: float, text: str, anchor: str = "start") -> None:
        self._elements.append(
            f'<text x="{x:g}" y="{self._y + 12}" font-size="11" fill="#44403c" '
            f'text-anchor="{anchor}">{escape(text)}</text>'
        )


def _paragraphs(spans: Iterable[Span], scale: Scale) -> list[list[Span]]:
    paragraphs: list[list[Span]] = [[]]
    for text, bits in spans:
        for piece in PIECE.findall(visible(text).replace("\t", "    ")):
            current = paragraphs[-1]
            if piece == "\n":
                current += [Span("↵", bits)] if abs(scale.shade_of(bits)) >= 2 else []
                paragraphs.append([])
            elif current and unicodedata.category(piece[0])[0] == "M":
                # A mark cannot be drawn apart from its letter, so the two share a colour.
                current[-1] = Span(current[-1].text + piece, max(current[-1].bits or 0, bits or 0))
            else:
                current.append(Span(piece, bits))
    return paragraphs if paragraphs[-1] else paragraphs[:-1]


def _wrapped(paragraph: list[Span]) -> Iterator[list[Span]]:
    """Break a paragraph into lines, before a space where there is one."""
    line: list[Span] = []
    for span in paragraph:
        while line and _width([*line, span]) > COLUMNS:
            spaces = [n for n, each in enumerate([*line, span]) if n and each.text.isspace()]
            cut = spaces[-1] if spaces else len(line)
            yield line[:cut]
            line = line[cut:]
        line.append(span)
    yield line


def _as_seen(line: list[Span], is_mirrored: bool) -> list[Span]:
    """Order spans from left to right. Spaces and signs follow their neighbours' direction."""
    own = [_is_right_to_left(span.text) for span in line]

    def direction(index: int) -> bool:
        before = next((each for each in own[index::-1] if each is not None), is_mirrored)
        after = next((each for each in own[index:] if each is not None), is_mirrored)
        return before if before == after else is_mirrored

    runs = [
        [line[index] for index in indices][:: -1 if is_reversed else 1]
        for is_reversed, indices in groupby(range(len(line)), direction)
    ]
    return [span for run in runs[:: -1 if is_mirrored else 1] for span in run]


def _is_right_to_left(text: str) -> bool | None:
    kinds = map(unicodedata.bidirectional, text)
    return next((kind in ("R", "AL") for kind in kinds if kind in ("L", "EN", "R", "AL")), None)


def _width(spans: list[Span]) -> int:
    return sum(max(wcwidth(letter), 0) for span in spans for letter in span.text)
