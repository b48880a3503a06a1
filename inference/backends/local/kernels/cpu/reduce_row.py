"""Reduces a row of logits to its stats in two passes, as a row of `stats_table`'s table."""

import math

from inference.backends.local.kernels.cpu.simd import (
    LANES,
    Pointer,
    Record,
    any_greater,
    at,
    exp,
    floats,
    if_greater,
    keep_first_lanes,
    kernel,
    largest,
    load,
    splat,
    total,
)
from inference.backends.local.kernels.stats_table import FIXED_COLUMNS, LOWEST_LOGPROB


@kernel
def reduce(op: Record, logits: Pointer, token: int, out: Pointer) -> None:
    """Write the stats of `token` and of its row of logits to `out`.

    A token's weight is exp(logit - max_logit). The sums of weights are normalised at the end.
    """
    vocabulary_size, alternatives = op.width, op.alternatives
    top_ids, top_logits = at(out, FIXED_COLUMNS), at(out, FIXED_COLUMNS + alternatives)
    max_logit = _find_top(logits, vocabulary_size, top_ids, top_logits, alternatives)

    # Each `TokenKind` has a mask over the vocabulary, with a 1 for each token of that kind.
    kind_masks, mask_stride = floats(op.weights), op.source_stride
    zero, lowest, token_logit = splat(0), splat(LOWEST_LOGPROB), splat(logits[token])
    likelier_count = likelier_weight = zero  # of the tokens that are likelier than `token`
    moment_1 = moment_2 = zero  # the weighted sums of `shifted` and of its square
    other_sum = space_sum = other_whitespace_sum = eos_sum = zero  # of each kind's weights
    for first_token in range(0, vocabulary_size, LANES):
        tokens_left = vocabulary_size - first_token  # any further lanes are filled with -inf
        vector = keep_first_lanes(load(logits, first_token), tokens_left, -math.inf)
        shifted = vector - splat(max_logit)
        shifted = if_greater(lowest, shifted, lowest, shifted)  # a floor, as 0 · -inf is NaN
        weight = exp(shifted)
        likelier_count += if_greater(vector, token_logit, splat(1), zero)
        likelier_weight += if_greater(vector, token_logit, weight, zero)
        moment_1 += weight * shifted
        moment_2 += weight * shifted * shifted
        masks = at(kind_masks, first_token)
        other_sum += weight * load(masks, 0)
        space_sum += weight * load(masks, mask_stride)
        other_whitespace_sum += weight * load(masks, 2 * mask_stride)
        eos_sum += weight * load(masks, 3 * mask_stride)

    mass = float(total(other_sum + space_sum + other_whitespace_sum + eos_sum))
    log_mass, mean = math.log(mass), total(moment_1) / mass
    out[0] = token
    out[1] = logits[token] - max_logit - log_mass  # log-probability
    out[2] = total(likelier_count) + 1  # rank
    out[3] = min(total(likelier_weight) / mass, 1.0)  # mass above
    out[4] = log_mass - mean  # entropy
    out[5] = max(total(moment_2) / mass - mean * mean, 0.0)  # variance
    out[6] = total(other_sum) / mass  # from here on, each kind's mass
    out[7] = total(space_sum) / mass
    out[8] = total(other_whitespace_sum) / mass
    out[9] = total(eos_sum) / mass
    for n in range(alternatives):  # turn the top logits into log-probabilities
        top_logits[n] = top_logits[n] - max_logit - log_mass


@kernel
def _find_top(
    logits: Pointer, vocabulary_size: int, top_ids: Pointer, top_logits: Pointer, alternatives: int
) -> float:
    """Fill `top_logits` and `top_ids` with the largest logits, in falling order.

    Return the largest logit, even if `alternatives` is 0.
    """
    for n in range(alternatives):
        top_ids[n], top_logits[n] = n, -math.inf
    lane_maxima = splat(-math.inf)
    for first_token in range(0, vocabulary_size, LANES):
        tokens_left = vocabulary_size - first_token  # any further lanes are filled with -inf
        vector = keep_first_lanes(load(logits, first_token), tokens_left, -math.inf)
        lane_maxima = if_greater(vector, lane_maxima, vector, lane_maxima)
        if alternatives and any_greater(vector, splat(top_logits[alternatives - 1])):
            # Insertion sort, of the few vectors that hold a logit large enough.
            for token in range(first_token, min(first_token + LANES, vocabulary_size)):
                place = alternatives  # just past the list's end, where a token is dropped
                while place and logits[token] > top_logits[place - 1]:
                    place -= 1
                    # Move the smaller logit down a place, unless that is past the list's end.
                    if place + 1 < alternatives:
                        top_ids[place + 1] = top_ids[place]
                        top_logits[place + 1] = top_logits[place]
                if place < alternatives:
                    top_ids[place], top_logits[place] = token, logits[token]
    return largest(lane_maxima)
