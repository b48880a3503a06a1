"""Reduces a row of logits to its numbers in two passes, as a row of `reduction`'s table."""

import math
from typing import Any

from inference.backends.local.kernels.cpu.simd import (
    LANES,
    any_greater,
    at,
    exp,
    first,
    floats,
    if_greater,
    kernel,
    largest,
    load,
    splat,
    total,
)
from inference.backends.local.kernels.stats_table import FIXED_COLUMNS, LOWEST_LOGPROB


@kernel
def reduce(op: Any, logits: Any, token: int, out: Any) -> None:
    """`op.weights` says of each token if it is of each kind, in rows of `op.source_stride`."""
    size, listed = op.width, op.alternatives
    top_ids, top = at(out, FIXED_COLUMNS), at(out, FIXED_COLUMNS + listed)
    peak = _find_top(logits, size, top_ids, top, listed)

    zero, lowest, own = splat(0), splat(LOWEST_LOGPROB), splat(logits[token])
    likelier = above = moment = square = other = space = whitespace = ending = zero
    for lane in range(0, size, LANES):
        value = first(load(logits, lane), size - lane, -math.inf)
        gap = value - splat(peak)
        gap = if_greater(lowest, gap, lowest, gap)
        weight = exp(gap)
        likelier += if_greater(value, own, splat(1), zero)
        above += if_greater(value, own, weight, zero)
        moment += weight * gap
        square += weight * gap * gap
        kinds = at(floats(op.weights), lane)
        other += weight * load(kinds, 0)
        space += weight * load(kinds, op.source_stride)
        whitespace += weight * load(kinds, 2 * op.source_stride)
        ending += weight * load(kinds, 3 * op.source_stride)

    mass = float(total(other + space + whitespace + ending))
    log_mass, mean = math.log(mass), total(moment) / mass
    out[0] = token
    out[1] = logits[token] - peak - log_mass
    out[2] = total(likelier) + 1
    out[3] = min(total(above) / mass, 1.0)
    out[4] = log_mass - mean
    out[5] = max(total(square) / mass - mean * mean, 0.0)
    out[6] = total(other) / mass
    out[7] = total(space) / mass
    out[8] = total(whitespace) / mass
    out[9] = total(ending) / mass
    for n in range(listed):
        top[n] = top[n] - peak - log_mass


@kernel
def _find_top(logits: Any, size: int, top_ids: Any, top: Any, listed: int) -> float:
    """List the largest logits in order, and return the very largest."""
    for n in range(listed):
        top_ids[n], top[n] = n, -math.inf
    peak = splat(-math.inf)
    for lane in range(0, size, LANES):
        value = first(load(logits, lane), size - lane, -math.inf)
        peak = if_greater(value, peak, value, peak)
        if listed and any_greater(value, splat(top[listed - 1])):
            for token in range(lane, min(lane + LANES, size)):
                place = listed
                while place and logits[token] > top[place - 1]:
                    place -= 1
                    if place + 1 < listed:
                        top_ids[place + 1], top[place + 1] = top_ids[place], top[place]
                if place < listed:
                    top_ids[place], top[place] = token, logits[token]
    return largest(peak)
