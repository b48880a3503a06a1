"""From a back end's numbers to token records and their summary."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from inference.backends.protocol import UNKNOWN_RANK, Readings
from inference.results.records import RANK_BAND_ENDS, Alternative, Summary, Token

BITS_PER_NAT = 1 / math.log(2)


def token_numbers(readings: Readings, labels: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """For each row, the fields of a `Token` that follow its text and offsets."""
    columns = (
        readings.logprob,
        readings.rank,
        readings.mass_above,
        readings.entropy,
        readings.top_ids,
        readings.top_logprobs,
    )
    for logprob, rank, mass_above, entropy, top_ids, top_logprobs in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        top = zip(top_ids, top_logprobs, strict=True)
        alternatives = tuple([Alternative(index, labels[index], value) for index, value in top])
        surprisal = abs(logprob) * BITS_PER_NAT
        whole = known(mass_above), known(entropy * BITS_PER_NAT)
        yield logprob, surprisal, None if rank == UNKNOWN_RANK else rank, *whole, alternatives


def known(value: float) -> float | None:
    return None if math.isnan(value) else value


def summarise(tokens: Sequence[Token], readings: Readings) -> Summary:
    """`readings` has a row for each scored token."""
    bands = np.searchsorted(RANK_BAND_ENDS, readings.rank)
    rank_buckets = tuple(np.bincount(bands, minlength=len(RANK_BAND_ENDS) + 1).tolist())
    if not readings.size:
        return Summary(len(tokens), 0, None, None, None, rank_buckets, None)
    logprob, entropy, variance = (
        float(column.sum(dtype=np.float64))
        for column in (readings.logprob, readings.entropy, readings.variance)
    )
    bits = abs(logprob) * BITS_PER_NAT
    mean_bits = bits / readings.size
    byte_count = len("".join(token.text for token in tokens if token.rank is not None).encode())
    return Summary(
        token_count=len(tokens),
        scored_tokens=readings.size,
        bits=bits,
        perplexity=2**mean_bits if mean_bits < 1024 else math.inf,
        bits_per_byte=bits / byte_count if byte_count else None,
        rank_buckets=rank_buckets,
        curvature=(logprob + entropy) / math.sqrt(variance) if variance > 0 else None,
    )
