"""The innermost loop of every matmul: a tile of rows times one panel, summed in registers.

A tile is up to `TILE` rows of the left-hand matrix. A panel is `PANEL` columns of the right-hand
matrix, so each row of a panel fills two vectors. A panel is stored in the order in which it is
read: float32 and float16 as [depth][PANEL], and bfloat16 as [depth / 2][PANEL][2]. In 8 bits, each
`GROUP` rows are followed by a float32 scale for each column.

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
    instruction,
    int64,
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
INT8_VECTOR = ir.VectorType(ir.IntType(8), LANES)
FLOAT16_VECTOR = ir.VectorType(ir.HalfType(), LANES)
LANES_PER_FLOAT = {INT8_VECTOR: 4, FLOAT16_VECTOR: 2, INTS: 1}  # by a vector's type
ZEROS = FLOATS(None)  # in llvmlite, None makes a constant of zeros


def _load_panel_row(
    builder: ir.IRBuilder, mode: int, panel: ir.Value, step: ir.Value
) -> list[ir.Value]:
    """Load the panel's weights for one step along its depth, as two vectors.

    `INT8` and `FLOAT16` give float vectors. The other modes give integer vectors of raw bits.
    """
    if mode == INT8:
        vectors = _load_unconverted(builder, panel, step, INT8_VECTOR)
        return [builder.sitofp(vector, FLOATS) for vector in vectors]
    if mode == FLOAT16:
        vectors = _load_unconverted(builder, panel, step, FLOAT16_VECTOR)
        return [builder.fpext(vector, FLOATS) for vector in vectors]
    if mode == BFLOAT16_WEIGHTS:  # stored in bfloat16, but multiplied in float32
        return _load_bfloat16_as_float32(builder, panel, step)
    # FLOAT32 and BFLOAT16 are multiplied as they are.
    return _load_unconverted(builder, panel, step, INTS)


def _load_bfloat16_as_float32(
    builder: ir.IRBuilder, panel: ir.Value, step: ir.Value
) -> list[ir.Value]:
    """Load one step's bfloat16 weights, and return two vectors of their bits as float32.

    Stored row n holds the weights of steps 2n and 2n + 1, in pairs.
    """
    row_index = builder.lshr(step, step.type(1))  # step // 2
    pairs = _load_unconverted(builder, panel, row_index, INTS)
    return _widen_one_of_each_pair(builder, pairs, step)


def _widen_one_of_each_pair(
    builder: ir.IRBuilder, vectors: list[ir.Value], step: ir.Value
) -> list[ir.Value]:
    """Widen one bfloat16 of each lane's pair to float32: the first on an even step, else the other.

    A bfloat16 is the upper 16 bits of a float32. So shift left by 16 on an even step, or by 0 on an
    odd step, and clear the lower 16 bits.
    """
    # The shift is computed at run time, because unrolling the loop by two steps would make LLVM run
    # out of registers.
    inverted_step = builder.not_(builder.trunc(step, INT))  # its lowest bit is 1 for an even step
    shift = builder.and_(builder.shl(inverted_step, INT(4)), INT(16))  # that bit, times 16
    upper_16_bits = INTS([-0x10000] * LANES)  # 0xFFFF0000
    return [
        builder.and_(builder.shl(vector, broadcast(builder, shift)), upper_16_bits)
        for vector in vectors
    ]


def _load_unconverted(
    builder: ir.IRBuilder, panel: ir.Value, step: ir.Value, vector_type: ir.Type
) -> list[ir.Value]:
    """Load row `step` of a panel, unconverted, as two vectors.

    With `INTS`, each lane has the raw bits of a float32, or of a pair of bfloat16.
    """
    # `panel` points to float32, so every offset counts floats, and not weights.
    lanes_per_float = LANES_PER_FLOAT[vector_type]
    floats_per_row = PANEL // lanes_per_float
    row = builder.gep(panel, [builder.mul(step, step.type(floats_per_row))])
    _prefetch(builder, row, floats_per_row)
    offsets = (0, LANES // lanes_per_float)
    addresses = [vector_at(builder, row, INT(offset), vector_type) for offset in offsets]
    return [builder.load(address, align=4) for address in addresses]


def _prefetch(builder: ir.IRBuilder, row: ir.Value, floats: int) -> None:
    """Prefetch `floats` floats of the panel, from `PREFETCH_FLOATS` ahead of `row`."""
    for offset in range(PREFETCH_FLOATS, PREFETCH_FLOATS + floats, CACHE_LINE_FLOATS):
        ahead = vector_at(builder, row, INT(offset), ir.IntType(8))
        # The arguments mean: for reading, into every level of the cache, as data.
        call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, INT(0), INT(3), INT(1))


def _multiply_add(
    builder: ir.IRBuilder, mode: int, accumulator: ir.Value, inputs: ir.Value, weights: ir.Value
) -> None:
    """Add inputs · weights to the vector that `accumulator` points to."""
    so_far = builder.load(accumulator)
    if mode == BFLOAT16:
        # This instruction adds the dot product of two bfloat16 pairs to each lane.
        pairs = [builder.bitcast(operand, BFLOAT_PAIRS) for operand in (weights, inputs)]
        added = call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, so_far, *pairs)
    else:
        weights = builder.bitcast(weights, FLOATS)  # they may have been loaded as integer bits
        added = call(builder, f"llvm.fma.v{LANES}f32", FLOATS, inputs, weights, so_far)
    builder.store(added, accumulator)


def _accumulate(
    builder: ir.IRBuilder,
    mode: int,
    rows: list[ir.Value],
    panel: ir.Value,
    depth_steps: ir.Value,
    sums: list[ir.Value],
) -> None:
    """Emit the loop that adds each row times the panel to `sums`. `mode` picks the dtypes.

    A panel is two SIMD vectors wide, so `sums` has two accumulators for each row, side by side.
    """
    with cgutils.for_range(builder, depth_steps) as loop:
        weight_vectors = _load_panel_row(builder, mode, panel, loop.index)
        for n, row in enumerate(rows):
            inputs = broadcast(builder, builder.load(builder.gep(row, [loop.index])))
            accumulators = sums[2 * n : 2 * n + 2]
            for weights, accumulator in zip(weight_vectors, accumulators, strict=True):
                _multiply_add(builder, mode, accumulator, inputs, weights)


def _accumulate_int8(
    builder: ir.IRBuilder,
    rows: list[ir.Value],
    panel: ir.Value,
    depth: ir.Value,
    sums: list[ir.Value],
) -> None:
    """Emit the loop that adds each row times an 8-bit panel to `sums`, a group at a time.

    A group is `GROUP` steps along the depth. It is summed first and then scaled, which takes fewer
    multiplications than scaling every weight.
    """
    group_size = depth.type(GROUP)
    # A group holds its 8-bit weights, and then a float32 scale for each column. `panel` points to
    # float32, so offsets count floats, and four weights fill one float.
    scales_offset = GROUP * PANEL // 4
    group_stride = scales_offset + PANEL
    scales_row = scales_offset // PANEL  # the same offset, in rows of `PANEL` floats
    with cgutils.for_range(builder, builder.udiv(depth, group_size)) as loop:
        group = builder.gep(panel, [builder.mul(loop.index, depth.type(group_stride))])
        row_parts = [builder.gep(row, [builder.mul(loop.index, group_size)]) for row in rows]
        unscaled = [cgutils.alloca_once_value(builder, ZEROS) for _ in sums]
        _accumulate(builder, INT8, row_parts, group, group_size, unscaled)
        # The scales are loaded as raw bits, which `_multiply_add` reinterprets as float32.
        scale_bits = _load_unconverted(builder, group, depth.type(scales_row), INTS)
        # `sums` has two vectors for each row, and every row uses the same two vectors of scales.
        for accumulator, group_sum, scale in zip(sums, unscaled, cycle(scale_bits)):
            _multiply_add(builder, FLOAT32, accumulator, builder.load(group_sum), scale)


def _emit_tile(
    builder: ir.IRBuilder, mode: int, height: int, tile_arguments: tuple[ir.Value, ...]
) -> None:
    """Emit the code that multiplies `height` rows of `left` by a panel, and writes them to `out`.

    If `adding`, the product is added to what `out` holds.
    """
    left, stride, panel, depth, out, out_stride, adding = tile_arguments
    left_rows = [builder.gep(left, [builder.mul(stride, stride.type(n))]) for n in range(height)]
    out_rows = [builder.gep(out, [builder.mul(out_stride, stride.type(n))]) for n in range(height)]
    # Each row of the output is two vectors wide.
    out_pointers = [vector_at(builder, row, INT(lane)) for row in out_rows for lane in (0, LANES)]
    sums = [cgutils.alloca_once_value(builder, ZEROS) for _ in out_pointers]
    with builder.if_then(adding):
        for out_pointer, accumulator in zip(out_pointers, sums, strict=True):
            builder.store(builder.load(out_pointer, align=4), accumulator)
    if mode == INT8:
        _accumulate_int8(builder, left_rows, panel, depth, sums)
    else:
        # The bfloat16 instruction takes two inputs in each step.
        depth_steps = builder.lshr(depth, depth.type(1)) if mode == BFLOAT16 else depth
        _accumulate(builder, mode, left_rows, panel, depth_steps, sums)
    for out_pointer, accumulator in zip(out_pointers, sums, strict=True):
        builder.store(builder.load(accumulator), out_pointer, align=4)


def _multiplier(mode: int) -> Callable[..., None]:
    """Make the kernel that multiplies a tile in one mode, with code for each of the `HEIGHTS`."""

    @instruction(types.void(int64, pointer, int64, pointer, int64, pointer, int64, types.boolean))
    def emit_multiply(builder: ir.IRBuilder, count: ir.Value, *tile_arguments: ir.Value) -> None:
        """Emit the code of `multiply` below, which has the same arguments.

        `tile_arguments` are left, stride, panel, depth, out, out_stride and adding.
        """
        done = builder.append_basic_block()
        # Run the code of the smallest height that holds `count` rows.
        for height in HEIGHTS:
            with builder.if_then(builder.icmp_signed("<=", count, count.type(height))):
                _emit_tile(builder, mode, height, tile_arguments)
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
        emit_multiply(count, left, stride, panel, depth, out, out_stride, adding)

    return kernel(multiply)


@instruction(types.void(pointer, int64, pointer))
def widen(builder: ir.IRBuilder, panel: ir.Value, depth: ir.Value, out: ir.Value) -> None:
    """Convert a bfloat16 panel to float32, and write it to `out`."""
    with cgutils.for_range(builder, depth) as loop:
        out_row = builder.gep(out, [builder.mul(loop.index, depth.type(PANEL))])
        vectors = _load_panel_row(builder, BFLOAT16_WEIGHTS, panel, loop.index)
        for n, float32_bits in enumerate(vectors):  # already widened, but typed as integers
            address = vector_at(builder, out_row, INT(n * LANES))
            builder.store(builder.bitcast(float32_bits, FLOATS), address, align=4)


multiply_float32 = _multiplier(FLOAT32)
multiply_bfloat16_weights = _multiplier(BFLOAT16_WEIGHTS)
multiply_float16 = _multiplier(FLOAT16)
multiply_int8 = _multiplier(INT8)
multiply_bfloat16 = _multiplier(BFLOAT16) if HAS_BFLOAT16 else multiply_bfloat16_weights
