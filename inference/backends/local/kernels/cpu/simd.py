"""What Numba lacks for the kernels: vectors of float32, raw pointers and atomic counters.

A function that takes a `builder` runs at compile time, and emits LLVM instructions.
"""

import operator
import platform
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_enabled = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = {name[1:] for name in _enabled.split(",") if name.startswith("+")}
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
HAS_SIMD = IS_ARM or {"avx2", "fma"} <= FEATURES  # every 64-bit ARM has NEON
# LLVM keeps 8 lanes in two of NEON's registers, of which there are twice as many as AVX2 has.
LANES = 16 if "avx512f" in FEATURES else 8

INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)

# Compiles a function that only other kernels call.
kernel = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Numba infers a kernel's types itself, so these names only tell a reader what a value is.
Vector = Any  # `LANES` float32 values in a register
Pointer = Any  # to float32 values
Record = Any  # an `OPERATION` or a `BATCH` from `operations`


class VectorType(types.Type):
    """Numba's type for a `Vector`."""


# The Numba types in the signatures of instructions. Calling a type makes a signature that returns
# it: `number(vector)` takes a vector, and returns a number.
vector = VectorType("vector")
pointer = types.CPointer(types.float32)
int64 = types.int64
number = types.float32
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


@kernel
def ceil_div(count: int, size: int) -> int:
    """Divide and round up."""
    return (count + size - 1) // size


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that lets kernels call a function that writes LLVM instructions.

    The function gets an IR builder and the arguments' values. Kernels call it without the builder.
    """

    def define(emit_ir: Callable[..., Any]) -> Any:
        """Wrap a function that emits LLVM IR as a Numba intrinsic."""

        def codegen(
            context: Any, builder: ir.IRBuilder, _: object, values: list[ir.Value]
        ) -> ir.Value:
            result = emit_ir(builder, *values)
            return context.get_dummy_value() if signature.return_type == types.void else result

        def typer(*_: Any) -> Any:
            """Return the signature and the code generator, as Numba's `intrinsic` requires."""
            return signature, codegen

        _declare_parameters(typer, count=1 + len(signature.args))  # Numba passes a context first
        return intrinsic(typer)

    return define


