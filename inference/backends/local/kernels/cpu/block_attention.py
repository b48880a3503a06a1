"""Causal attention over keys and values that are kept in blocks, already packed as panels.

A block holds `BLOCK` positions, as [layer][key head][keys, values]. Keys are panels of positions,
and values are panels of a head's dimensions. A source row is [queries, keys, values].
"""

import math
from typing import Any

from inference.backends.local.kernels.cpu.norms import normalise
from inference.backends.local.kernels.cpu.operations import BLOCK
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    at,
    exp,
    first,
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
    return layers * key_heads * 2 * head_size * BLOCK


def scratch_floats(head_size: int, length: int) -> int:
    return TILE * (head_size + length + 2 * BLOCK)


@kernel
def _keys(op: Any, table: int, head: int, position: int) -> Any:
    """A head's keys in the block that holds `position`. Its values follow them."""
    block = floats(integers(table)[position // BLOCK])
    return at(block, (op.layer * op.key_heads + head) * 2 * op.width * BLOCK)


@kernel
def store_kv(op: Any, batch: Any, row: int) -> None:
    """Rotate a row's queries and keys by its position, and put its keys and values in the cache."""
    size, half = op.width, op.rotated // 2
    source = at(floats(op.source), row * op.source_stride)
    rotation = at(floats(batch.rotations), row * batch.rotation_stride + op.rotation)
    for head in range(op.heads + op.key_heads):
        own = at(source, head * size)
        if op.weights:  # some models normalise each head: the queries' weights, then the keys'
            weights = at(floats(op.weights), size if head >= op.heads else 0)
            normalise(op, own, own, weights, weights)
        for lane in range(0, half, LANES):
            a, b = load(own, lane), load(own, half + lane)
            cosine, sine = load(rotation, lane), load(rotation, half + lane)
            store(own, lane, a * cosine - b * sine)
            store(own, half + lane, b * cosine + a * sine)
    starts = integers(batch.table_starts)
    for n in range(starts[row], starts[row + 1]):
        _store_in(op, integers(batch.block_tables)[n], source, integers(batch.positions)[row])


@kernel
def _store_in(op: Any, table: int, source: Any, position: int) -> None:
    size, slot = op.width, position % BLOCK
    for head in range(op.key_heads):
        keys = _keys(op, table, head, position)
        key = at(source, (op.heads + head) * size)
        for dimension in range(size):
            keys[(slot // PANEL * size + dimension) * PANEL + slot % PANEL] = key[dimension]
        for lane in range(0, size, LANES):
            place = (size + lane // PANEL * PANEL) * BLOCK + slot * PANEL + lane % PANEL
            store(keys, place, load(key, op.key_heads * size + lane))


@kernel
def attend(op: Any, batch: Any, task: int, scratch: Any) -> None:
    """One tile of queries that share a key head and a sequence. Query n is row n // group."""
    size, group = op.width, op.heads // op.key_heads
    head, tile = divmod(task, batch.tile_count)
    start, count = integers(batch.tiles)[2 * tile], integers(batch.tiles)[2 * tile + 1]
    table = integers(batch.block_tables)[integers(batch.table_starts)[start // group]]
    positions = integers(batch.positions)
    length = positions[(start + count - 1) // group] + 1
    window = op.window or length
    begin = max(positions[start // group] + 1 - window, 0) // BLOCK * BLOCK
    stride = -(-length // BLOCK) * BLOCK + LANES  # the odd lane keeps rows in different cache sets
    mixed, scores = scratch, at(scratch, TILE * size)  # `mixed` holds the queries at first

    for n in range(count):
        row, member = divmod(start + n, group)
        query = at(floats(op.source), row * op.source_stride + (head * group + member) * size)
        for lane in range(0, size, LANES):
            store(mixed, n * size + lane, load(query, lane) * splat(op.scale))
    for position in range(begin, length, PANEL):
        keys = at(_keys(op, table, head, position), position % BLOCK * size)
        multiply_float32(count, mixed, size, keys, size, at(scores, position), stride, position < 0)
    for n in range(count):
        own, seen = at(scores, n * stride + begin), positions[(start + n) // group] + 1 - begin
        for too_old in range(seen - window):
            own[too_old] = -math.inf
        _exponentiate(own, seen, length - begin, stride - begin - 1)
    for position in range(begin, length, BLOCK):
        weights, depth = at(scores, position), min(BLOCK, length - position)
        for column in range(0, size, PANEL):
            values = at(_keys(op, table, head, position), (size + column) * BLOCK)
            multiply_float32(
                count, weights, stride, values, depth, at(mixed, column), size, position > begin
            )
    for n in range(count):
        row, member = divmod(start + n, group)
        out = at(floats(op.target), row * op.target_stride + (head * group + member) * size)
        for lane in range(0, size, LANES):
            store(out, lane, load(mixed, n * size + lane) / splat(scores[(n + 1) * stride - 1]))


@kernel
def _exponentiate(scores: Any, seen: int, length: int, sum_place: int) -> None:
    """Softmax over the first `seen` scores, and zeros up to `length`. Its divisor is set aside."""
    for lane in range(seen // LANES * LANES, length, LANES):
        store(scores, lane, first(load(scores, lane), seen - lane, -math.inf))
    peak = load(scores, 0)
    for lane in range(0, length, LANES):
        peak = if_greater(load(scores, lane), peak, load(scores, lane), peak)
    peak, weights = splat(largest(peak)), splat(0)
    for lane in range(0, length, LANES):
        weight = exp(load(scores, lane) - peak)
        store(scores, lane, weight)
        weights += weight
    scores[sum_place] = total(weights)
