"""The heatmap in a terminal."""

import re
from bisect import bisect_right

from components.scales import CHANGE, SURPRISAL_STEPS
from inference.comparing import Comparison
from inference.results import Scores

# Backgrounds from the 256-colour palette, one for each step of the page's scale.
BACKGROUNDS = (None, 230, 229, 223, 222, 215, 209, 203, 197)
CHANGE_BACKGROUNDS = (33, 75, 117, 195, None, 230, 222, 215, 203)
# A text must not be able to move the cursor or recolour the terminal.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
SPOT_COUNT = 3


def render(scores: Scores, title: str | None, colour: bool) -> str:
    def paint(text: str, bits: float | None) -> str:
        return _paint(
            text, BACKGROUNDS[bisect_right(SURPRISAL_STEPS, bits or 0)] if colour else None
        )

    pieces = []
    bits = 0.0
    for token in scores.tokens:
        bits += token.surprisal or 0  # the parts of a split character are painted as one
        if token.text:
            pieces.append(paint(visible(token.text), bits))
            bits = 0.0
    lines = [f"== {visible(title)} =="] if title else []
    lines += ["".join(pieces).removesuffix("\n"), ""]
    if colour:
        legend = "".join(paint(f" {step} ", step) for step in (0, *SURPRISAL_STEPS))
        lines.append(f"expected {legend} surprising (bits)")
    return "\n".join(lines + _summary(scores))


def render_comparison(comparison: Comparison, colour: bool) -> str:
    def paint(text: str, change: float) -> str:
        return _paint(
            text, CHANGE_BACKGROUNDS[bisect_right(CHANGE.steps, change)] if colour else None
        )

    text = "".join(paint(visible(span.text), span.change) for span in comparison.spans)
    lines = [text.removesuffix("\n"), ""]
    if colour:
        lines.append(f"{paint(' B expects it more ', -3)} {paint(' A expects it more ', 3)}")
    for side, scores in (("A", comparison.a), ("B", comparison.b)):
        lines.append(f"{side}: {scores.model} · {_summary(scores)[0]}")
    for span in sorted(comparison.spans, key=lambda span: -abs(span.change))[:SPOT_COUNT]:
        lines.append(f"  {span.text!r}: {span.change:+.1f} bits from A to B")
    return "\n".join(lines)


def _paint(text: str, background: int | None) -> str:
    if background is None:
        return text
    lines = text.replace("\n", "↵\n").split("\n")
    return "\n".join(line and f"\x1b[38;5;16;48;5;{background}m{line}\x1b[0m" for line in lines)


def visible(text: str) -> str:
    return CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _summary(scores: Scores) -> list[str]:
    summary = scores.summary
    figures = [f"{summary.scored_tokens:,} of {summary.token_count:,} tokens scored"]
    if summary.bits is not None:
        figures += [f"{summary.bits:,.3f} bits", f"perplexity {summary.perplexity:,.3f}"]
    if summary.bits_per_byte is not None:
        figures.append(f"{summary.bits_per_byte:.3f} bits per byte")
    lines = [" · ".join(figures)]
    spots = [token for token in scores.tokens if token.text and token.surprisal is not None]
    for token in sorted(spots, key=lambda token: -(token.surprisal or 0))[:SPOT_COUNT]:
        expected = f", expected {token.alternatives[0].text!r}" if token.alternatives else ""
        lines.append(f"  {token.text!r}: {token.surprisal:.1f} bits, rank {token.rank:,}{expected}")
    return lines