def _declare_parameters(function: Any, count: int) -> None:
    """Make a function of `*args` appear to have `count` parameters, because Numba counts them."""
    parameters = [Parameter(f"p{n}", Parameter.POSITIONAL_OR_KEYWORD) for n in range(count)]
    function.__signature__ = Signature(parameters)


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *values: ir.Value) -> ir.Value:
    """Emit a call of the LLVM intrinsic with this name."""
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a vector with `value` in every lane."""
    zeros = ir.VectorType(value.type, LANES)(None)  # in llvmlite, None makes a constant of zeros
    in_first_lane = builder.insert_element(zeros, value, INT(0))
    source_lanes = INTS(None)  # all 0, so every lane copies the first
    return builder.shuffle_vector(in_first_lane, in_first_lane, source_lanes)


def vector_at(
    builder: ir.IRBuilder, base: ir.Value, offset: ir.Value, kind: ir.Type = FLOATS
) -> ir.Value:
    """Emit a pointer to the vector that begins `offset` elements after `base`."""
    return builder.bitcast(builder.gep(base, [offset]), kind.as_pointer())


def _pointer_to(numba_type: types.Type, llvm_type: ir.Type) -> Any:
    """Make an instruction that turns an integer address into a pointer."""
    pointer_type = types.CPointer(numba_type)

    @instruction(signature=pointer_type(int64))
    def to_pointer(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
        return builder.inttoptr(address, llvm_type.as_pointer())

    return to_pointer


# floats(address) and integers(address) make pointers, at(pointer, offset) moves one on by some
# floats, and splat(number) fills a vector.
floats = _pointer_to(types.float32, ir.FloatType())
integers = _pointer_to(types.int64, ir.IntType(64))
at = instruction(pointer(pointer, int64))(lambda builder, base, offset: builder.gep(base, [offset]))
splat = instruction(vector(number))(broadcast)


@instruction(signature=vector(pointer, int64))
def load(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.load(vector_at(builder, base, offset), align=4)


@instruction(signature=types.void(pointer, int64, vector))
def store(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value, value: ir.Value) -> None:
    builder.store(value, vector_at(builder, base, offset), align=4)


@instruction(signature=types.void(pointer, int64, vector))
def store_bfloat16(
    builder: ir.IRBuilder, base: ir.Value, offset: ir.Value, value: ir.Value
) -> None:
    """Store a vector as the nearest bfloat16 values. `offset` counts bfloat16 values."""
    halves = ir.VectorType(ir.IntType(16), LANES)
    # A bfloat16 is the upper 16 bits of a float32. Adding half of its last bit rounds it.
    rounded = builder.add(builder.bitcast(value, INTS), INTS([0x8000] * LANES))
    upper_halves = builder.trunc(builder.lshr(rounded, INTS([16] * LANES)), halves)
    base = builder.bitcast(base, ir.IntType(16).as_pointer())
    builder.store(upper_halves, vector_at(builder, base, offset, halves), align=2)


@instruction(signature=vector(vector, int64, number))
def keep_first_lanes(
    builder: ir.IRBuilder, value: ir.Value, count: ir.Value, filler: ir.Value
) -> ir.Value:
    """Return the first `count` lanes of a vector, with `filler` in the rest."""
    limit = broadcast(builder, builder.trunc(count, INT))
    is_within = builder.icmp_signed("<", INTS(list(range(LANES))), limit)
    return builder.select(is_within, value, broadcast(builder, filler))


@instruction(signature=vector(vector, vector, vector, vector))
def if_greater(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    """Return, lane by lane, `then` where a > b, and `otherwise` elsewhere."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@instruction(signature=types.boolean(vector, vector))
def any_greater(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _across_lanes(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    """Make an instruction that folds a vector's lanes into one number, pair by pair."""

    @instruction(signature=number(vector))
    def fold(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        # Combine the lanes that are 1 apart, then 2, then 4 and so on, until each has the result.
        distance = 1
        while distance < LANES:
            partners = INTS([lane ^ distance for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partners))
            distance *= 2
        return builder.extract_element(value, INT(0))

    return fold


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _arithmetic(llvm_name: str) -> Callable[..., Any]:
    """Return Numba's overload of an operator for two vectors, by its LLVM name, such as "fadd"."""

    @instruction(signature=vector(vector, vector))
    def operation(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        emit = getattr(builder, llvm_name)
        # "contract" allows a fused multiply-add, and no other fast-math change.
        return emit(a, b, flags=["contract"])

    def implementation(a: Any, b: Any) -> Vector:
        return operation(a, b)

    def choose_by_types(a: Any, b: Any) -> Callable[..., Vector] | None:
        return implementation if a == b == vector else None

    return choose_by_types


for _name, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub,),
    "fmul": (operator.mul,),
    "fdiv": (operator.truediv,),
}.items():
    for _operator in _operators:
        overload(_operator)(_arithmetic(_name))


@instruction(signature=vector(vector))
def exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Return e^x as 2^n · e^r, with e^r from its Taylor series.

    The result is 0 for x below -80, so nothing becomes subnormal. An x above 80 counts as 80.
    """

    def all_of(value: float) -> ir.Value:
        return FLOATS([value] * LANES)

    def fma(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return call(builder, f"llvm.fma.v{LANES}f32", FLOATS, a, b, c)

    is_tiny = builder.fcmp_ordered("<", x, all_of(-80))
    x = builder.select(builder.fcmp_ordered(">", x, all_of(80)), all_of(80), x)
    # n is x / ln 2, rounded. A float32 as large as `shift` has no bits for a fraction, so adding it
    # does the rounding, and leaves n + 127 in the lowest bits. 127 is the bias of the exponent.
    shift = all_of(1.5 * 2**23 + 127)
    log2_e = all_of(1.4426950408889634)
    shifted = fma(x, log2_e, shift)
    n = builder.fsub(shifted, shift)
    # r = x - n · ln 2, where ln 2 comes in two parts, as one float32 would hold too few digits.
    ln_2_high, ln_2_low = 0.693359375, -2.12194440e-4
    r = fma(n, all_of(-ln_2_low), fma(n, all_of(-ln_2_high), x))
    # The series up to r⁷ / 7!, by Horner's rule.
    series = all_of(1 / 5040)
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        series = fma(series, r, all_of(1 / factorial))
    # Moving n + 127 into a float32's exponent bits makes 2^n.
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, INTS), INTS([23] * LANES)), FLOATS)
    return builder.select(is_tiny, all_of(0), builder.fmul(series, power))


@instruction(signature=int64(int64))
def fetch_and_increment(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Atomically add 1 to the counter at an address, and return its previous value."""
    counter = builder.inttoptr(address, address.type.as_pointer())
    return builder.atomic_rmw("add", counter, address.type(1), "acq_rel")


@instruction(signature=int64(int64))
def poll_counter(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Return the counter at an address, after a hint to the CPU that this is a spin loop."""
    if IS_ARM:
        call(builder, "llvm.aarch64.hint", ir.VoidType(), INT(1))  # yield
    else:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    counter = builder.inttoptr(address, address.type.as_pointer())
    return builder.load_atomic(counter, ordering="acquire", align=8)


@instruction(signature=types.void(int64, int64))
def call_c(builder: ir.IRBuilder, address: ir.Value, argument: ir.Value) -> None:
    """Call the C function `int f(int)` at an address."""
    function = builder.inttoptr(address, ir.FunctionType(INT, [INT]).as_pointer())
    builder.call(function, [builder.trunc(argument, INT)])
