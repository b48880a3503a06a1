"""The heatmap as a figure for a paper.

It is set in a fixed-width font, so that the colours fit the letters whichever font is installed.
"""

import textwrap
from collections.abc import Iterable
from xml.sax.saxutils import escape

from components.assets import shade_colours
from components.scales import SURPRISAL, TOKENS, Scale
from inference.analyses.comparison import Compared
from inference.analyses.next import Next
from inference.results.captions import (
    comparison_captions,
    context_caption,
    method_captions,
    place_of,
)
from inference.results.scores import Scored, Scores
from token_surprise.exports import bars, text_layout
from token_surprise.exports.spans import Span, changed_spans, spans_of, visible

FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
BAR_COLOUR = "#c2410c"
FAINT_BAR_COLOUR = "#e7e5e4"

# In letters.
COLUMNS = 72
CAPTION_COLUMNS = 96
BAR_LABEL_COLUMNS = 18

# In pixels.
FONT_SIZE = 15
CELL_WIDTH = 9  # of one letter
MARGIN = 8
LINE_HEIGHT = 26
BOX_HEIGHT = 22
TEXT_BASELINE = 16  # below the top of its line
LABEL_BASELINE = 12
GAP_AFTER_RESULT = 8
CAPTION_LINE_HEIGHT = 15
BAR_LINE_HEIGHT = 20
BAR_WIDTH = 320
FAINT_BAR_HEIGHT = 14
BAR_HEIGHT = 8
BAR_MIDDLE = 8  # below the top of its line
MIN_LEGEND_BOX_WIDTH = 32
LEGEND_LETTER_WIDTH = 8
LEGEND_BOX_HEIGHT = 16
LEGEND_LINE_HEIGHT = 21


