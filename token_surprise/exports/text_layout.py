"""Lays out a heatmap's spans in lines of a fixed-width font, as a browser would do for the page.

A cell is the width of one letter. A shade is the number of a colour on a scale, and is stronger the
further it is from 0. RTL is right-to-left, as Hebrew and Arabic are written.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from wcwidth import iter_graphemes, wcswidth

from components.scales import Scale
from token_surprise.exports.spans import Span, visible

MAX_PIECE_GRAPHEMES = 24  # a longer run without a space is cut, so that it can be wrapped
FAINTEST_MARKED_BREAK = 2  # a line break of this shade or a stronger one is shown as ↵


def cell_count(spans: Iterable[Span]) -> int:
    """Count the cells that spans take. A wide letter takes two."""
    return sum(max(wcswidth(span.text), 0) for span in spans)


def paragraphs(spans: Iterable[Span], scale: Scale) -> list[list[Span]]:
    """Split spans at their line breaks. A surprising line break stays visible, as ↵."""
    found: list[list[Span]] = [[]]
    for piece in _wrappable_pieces(spans, scale):
        if piece.text == "\n":
            if abs(scale.shade_of(piece.value)) >= FAINTEST_MARKED_BREAK:
                found[-1].append(Span("↵", piece.value))
            found.append([])
        else:
            found[-1].append(piece)
    if not found[-1]:  # a final line break starts no paragraph
        found.pop()
    return found


def _wrappable_pieces(spans: Iterable[Span], scale: Scale) -> Iterator[Span]:
    """Cut spans at their spaces and line breaks, and after `MAX_PIECE_GRAPHEMES`."""
    shown = [Span(visible(text).replace("\t", "    "), value) for text, value in spans]
    for span in _with_whole_graphemes(shown, scale):
        for kind, graphemes in groupby(iter_graphemes(span.text), _kind_of):
            max_graphemes = 1 if kind == "line break" else MAX_PIECE_GRAPHEMES
            while piece := "".join(islice(graphemes, max_graphemes)):
                yield Span(piece, span.value)


def _kind_of(grapheme: str) -> str:
    return {" ": "space", "\n": "line break"}.get(grapheme, "other")


def _with_whole_graphemes(spans: list[Span], scale: Scale) -> list[Span]:
    """Move the spans' edges so that none cuts a grapheme, such as an emoji or an accented letter.

    A grapheme that several spans share goes to the one with the strongest shade.
    """
    span_index_by_character = [index for index, span in enumerate(spans) for _ in span.text]
    strengths = [abs(scale.shade_of(span.value)) for span in spans]
    new_texts = [""] * len(spans)
    start = 0
    for grapheme in iter_graphemes("".join(span.text for span in spans)):
        sharing = span_index_by_character[start : start + len(grapheme)]
        strongest = max(sharing, key=lambda index: strengths[index])
        new_texts[strongest] += grapheme
        start += len(grapheme)
    return [Span(text, span.value) for text, span in zip(new_texts, spans, strict=True)]


def wrapped(paragraph: list[Span], columns: int) -> Iterator[list[Span]]:
    """Break a paragraph into lines that are at most `columns` wide, before a space if possible."""
    line: list[Span] = []
    for span in paragraph:
        while line and cell_count([*line, span]) > columns:
            cut = _break_index([*line, span])
            yield line[:cut]
            line = line[cut:]
        line.append(span)
    yield line


def _break_index(overfull_line: list[Span]) -> int:
    """Return where to break a line: before its last space, or else before its last span."""
    last_index = len(overfull_line) - 1
    for index in range(last_index, 0, -1):  # not 0, as a break there would shorten nothing
        if overfull_line[index].text.isspace():
            return index
    return last_index


def starts_rtl(spans: Iterable[Span], default: bool = False) -> bool:
    """Tell whether the first span with a letter or digit is RTL. With none, return `default`."""
    for span in spans:
        for bidi_class in map(unicodedata.bidirectional, span.text):
            if bidi_class in ("R", "AL"):  # a Hebrew or an Arabic letter
                return True
            if bidi_class in ("L", "EN", "AN"):  # another letter, a European or an Arabic digit
                return False
    return default


def in_visual_order(line: list[Span], is_rtl_paragraph: bool) -> list[Span]:
    """Reorder a line's spans as they are drawn, from left to right.

    This is a simple form of Unicode's bidirectional algorithm.
    """

    def is_rtl(index: int) -> bool:
        """Tell a span's direction. A space or a sign follows its neighbours, if they agree."""
        # Both searches begin at the span itself, so a span with letters decides for itself.
        backwards = starts_rtl(reversed(line[: index + 1]), default=is_rtl_paragraph)
        forwards = starts_rtl(line[index:], default=is_rtl_paragraph)
        return backwards if backwards == forwards else is_rtl_paragraph

    runs = []
    for is_rtl_run, indices in groupby(range(len(line)), is_rtl):
        run = [line[index] for index in indices]
        runs.append(run[::-1] if is_rtl_run else run)
    if is_rtl_paragraph:
        runs.reverse()
    return [span for run in runs for span in run]


def group_arabic_words(spans: list[Span]) -> Iterator[list[Span]]:
    """Group spans for drawing: all the spans of an Arabic word together, and any other span alone.

    Arabic letters connect only if they are drawn in the same SVG <text> element.
    """
    for is_arabic_word, neighbours in groupby(spans, is_arabic):
        if is_arabic_word:
            yield list(neighbours)
        else:
            yield from ([span] for span in neighbours)


def is_arabic(span: Span) -> bool:
    return unicodedata.bidirectional(span.text[0]) == "AL"
