"""The innermost loop of every product: a few rows times one panel, summed in registers.

A panel is `PANEL` columns of the right-hand matrix, stored in the order in which they are read:
float32 and float16 as [depth][PANEL], and bfloat16 as [depth / 2][PANEL][2]. In 8 bits, each
`GROUP` lines of [PANEL] are followed by a float32 scale for each column.
"""

from itertools import cycle
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from inference.backends.local.kernels.cpu.simd import (
    FEATURES,
    FLOATS,
    INT,
    INTS,
    LANES,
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
PREFETCH_FLOATS = 1024

FLOAT32 = 0
WIDENED = 1  # bfloat16 weights, float32 arithmetic: exact, at half the reading
BFLOAT16 = 2  # both sides in bfloat16, two products to an instruction
INT8 = 3  # 8-bit weights, float32 arithmetic
FLOAT16 = 4  # float16 weights, float32 arithmetic
GROUP = 32
HAS_BFLOAT16 = "avx512bf16" in FEATURES


class _Bfloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT_PAIRS = ir.VectorType(_Bfloat(), 2 * LANES)
BYTES, HALVES = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(ir.HalfType(), LANES)


def _load_line(builder: Any, form: int, panel: Any, step: Any) -> list[Any]:
    """The panel's two vectors for one step of the loop."""
    if form == INT8:
        return [builder.sitofp(each, FLOATS) for each in _narrow_line(builder, panel, step, BYTES)]
    if form == FLOAT16:
        return [builder.fpext(each, FLOATS) for each in _narrow_line(builder, panel, step, HALVES)]
    number = builder.lshr(step, step.type(1)) if form == WIDENED else step
    line = builder.gep(panel, [builder.mul(number, step.type(PANEL))])
    _prefetch(builder, line, PANEL)
    halves = [builder.load(vector_at(builder, line, INT(n), INTS), align=4) for n in (0, LANES)]
    if form != WIDENED:
        return halves
    # A bfloat16 is the upper half of a float32; even steps take the first of each pair. With both
    # steps in one turn of the loop, LLVM would run out of registers.
    shift = builder.and_(builder.shl(builder.not_(builder.trunc(step, INT)), INT(4)), INT(16))
    upper = INTS([-0x10000] * LANES)
    return [builder.and_(builder.shl(half, broadcast(builder, shift)), upper) for half in halves]


def _narrow_line(builder: Any, panel: Any, step: Any, kind: Any) -> list[Any]:
    in_a_float = 4 if kind == BYTES else 2
    line = builder.gep(panel, [builder.mul(step, step.type(PANEL // in_a_float))])
    _prefetch(builder, line, PANEL // in_a_float)
    halves = [vector_at(builder, line, INT(n // in_a_float), kind) for n in (0, LANES)]
    return [builder.load(half, align=4) for half in halves]


def _prefetch(builder: Any, line: Any, floats: int) -> None:
    for offset in range(PREFETCH_FLOATS, PREFETCH_FLOATS + floats, 16):
        ahead = vector_at(builder, line, INT(offset), ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, INT(0), INT(3), INT(1))


def _add_product(builder: Any, form: int, total: Any, a: Any, b: Any) -> None:
    so_far = builder.load(total)
    if form == BFLOAT16:
        pairs = [builder.bitcast(each, BFLOAT_PAIRS) for each in (b, a)]
        added = call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, so_far, *pairs)
    else:
        b = builder.bitcast(b, FLOATS)
        added = call(builder, f"llvm.fma.v{LANES}f32", FLOATS, a, b, so_far)
    builder.store(added, total)


def _add_products(builder: Any, form: int, rows: Any, panel: Any, steps: Any, sums: Any) -> None:
    """Each row has two vectors of `sums`."""
    with cgutils.for_range(builder, steps) as loop:
        weights = _load_line(builder, form, panel, loop.index)
        for n, row in enumerate(rows):
            value = broadcast(builder, builder.load(builder.gep(row, [loop.index])))
            for weight, each in zip(weights, sums[2 * n :], strict=False):
                _add_product(builder, form, each, value, weight)


def _add_groups(builder: Any, rows: Any, panel: Any, depth: Any, sums: Any) -> None:
    """The scales are applied to each group's sums, because those are fewer than its weights."""
    size = depth.type(GROUP)
    with cgutils.for_range(builder, builder.udiv(depth, size)) as loop:
        group = builder.gep(panel, [builder.mul(loop.index, depth.type((GROUP // 4 + 1) * PANEL))])
        parts = [builder.gep(row, [builder.mul(loop.index, size)]) for row in rows]
        unscaled = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in sums]
        _add_products(builder, INT8, parts, group, size, unscaled)
        scales = _load_line(builder, FLOAT32, group, depth.type(GROUP // 4))
        for total, each, scale in zip(sums, unscaled, cycle(scales)):
            _add_product(builder, FLOAT32, total, builder.load(each), scale)


def _write_tile(builder: Any, form: int, height: int, values: tuple[Any, ...]) -> None:
    left, stride, panel, depth, out, out_stride, adding = values
    rows = [builder.gep(left, [builder.mul(stride, stride.type(n))]) for n in range(height)]
    outs = [builder.gep(out, [builder.mul(out_stride, stride.type(n))]) for n in range(height)]
    places = [vector_at(builder, row, INT(n)) for row in outs for n in (0, LANES)]
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in places]
    with builder.if_then(adding):
        for place, each in zip(places, sums, strict=True):
            builder.store(builder.load(place, align=4), each)
    if form == INT8:
        _add_groups(builder, rows, panel, depth, sums)
    else:
        steps = builder.lshr(depth, depth.type(1)) if form == BFLOAT16 else depth
        _add_products(builder, form, rows, panel, steps, sums)
    for place, each in zip(places, sums, strict=True):
        builder.store(builder.load(each), place, align=4)


def _multiplier(form: int) -> Any:
    @instruction(types.void(index, pointer, index, pointer, index, pointer, index, types.boolean))
    def write(builder: Any, count: Any, *values: Any) -> None:
        done = builder.append_basic_block()
        for height in HEIGHTS:
            with builder.if_then(builder.icmp_signed("<=", count, count.type(height))):
                _write_tile(builder, form, height, values)
                builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)

    def multiply(
        count: int,
        left: Any,
        stride: int,
        panel: Any,
        depth: int,
        out: Any,
        out_stride: int,
        adding: bool,
    ) -> None:
        """out[count, PANEL] (+)= left[count, depth] @ panel. Both need room for `TILE` rows."""
        write(count, left, stride, panel, depth, out, out_stride, adding)

    return kernel(multiply)


@instruction(types.void(pointer, index, pointer))
def widen(builder: Any, panel: Any, depth: Any, out: Any) -> None:
    """Write a bfloat16 panel out in float32."""
    with cgutils.for_range(builder, depth) as loop:
        line = builder.gep(out, [builder.mul(loop.index, depth.type(PANEL))])
        for n, each in enumerate(_load_line(builder, WIDENED, panel, loop.index)):
            place = vector_at(builder, line, INT(n * LANES))
            builder.store(builder.bitcast(each, FLOATS), place, align=4)


multiply_float32 = _multiplier(FLOAT32)
multiply_widened = _multiplier(WIDENED)
multiply_float16 = _multiplier(FLOAT16)
multiply_int8 = _multiplier(INT8)
multiply_bfloat16 = _multiplier(BFLOAT16) if HAS_BFLOAT16 else multiply_widened
