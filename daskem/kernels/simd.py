"""Explicit vectors for numba.

Each operation rounds as written, with no remainder loop and no contraction left to the compiler. That is what
gives the same bits on every path. `daskem.kernels.cuda.compiler` defines the same names for a GPU.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from daskem.kernels.layout import LANES, Tables

INDEX = ir.IntType(32)

# No reference counts and no exceptions: these functions only ever run inside a compiled kernel.
inline: Any = njit(
    forceinline=True, _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@inline
def column_at(tables: Tables, i: int, j: int) -> Any:
    # Unsigned indices spare numba its test for negative ones.
    return tables.columns[np.uint64(i), np.uint64(j)]


class Vector(types.Type):
    """`LANES` values of float32, or half as many of float64, which would otherwise overflow the registers."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.lanes = dtype, LANES * 32 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array: Any, value: Any, offsets: Any) -> Any:
    """A pointer to a vector, from an array and some offsets, each a value with its type."""
    address = context.make_array(array)(context, builder, value).data
    for offset, kind in offsets:
        address = builder.gep(address, [context.cast(builder, offset, kind, types.intp)], inbounds=True)
    return builder.bitcast(address, context.get_value_type(Vector(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any, level: Any, row: Any) -> Any:
    """A vector of a contiguous array, from the flat offset start + level + row.

    The terms are added to the address in that order, so accesses that share the first two share that sum.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = zip(args[1:], signature.args[1:], strict=True)
        return builder.load(_address(context, builder, array, args[0], offsets), align=4)

    return Vector(array.dtype)(array, start, level, row), build


# On a GPU, `load` and `store` need an offset that is a multiple of its lanes.
load_unaligned = load


@intrinsic
def store(_: Any, array: Any, start: Any, level: Any, row: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        offsets = zip(args[1:4], signature.args[1:4], strict=True)
        builder.store(args[4], _address(context, builder, array, args[0], offsets), align=4)

    return types.void(array, start, level, row, vector), build


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """How many of an array's values a vector holds."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def next_level(_: Any, array: Any, k: Any) -> Any:
    """k + `lanes_of` an array, hidden from the optimiser by an empty instruction.

    It would otherwise count every address in a loop separately, and take longer to set up those counters than
    a short column takes to step.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[1].type
        level = builder.add(args[1], kind(Vector(array.dtype).lanes))
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [level], False)

    return types.intp(array, types.intp), build


@intrinsic
def one_level_down(_: Any, below: Any, vector: Any) -> Any:
    """For each lane of a vector the value before it, given the vector before."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = vector.lanes
        lanes = ir.Constant(ir.VectorType(INDEX, n), list(range(n - 1, 2 * n - 1)))
        return builder.shuffle_vector(*args, lanes)

    return vector(below, vector), build


@intrinsic
def spread(_: Any, like: Any, scalar: Any) -> Any:
    """A vector with the scalar in every lane, in the precision of an array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, context.cast(builder, args[1], scalar, like.dtype), INDEX(0))
        zeros = ir.Constant(ir.VectorType(INDEX, signature.return_type.lanes), None)
        return builder.shuffle_vector(first, empty, zeros)

    return Vector(like.dtype)(like, scalar), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once, for vectors or scalars."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{a.lanes}f{a.dtype.bitwidth}" if isinstance(a, Vector) else f"f{a.bitwidth}"
        prototype = ir.FunctionType(kind, [kind] * 3)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, f"llvm.fma.{suffix}"), args
        )

    return (a(a, b, c), build) if a == b == c else None


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    @overload(operation, jit_options={"forceinline": True})
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # numba compares annotations with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), build


@intrinsic
def has_nan(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_unordered("uno", args[0], args[0]), ir.IntType(vector.lanes))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(vector), build
