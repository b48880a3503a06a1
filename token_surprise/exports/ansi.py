"""Results as text for a terminal, with heatmaps in ANSI colours."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from components.scales import CHANGE, KL, Scale, scales_for
from inference.analyses.choices import RowChoices
from inference.analyses.comparison import Comparison
from inference.analyses.divergence import Divergence
from inference.analyses.worst import measure_of
from inference.results.captions import (
    comparison_captions,
    context_caption,
    place_of,
    prompt_of,
    title_of,
)
from inference.results.result import TextResult
from inference.results.scores import Pair, Scored, Scores, word_surprisal
from inference.results.tokens import Token
from token_surprise.exports.spans import changed_spans, spans_of, visible

# Backgrounds from the 256-colour palette, one for each step of the page's scale.
BACKGROUNDS = (None, 230, 229, 223, 222, 215, 209, 203, 197)
CHANGE_BACKGROUNDS = (33, 75, 117, 195, None, 230, 222, 215, 203)
COMPARED_FIGURES = {
    "bits_per_token_a": "Bits per token: A",
    "bits_per_token_b": "B",
    "change_per_token": "change",
    "mean_kl": "mean KL",
}
SPANS_LISTED = 3  # the most surprising ones, or those that changed most
PASSAGES_LISTED = 5
LONGEST_PROMPT = 200  # characters
LEGEND_CHANGE = 3  # bits, for the two colours in a comparison's legend


class _Painter(NamedTuple):
    """Colours text by the steps of a scale."""

    scale: Scale
    has_colour: bool
    unit: str = "token"

    def paint(self, text: str, value: float | None) -> str:
        background = BACKGROUNDS[self.scale.shade_of(value)] if self.has_colour else None
        return _paint(visible(text), background)

    def heatmap(self, scores: Scores) -> str:
        spans = spans_of(scores, self.unit, self.scale)
        return "".join(self.paint(span.text, span.value) for span in spans).removesuffix("\n")

    def one_line(self, tokens: Iterable[Token]) -> str:
        """Colour tokens by their surprisal, with line breaks shown as ↵."""
        return "".join(self.paint(_on_one_line(token.text), token.surprisal) for token in tokens)

    def legend(self) -> str:
        scale = self.scale
        boxes = "".join(
            _paint(f" {label} ", background)
            for label, background in zip(scale.labels, BACKGROUNDS, strict=False)
        )
        low_end, high_end = scale.ends
        return f"{low_end} {boxes} {high_end} ({scale.unit})"


def render(
    result: Scored | RowChoices,
    unit: str | None,
    is_titled: bool,
    colour: bool,
    by: str | None = None,
) -> str:
    """Render a result: a table's row as one line, and a lone text with a legend and a summary.

    A row that was ranked `by` a measure also shows that measure's value, and its prompt.
    """
    default_scale = scales_for(result.text_results[0].settings.is_hosted)[0]
    painter = _Painter(default_scale, colour, unit or "token")
    title = _title(result.text_results[0]) if is_titled else []
    if isinstance(result, RowChoices):
        return "\n".join([*title, "not scored" if result.error else render_choices(result)])
    if isinstance(result, Pair):
        return _render_pair(result, painter)
    if result.row_number and by:  # a table's row, chosen by --worst
        return _render_ranked_row(result, by, painter)
    if result.row_number:
        return _render_row(result, painter)
    lines = [*title, painter.heatmap(result), ""]
    if colour:
        lines.append(painter.legend())
    return "\n".join([*lines, _figures_line(result), *_most_surprising_lines(result)])


def _render_pair(pair: Pair, painter: _Painter) -> str:
    """Render a minimal pair on one line: its row, margin, winner and both sentences."""
    verdict = "not scored" if pair.error else f"{pair.margin:+9.3f} bits  {pair.preferred:4}"
    both = f"{painter.heatmap(pair.good)}  |  {painter.heatmap(pair.bad)}"
    return f"{pair.good.row_number:>5}  {verdict}  {both}"


def _render_ranked_row(scores: Scores, by: str, painter: _Painter) -> str:
    """Render a row on one line: its place, its value of the measure `by`, its prompt and text."""
    is_conversation = bool(scores.turns)
    text = painter.one_line(_scored_tokens(scores) if is_conversation else scores.tokens)
    if prompt := prompt_of(scores):
        text = f"{_end_of_prompt(prompt)} → {text}"
    return f"{visible(place_of(scores))}  {measure_of(scores, by):9.4g} {by}  {text}"


def _render_row(scores: Scores, painter: _Painter) -> str:
    """Render a table's row: its place in the file, its bits and its heatmap.

    A conversation gets its bits per token instead, and only its scored tokens.
    """
    place = visible(place_of(scores))
    has_text_outside_replies = title_of(scores) != scores.text
    if has_text_outside_replies:  # as only a conversation has
        bits = f"{scores.bits_per_token:.3f} bits a token"
        replies = painter.one_line(_scored_tokens(scores))
        return f"{place}  {bits:>20}  {replies}"
    return f"{place}  {_total_bits_label(scores):>14}  {painter.heatmap(scores)}"


def _total_bits_label(scores: Scores) -> str:
    """Return a row's total as text: "12.345 bits", "surprisal 12.345" or "not scored"."""
    if scores.is_target:  # the row is a part of a longer text: a target or a region
        # Show the summary's default measure for such rows: the sum of the words' surprisal,
        # corrected for word boundaries.
        surprisal = word_surprisal(scores)
        if surprisal is not None:
            return f"surprisal {surprisal:6.3f}"
    if scores.summary.bits is None:
        return "not scored"
    return f"{scores.summary.bits:,.3f} bits"


