"""What a stretch of tokens comes to."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from inference.results.tokens import RANK_BAND_ENDS, Summary, Token

OF_TOKENS = (
    *("bits", "bits_per_token", "perplexity", "tokens"),
    *("entropy", "mean_entropy", "rank", "longest_run"),
)


def of_tokens(tokens: Sequence[Token]) -> dict[str, Any]:
    scored = [token for token in tokens if token.is_scored]
    if tokens and not scored:
        return {}
    mean_bits = _mean([token.surprisal for token in scored])
    return {
        "bits": total([token.surprisal for token in scored]),
        "bits_per_token": mean_bits,
        "perplexity": None if mean_bits is None or mean_bits >= 1024 else 2**mean_bits,
        "tokens": len(scored),
        "entropy": scored[0].entropy if scored else None,
        "mean_entropy": _mean([token.entropy for token in scored]),
        "rank": scored[0].rank if scored else None,
        "longest_run": longest_run(tokens),
    }


def summary_of(text: str, tokens: Sequence[Token]) -> Summary:
    """The curvature needs more than the tokens hold."""
    buckets = None if any(t.is_scored and not t.rank for t in tokens) else rank_counts(tokens)
    own, size = of_tokens(tokens), len(text.encode())
    if not own.get("tokens"):
        return Summary(len(tokens), 0, None, None, None, buckets, None)
    bits = own["bits"]
    figures = bits, own["perplexity"], bits / size if size and bits is not None else None
    return Summary(len(tokens), own["tokens"], *figures, buckets, None)


def rank_counts(tokens: Sequence[Token]) -> tuple[int, ...]:
    bands = [bisect_left(RANK_BAND_ENDS, token.rank) for token in tokens if token.rank]
    return tuple(map(bands.count, range(len(RANK_BAND_ENDS) + 1)))


def longest_run(tokens: Sequence[Token]) -> int | None:
    """Count the most tokens in a row that were each the model's first choice, if that is known."""
    if any(each.is_scored and not (each.rank or each.alternatives) for each in tokens):
        return None
    runs = groupby(token.rank == 1 for token in tokens)
    return max((len(list(run)) for is_first, run in runs if is_first), default=0)


def total(values: Sequence[Any]) -> float | None:
    """Add up numbers. If any is unknown, so is their sum."""
    return None if None in values else sum(values)


def difference(earlier: float | None, later: float | None) -> float | None:
    return None if earlier is None or later is None else later - earlier


def probability_of(bits: float | None) -> float | None:
    return None if bits is None else 2 ** -max(bits, 0)


def worst_of(tokens: Sequence[Token]) -> Token | None:
    """Find the most surprising token. Nobody knows which that is if any has no surprisal."""
    if any(token.surprisal is None for token in tokens):
        return None
    return max(tokens, key=lambda token: token.surprisal or 0, default=None)


def _mean(values: Sequence[Any]) -> float | None:
    return None if not values or None in values else sum(values) / len(values)
