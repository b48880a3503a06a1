"""The innermost loop of every matmul: a tile of rows times one panel, summed in registers.

A tile is up to `TILE` rows of the left-hand matrix. A panel is `PANEL` columns of the right-hand
matrix, and a line is one row of a panel, which fills two vectors. A panel is stored in the order in
which it is read: float32 and float16 as [depth][PANEL], and bfloat16 as [depth / 2][PANEL][2]. In
8 bits, each `GROUP` lines are followed by a float32 scale for each column.

A function that takes a `builder` runs at compile time, and emits LLVM instructions.
"""

from collections.abc import Callable
from itertools import cycle

from llvmlite import ir
from numba import types
from numba.core import cgutils

from inference.backends.local.kernels.cpu.simd import (
    FEATURES,
    FLOATS,
    INT,
    INTS,
    LANES,
    Pointer,
    broadcast,
    call,
    index,
    instruction,
    kernel,
    pointer,
    vector_at,
)

PANEL = 2 * LANES
# Short drafts get tiles of their own size. The tallest tile fills the registers.
HEIGHTS = (1, 2, 3, 4, 8, 12) if LANES == 16 else (1, 2, 3, 4, 6)
TILE = HEIGHTS[-1]
PREFETCH_FLOATS = 1024  # how far ahead of the loop the weights are prefetched
CACHE_LINE_FLOATS = 16

# The modes of a matmul.
FLOAT32 = 0  # float32 weights and arithmetic
BFLOAT16_WEIGHTS = 1  # bfloat16 weights, float32 arithmetic: exact, with half the bytes to read
BFLOAT16 = 2  # both sides in bfloat16, two multiplications to an instruction
INT8 = 3  # 8-bit weights, float32 arithmetic
FLOAT16 = 4  # float16 weights, float32 arithmetic
GROUP = 32  # the 8-bit weights of a column that share a scale
HAS_BFLOAT16 = "avx512bf16" in FEATURES


