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
        "bits": sum(token.surprisal or 0 for token in scored),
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
    figures = own["bits"], own["perplexity"], own["bits"] / size if size else None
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


def _mean(values: Sequence[Any]) -> float | None:
    return None if not values or None in values else sum(values) / len(values)
