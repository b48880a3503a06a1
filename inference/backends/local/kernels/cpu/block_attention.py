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
        _write_to_blocks(
            op, integers(batch.block_tables)[n], source, integers(batch.positions)[row]
        )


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
        for lane in range(0, size, LANES):
            place = (size + lane // PANEL * PANEL) * BLOCK + slot * PANEL + lane % PANEL
            # In the source row, a head's value lies `key_heads` heads after its key.
            store(keys, place, load(key, op.key_heads * size + lane))


@kernel
def attend(op: Record, batch: Record, task: int, scratch: Pointer) -> None:
    """Attend with one tile of queries, which share a key head and a sequence.

    Each row has `group` queries for the key head, so query n belongs to row n // group.
    """
    size, group = op.width, op.heads // op.key_heads
    head, tile = divmod(task, batch.tile_count)
    start, count = integers(batch.tiles)[2 * tile], integers(batch.tiles)[2 * tile + 1]
    block_table = integers(batch.block_tables)[integers(batch.table_starts)[start // group]]
    positions = integers(batch.positions)
    length = positions[(start + count - 1) // group] + 1
    window = op.window or length
    # The start of the first block that the tile's first query can see through its window.
    begin = max(positions[start // group] + 1 - window, 0) // BLOCK * BLOCK
    stride = -(-length // BLOCK) * BLOCK + LANES  # + LANES keeps rows in different cache sets
    outputs, scores = scratch, at(scratch, TILE * size)  # `outputs` first holds the queries

    # Gather and scale the queries.
    for n in range(count):
        row, member = divmod(start + n, group)
        query = at(floats(op.source), row * op.source_stride + (head * group + member) * size)
        for lane in range(0, size, LANES):
            store(outputs, n * size + lane, load(query, lane) * splat(op.scale))
    # scores = queries @ keys. The last argument, `adding`, is always false here.
    for position in range(begin, length, PANEL):
        keys = at(_keys_in_block(op, block_table, head, position), position % BLOCK * size)
        multiply_float32(
            count, outputs, size, keys, size, at(scores, position), stride, position < 0
        )
    # Mask the scores, and turn them into weights. The last float of each row gets their sum.
    for n in range(count):
        # `line` is this query's scores, of which the first `seen` are not in its future.
        line, seen = at(scores, n * stride + begin), positions[(start + n) // group] + 1 - begin
        for too_old in range(seen - window):
            line[too_old] = -math.inf
        _exponentiate(line, seen, length - begin, stride - begin - 1)
    # outputs = weights @ values, added up block by block.
    for position in range(begin, length, BLOCK):
        weights, depth = at(scores, position), min(BLOCK, length - position)
        for column in range(0, size, PANEL):
            values = at(_keys_in_block(op, block_table, head, position), (size + column) * BLOCK)
            multiply_float32(
                count, weights, stride, values, depth, at(outputs, column), size, position > begin
            )
    # Divide by the sum of the weights, and write the result.
    for n in range(count):
        row, member = divmod(start + n, group)
        out = at(floats(op.target), row * op.target_stride + (head * group + member) * size)
        for lane in range(0, size, LANES):
            store(out, lane, load(outputs, n * size + lane) / splat(scores[(n + 1) * stride - 1]))


@kernel
def _exponentiate(scores: Pointer, seen: int, length: int, sum_place: int) -> None:
    """Turn the first `seen` of `length` scores into softmax's numerators, and the rest into zeros.

    Their sum, which is softmax's divisor, is written to `scores[sum_place]`.
    """
    for lane in range(seen // LANES * LANES, length, LANES):
        store(scores, lane, first_lanes(load(scores, lane), seen - lane, -math.inf))
    max_score = load(scores, 0)
    for lane in range(0, length, LANES):
        max_score = if_greater(load(scores, lane), max_score, load(scores, lane), max_score)
    max_score, weight_sum = splat(largest(max_score)), splat(0)
    for lane in range(0, length, LANES):
        weight = exp(load(scores, lane) - max_score)
        store(scores, lane, weight)
        weight_sum += weight
    scores[sum_place] = total(weight_sum)