class _Bfloat(ir.Type):
    """LLVM's type for bfloat16, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


BFLOAT_PAIRS = ir.VectorType(_Bfloat(), 2 * LANES)
BYTES = ir.VectorType(ir.IntType(8), LANES)
HALVES = ir.VectorType(ir.HalfType(), LANES)


def _load_line(builder: ir.IRBuilder, mode: int, panel: ir.Value, step: ir.Value) -> list[ir.Value]:
    """Load the panel's two vectors for one step along its depth.

    In the modes `INT8` and `FLOAT16` they are floats. Otherwise they are the bits, as integers.
    """
    if mode == INT8:
        return [builder.sitofp(half, FLOATS) for half in _load_raw(builder, panel, step, BYTES)]
    if mode == FLOAT16:
        return [builder.fpext(half, FLOATS) for half in _load_raw(builder, panel, step, HALVES)]
    # A bfloat16 line holds pairs of weights, so two widened steps read the same line.
    number = builder.lshr(step, step.type(1)) if mode == BFLOAT16_WEIGHTS else step
    line = builder.gep(panel, [builder.mul(number, step.type(PANEL))])
    _prefetch(builder, line, PANEL)
    halves = [builder.load(vector_at(builder, line, INT(n), INTS), align=4) for n in (0, LANES)]
    if mode != BFLOAT16_WEIGHTS:  # float32, or bfloat16 pairs that are multiplied as they are
        return halves
    # A bfloat16 is the upper half of a float32. An even step takes the first of each pair, by a
    # shift of 16, and an odd step the second, by a shift of 0. With both steps in one turn of the
    # loop, LLVM would run out of registers.
    inverted_step = builder.not_(builder.trunc(step, INT))  # its lowest bit is 1 for an even step
    shift = builder.and_(builder.shl(inverted_step, INT(4)), INT(16))  # that bit, times 16
    upper = INTS([-0x10000] * LANES)  # 0xFFFF0000
    return [builder.and_(builder.shl(half, broadcast(builder, shift)), upper) for half in halves]


def _load_raw(
    builder: ir.IRBuilder, panel: ir.Value, step: ir.Value, kind: ir.Type
) -> list[ir.Value]:
    """Load one line of 8-bit or float16 weights, unconverted, as two vectors of that `kind`."""
    values_per_float = 4 if kind == BYTES else 2
    line = builder.gep(panel, [builder.mul(step, step.type(PANEL // values_per_float))])
    _prefetch(builder, line, PANEL // values_per_float)
    halves = [vector_at(builder, line, INT(n // values_per_float), kind) for n in (0, LANES)]
    return [builder.load(half, align=4) for half in halves]


def _prefetch(builder: ir.IRBuilder, line: ir.Value, floats: int) -> None:
    """Prefetch `floats` floats of the panel, from `PREFETCH_FLOATS` ahead of `line`."""
    for offset in range(PREFETCH_FLOATS, PREFETCH_FLOATS + floats, CACHE_LINE_FLOATS):
        ahead = vector_at(builder, line, INT(offset), ir.IntType(8))
        # The arguments mean: for reading, into every level of the cache, as data.
        call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, INT(0), INT(3), INT(1))


def _multiply_add(
    builder: ir.IRBuilder, mode: int, total: ir.Value, a: ir.Value, b: ir.Value
) -> None:
    """Add a · b to the vector that `total` points to."""
    so_far = builder.load(total)
    if mode == BFLOAT16:
        pairs = [builder.bitcast(operand, BFLOAT_PAIRS) for operand in (b, a)]
        added = call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, so_far, *pairs)
    else:
        b = builder.bitcast(b, FLOATS)
        added = call(builder, f"llvm.fma.v{LANES}f32", FLOATS, a, b, so_far)
    builder.store(added, total)


def _accumulate(
    builder: ir.IRBuilder,
    mode: int,
    rows: list[ir.Value],
    panel: ir.Value,
    steps: ir.Value,
    sums: list[ir.Value],
) -> None:
    """Add each row times the panel to `sums`, in which a row has two vectors."""
    with cgutils.for_range(builder, steps) as loop:
        weights = _load_line(builder, mode, panel, loop.index)
        for n, row in enumerate(rows):
            value = broadcast(builder, builder.load(builder.gep(row, [loop.index])))
            row_sums = sums[2 * n : 2 * n + 2]
            for weight, total in zip(weights, row_sums, strict=True):
                _multiply_add(builder, mode, total, value, weight)


def _accumulate_int8(
    builder: ir.IRBuilder,
    rows: list[ir.Value],
    panel: ir.Value,
    depth: ir.Value,
    sums: list[ir.Value],
) -> None:
    """Add each row times an 8-bit panel to `sums`, a group of lines at a time.

    The scales are applied to each group's sums, because those are fewer than its weights.
    """
    size = depth.type(GROUP)
    # `panel` points to floats, and a float32 line has the bytes of four 8-bit lines.
    lines_before_scales = GROUP // 4
    group_floats = (lines_before_scales + 1) * PANEL
    with cgutils.for_range(builder, builder.udiv(depth, size)) as loop:
        group = builder.gep(panel, [builder.mul(loop.index, depth.type(group_floats))])
        row_parts = [builder.gep(row, [builder.mul(loop.index, size)]) for row in rows]
        unscaled = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in sums]
        _accumulate(builder, INT8, row_parts, group, size, unscaled)
        scales = _load_line(builder, FLOAT32, group, depth.type(lines_before_scales))
        for total, group_sum, scale in zip(sums, unscaled, cycle(scales)):
            _multiply_add(builder, FLOAT32, total, builder.load(group_sum), scale)


def _write_tile(
    builder: ir.IRBuilder, mode: int, height: int, values: tuple[ir.Value, ...]
) -> None:
    """Emit the code for a tile of `height` rows.

    `values` are the arguments of `multiply`, from `left` to `adding`.
    """
    left, stride, panel, depth, out, out_stride, adding = values
    rows = [builder.gep(left, [builder.mul(stride, stride.type(n))]) for n in range(height)]
    outs = [builder.gep(out, [builder.mul(out_stride, stride.type(n))]) for n in range(height)]
    places = [vector_at(builder, row, INT(n)) for row in outs for n in (0, LANES)]
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in places]
    with builder.if_then(adding):
        for place, total in zip(places, sums, strict=True):
            builder.store(builder.load(place, align=4), total)
    if mode == INT8:
        _accumulate_int8(builder, rows, panel, depth, sums)
    else:
        # The bfloat16 instruction takes two inputs in each step.
        steps = builder.lshr(depth, depth.type(1)) if mode == BFLOAT16 else depth
        _accumulate(builder, mode, rows, panel, steps, sums)
    for place, total in zip(places, sums, strict=True):
        builder.store(builder.load(total), place, align=4)


def _multiplier(mode: int) -> Callable[..., None]:
    """Make the kernel that multiplies a tile in one mode, with code for each of the `HEIGHTS`."""

    @instruction(types.void(index, pointer, index, pointer, index, pointer, index, types.boolean))
    def write(builder: ir.IRBuilder, count: ir.Value, *values: ir.Value) -> None:
        done = builder.append_basic_block()
        # Run the code of the smallest height that holds `count` rows.
        for height in HEIGHTS:
            with builder.if_then(builder.icmp_signed("<=", count, count.type(height))):
                _write_tile(builder, mode, height, values)
                builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)

    def multiply(
        count: int,
        left: Pointer,
        stride: int,
        panel: Pointer,
        depth: int,
        out: Pointer,
        out_stride: int,
        adding: bool,
    ) -> None:
        """Store left[count, depth] @ panel in out[count, PANEL], or add it if `adding`.

        Both `left` and `out` must have memory for `TILE` rows.
        """
        write(count, left, stride, panel, depth, out, out_stride, adding)

    return kernel(multiply)


@instruction(types.void(pointer, index, pointer))
def widen(builder: ir.IRBuilder, panel: ir.Value, depth: ir.Value, out: ir.Value) -> None:
    """Write a bfloat16 panel out in float32."""
    with cgutils.for_range(builder, depth) as loop:
        line = builder.gep(out, [builder.mul(loop.index, depth.type(PANEL))])
        for n, half in enumerate(_load_line(builder, BFLOAT16_WEIGHTS, panel, loop.index)):
            place = vector_at(builder, line, INT(n * LANES))
            builder.store(builder.bitcast(half, FLOATS), place, align=4)


multiply_float32 = _multiplier(FLOAT32)
multiply_widened = _multiplier(BFLOAT16_WEIGHTS)
multiply_float16 = _multiplier(FLOAT16)
multiply_int8 = _multiplier(INT8)
multiply_bfloat16 = _multiplier(BFLOAT16) if HAS_BFLOAT16 else multiply_widened
