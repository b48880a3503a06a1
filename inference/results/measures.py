"""Measures of a sequence of tokens, such as its bits and its perplexity."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from inference.results.tokens import RANK_BAND_ENDS, Summary, Token

OVERFLOW_BITS = 1024  # 2 to this power is too large for a float
TOKEN_MEASURES = (
    "bits",
    "bits_per_token",
    "perplexity",
    "tokens",
    "entropy",
    "mean_entropy",
    "rank",
    "longest_run",
)


def measure_tokens(tokens: Sequence[Token]) -> dict[str, Any]:
    """Return the `TOKEN_MEASURES` by name, or `{}` if there are tokens but none is scored.

    `entropy` and `rank` are those of the first scored token.
    """
    scored = [token for token in tokens if token.is_scored]
    if tokens and not scored:
        return {}
    mean_bits = _mean([token.surprisal for token in scored])
    return {
        "bits": total([token.surprisal for token in scored]),
        "bits_per_token": mean_bits,
        "perplexity": None if mean_bits is None or mean_bits >= OVERFLOW_BITS else 2**mean_bits,
        "tokens": len(scored),
        "entropy": scored[0].entropy if scored else None,
        "mean_entropy": _mean([token.entropy for token in scored]),
        "rank": scored[0].rank if scored else None,
        "longest_run": longest_run(tokens),
    }


def summary_of(text: str, tokens: Sequence[Token]) -> Summary:
    """Summarise a text's `Token` records.

    The curvature is None, because it needs each position's variance, which a `Token` does not hold.
    """
    has_unknown_rank = any(token.is_scored and not token.rank for token in tokens)
    rank_buckets = None if has_unknown_rank else rank_counts(tokens)
    measures = measure_tokens(tokens)
    byte_count = len(text.encode())
    scored_count = measures.get("tokens")
    if not scored_count:
        return unscored_summary(len(tokens), rank_buckets)
    bits = measures["bits"]
    return Summary(
        token_count=len(tokens),
        scored_tokens=scored_count,
        bits=bits,
        perplexity=measures["perplexity"],
        bits_per_byte=bits / byte_count if byte_count and bits is not None else None,
        rank_buckets=rank_buckets,
        curvature=None,
    )


def unscored_summary(token_count: int, rank_buckets: tuple[int, ...] | None) -> Summary:
    """Return the summary of tokens of which none is scored."""
    return Summary(
        token_count=token_count,
        scored_tokens=0,
        bits=None,
        perplexity=None,
        bits_per_byte=None,
        rank_buckets=rank_buckets,
        curvature=None,
    )


def rank_counts(tokens: Sequence[Token]) -> tuple[int, ...]:
    """Count the tokens with a rank of 1 to 10, 11 to 100, 101 to 1,000, and beyond."""
    bands = [bisect_left(RANK_BAND_ENDS, token.rank) for token in tokens if token.rank]
    return tuple(map(bands.count, range(len(RANK_BAND_ENDS) + 1)))


def longest_run(tokens: Sequence[Token]) -> int | None:
    """Count the most tokens in a row that were each the model's first choice, if that is known."""
    # With neither a rank nor alternatives, we cannot tell whether a token was the first choice.
    # (With alternatives but no rank, it lies outside them, so it was not the first choice.)
    if any(token.is_scored and not token.rank and not token.alternatives for token in tokens):
        return None
    runs = groupby(token.rank == 1 for token in tokens)
    return max((len(list(run)) for is_first, run in runs if is_first), default=0)


def total(values: Sequence[Any]) -> float | None:
    """Add up numbers. If any is unknown, so is their sum."""
    return None if None in values else sum(values)


def difference(earlier: float | None, later: float | None) -> float | None:
    """Return `later - earlier`, or None if either is unknown."""
    return None if earlier is None or later is None else later - earlier


def probability_of(bits: float | None) -> float | None:
    """Convert a surprisal in bits to a probability. A corrected surprisal below 0 gives 1."""
    return None if bits is None else 2 ** -max(bits, 0)


def worst_of(tokens: Sequence[Token]) -> Token | None:
    """Return the most surprising token, or None if any token's surprisal is unknown."""
    if any(token.surprisal is None for token in tokens):
        return None
    return max(tokens, key=lambda token: token.surprisal or 0, default=None)


def _mean(values: Sequence[Any]) -> float | None:
    return None if not values or None in values else sum(values) / len(values)
