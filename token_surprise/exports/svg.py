"""The heatmap as a figure for a paper.

It is set in a fixed-width font, so that the colours fit the letters whichever font is installed. A
cell is the width of one letter. A shade is the number of a colour on a scale, and is stronger the
further it is from 0. A mirrored line belongs to a right-to-left paragraph.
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

FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
BAR_COLOUR = "#c2410c"
FAINT_BAR_COLOUR = "#e7e5e4"
FAINTEST_MARKED_BREAK = 2  # a line break of this shade or a deeper one is shown as ↵

# In letters.
COLUMNS = 72
CAPTION_COLUMNS = 96
BAR_LABEL_COLUMNS = 18
LONGEST_PIECE = 24

# In pixels.
FONT_SIZE = 15
CELL_WIDTH = 9
MARGIN = 8
LINE_HEIGHT = 26
CAPTION_LINE_HEIGHT = 15
BAR_LINE_HEIGHT = 20
BAR_WIDTH = 320
MIN_LEGEND_BOX_WIDTH = 32
LEGEND_LETTER_WIDTH = 8


class Picture:
    """A figure that is laid out from top to bottom, one result at a time, and then drawn."""

    def __init__(
        self,
        unit: str,
        scale: Scale = SURPRISAL,
        names_models: bool = False,
        has_caption: bool = True,
    ) -> None:
        self._has_caption = has_caption
        self._scale = scale
        self._names_models = names_models
        self._heading = ""
        self._unit = "word" if unit == "word" else "token"
        self._elements: list[str] = []
        self._methods: dict[str, None] = {}  # an ordered set
        self._y = MARGIN  # the top of the next line
        self._last_text: str | None = None  # that was drawn as a heatmap
        self._has_colours = False

    def add(self, result: Scored | Next) -> str:
        """Lay out a result, and return the empty text that a `Writer` writes for it.

        Nothing can be written before `draw`, because an SVG file begins with its height.
        """
        if isinstance(result, Next):
            self._add_guesses(result)
            return ""
        for scores in result.sides:
            self._add_heading(scores)
            self._add_text(scores)
            self._last_text = scores.text
            self._methods[" · ".join(method_of(scores))] = None
        self._y += LINE_HEIGHT // 3
        return ""

    def add_compared(self, result: Compared) -> str:
        """Lay out a comparison, and return an empty text as `add` does."""
        if result.fault:
            self._add_spans([Span(result.text, None)], [])
            self._add_caption(f"{place_of(result.a)}: {result.fault}")
        else:
            origins = origins_of(*result.sides)
            self._add_spans(changed_spans(result, self._unit, self._scale.key), origins)
        return ""

    def _add_guesses(self, result: Next) -> None:
        """Draw the bars under their text, with the model's own probabilities faintly behind."""
        # The heatmap just above may show this text already, perhaps with a space at its end.
        is_drawn_above = result.text == (self._last_text or "").removesuffix(" ")
        if not is_drawn_above:
            self._add_spans([Span(result.text, None)], _context_captions(result))
        if result.error:
            self._add_caption(f"Row {result.row_number} has no guesses. {result.error}")
            return
        for bar in bars.bars_of(result):
            self._add_bar(bar)
        self._add_optional_caption(" ".join([bars.caption_of(result), *result.notes]))
        self._methods[" · ".join(method_of(result))] = None
        self._y += LINE_HEIGHT // 3

    def _add_bar(self, bar: bars.Bar) -> None:
        """Add one guess's label, bar and figures."""
        left = MARGIN + CELL_WIDTH * (BAR_LABEL_COLUMNS + 1)
        label = bar.label
        if len(label) > BAR_LABEL_COLUMNS:
            label = f"{label[: BAR_LABEL_COLUMNS - 1]}…"
        self._add_label(left - CELL_WIDTH, label, "end", FONT_SIZE - 2)
        # A thin bar after any sampling settings lies on a faint one for the model's probability.
        layers = [(bar.probability, FAINT_BAR_COLOUR, 1), (bar.length, BAR_COLOUR, 4)]
        for length, colour, inset in layers:
            self._elements.append(
                f'<rect x="{left}" y="{self._y + inset}" width="{length * BAR_WIDTH:.2f}" '
                f'height="{16 - 2 * inset}" fill="{colour}"/>'
            )
        self._add_label(MARGIN + CELL_WIDTH * COLUMNS, bar.figures, "end", FONT_SIZE - 2)
        self._y += BAR_LINE_HEIGHT

    def _add_spans(self, spans: Iterable[Span], captions: Iterable[str]) -> None:
        """Add spans as wrapped lines of a heatmap, and then the captions."""
        for paragraph in _paragraphs(spans, self._scale):
            directions = map(_is_right_to_left, (span.text for span in paragraph))
            is_mirrored = _first_direction(directions, default=False)
            for line in _wrapped(paragraph):
                self._add_line(line, is_mirrored)
        for caption in captions:
            self._add_optional_caption(caption)

    def _add_optional_caption(self, text: str) -> None:
        """Add a caption on how the figure was made, unless captions are switched off.

        They can be, because a journal typesets its own. Headings and errors are always drawn.
        """
        if self._has_caption:
            self._add_caption(text)

    def draw(self) -> str:
        """Add the legend and the methods, and return the whole SVG file."""
        if self._has_colours:
            self._add_legend()
        for method in self._methods:
            self._add_optional_caption(method)
        if not self._has_colours:  # there is no heatmap, only bars
            title = "What comes next"
        elif self._scale is TOKENS:
            title = "A text's tokens"
        else:
            title = f"{self._scale.name} of each {self._unit}"
        width = COLUMNS * CELL_WIDTH + 2 * MARGIN
        height = self._y + MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="{FONT_SIZE}" '
            f'fill="#1c1917" role="img">\n<title>{title}</title>\n'
            f'<rect width="{width}" height="{height}" fill="#ffffff"/>\n'
            + "\n".join(self._elements)
            + "\n</svg>\n"
        )

    def _add_heading(self, scores: Scores) -> None:
        """Add a heading with the text's model, group and sentence, if it differs from the last."""
        model = (scores.settings.label or scores.model) if self._names_models else None
        group = _group_name(scores)
        sentence = f"in “{scores.item_text}”" if scores.item_text else None
        heading = " · ".join(filter(None, [model, group, sentence]))
        if heading != self._heading:
            self._heading = heading
            self._add_caption(heading)

    def _add_text(self, scores: Scores) -> None:
        self._add_spans(spans_of(scores, self._unit, self._scale), _context_captions(scores))
        if scores.error:
            self._add_caption(f"Row {scores.row_number} is not scored. {scores.error}")

    def _add_line(self, line: list[Span], is_mirrored: bool) -> None:
        """Add a line's boxes, and its letters over them. A mirrored line starts at the right."""
        x = MARGIN
        if is_mirrored:
            x += CELL_WIDTH * (COLUMNS - _width(line))
        letters = []
        for spans in _drawn_together(_in_visual_order(line, is_mirrored)):
            # Several spans are an Arabic word, whose text must go back into its typed order.
            text = "".join(span.text for span in reversed(spans))
            letters += _text_elements(text, x, self._y + 16, is_stretched=_is_arabic(spans[0]))
            for span in spans:
                width = CELL_WIDTH * _width([span])
                if span.value is not None:
                    self._has_colours = True
                    shade = self._scale.shade_of(span.value)
                    self._add_box(x, width, LINE_HEIGHT - 4, shade, self._scale.spelled(span.value))
                x += width
        self._elements += letters
        self._y += LINE_HEIGHT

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
        x = MARGIN
        longest_label = max(map(len, scale.labels))
        width = max(MIN_LEGEND_BOX_WIDTH, LEGEND_LETTER_WIDTH * longest_label)
        for shade, label in zip(scale.shades, scale.labels, strict=True):
            self._add_box(x, width, 16, shade, label)
            self._add_label(x + width / 2, label, "middle")
            x += width
        self._add_label(x + 8, f"{_quantity_of(scale)}, by {self._unit}")
        self._y += CAPTION_LINE_HEIGHT + 6

    def _add_caption(self, text: str) -> None:
        for line in textwrap.wrap(visible(text), CAPTION_COLUMNS, break_on_hyphens=False):
            self._add_label(MARGIN, line)
            self._y += CAPTION_LINE_HEIGHT

    def _add_label(self, x: float, text: str, anchor: str = "start", size: int = 11) -> None:
        self._elements.append(
            f'<text x="{x:g}" y="{self._y + 12}" font-size="{size}" fill="#44403c" '
            f'text-anchor="{anchor}">{escape(text)}</text>'
        )


