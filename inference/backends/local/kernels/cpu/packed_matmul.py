"""Multiplies rows by a linear layer's packed weights, and applies its bias and its epilogue.

A panel is the weights of `PANEL` outputs, and a tile is up to `TILE` rows. A task is the part of a
matmul that one thread claims. The epilogue is a residual addition or an activation.
"""

from inference.backends.local.kernels.cpu.operations import ADD, EXACT_GELU, GELU, SILU_GATE
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    Pointer,
    Record,
    Vector,
    at,
    ceil_div,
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
    BFLOAT16_WEIGHTS,
    FLOAT16,
    FLOAT32,
    INT8,
    PANEL,
    TILE,
    multiply_bfloat16,
    multiply_bfloat16_weights,
    multiply_float16,
    multiply_float32,
    multiply_int8,
    widen,
)

WIDENING_ROWS = 4 * TILE  # from here on, it pays to turn a panel into float32 once for all rows
TASKS_PER_THREAD = 3  # of a matmul with few rows
# With more rows, a task is one panel by `SHORT_TASK_ROWS`, or by `TALL_TASK_ROWS` if there are
# `MANY_PANELS` for each thread and the matmul multiplies in float32.
SHORT_TASK_ROWS = 96
TALL_TASK_ROWS = 264
MANY_PANELS = 8
# erfc(z) is t · exp(p(t) - z²) within 1.2e-7, where t = 1 / (1 + z / 2).
# These are the coefficients of p, the highest first.
ERFC_COEFFICIENTS = (
    0.17087277,
    -0.82215223,
    1.48851587,
    -1.13520398,
    0.27886807,
    -0.18628806,
    0.09678418,
    0.37409196,
    1.00002368,
    -1.26551223,
)


def scratch_floats(depth: int) -> int:
    """Count the floats of one thread's scratch space. `depth` is the matmul's inner dimension."""
    tile_sums = TILE * PANEL
    panel_as_float32 = depth * PANEL
    return tile_sums + panel_as_float32


@kernel
def _task_size(op: Record, rows: int, threads: int) -> tuple[int, int]:
    """Return how many rows and how many panels one task covers."""
    if rows <= TILE:  # memory-bound, so each task reads a long run of panels
        return TILE, ceil_div(op.panels, threads * TASKS_PER_THREAD)
    # Tall tasks reuse a panel's weights for more rows, but leave fewer tasks to share out.
    has_work_for_every_thread = op.panels >= MANY_PANELS * threads
    multiplies_in_float32 = op.mode != BFLOAT16
    if has_work_for_every_thread and multiplies_in_float32:
        return TALL_TASK_ROWS, 1
    return SHORT_TASK_ROWS, 1


@kernel
def matmul_tasks(op: Record, rows: int, threads: int) -> int:
    """Count the tasks that a matmul is cut into."""
    task_rows, task_panels = _task_size(op, rows, threads)
    return ceil_div(rows, task_rows) * ceil_div(op.panels, task_panels)


@kernel
def matmul(op: Record, rows: int, threads: int, task: int, scratch: Pointer) -> None:
    """Do one task of a matmul: a band of its rows by a group of its panels."""
    task_rows, task_panels = _task_size(op, rows, threads)
    row_band, panel_group = divmod(task, ceil_div(op.panels, task_panels))
    start, stop = row_band * task_rows, min((row_band + 1) * task_rows, rows)
    depth = op.width  # the length of each dot product
    input_stride = op.source_stride
    is_adding = False  # so each tile overwrites `sums`
    # `scratch` holds one tile's sums, and then one panel converted to float32.
    sums, float32_panel = scratch, at(scratch, TILE * PANEL)
    sums_stride = PANEL
    first_panel = panel_group * task_panels
    for panel in range(first_panel, min(first_panel + task_panels, op.panels)):
        weights, mode = at(floats(op.weights), panel * op.panel_floats), op.mode
        first_column = panel * PANEL
        if stop - start >= WIDENING_ROWS and mode == BFLOAT16_WEIGHTS:
            # With this many rows, convert the bfloat16 panel once, and not again for each tile.
            widen(weights, depth, float32_panel)
            weights, mode = float32_panel, FLOAT32
        for row in range(start, stop, TILE):
            count = min(TILE, stop - row)
            inputs = at(floats(op.source), row * input_stride)
            arguments = count, inputs, input_stride, weights, depth, sums, sums_stride, is_adding
            if mode == FLOAT32:
                multiply_float32(*arguments)
            elif mode == BFLOAT16_WEIGHTS:
                multiply_bfloat16_weights(*arguments)
            elif mode == FLOAT16:
                multiply_float16(*arguments)
            elif mode == INT8:
                multiply_int8(*arguments)
            else:  # BFLOAT16: the inputs are in bfloat16 too
                multiply_bfloat16(*arguments)
            for n in range(count):
                out = at(floats(op.target), (row + n) * op.target_stride)
                _apply_epilogue(op, at(sums, n * sums_stride), out, first_column)


@kernel
def _apply_epilogue(op: Record, sums: Pointer, out: Pointer, column: int) -> None:
    """Write one row's sums for the panel that begins at `column` to the row `out`.

    The bias and the epilogue are applied first. A gated layer has no bias.
    """
    is_gated = op.epilogue >= SILU_GATE  # this and `GELU_GATE` are numbered last
    if is_gated:  # the panel has a vector of gates, and then their values
        gate = load(sums, 0)
        gate = _silu(gate) if op.epilogue == SILU_GATE else _gelu(gate)
        store(out, column // 2, gate * load(sums, LANES))  # two columns give one output
        return
    for lane in range(0, PANEL, LANES):
        value = load(sums, lane)
        if op.bias:
            value += load(floats(op.bias), column + lane)
        if op.epilogue == ADD:
            value += load(out, column + lane)
        elif op.epilogue == GELU:
            value = _gelu(value)
        elif op.epilogue == EXACT_GELU:
            value = _exact_gelu(value)
        store(out, column + lane, value)


@kernel
def _silu(x: Vector) -> Vector:
    return x / (splat(1) + exp(splat(0) - x))


@kernel
def _gelu(x: Vector) -> Vector:
    """Return GPT-2's approximate GELU, with (1 + tanh(u)) / 2 written as 1 / (1 + exp(-2u))."""
    inner = x + splat(0.044715) * x * x * x
    # u is √(2/π) · inner, so the constant is -2 · √(2/π).
    return x / (splat(1) + exp(splat(-1.5957691216057308) * inner))


@kernel
def _exact_gelu(x: Vector) -> Vector:
    """Return x · Φ(x), where Φ is the normal distribution's CDF, computed from erfc."""
    zero = splat(0)
    z = if_greater(x, zero, x, zero - x) * splat(0.5**0.5)  # |x| / √2
    # erfc(z) ≈ t · exp(p(t) - z²), where the polynomial p is evaluated by Horner's rule.
    t = splat(1) / (splat(1) + splat(0.5) * z)
    polynomial = zero
    for coefficient in ERFC_COEFFICIENTS:
        polynomial = polynomial * t + splat(coefficient)
    tail = splat(0.5) * t * exp(polynomial - z * z)  # erfc(z) / 2, which is Φ(-|x|)
    return x * if_greater(x, zero, splat(1) - tail, tail)
