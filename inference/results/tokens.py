"""The records of a scored text: its tokens, words and turns, and their summary."""

from dataclasses import dataclass
from typing import Literal

from inference.records import LocalInt, Record, optional

RANK_BAND_ENDS = (10, 100, 1000)  # the last rank of each band; a further band holds all beyond
FinishReason = Literal["stop", "length"]


@dataclass(frozen=True, slots=True)
class Alternative(Record):
    """One of the likeliest tokens at a position."""

    id: LocalInt
    text: str
    logprob: float | None  # None once it has been through JSON, if the token was impossible


@dataclass(frozen=True, slots=True)
class Token(Record):
    """One token and its scores. An unscored token has no numbers."""

    id: LocalInt
    text: str
    start: int
    end: int
    logprob: float | None = None
    surprisal: float | None = None
    rank: int | None = None
    mass_above: float | None = None
    entropy: float | None = None
    alternatives: tuple[Alternative, ...] = ()

    @property
    def is_scored(self) -> bool:
        """Whether it has a log-probability or a rank.

        Either will do: an impossible token has only its rank in JSON, and a hosted model may give
        no rank.
        """
        return self.logprob is not None or self.rank is not None


@dataclass(frozen=True, slots=True)
class GeneratedToken(Token):
    finish_reason: FinishReason | None = None
    # With `show_sampling`: the sampler's probability of this token, then of each alternative.
    after_sampling: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class NextWord(Record):
    """A whole word that may come. Its probability includes the chance that it ends there."""

    text: str
    logprob: float


@dataclass(frozen=True, slots=True)
class Word(Record):
    """A word and its surprisal, with and without the correction for its boundaries."""

    text: str
    start: int
    end: int
    surprisal: float | None
    surprisal_uncorrected: float | None
    completions: tuple[NextWord, ...] | None = optional(None)  # the likeliest in its place

    @property
    def bits(self) -> float | None:
        """Its corrected surprisal, or the plain sum where that cannot be known."""
        return self.surprisal_uncorrected if self.surprisal is None else self.surprisal


@dataclass(frozen=True, slots=True)
class Summary(Record):
    """The totals of a text's scored tokens."""

    token_count: int
    scored_tokens: int
    bits: float | None
    perplexity: float | None
    bits_per_byte: float | None
    rank_buckets: tuple[int, ...] | None  # None unless every rank is known
    curvature: float | None


@dataclass(frozen=True, slots=True)
class Turn(Record):
    """Where one of a conversation's messages lies in its text."""

    role: str
    start: int
    end: int
    is_scored: bool