def _group_name(scores: Scores) -> str | None:
    """Return the name of a row's group, or None if the rows are not grouped."""
    row = scores.row or {}
    if scores.group_column is None or scores.group_column not in row:
        return None
    cell = row[scores.group_column]
    return "(empty)" if cell in (None, "") else str(cell)


def _context_captions(result: Scores | Next) -> list[str]:
    context = context_of(result)
    return [f"Read {context}."] if context else []


def _quantity_of(scale: Scale) -> str:
    """Say what a scale measures, as in "bits of surprisal"."""
    name = scale.name
    if name[1].islower():  # an abbreviation such as KL keeps its capitals
        name = name[0].lower() + name[1:]
    if not scale.unit:
        return name
    if scale.unit == "%":
        return f"{name} in percent"
    return f"{scale.unit} of {name}"


def _text_elements(text: str, x: float, y: float, is_stretched: bool) -> list[str]:
    """Return an element that centres a text in its cells, or none for blank text."""
    if not text.strip():
        return []
    width = CELL_WIDTH * _width([Span(text, None)])
    fit = f' textLength="{width}" lengthAdjust="spacingAndGlyphs"' if is_stretched else ""
    return [f'<text x="{x + width / 2:g}" y="{y}" text-anchor="middle"{fit}>{escape(text)}</text>']


