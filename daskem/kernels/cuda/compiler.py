"""Compiling the kernels for a GPU. The only module that knows the compiler, numba-cuda-mlir.

The source is the CPU's: each function is rebuilt with the names that it takes from `simd` bound anew.
In that source, use `len` only on flat arrays: for others this compiler gives the size.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numba_cuda_mlir import cuda, types
from numba_cuda_mlir.extending import (
    lowering_registry,
    overload,
    refresh_registries,
    type_callable,
    typing_registry,
)
from numba_cuda_mlir.lowering.record import get_record_field_ptr, llvm
from numba_cuda_mlir.lowering_utilities import memref_data_pointer
from numba_cuda_mlir.numba_cuda.np.numpy_support import from_dtype

from daskem.kernels.cuda.threads import THREAD_LANES
from daskem.kernels.layout import (
    COLUMN,
    DELAY_TAP,
    DELAYED_SUM,
    IMPRESSED_CURRENT,
    LUMPED_ELEMENT,
    MEAN_TAP,
    MUR_NODE,
    PARTIAL_SUM,
    PEAK,
    SUM,
    TAP,
    TAPPED_PEAK,
    VECTOR_TAP,
)
from daskem.kernels.yee import CurlStencil

BLOCK_THREADS = 128
ALIGNMENT = 16
VECTORS = {"float32": cuda.float32x4, "float64": cuda.float64x4}

_on_device: Any = cuda.jit(device=True, inline="never", forceinline=True, annotations_as_signatures=False)


@dataclass(frozen=True, eq=False)
class Pointer:
    """A contiguous array in a GPU's memory."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _fma(a: Any, b: Any, c: Any) -> None:
    """``a * b + c``, rounded once, for vectors or scalars."""


@overload(_fma, typing_registry=typing_registry)
def _fma_for(a, b, c):  # type: ignore[no-untyped-def]  # the compiler compares annotations with the lambda's
    if isinstance(a, types.Float):
        return lambda a, b, c: cuda.fma(a, b, c)
    vector = VECTORS[a.dtype.name]
    return lambda a, b, c: vector(
        cuda.fma(a.x, b.x, c.x), cuda.fma(a.y, b.y, c.y), cuda.fma(a.z, b.z, c.z), cuda.fma(a.w, b.w, c.w)
    )


@overload(operator.mul, typing_registry=typing_registry)
def _product_for(a, b):  # type: ignore[no-untyped-def]
    if a == b and a in VECTORS.values():
        vector = VECTORS[a.dtype.name]
        return lambda a, b: vector(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w)
    return None


@lowering_registry.lower(CurlStencil, types.VarArg(types.Any))
def _build_stencil(builder: Any, target: Any, args: Any, _: Any) -> None:
    """The compiler reads named tuples, but has no way of its own to make one."""
    builder.store_var(target, tuple(builder.load_var(arg) for arg in args))


def _data(array: Any) -> Any:
    """A pointer to an array's first element. Indexing it costs no stride and no test for a negative index."""


@type_callable(_data, typing_registry=typing_registry)
def _type_data(_: Any) -> Any:
    return lambda array: types.CPointer(array.dtype)


@lowering_registry.lower(_data, types.Array)
def _build_data(builder: Any, target: Any, args: Any, _: Any) -> None:
    builder.store_var(target, memref_data_pointer(builder.load_var(args[0])))


def _build_field(_: Any, builder: Any, target: Any, record: Any, name: str) -> None:
    """The compiler would read a record byte by byte. Ours are aligned."""
    record_type = builder.get_numba_type(record.name)
    address, kind = get_record_field_ptr(builder, builder.load_var(record), record_type, name)
    stored = llvm.load(builder.get_storage_type(kind), address, alignment=record_type.dtype[name].alignment)
    builder.store_var(target, builder.from_storage(kind, stored))


ALIGNED_RECORDS = (
    COLUMN,
    DELAY_TAP,
    DELAYED_SUM,
    IMPRESSED_CURRENT,
    LUMPED_ELEMENT,
    MEAN_TAP,
    MUR_NODE,
    PARTIAL_SUM,
    PEAK,
    SUM,
    TAP,
    TAPPED_PEAK,
    VECTOR_TAP,
)
for _record in ALIGNED_RECORDS:
    lowering_registry.lower_getattr_generic(from_dtype(_record))(_build_field)