def _scored_tokens(scores: Scores) -> list[Token]:
    return [token for token in scores.tokens if token.rank]  # an unscored token has no rank


def _title(result: TextResult) -> list[str]:
    """Return a list with the one line that says where a text comes from, or an empty list."""
    place = place_of(result)
    parts = [place] if place else []
    # A hosted model's replies to one request share a place, so their cells tell them apart.
    if result.settings.is_hosted and result.row:
        parts += [f"{column} {cell}" for column, cell in result.row.items()]
    return [f"== {visible(', '.join(parts))} =="] if parts else []


def render_choices(result: RowChoices) -> str:
    """Render each choice's share and log-probability, and then their total probability."""
    lines = []
    for choice in result.choices:
        text = choice.joiner + choice.text
        line = f"{choice.share:6.1%}  logprob {choice.logprob:8.3f}  {text!r}"
        if choice is result.right:
            line += "  (the answer)"
        lines.append(line)
    coverage = f"{100 * (result.coverage or 0):.3g}%"
    return "\n".join([*lines, f"Together the choices have a chance of {coverage} (coverage)."])


def render_compared(result: Comparison | Divergence, unit: str | None, colour: bool) -> str:
    """Render a comparison or a divergence, under a heading with its place in the file."""
    place = place_of(result.a)
    heading = f"== {visible(place)} ==\n" if place else ""
    if result.fault:
        return f"{heading}not scored"
    if result.a.row_number:
        heading += _compared_row_heading(result)
    coloured_unit = "word" if unit == "word" else "token"
    if isinstance(result, Divergence):
        return heading + _render_divergence(result, coloured_unit, colour)
    return heading + _render_comparison(result, coloured_unit, colour)


def _compared_row_heading(result: Comparison | Divergence) -> str:
    """Return a line of the row's figures, and for a conversation a line with its prompt."""
    (cells,) = result.own_cells("text")
    figures = [
        f"{name} {cells[column]:.4f}"
        for column, name in COMPARED_FIGURES.items()
        if cells.get(column) is not None
    ]
    heading = " · ".join(figures) + "\n"
    prompt = prompt_of(result.a) if result.a.turns else ""
    if prompt:
        heading += f"{_end_of_prompt(prompt)} →\n"
    return heading


def _render_comparison(comparison: Comparison, unit: str, colour: bool) -> str:
    """Render the text coloured by its change from A to B, both summaries and the top changes."""

    def paint(text: str, change: float | None) -> str:
        if change is None or not colour:
            return text
        return _paint(text, CHANGE_BACKGROUNDS[bisect_right(CHANGE.steps, change)])

    spans = list(changed_spans(comparison, unit, "change"))
    text = "".join(paint(visible(span.text), span.value) for span in spans)
    lines = [text.removesuffix("\n"), ""]
    if colour:
        less_surprising = paint(" B expects it more ", -LEGEND_CHANGE)
        more_surprising = paint(" A expects it more ", LEGEND_CHANGE)
        lines.append(f"{less_surprising} {more_surprising}")
    a, b = comparison.text_results
    lines.append(f"A: {a.model} · {_figures_line(a, compared_with=b)}")
    lines.append(f"B: {b.model} · {_figures_line(b, compared_with=a)}")
    changes = [(span.text, span.value) for span in spans if span.value is not None]
    largest_first = sorted(changes, key=lambda pair: -abs(pair[1]))
    for span_text, change in largest_first[:SPANS_LISTED]:
        lines.append(f"  {span_text!r}: {change:+.1f} bits from A to B")
    return "\n".join(lines)


