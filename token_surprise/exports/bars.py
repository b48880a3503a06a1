"""What comes next, as bars. The terminal and the pictures draw the same ones."""

import math
from typing import NamedTuple

from wcwidth import wcswidth

from inference.analyses.next import Next, NextTokens
from token_surprise.exports.spans import visible

SIGNS = str.maketrans({" ": "·", "\n": "↵", "\r": "␍", "\t": "⇥"})
OTHERS = "all others"
TERMINAL_BAR = 24  # characters
EIGHTHS = " ▏▎▍▌▋▊▉"


class Bar(NamedTuple):
    label: str
    probability: float
    after_sampling: float | None

    @property
    def length(self) -> float:
        return self.probability if self.after_sampling is None else self.after_sampling

    @property
    def figures(self) -> str:
        own = f"{self.probability:6.1%}"
        if self.after_sampling is None:
            return own
        return f"{own} → {self.after_sampling:6.1%}" if self.after_sampling else f"{own} → cut off"


def bars_of(found: Next) -> list[Bar]:
    bars = []
    for guess in found.guesses:
        label = visible(guess.text.translate(SIGNS))
        bars.append(Bar(label, math.exp(guess.logprob), getattr(guess, "after_sampling", None)))
    rest = found.rest_after_sampling if isinstance(found, NextTokens) else None
    return [*bars, Bar(OTHERS, found.rest or 0.0, rest)]


def caption_of(found: Next) -> str:
    """Say what the bars show."""
    if not isinstance(found, NextTokens):
        return "The likeliest next words."
    caption = f"The likeliest next tokens, with an entropy of {found.entropy:.3f} bits."
    if not found.sampling:
        return caption
    settings = ", ".join(f"{name} {value:g}" for name, value in found.sampling.items())
    return f"{caption} After the arrows: with {settings}."


def as_text(found: Next) -> str:
    bars = bars_of(found)
    widest = max(wcswidth(bar.label) for bar in bars)
    lines = []
    for bar in bars:
        whole, part = divmod(round(bar.length * TERMINAL_BAR * 8), 8)
        drawn = ("█" * whole + EIGHTHS[part]).ljust(TERMINAL_BAR + 1)
        padding = " " * (widest - wcswidth(bar.label))
        lines.append(f"{bar.label}{padding}  {drawn} {bar.figures}")
    return "\n".join([*lines, caption_of(found)])