refresh_registries()


@cache
def _primitives(precision: str) -> dict[str, Any]:
    vector, scalar = VECTORS[precision], np.dtype(precision).type

    def spread(like: Any, value: Any) -> Any:
        # Four equal operands would become a shuffle, which the compiler cannot translate before Blackwell.
        lane = scalar(value)
        return vector(lane, lane, lane, math.copysign(lane, lane))

    def load_unaligned(array: Any, start: int, level: int, row: int) -> Any:
        first = _data(array) + (start + level + row)
        return vector(first[0], first[1], first[2], first[3])

    def where_greater(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        x, y = then.x if a.x > b.x else otherwise.x, then.y if a.y > b.y else otherwise.y
        return vector(x, y, then.z if a.z > b.z else otherwise.z, then.w if a.w > b.w else otherwise.w)

    functions = {
        "column_at": lambda tables, i, j: tables.columns[i * tables.along_y.shape[0] + j],
        "has_nan": lambda a: math.isnan(a.x + a.y + a.z + a.w),
        "load": lambda array, start, level, row: cuda.vector.load(
            _data(array), start + level + row, THREAD_LANES, ALIGNMENT
        ),
        "load_unaligned": load_unaligned,
        "prefetch": lambda array, index, further: None,
        "spread": spread,
        "store": lambda array, start, level, row, value: cuda.vector.store(
            _data(array), start + level + row, value, ALIGNMENT
        ),
        "where_greater": where_greater,
    }
    for name, function in functions.items():
        function.__qualname__ = name
    return {"fma": _fma} | {name: _on_device(function) for name, function in functions.items()}


@cache
def _rebuilt(function: Any, precision: str) -> Any:
    """A device function from a CPU function's code, and likewise all that it calls."""
    names, primitives = dict(function.__globals__), _primitives(precision)
    for name in function.__code__.co_names:
        if name in primitives:
            names[name] = primitives[name]
        elif is_jitted(names.get(name)):
            names[name] = _rebuilt(names[name].py_func, precision)
    return _on_device(FunctionType(function.__code__, names))


def type_of(value: Any) -> Any:
    """The compiler's type for a `Pointer`, an integer, or a tuple of such."""
    if isinstance(value, Pointer):
        return types.Array(from_dtype(value.dtype), len(value.shape), "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(item) for item in value], type(value))
    return types.int64


def parameters(value: Any) -> Iterator[int]:
    """The 64-bit words that a kernel takes for a value. An array goes as an MLIR memref descriptor."""
    if isinstance(value, Pointer):
        strides = (math.prod(value.shape[axis + 1 :]) for axis in range(len(value.shape)))
        yield from (value.address, value.address, 0, *value.shape, *strides)
    elif isinstance(value, tuple):
        yield from (word for item in value for word in parameters(item))
    else:
        yield int(value)


@cache
def compile_kernel(
    thread: Callable[..., None], precision: str, argument_types: Any, capability: tuple[int, ...]
) -> Any:
    """A kernel ``(count, arguments)`` that calls ``thread(n, *arguments)`` for each n below the count.

    It is compiled for the current context's GPU, whose compute `capability` keys the cache.
    """
    body = _rebuilt(thread, precision)

    def kernel(count, arguments):  # type: ignore[no-untyped-def]
        n = np.int64(cuda.blockIdx.x) * BLOCK_THREADS + cuda.threadIdx.x
        if n < count:
            body(n, *arguments)

    kernel.__qualname__ = f"{thread.__name__}_kernel"
    dispatcher = cuda.jit(kernel, launch_bounds=BLOCK_THREADS)
    dispatcher.compile((types.int64, argument_types))
    return dispatcher


def machine_code(kernel: Any) -> tuple[bytes, str]:
    """The cubin, for the current context's GPU, and the kernel's name in it."""
    [metadata] = kernel.get_metadata().values()
    return metadata["cubin"], metadata["func_name"]