def _drawn_together(spans: list[Span]) -> Iterator[list[Span]]:
    """Yield each span alone, but an Arabic word whole: its letters join only within one text."""
    for is_arabic, neighbours in groupby(spans, _is_arabic):
        if is_arabic:
            yield list(neighbours)
        else:
            yield from ([span] for span in neighbours)


def _is_arabic(span: Span) -> bool:
    return unicodedata.bidirectional(span.text[0]) == "AL"


def _pieces(spans: Iterable[Span], scale: Scale) -> Iterator[Span]:
    """Cut spans into pieces that can be wrapped: at spaces, line breaks and `LONGEST_PIECE`.

    A grapheme, such as an emoji or a letter with its marks, is never cut. If several spans share
    one, it gets the value of the span with the strongest shade.
    """
    shown = [Span(visible(text).replace("\t", "    "), value) for text, value in spans]
    span_of_each_character = (index for index, span in enumerate(shown) for _ in span.text)

    def shade_strength(index: int) -> int:
        return abs(scale.shade_of(shown[index].value))

    def piece_key(grapheme: str) -> tuple[int, bool, bool]:
        """Return the key that groups graphemes into pieces: (span, is a space, is a break).

        It consumes `span_of_each_character`, so call it once for each grapheme, in order.
        """
        strongest_span = max(islice(span_of_each_character, len(grapheme)), key=shade_strength)
        return strongest_span, grapheme == " ", grapheme == "\n"

    graphemes = iter_graphemes("".join(span.text for span in shown))
    for (index, _, is_break), neighbours in groupby(graphemes, piece_key):
        max_graphemes = 1 if is_break else LONGEST_PIECE
        while piece := "".join(islice(neighbours, max_graphemes)):
            yield Span(piece, shown[index].value)


def _paragraphs(spans: Iterable[Span], scale: Scale) -> list[list[Span]]:
    """Split spans into paragraphs of pieces.

    A line break is kept, as ↵, if its shade is `FAINTEST_MARKED_BREAK` or deeper.
    """
    paragraphs: list[list[Span]] = [[]]
    for piece in _pieces(spans, scale):
        if piece.text == "\n":
            if abs(scale.shade_of(piece.value)) >= FAINTEST_MARKED_BREAK:
                paragraphs[-1].append(Span("↵", piece.value))
            paragraphs.append([])
        else:
            paragraphs[-1].append(piece)
    if not paragraphs[-1]:  # a final line break starts no paragraph
        paragraphs.pop()
    return paragraphs


def _wrapped(paragraph: list[Span]) -> Iterator[list[Span]]:
    """Break a paragraph into lines of `COLUMNS` cells, before a space where there is one."""
    line: list[Span] = []
    for span in paragraph:
        while line and _width([*line, span]) > COLUMNS:
            # A cut before the first piece would shorten nothing.
            spaces = [i for i, piece in enumerate([*line, span]) if i > 0 and piece.text.isspace()]
            cut = spaces[-1] if spaces else len(line)
            yield line[:cut]
            line = line[cut:]
        line.append(span)
    yield line


def _in_visual_order(line: list[Span], is_mirrored: bool) -> list[Span]:
    """Reorder a line's spans as they are drawn, from left to right.

    This is a simple form of Unicode's bidirectional algorithm. A space or a sign takes the
    direction of its neighbours if they agree, and else that of the paragraph.
    """
    directions = [_is_right_to_left(span.text) for span in line]

    def runs_right_to_left(index: int) -> bool:
        # Both searches start at the span itself, so one with letters keeps its own direction.
        before = _first_direction(directions[index::-1], default=is_mirrored)
        after = _first_direction(directions[index:], default=is_mirrored)
        return before if before == after else is_mirrored

    stretches = []
    for is_reversed, indices in groupby(range(len(line)), runs_right_to_left):
        stretch = [line[index] for index in indices]
        stretches.append(stretch[::-1] if is_reversed else stretch)
    if is_mirrored:
        stretches.reverse()
    return [span for stretch in stretches for span in stretch]


def _first_direction(directions: Iterable[bool | None], default: bool) -> bool:
    """Return the first direction that is known, where True is right-to-left."""
    return next((direction for direction in directions if direction is not None), default)


def _is_right_to_left(text: str) -> bool | None:
    """Tell whether a text's first letter or digit is right-to-left. None means it has neither."""
    for bidi_class in map(unicodedata.bidirectional, text):
        if bidi_class in ("R", "AL"):  # as in Hebrew, and in Arabic
            return True
        if bidi_class in ("L", "EN", "AN"):  # a left-to-right letter, a European or an Arabic digit
            return False
    return None


def _width(spans: list[Span]) -> int:
    """Count the cells that spans take. A wide letter takes two."""
    return sum(max(wcswidth(span.text), 0) for span in spans)