def _render_divergence(result: Divergence, unit: str, colour: bool) -> str:
    """Render the passages that moved most, then the whole text, and then the figures."""
    paint = _Painter(KL, colour).paint
    tokens = result.changes("token")
    summary = result.summary
    lines = []
    if len(result.passages) > 1:  # a single passage has nothing to be ranked against
        lines.append("The passages that moved most, by their mean KL:")
        for passage in result.passages[:PASSAGES_LISTED]:
            inside = (span for span in tokens if passage.start <= span.start < passage.end)
            text = "".join(paint(_on_one_line(span.text), span.kl) for span in inside)
            lines.append(f"  {passage.mean_kl:.4f}  {text}")
        lines.append("")
    text = "".join(paint(span.text, span.value) for span in changed_spans(result, unit, "kl"))
    lines += [text.removesuffix("\n"), ""]
    if colour:
        legend = "".join(paint(f" {step:g} ", step) for step in (0, *KL.steps))
        lines.append(f"the same {legend} changed (KL in nats)")
    lines += map(visible, comparison_captions(*result.text_results))
    if summary.scored_tokens:
        lines += [
            f"KL over {summary.scored_tokens:,} tokens: mean {summary.mean_kl:.6f} · median "
            f"{summary.median_kl:.6f} · 99% {summary.p99_kl:.6f} · largest {summary.max_kl:.6f}",
            f"Same first choice {summary.same_top:.1%} · perplexity of B ÷ A "
            f"{summary.perplexity_ratio:.4f} · RMS change in probability {summary.rms_delta_p:.2%}",
        ]
    return "\n".join(lines)


def _end_of_prompt(prompt: str) -> str:
    short = prompt if len(prompt) <= LONGEST_PROMPT else f"…{prompt[-LONGEST_PROMPT:]}"
    return visible(_on_one_line(short))


def _on_one_line(text: str) -> str:
    return text.replace("\n", "↵")


def _paint(text: str, background: int | None) -> str:
    """Show text in black on a background, which ends before each line break."""
    if background is None:
        return text
    lines = text.replace("\n", "↵\n").split("\n")
    return "\n".join(
        f"\x1b[38;5;16;48;5;{background}m{line}\x1b[0m" if line else "" for line in lines
    )


def _figures_line(scores: Scores, compared_with: Scores | None = None) -> str:
    """Return a line with a text's totals and its context.

    A long context is quoted where it differs from that of `compared_with`.
    """
    summary = scores.summary
    figures = [f"{summary.scored_tokens:,} of {summary.token_count:,} tokens scored"]
    if summary.bits is not None:
        name = "pseudo-perplexity" if scores.settings.masking else "perplexity"
        figures += [f"{summary.bits:,.3f} bits", f"{name} {summary.perplexity:,.3f}"]
    if summary.bits_per_byte is not None:
        figures.append(f"{summary.bits_per_byte:.3f} bits per byte")
    if context := context_caption(scores, compared_with):
        figures.append(visible(context))
    return " · ".join(figures)


def _most_surprising_lines(scores: Scores) -> list[str]:
    """Return a line for each of the most surprising tokens, with what the model expected."""
    lines = []
    scored = [token for token in scores.tokens if token.text and token.surprisal is not None]
    for token in sorted(scored, key=lambda token: -(token.surprisal or 0))[:SPANS_LISTED]:
        expected_another = token.alternatives and token.rank != 1
        expected = f", expected {token.alternatives[0].text!r}" if expected_another else ""
        rank = f", rank {token.rank:,}" if token.rank else ""
        lines.append(f"  {token.text!r}: {token.surprisal:.1f} bits{rank}{expected}")
    return lines
