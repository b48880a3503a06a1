"""The heatmap as a figure for a paper.

It is set in a fixed-width font, so that the colours fit the letters whichever font the reader has.
"""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from xml.sax.saxutils import escape

from wcwidth import iter_graphemes, wcswidth

from components.assets import shade_colours
from components.scales import SURPRISAL, TOKENS, Scale
from inference.analyses.comparison import Compared
from inference.analyses.next import Next
from inference.results.captions import context_of, method_of, origins_of, place_of
from inference.results.scores import Scored, Scores
from token_surprise.exports import bars
from token_surprise.exports.spans import Span, changed_spans, spans_of, visible

COLUMNS = 72
FONT_SIZE, CELL, LINE, MARGIN = 15, 9, 26, 8
CAPTION_COLUMNS, CAPTION_LINE = 96, 15
FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
BAR_LABEL, BAR_WIDTH, BAR_LINE = 18, 320, 20  # letters, pixels, pixels
BAR, FAINT = "#c2410c", "#e7e5e4"
LONGEST_PIECE = 24  # letters


class Picture:
    def __init__(
        self,
        unit: str,
        scale: Scale = SURPRISAL,
        names_models: bool = False,
        has_caption: bool = True,
    ) -> None:
        self._has_caption = has_caption
        self._scale, self._names_models = scale, names_models
        self._heading = ""
        self._unit = "word" if unit == "word" else "token"
        self._elements: list[str] = []
        self._methods: dict[str, None] = {}
        self._y = MARGIN
        self._last_text: str | None = None  # that was drawn as a heatmap
        self._has_colours = False

    def add(self, result: Scored | Next) -> str:
        """Lay out a result, but write nothing yet, because an SVG file begins with its height."""
        if isinstance(result, Next):
            self._add_guesses(result)
            return ""
        for scores in result.sides:
            self._add_heading(scores)
            self._add_text(scores)
            self._last_text = scores.text
            self._methods[" · ".join(method_of(scores))] = None
        self._y += LINE // 3
        return ""

    def add_compared(self, result: Compared) -> str:
        if result.fault:
            self._add_spans([Span(result.text, None)], [])
            self._add_caption(f"{place_of(result.a)}: {result.fault}")
        else:
            origins = origins_of(*result.sides)
            self._add_spans(changed_spans(result, self._unit, self._scale.key), origins)
        return ""

    def _add_guesses(self, found: Next) -> None:
        """Draw the bars under their text, with the model's own probabilities faintly behind."""
        if found.text != (self._last_text or "").removesuffix(" "):
            captions = [f"Read {context}."] if (context := context_of(found)) else []
            self._add_spans([Span(found.text, None)], captions)
        if found.error:
            self._add_caption(f"Row {found.row_number} has no guesses. {found.error}")
            return
        left = MARGIN + CELL * (BAR_LABEL + 1)
        for bar in bars.bars_of(found):
            label = bar.label if len(bar.label) <= BAR_LABEL else f"{bar.label[: BAR_LABEL - 1]}…"
            self._add_small(left - CELL, label, "end", FONT_SIZE - 2)
            for length, colour, inset in [(bar.probability, FAINT, 1), (bar.length, BAR, 4)]:
                self._elements.append(
                    f'<rect x="{left}" y="{self._y + inset}" width="{length * BAR_WIDTH:.2f}" '
                    f'height="{16 - 2 * inset}" fill="{colour}"/>'
                )
            self._add_small(MARGIN + CELL * COLUMNS, bar.figures, "end", FONT_SIZE - 2)
            self._y += BAR_LINE
        self._add_method(" ".join([bars.caption_of(found), *found.notes]))
        self._methods[" · ".join(method_of(found))] = None
        self._y += LINE // 3

    def _add_spans(self, spans: Iterable[Span], captions: Iterable[str]) -> None:
        for paragraph in _paragraphs(spans, self._scale):
            directions = map(_is_right_to_left, (span.text for span in paragraph))
            is_mirrored = next((each for each in directions if each is not None), False)
            for line in _wrapped(paragraph):
                self._add_line(line, is_mirrored)
        for caption in captions:
            self._add_method(caption)

    def _add_method(self, text: str) -> None:
        """A journal sets this in its own caption. Headings and errors are part of the figure."""
        if self._has_caption:
            self._add_caption(text)

    def draw(self) -> str:
        if self._has_colours:
            self._add_legend()
        for method in self._methods:
            self._add_method(method)
        title = f"{self._scale.name} of each {self._unit}"
        if self._scale is TOKENS or not self._has_colours:
            title = "A text's tokens" if self._has_colours else "What comes next"
        width, height = COLUMNS * CELL + 2 * MARGIN, self._y + MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="{FONT_SIZE}" '
            f'fill="#1c1917" role="img">\n<title>{title}</title>\n'
            f'<rect width="{width}" height="{height}" fill="#ffffff"/>\n'
            + "\n".join(self._elements)
            + "\n</svg>\n"
        )

    def _add_heading(self, scores: Scores) -> None:
        """Say what the texts below belong to, wherever that changes."""
        model = self._names_models and (scores.settings.label or scores.model)
        group = (scores.row or {}).get(scores.group_column or "")
        sentence = scores.item_text and f"in “{scores.item_text}”"
        heading = " · ".join(str(each) for each in (model, group, sentence) if each)
        if heading != self._heading:
            self._heading = heading
            self._add_caption(heading)

    def _add_text(self, scores: Scores) -> None:
        captions = [f"Read {context}."] if (context := context_of(scores)) else []
        self._add_spans(spans_of(scores, self._unit, self._scale), captions)
        if scores.error:
            self._add_caption(f"Row {scores.row_number} is not scored. {scores.error}")

    def _add_line(self, line: list[Span], is_mirrored: bool) -> None:
        x = MARGIN + (CELL * (COLUMNS - _width(line)) if is_mirrored else 0)
        letters = []
        # The letters of an Arabic word join only if they are drawn as one text.
        for is_word, run in groupby(_as_seen(line, is_mirrored), _is_in_joined_word):
            spans = list(run)
            for part in [spans] if is_word else [[span] for span in spans]:
                letters += _letters("".join(s.text for s in part[::-1]), x, self._y + 16, is_word)
                for span in part:
                    width = CELL * _width([span])
                    if span.value is not None:
                        self._has_colours = True
                        shade = self._scale.shade_of(span.value)
                        self._add_box(x, width, LINE - 4, shade, self._scale.spelled(span.value))
                    x += width
        self._elements += letters
        self._y += LINE

    def _add_box(self, x: float, width: float, height: float, shade: int, title: str) -> None:
        self._elements.append(
            f'<rect x="{x:g}" y="{self._y}" width="{width:g}" height="{height}" '
            f'fill="{shade_colours()[shade]}" shape-rendering="crispEdges">'
            f"<title>{title}</title></rect>"
        )

    def _add_legend(self) -> None:
        scale = self._scale
        if scale is TOKENS:
            self._add_caption(scale.help)
            return
        x, width = MARGIN, max(32, 8 * max(map(len, scale.labels)))
        for shade, label in zip(scale.shades, scale.labels, strict=True):
            self._add_box(x, width, 16, shade, label)
            self._add_small(x + width / 2, label, "middle")
            x += width
        name = scale.name[0].lower() + scale.name[1:] if scale.name[1].islower() else scale.name
        about = {"": name, "%": f"{name} in percent"}.get(scale.unit, f"{scale.unit} of {name}")
        self._add_small(x + 8, f"{about}, by {self._unit}")
        self._y += CAPTION_LINE + 6

    def _add_caption(self, text: str) -> None:
        for line in textwrap.wrap(visible(text), CAPTION_COLUMNS, break_on_hyphens=False):
            self._add_small(MARGIN, line)
            self._y += CAPTION_LINE

    def _add_small(self, x: float, text: str, anchor: str = "start", size: int = 11) -> None:
        self._elements.append(
            f'<text x="{x:g}" y="{self._y + 12}" font-size="{size}" fill="#44403c" '
            f'text-anchor="{anchor}">{escape(text)}</text>'
        )


