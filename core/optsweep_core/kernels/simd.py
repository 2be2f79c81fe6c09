# numba's extension interface has no types.
# mypy: allow-subclassing-any, allow-untyped-decorators
"""Vector registers as values in compiled code.

The compiler vectorizes a loop over a row well only if the row is long: it finishes each row one
number at a time, and sums each row's lanes apart. With these, a short row is a single load.
Offsets count numbers from the start of a contiguous array, and nothing checks them.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
BYTES = 64 if "+avx512f" in FEATURES else 32
WORD = cgutils.int32_t


class Register(types.Type):
    def __init__(self, number: Any) -> None:
        self.number, self.lanes = number, BYTES * 8 // number.bitwidth
        super().__init__(f"Register({self.lanes} x {number})")


@register_model(Register)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Register) -> None:
        number = manager.lookup(kind.number).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.lanes))


def _arithmetic(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda one, other: one if isinstance(one, Register) and one == other else None

    @lower_builtin(operation, Register, Register)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_arithmetic(operator.add, "fadd")
_arithmetic(operator.mul, "fmul")


def _numbered(values: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(WORD, len(values)), list(values))


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, WORD(0))
    return builder.shuffle_vector(first, first, _numbered([0] * lanes))


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    return builder.icmp_signed("<", _numbered(range(lanes)), _repeat(builder, count, lanes))


def _call(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    shape = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    if signature.args[0].layout != "C":
        raise TypeError("Registers load from and store to contiguous rows alone.")
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


@intrinsic
def lanes_of(typing_context: Any, array: Any) -> Any:
    """How many of its numbers fill a register. Unlike `itemsize`, this is known when compiling."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, Register(array.dtype).lanes)

    return types.intp(array), generate


@intrinsic
def repeat(typing_context: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0], signature.return_type.lanes)

    return Register(number)(number), generate


@intrinsic
def load(typing_context: Any, array: Any, offset: Any, count: Any, like: Any) -> Any:
    """`count` numbers and then zeros, widened to the precision of the register `like`.

    Nothing past those numbers is read. A constant count that fills the register compiles to a plain
    load, which is quicker.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), like.lanes)
        address = _address(context, builder, signature, arguments, stored)
        mask = _first_lanes(builder, arguments[2], like.lanes)
        name = f"llvm.masked.load.v{like.lanes}f{array.dtype.bitwidth}.p0"
        loaded = _call(builder, name, stored, [address, WORD(1), mask, stored(None)])
        return builder.fpext(loaded, arguments[3].type)

    return like(array, types.intp, types.int32, like), generate


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, Register(array.dtype)), generate


@intrinsic
def store_first(typing_context: Any, array: Any, offset: Any, count: Any, register: Any) -> Any:
    """Only the register's first `count` numbers are written."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[3].type)
        name = f"llvm.masked.store.v{register.lanes}f{array.dtype.bitwidth}.p0"
        mask = _first_lanes(builder, arguments[2], register.lanes)
        _call(builder, name, ir.VoidType(), [arguments[3], address, WORD(1), mask])
        return context.get_dummy_value()

    return types.void(array, types.intp, types.int32, Register(array.dtype)), generate


@intrinsic
def sums(typing_context: Any, registers: Any) -> Any:
    """The sum of each of four registers, in the first four lanes."""
    kind = registers.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pairs(one: Any, other: Any) -> Any:
            even, odd = (_numbered(range(first, 2 * kind.lanes, 2)) for first in (0, 1))
            return builder.fadd(*(builder.shuffle_vector(one, other, at) for at in (even, odd)))

        a, b, c, d = cgutils.unpack_tuple(builder, arguments[0])
        total = pairs(pairs(a, b), pairs(c, d))
        for _ in range((kind.lanes // 4).bit_length() - 1):
            total = pairs(total, total)
        return total

    return kind(registers), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Ask for that number's cache line. Past the array's end, this does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        values = [address, WORD(0), WORD(3), WORD(1)]  # to read, to keep close, as data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), values)
        return context.get_dummy_value()

    return types.void(array, types.intp), generate
