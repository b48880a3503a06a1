"""What comes next, as bars. The terminal and the pictures draw the same ones."""

import math
from typing import NamedTuple

from wcwidth import wcswidth

from inference.analyses.next import Next, NextTokens
from token_surprise.exports.spans import visible

WHITESPACE_SIGNS = str.maketrans({" ": "·", "\n": "↵", "\r": "␍", "\t": "⇥"})
OTHERS = "all others"
TERMINAL_BAR_WIDTH = 24  # characters
EIGHTHS = " ▏▎▍▌▋▊▉"


class Bar(NamedTuple):
    label: str
    probability: float
    after_sampling: float | None  # None if no sampling settings were applied

    @property
    def final_probability(self) -> float:
        """The probability after any sampling settings, which is the bar's length from 0 to 1."""
        return self.probability if self.after_sampling is None else self.after_sampling

    @property
    def percentages(self) -> str:
        """The numbers beside the bar, such as "12.0%", or "12.0% → 30.5%" after sampling."""
        before = f"{self.probability:6.1%}"
        if self.after_sampling is None:
            return before
        if self.after_sampling == 0:
            return f"{before} → cut off"
        return f"{before} → {self.after_sampling:6.1%}"


def bars_of(result: Next) -> list[Bar]:
    """Return a bar for each guess, and a last one for all the others together."""
    bars = []
    for guess in result.guesses:
        label = visible(guess.text.translate(WHITESPACE_SIGNS))
        after_sampling = getattr(guess, "after_sampling", None)  # only tokens are sampled
        bars.append(Bar(label, math.exp(guess.logprob), after_sampling))
    rest_after_sampling = result.rest_after_sampling if isinstance(result, NextTokens) else None
    return [*bars, Bar(OTHERS, result.rest or 0.0, rest_after_sampling)]


def caption_of(result: Next) -> str:
    """Say what the bars show."""
    if not isinstance(result, NextTokens):
        return "The likeliest next words."
    caption = f"The likeliest next tokens, with an entropy of {result.entropy:.3f} bits."
    if not result.sampling:
        return caption
    settings = ", ".join(f"{name} {value:g}" for name, value in result.sampling.items())
    return f"{caption} After the arrows: with {settings}."


def as_text(result: Next) -> str:
    """Draw the bars for a terminal, to an eighth of a character."""
    bars = bars_of(result)
    widest = max(wcswidth(bar.label) for bar in bars)
    lines = []
    for bar in bars:
        full_cells, eighths = divmod(round(bar.final_probability * TERMINAL_BAR_WIDTH * 8), 8)
        blocks = ("█" * full_cells + EIGHTHS[eighths]).ljust(TERMINAL_BAR_WIDTH + 1)
        padding = " " * (widest - wcswidth(bar.label))
        lines.append(f"{bar.label}{padding}  {blocks} {bar.percentages}")
    return "\n".join([*lines, caption_of(result)])
