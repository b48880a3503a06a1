"""Multiplying by a linear layer's packed weights."""

from typing import Any

from inference.backends.local.kernels.cpu.operations import ADD, EXACT_GELU, GELU, SILU_GATE
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    at,
    exp,
    floats,
    if_greater,
    kernel,
    load,
    splat,
    store,
)
from inference.backends.local.kernels.cpu.tile import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT8,
    PANEL,
    TILE,
    WIDENED,
    multiply_bfloat16,
    multiply_float16,
    multiply_float32,
    multiply_int8,
    multiply_widened,
    widen,
)

WIDENING_ROWS = 4 * TILE  # from here on, it pays to turn a panel into float32 once for all rows
# erfc(z) is t · exp(p(t) - z²) within 1.2e-7, where t = 1 / (1 + z / 2).
# These are the coefficients of p, the highest first.
ERFC_SERIES = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def scratch_floats(depth: int) -> int:
    return (TILE + depth) * PANEL


@kernel
def _task_size(op: Any, rows: int, threads: int) -> tuple[int, int]:
    """Count the rows and the panels of one task."""
    if rows <= TILE:  # memory sets the pace, and it is fastest read in long runs
        return TILE, -(-op.panels // (threads * 3))
    return (264 if op.panels >= 8 * threads and op.form != BFLOAT16 else 96), 1


@kernel
def matmul_tasks(op: Any, rows: int, threads: int) -> int:
    height, run = _task_size(op, rows, threads)
    return -(-rows // height) * -(-op.panels // run)


@kernel
def matmul(op: Any, rows: int, threads: int, task: int, scratch: Any) -> None:
    height, run = _task_size(op, rows, threads)
    band, group = divmod(task, -(-op.panels // run))
    start, stop = band * height, min((band + 1) * height, rows)
    sums, widened = scratch, at(scratch, TILE * PANEL)
    for panel in range(group * run, min((group + 1) * run, op.panels)):
        weights, form = at(floats(op.weights), panel * op.panel_floats), op.form
        if stop - start >= WIDENING_ROWS and form == WIDENED:
            widen(weights, op.width, widened)
            weights, form = widened, FLOAT32
        for row in range(start, stop, TILE):
            count = min(TILE, stop - row)
            left = at(floats(op.source), row * op.source_stride)
            arguments = count, left, op.source_stride, weights, op.width, sums, PANEL, False
            if form == FLOAT32:
                multiply_float32(*arguments)
            elif form == WIDENED:
                multiply_widened(*arguments)
            elif form == FLOAT16:
                multiply_float16(*arguments)
            elif form == INT8:
                multiply_int8(*arguments)
            else:
                multiply_bfloat16(*arguments)
            for n in range(count):
                out = at(floats(op.target), (row + n) * op.target_stride)
                _finish(op, at(sums, n * PANEL), out, panel * PANEL)


@kernel
def _finish(op: Any, sums: Any, out: Any, column: int) -> None:
    if op.ending >= SILU_GATE:
        gate = load(sums, 0)
        gate = _silu(gate) if op.ending == SILU_GATE else _gelu(gate)
        store(out, column // 2, gate * load(sums, LANES))
        return
    for lane in range(0, PANEL, LANES):
        value = load(sums, lane)
        if op.bias:
            value += load(floats(op.bias), column + lane)
        if op.ending == ADD:
            value += load(out, column + lane)
        elif op.ending == GELU:
            value = _gelu(value)
        elif op.ending == EXACT_GELU:
            value = _exact_gelu(value)
        store(out, column + lane, value)


@kernel
def _silu(x: Any) -> Any:
    return x / (splat(1) + exp(splat(0) - x))


@kernel
def _gelu(x: Any) -> Any:
    """GPT-2's form, with (1 + tanh(u)) / 2 written as 1 / (1 + exp(-2u))."""
    inner = x + splat(0.044715) * x * x * x
    return x / (splat(1) + exp(splat(-1.5957691216057308) * inner))


@kernel
def _exact_gelu(x: Any) -> Any:
    """x times the normal distribution's share below x."""
    zero = splat(0)
    z = if_greater(x, zero, x, zero - x) * splat(0.5**0.5)
    t, series = splat(1) / (splat(1) + splat(0.5) * z), zero
    for coefficient in ERFC_SERIES:
        series = series * t + splat(coefficient)
    tail = splat(0.5) * t * exp(series - z * z)
    return x * if_greater(x, zero, splat(1) - tail, tail)
