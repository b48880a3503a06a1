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
    floats,
    if_greater,
    integers,
    keep_first_lanes,
    kernel,
    largest,
    load,
    splat,
    store,
    total,
)
from inference.backends.local.kernels.cpu.tile import PANEL, TILE, multiply_float32


def floats_per_kv_block(layers: int, key_heads: int, head_size: int) -> int:
    """Count the floats in one block of the KV cache."""
    return layers * key_heads * 2 * head_size * BLOCK


def scratch_floats(head_size: int, length: int) -> int:
    """Count the floats that a thread needs to attend to `length` positions.

    Each query of a tile needs its output, and a row of scores with padding.
    """
    # `attend` rounds a row of scores up to whole blocks, and then adds `LANES` floats. Each of
    # those two steps adds less than a block.
    max_padding = 2 * BLOCK
    return TILE * (head_size + length + max_padding)


@kernel
def _keys_in_block(op: Record, block_table: int, head: int, position: int) -> Pointer:
    """Point to a head's keys in the block that holds `position`. Its values follow them."""
    block_address = integers(block_table)[position // BLOCK]
    head_size = op.width
    heads_before = op.layer * op.key_heads + head
    floats_per_head = 2 * head_size * BLOCK  # its keys, and then its values
    return at(floats(block_address), heads_before * floats_per_head)


@kernel
def store_kv(op: Record, batch: Record, row: int) -> None:
    """Apply any norm and RoPE to a row's queries and keys, and cache its keys and values."""
    head_size, rotary_half = op.width, op.rotary_dim // 2
    source = at(floats(op.source), row * op.source_stride)
    cos_sin = at(floats(batch.rope_table), row * batch.rope_stride + op.rope_offset)
    for head in range(op.heads + op.key_heads):
        head_values = at(source, head * head_size)
        if op.weights:  # QK norm: `op.weights` holds the query norm's weights, then the key norm's
            is_key_head = head >= op.heads
            weights = at(floats(op.weights), head_size if is_key_head else 0)
            unused_bias = weights  # RMSNorm has no bias, but `normalise` needs a pointer
            normalise(op, head_values, head_values, weights, unused_bias)  # in place
        # RoPE rotates dimension n together with dimension `rotary_half + n`.
        for dim in range(0, rotary_half, LANES):
            a, b = load(head_values, dim), load(head_values, rotary_half + dim)
            cosine, sine = load(cos_sin, dim), load(cos_sin, rotary_half + dim)
            store(head_values, dim, a * cosine - b * sine)
            store(head_values, rotary_half + dim, b * cosine + a * sine)
    # A row of a shared prefix goes to the cache of every sequence that has it.
    table_starts = integers(batch.table_starts)  # where each row's entries begin in `block_tables`
    for table_index in range(table_starts[row], table_starts[row + 1]):
        block_table = integers(batch.block_tables)[table_index]
        _write_to_blocks(op, block_table, source, integers(batch.positions)[row])


@kernel
def _write_to_blocks(op: Record, block_table: int, source: Pointer, position: int) -> None:
    """Write a row's keys and values to one sequence's blocks, in their packed layout."""
    head_size, slot = op.width, position % BLOCK  # `slot` is the position within its block
    for head in range(op.key_heads):
        cached_keys = _keys_in_block(op, block_table, head, position)
        # The source row is [queries, keys, values].
        new_key = at(source, (op.heads + head) * head_size)
        # Cached keys are laid out as [slot // PANEL][dim][slot % PANEL].
        for dim in range(head_size):
            cached_keys[(slot // PANEL * head_size + dim) * PANEL + slot % PANEL] = new_key[dim]
        # Cached values follow them, as [dim // PANEL][slot][dim % PANEL].
        cached_values = at(cached_keys, head_size * BLOCK)
        new_value = at(new_key, op.key_heads * head_size)
        for dim in range(0, head_size, LANES):
            offset = (dim // PANEL * BLOCK + slot) * PANEL + dim % PANEL
            store(cached_values, offset, load(new_value, dim))


@kernel
def attend(op: Record, batch: Record, task: int, scratch: Pointer) -> None:
    """Attend with one tile of queries, which share a key head and a sequence.

    `task` numbers the (key head, tile) pairs. A row is one token of the batch. Queries are numbered
    within their key head, so query n is in row n // heads_per_key_head.
    """
    head_size, heads_per_key_head = op.width, op.heads // op.key_heads
    key_head, tile = divmod(task, batch.tile_count)
    # `batch.tiles` has two integers for each tile.
    first_query = integers(batch.tiles)[2 * tile]
    query_count = integers(batch.tiles)[2 * tile + 1]
    first_row = first_query // heads_per_key_head
    last_row = (first_query + query_count - 1) // heads_per_key_head
    # A row of a shared prefix lists a block table for each sequence that uses the row. The first
    # table belongs to this tile's sequence, which computes the row.
    first_table_index = integers(batch.table_starts)[first_row]
    block_table = integers(batch.block_tables)[first_table_index]
    positions = integers(batch.positions)
    # The tile reads the keys from position `begin` up to `end`. It begins with the first block that
    # its first query can see through the window.
    end = positions[last_row] + 1
    window = op.window or end
    begin = max(positions[first_row] + 1 - window, 0) // BLOCK * BLOCK
    # Each query has `stride` floats for its scores. + LANES puts them in different cache sets.
    stride = ceil_div(end, BLOCK) * BLOCK + LANES
    sum_column = stride - 1  # the last of those floats gets the sum of the query's weights
    queries, scores = scratch, at(scratch, TILE * head_size)

    # Gather and scale the queries.
    for n in range(query_count):
        row, head_in_group = divmod(first_query + n, heads_per_key_head)
        head = key_head * heads_per_key_head + head_in_group
        query = at(floats(op.source), row * op.source_stride + head * head_size)
        for dim in range(0, head_size, LANES):
            store(queries, n * head_size + dim, load(query, dim) * splat(op.scale))
    # scores = queries @ keys
    for position in range(begin, end, PANEL):
        block_keys = _keys_in_block(op, block_table, key_head, position)
        # A block's keys are stored panel by panel, with `head_size` floats for each position.
        keys = at(block_keys, position % BLOCK * head_size)
        # Always false. For a literal `False`, Numba would compile another copy of the matmul.
        is_adding = position < 0
        products = at(scores, position)
        multiply_float32(
            query_count, queries, head_size, keys, head_size, products, stride, is_adding
        )
    # Mask the scores, and turn them into weights.
    for n in range(query_count):
        query_scores = at(scores, n * stride + begin)  # indices below count from `begin`
        row = (first_query + n) // heads_per_key_head
        visible_count = positions[row] + 1 - begin  # keys up to its own
        for too_old in range(visible_count - window):  # keys before the sliding window
            query_scores[too_old] = -math.inf
        length, sum_index = end - begin, sum_column - begin
        _exponentiate(query_scores, visible_count, length, sum_index)  # it also masks later keys
    # outputs = weights @ values, added up block by block.
    outputs = queries  # the queries are no longer needed, so their memory is used again
    for position in range(begin, end, BLOCK):
        weights, depth = at(scores, position), min(BLOCK, end - position)
        is_adding = position > begin
        for column in range(0, head_size, PANEL):
            keys = _keys_in_block(op, block_table, key_head, position)
            # In a block, a head's keys come first, and then its values.
            head_values = at(keys, head_size * BLOCK)
            values = at(head_values, column * BLOCK)  # the panel that begins at `column`
            sums = at(outputs, column)
            multiply_float32(
                query_count, weights, stride, values, depth, sums, head_size, is_adding
            )
    # Divide by the sum of the weights, and write the result.
    for n in range(query_count):
        row, head_in_group = divmod(first_query + n, heads_per_key_head)
        head = key_head * heads_per_key_head + head_in_group
        out = at(floats(op.target), row * op.target_stride + head * head_size)
        for dim in range(0, head_size, LANES):
            weight_sum = scores[n * stride + sum_column]
            store(out, dim, load(outputs, n * head_size + dim) / splat(weight_sum))


@kernel
def _exponentiate(scores: Pointer, visible_count: int, length: int, sum_index: int) -> None:
    """Turn the first `visible_count` of `length` scores into softmax's numerators.

    The rest become zeros. The sum, which is softmax's divisor, is written to `scores[sum_index]`.
    """
    # Set the scores after the visible ones to -inf, from the vector in which they begin.
    first_masked_offset = visible_count // LANES * LANES
    for offset in range(first_masked_offset, length, LANES):
        lanes_to_keep = visible_count - offset
        store(scores, offset, keep_first_lanes(load(scores, offset), lanes_to_keep, -math.inf))
    lane_maxima = load(scores, 0)
    for offset in range(0, length, LANES):
        score = load(scores, offset)
        lane_maxima = if_greater(score, lane_maxima, score, lane_maxima)  # max, lane by lane
    max_score, weight_sum = splat(largest(lane_maxima)), splat(0)
    for offset in range(0, length, LANES):
        weight = exp(load(scores, offset) - max_score)
        store(scores, offset, weight)
        weight_sum += weight
    scores[sum_index] = total(weight_sum)
