"""Causal attention over keys and values that are cached in blocks, already packed for matmuls.

A block holds `BLOCK` positions, as [layer][key head][keys, values]. A panel is `PANEL` columns of a
matmul's right-hand matrix: positions for the keys, and a head's dimensions for the values. A tile
is up to `TILE` queries. A source row is one token's [queries, keys, values].
"""

import math

from inference.backends.local.kernels.cpu.norms import normalise
from inference.backends.local.kernels.cpu.operations import BLOCK
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    Pointer,
    Record,
    at,
    ceil_div,
    exp,
    first_lanes,
    floats,
    if_greater,
    integers,
    kernel,
    largest,
    load,
    splat,
    store,
    total,
)
from inference.backends.local.kernels.cpu.tile import PANEL, TILE, multiply_float32


def block_floats(layers: int, key_heads: int, head_size: int) -> int:
    """Count the floats in one block of the KV cache."""
    return layers * key_heads * 2 * head_size * BLOCK


def scratch_floats(head_size: int, length: int) -> int:
    """Count the floats that a thread needs to attend to `length` positions.

    Each query of a tile needs its output, and a row of scores with padding.
    """
    return TILE * (head_size + length + 2 * BLOCK)


@kernel
def _keys_in_block(op: Record, block_table: int, head: int, position: int) -> Pointer:
    """Point to a head's keys in the block that holds `position`. Its values follow them."""
    block = floats(integers(block_table)[position // BLOCK])
    return at(block, (op.layer * op.key_heads + head) * 2 * op.width * BLOCK)


@kernel
def store_kv(op: Record, batch: Record, row: int) -> None:
    """Apply any norm and RoPE to a row's queries and keys, and cache its keys and values."""
    size, half = op.width, op.rotary_dim // 2
    source = at(floats(op.source), row * op.source_stride)
    cos_sin = at(floats(batch.rope_table), row * batch.rope_stride + op.rope_offset)
    for head in range(op.heads + op.key_heads):
        head_values = at(source, head * size)
        if op.weights:  # some models normalise each head: the queries' weights, then the keys'
            weights = at(floats(op.weights), size if head >= op.heads else 0)
            normalise(op, head_values, head_values, weights, weights)  # the bias is not read
        # RoPE rotates dimension n together with dimension `half + n`.
        for lane in range(0, half, LANES):
            a, b = load(head_values, lane), load(head_values, half + lane)
            cosine, sine = load(cos_sin, lane), load(cos_sin, half + lane)
            store(head_values, lane, a * cosine - b * sine)
            store(head_values, half + lane, b * cosine + a * sine)
    # A row of a shared prefix goes to the cache of every sequence that has it.
    starts = integers(batch.table_starts)
    for n in range(starts[row], starts[row + 1]):
        block_table = integers(batch.block_tables)[n]
        _write_to_blocks(op, block_table, source, integers(batch.positions)[row])


@kernel
def _write_to_blocks(op: Record, block_table: int, source: Pointer, position: int) -> None:
    """Write a row's keys and values to one sequence's blocks, in their packed layout."""
    size, slot = op.width, position % BLOCK
    for head in range(op.key_heads):
        keys = _keys_in_block(op, block_table, head, position)
        key = at(source, (op.heads + head) * size)
        # Keys are [panel of positions][dimension][position in the panel].
        for dimension in range(size):
            keys[(slot // PANEL * size + dimension) * PANEL + slot % PANEL] = key[dimension]
        # Values follow them, as [panel of dimensions][position][dimension in the panel].
        values = at(keys, size * BLOCK)
        value = at(key, op.key_heads * size)  # in the source row, all the keys come first
        for lane in range(0, size, LANES):
            place = (lane // PANEL * BLOCK + slot) * PANEL + lane % PANEL
            store(values, place, load(value, lane))


@kernel
def attend(op: Record, batch: Record, task: int, scratch: Pointer) -> None:
    """Attend with one tile of queries, which share a key head and a sequence.

    Each row has `group` queries for the key head, so query n belongs to row n // group.
    """
    size, group = op.width, op.heads // op.key_heads
    key_head, tile = divmod(task, batch.tile_count)
    first_query, count = integers(batch.tiles)[2 * tile], integers(batch.tiles)[2 * tile + 1]
    first_row, last_row = first_query // group, (first_query + count - 1) // group
    # Of the sequences that share these rows, read the cache of the first, which computes them.
    block_table = integers(batch.block_tables)[integers(batch.table_starts)[first_row]]
    positions = integers(batch.positions)
    # The tile reads the keys from position `begin` up to `end`. It begins with the first block that
    # its first query can see through the window.
    end = positions[last_row] + 1
    window = op.window or end
    begin = max(positions[first_row] + 1 - window, 0) // BLOCK * BLOCK
    # Each query has a row of `stride` scores. + LANES keeps the rows in different cache sets.
    stride = ceil_div(end, BLOCK) * BLOCK + LANES
    sum_column = stride - 1  # a row's last float, which gets the sum of its weights
    queries, scores = scratch, at(scratch, TILE * size)

    # Gather and scale the queries.
    for n in range(count):
        row, head_in_group = divmod(first_query + n, group)
        head = key_head * group + head_in_group
        query = at(floats(op.source), row * op.source_stride + head * size)
        for lane in range(0, size, LANES):
            store(queries, n * size + lane, load(query, lane) * splat(op.scale))
    # scores = queries @ keys
    for position in range(begin, end, PANEL):
        keys = at(_keys_in_block(op, block_table, key_head, position), position % BLOCK * size)
        # Always false. For a literal `False`, Numba would compile another copy of the matmul.
        is_adding = position < 0
        multiply_float32(count, queries, size, keys, size, at(scores, position), stride, is_adding)
    # Mask the scores, and turn them into weights.
    for n in range(count):
        line = at(scores, n * stride + begin)  # this query's scores, from `begin` on
        seen = positions[(first_query + n) // group] + 1 - begin  # how many are not in its future
        for too_old in range(seen - window):
            line[too_old] = -math.inf
        _exponentiate(line, seen, end - begin, sum_column - begin)
    # outputs = weights @ values, added up block by block.
    outputs = queries  # the queries are no longer needed, so their memory is used again
    for position in range(begin, end, BLOCK):
        weights, depth = at(scores, position), min(BLOCK, end - position)
        is_adding = position > begin
        for column in range(0, size, PANEL):
            keys = _keys_in_block(op, block_table, key_head, position)
            values, sums = at(keys, (size + column) * BLOCK), at(outputs, column)
            multiply_float32(count, weights, stride, values, depth, sums, size, is_adding)
    # Divide by the sum of the weights, and write the result.
    for n in range(count):
        row, head_in_group = divmod(first_query + n, group)
        head = key_head * group + head_in_group
        out = at(floats(op.target), row * op.target_stride + head * size)
        for lane in range(0, size, LANES):
            weight_sum = scores[n * stride + sum_column]
            store(out, lane, load(outputs, n * size + lane) / splat(weight_sum))


@kernel
def _exponentiate(scores: Pointer, seen: int, length: int, sum_place: int) -> None:
    """Turn the first `seen` of `length` scores into softmax's numerators, and the rest into zeros.

    Their sum, which is softmax's divisor, is written to `scores[sum_place]`.
    """
    # Mask the future, starting with the vector in which it begins.
    for lane in range(seen // LANES * LANES, length, LANES):
        store(scores, lane, first_lanes(load(scores, lane), seen - lane, -math.inf))
    lane_maxima = load(scores, 0)
    for lane in range(0, length, LANES):
        score = load(scores, lane)
        lane_maxima = if_greater(score, lane_maxima, score, lane_maxima)
    max_score, weight_sum = splat(largest(lane_maxima)), splat(0)
    for lane in range(0, length, LANES):
        weight = exp(load(scores, lane) - max_score)
        store(scores, lane, weight)
        weight_sum += weight
    scores[sum_place] = total(weight_sum)