class Picture:
    """A figure that is laid out from top to bottom, one result at a time, and then drawn."""

    def __init__(
        self,
        unit: str,
        scale: Scale = SURPRISAL,
        shows_model_names: bool = False,
        has_caption: bool = True,
    ) -> None:
        self._has_caption = has_caption
        self._scale = scale
        self._shows_model_names = shows_model_names
        self._heading = ""
        self._unit = "word" if unit == "word" else "token"
        self._elements: list[str] = []
        self._method_captions: list[str] = []  # how the results were scored
        self._y = MARGIN  # the top of the next line
        self._last_heatmap_text: str | None = None
        self._has_colours = False

    def add(self, result: Scored | Next) -> str:
        """Lay out a result, and return the empty text that a `Writer` writes for it.

        Nothing can be written before `draw`, because an SVG file begins with its height.
        """
        if isinstance(result, Next):
            self._add_guesses(result)
            return ""
        for scores in result.text_results:
            self._add_heading(scores)
            self._add_text(scores)
            self._last_heatmap_text = scores.text
            self._remember_method(scores)
        self._y += GAP_AFTER_RESULT
        return ""

    def add_compared(self, result: Compared) -> str:
        """Lay out a comparison. Return "", as nothing can be written before `draw`."""
        if result.fault:
            uncoloured_text = Span(result.text, value=None)
            self._add_spans([uncoloured_text], captions=[])
            self._add_caption(f"{place_of(result.a)}: {result.fault}")
        else:
            captions = comparison_captions(*result.text_results)
            self._add_spans(changed_spans(result, self._unit, self._scale.key), captions)
        return ""

    def _add_guesses(self, result: Next) -> None:
        """Draw a text, and under it a bar for each likely next token or word."""
        # The heatmap just above may show this text already, perhaps with a space at its end.
        is_drawn_above = result.text == (self._last_heatmap_text or "").removesuffix(" ")
        if not is_drawn_above:
            uncoloured_text = Span(result.text, value=None)
            self._add_spans([uncoloured_text], _context_captions(result))
        if result.error:
            self._add_caption(f"Row {result.row_number} has no guesses. {result.error}")
            return
        for bar in bars.bars_of(result):
            self._add_bar(bar)
        self._add_optional_caption(" ".join([bars.caption_of(result), *result.notes]))
        self._remember_method(result)
        self._y += GAP_AFTER_RESULT

    def _remember_method(self, result: Scores | Next) -> None:
        """Keep a result's method for the captions at the end, which list each method once."""
        caption = " · ".join(method_captions(result))
        if caption not in self._method_captions:
            self._method_captions.append(caption)

    def _add_bar(self, bar: bars.Bar) -> None:
        """Add one guess's label, bar and percentages."""
        left = MARGIN + CELL_WIDTH * (BAR_LABEL_COLUMNS + 1)
        label = bar.label
        if len(label) > BAR_LABEL_COLUMNS:
            label = f"{label[: BAR_LABEL_COLUMNS - 1]}…"
        self._add_label(left - CELL_WIDTH, label, "end", FONT_SIZE - 2)
        # The faint bar shows the model's own probability. The thin bar, drawn over it, shows the
        # probability after any sampling settings, such as temperature.
        faint_bar = (bar.probability, FAINT_BAR_COLOUR, FAINT_BAR_HEIGHT)
        thin_bar = (bar.final_probability, BAR_COLOUR, BAR_HEIGHT)
        for length, colour, height in (faint_bar, thin_bar):
            top = self._y + BAR_MIDDLE - height // 2
            self._elements.append(
                f'<rect x="{left}" y="{top}" width="{length * BAR_WIDTH:.2f}" '
                f'height="{height}" fill="{colour}"/>'
            )
        self._add_label(MARGIN + CELL_WIDTH * COLUMNS, bar.percentages, "end", FONT_SIZE - 2)
        self._y += BAR_LINE_HEIGHT

    def _add_spans(self, spans: Iterable[Span], captions: Iterable[str]) -> None:
        """Add spans as wrapped lines of a heatmap, and then the captions."""
        for paragraph in text_layout.paragraphs(spans, self._scale):
            is_rtl_paragraph = text_layout.starts_rtl(paragraph)
            for line in text_layout.wrapped(paragraph, COLUMNS):
                self._add_line(line, is_rtl_paragraph)
        for caption in captions:
            self._add_optional_caption(caption)

    def _add_optional_caption(self, text: str) -> None:
        """Add a caption on how the figure was made, unless captions are switched off.

        Users switch captions off when a journal typesets them. Headings and errors always stay.
        """
        if self._has_caption:
            self._add_caption(text)

    def draw(self) -> str:
        """Add the legend and the methods, and return the whole SVG file."""
        if self._has_colours:
            self._add_legend()
        for method in self._method_captions:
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
        model = (scores.settings.label or scores.model) if self._shows_model_names else None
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

    def _add_line(self, line: list[Span], is_rtl_paragraph: bool) -> None:
        """Add a line's boxes, and its letters over them. Right-to-left text is set flush right."""
        x = MARGIN
        if is_rtl_paragraph:
            x += CELL_WIDTH * (COLUMNS - text_layout.cell_count(line))
        text_elements = []  # added last, so that the boxes do not cover them
        left_to_right = text_layout.in_visual_order(line, is_rtl_paragraph)
        for spans in text_layout.group_arabic_words(left_to_right):
            text_elements += _text_elements(spans, x, self._y + TEXT_BASELINE)
            for span in spans:
                width = CELL_WIDTH * text_layout.cell_count([span])
                self._add_span_box(span, x, width)
                x += width
        self._elements += text_elements
        self._y += LINE_HEIGHT

    def _add_span_box(self, span: Span, x: float, width: float) -> None:
        """Add the coloured box behind a span, if the span has a value."""
        if span.value is None:
            return
        self._has_colours = True
        shade = self._scale.shade_of(span.value)
        self._add_box(x, width, BOX_HEIGHT, shade, self._scale.spelled(span.value))

    def _add_box(self, x: float, width: float, height: float, shade: int, title: str) -> None:
        self._elements.append(
            f'<rect x="{x:g}" y="{self._y}" width="{width:g}" height="{height}" '
            f'fill="{shade_colours()[shade]}" shape-rendering="crispEdges">'
            f"<title>{title}</title></rect>"
        )

    def _add_legend(self) -> None:
        scale = self._scale
        if scale is TOKENS:  # its colours only tell tokens apart, and stand for no values
            self._add_caption(scale.help)
            return
        x = MARGIN
        longest_label = max(map(len, scale.labels))
        width = max(MIN_LEGEND_BOX_WIDTH, LEGEND_LETTER_WIDTH * longest_label)
        for shade, label in zip(scale.shades, scale.labels, strict=True):
            self._add_box(x, width, LEGEND_BOX_HEIGHT, shade, label)
            self._add_label(x + width / 2, label, "middle")
            x += width
        self._add_label(x + LEGEND_LETTER_WIDTH, f"{_quantity_of(scale)}, by {self._unit}")
        self._y += LEGEND_LINE_HEIGHT

    def _add_caption(self, text: str) -> None:
        for line in textwrap.wrap(visible(text), CAPTION_COLUMNS, break_on_hyphens=False):
            self._add_label(MARGIN, line)
            self._y += CAPTION_LINE_HEIGHT

    def _add_label(self, x: float, text: str, anchor: str = "start", size: int = 11) -> None:
        self._elements.append(
            f'<text x="{x:g}" y="{self._y + LABEL_BASELINE}" font-size="{size}" fill="#44403c" '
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
    """Return a caption such as "Read after the context …", or none if there is no context."""
    context_phrase = context_caption(result)
    return [f"Read {context_phrase}."] if context_phrase else []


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


def _text_elements(spans: list[Span], x: float, y: float) -> list[str]:
    """Return an element that centres the spans' text in its cells, or none for blank text.

    `spans` is either a single span, or an Arabic word's spans from left to right.
    """
    in_typed_order = reversed(spans)  # Arabic runs from right to left
    text = "".join(span.text for span in in_typed_order)
    if not text.strip():
        return []
    width = CELL_WIDTH * text_layout.cell_count([Span(text, None)])
    is_stretched = text_layout.is_arabic(spans[0])
    fit = f' textLength="{width}" lengthAdjust="spacingAndGlyphs"' if is_stretched else ""
    return [f'<text x="{x + width / 2:g}" y="{y}" text-anchor="middle"{fit}>{escape(text)}</text>']
