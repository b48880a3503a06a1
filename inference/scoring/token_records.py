"""Turning a back end's `TokenStats` into `Token` records and their `Summary`."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from inference.backends.protocol import UNKNOWN_RANK, TokenStats
from inference.results.measures import OVERFLOW_BITS, unscored_summary
from inference.results.tokens import RANK_BAND_ENDS, Alternative, Summary, Token

BITS_PER_NAT = 1 / math.log(2)
Kind = TypeVar("Kind", bound=Token)


def make_tokens(
    kind: type[Kind],
    stats: TokenStats,
    labels: Sequence[str],
    texts: Sequence[str],
    offset: int = 0,
) -> Iterator[Kind]:
    """Yield a token of the class `kind` for each of the `texts`, from its row of `stats`.

    `labels` has the text to show for each id of the vocabulary. `offset` is the character offset at
    which the first token starts.
    """
    rows = TokenStats(*(column.tolist() for column in stats))  # lists are faster to index
    end = offset
    for n, text in enumerate(texts):
        start, end = end, end + len(text)
        top = zip(rows.top_ids[n], rows.top_logprobs[n], strict=True)
        yield kind(
            id=rows.ids[n],
            text=text,
            start=start,
            end=end,
            logprob=rows.logprob[n],
            surprisal=abs(rows.logprob[n]) * BITS_PER_NAT,
            rank=None if rows.rank[n] == UNKNOWN_RANK else rows.rank[n],
            mass_above=none_if_nan(rows.mass_above[n]),
            entropy=none_if_nan(rows.entropy[n] * BITS_PER_NAT),
            alternatives=tuple(
                [Alternative(top_id, labels[top_id], logprob) for top_id, logprob in top]
            ),
        )


def none_if_nan(value: float) -> float | None:
    return None if math.isnan(value) else value


def summarise(token_count: int, byte_count: int, stats: TokenStats) -> Summary:
    """Summarise a text's tokens. `stats` has a row for each scored token.

    The curvature is Fast-DetectGPT's statistic: how many standard deviations the text's
    log-probability lies above what the model expects of its own samples.
    """
    # Count the ranks in each band: 1–10, 11–100, 101–1,000 and beyond.
    bands = np.searchsorted(RANK_BAND_ENDS, stats.rank)
    rank_buckets = tuple(np.bincount(bands, minlength=len(RANK_BAND_ENDS) + 1).tolist())
    if not stats.size:
        return unscored_summary(token_count, rank_buckets)
    logprob = float(stats.logprob.sum(dtype=np.float64))
    entropy = float(stats.entropy.sum(dtype=np.float64))
    variance = float(stats.variance.sum(dtype=np.float64))
    bits = abs(logprob) * BITS_PER_NAT
    mean_bits = bits / stats.size
    return Summary(
        token_count=token_count,
        scored_tokens=stats.size,
        bits=bits,
        perplexity=2**mean_bits if mean_bits < OVERFLOW_BITS else math.inf,
        bits_per_byte=bits / byte_count if byte_count else None,
        rank_buckets=rank_buckets,
        # The expected log-probability is minus the entropy.
        curvature=(logprob + entropy) / math.sqrt(variance) if variance > 0 else None,
    )