def _letters(text: str, x: float, y: float, is_stretched: bool) -> list[str]:
    width = CELL * _width([Span(text, None)])
    fit = f' textLength="{width}" lengthAdjust="spacingAndGlyphs"' if is_stretched else ""
    drawn = f'<text x="{x + width / 2:g}" y="{y}" text-anchor="middle"{fit}>{escape(text)}</text>'
    return [drawn] if text.strip() else []


def _is_in_joined_word(span: Span) -> bool:
    return unicodedata.bidirectional(span.text[0]) == "AL"


def _pieces(spans: Iterable[Span], scale: Scale) -> Iterator[Span]:
    """Cut spans at spaces and line breaks, but never inside a letter with marks or an emoji.

    If several spans make up one of those, it gets the deepest of their colours.
    """
    shown = [Span(visible(text).replace("\t", "    "), value) for text, value in spans]
    owners = (index for index, span in enumerate(shown) for _ in span.text)

    def depth(index: int) -> int:
        return abs(scale.shade_of(shown[index].value))

    def piece_of(letter: str) -> tuple[int, bool, bool]:
        return max(islice(owners, len(letter)), key=depth), letter == " ", letter == "\n"

    letters = iter_graphemes("".join(span.text for span in shown))
    for (owner, _, is_break), run in groupby(letters, piece_of):
        while piece := "".join(islice(run, 1 if is_break else LONGEST_PIECE)):
            yield Span(piece, shown[owner].value)


def _paragraphs(spans: Iterable[Span], scale: Scale) -> list[list[Span]]:
    paragraphs: list[list[Span]] = [[]]
    for piece in _pieces(spans, scale):
        if piece.text == "\n":
            is_telling = abs(scale.shade_of(piece.value)) >= 2
            paragraphs[-1] += [Span("↵", piece.value)] if is_telling else []
            paragraphs.append([])
        else:
            paragraphs[-1].append(piece)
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
    return sum(max(wcswidth(span.text), 0) for span in spans)
