"""What the kernels need from the processor: shared counters, cache hints and its rounding mode."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
# MXCSR's flush-to-zero and denormals-are-zero bits, or FPCR's flush-to-zero.
FLUSH_SUBNORMALS = 0x8040 if IS_X86 else 1 << 24
CACHE_LINE = 64
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def increment(_: Any, counters: Any, index: Any) -> Any:
    """Add one to an int64 and return its old value. Whoever sees the change sees all earlier writes too."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _element(context, builder, signature, args), INT64(1), "acq_rel")

    return types.int64(counters, types.intp), build


@intrinsic
def peek(_: Any, counters: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.intp), build


def _prefetch_into(level: int) -> Any:
    @intrinsic
    def prefetch(_: Any, array: Any, index: Any, further: Any) -> Any:
        """Start to bring element index + further into that cache. It may lie outside the array."""

        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            address = builder.gep(_element(context, builder, signature, args), [args[2]])
            read, locality, data = INT32(0), INT32(4 - level), INT32(1)
            _call(
                builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                builder.bitcast(address, cgutils.voidptr_t),
                read,
                locality,
                data,
            )

        return types.void(array, types.intp, types.intp), build

    return prefetch


prefetch, prefetch_far = _prefetch_into(1), _prefetch_into(2)


@intrinsic
def let_others_run(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)

    return types.int32(), build


@intrinsic
def float_mode(_: Any) -> Any:
    """This thread's floating-point control register."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if IS_X86:
            slot = cgutils.alloca_once(builder, INT32)
            _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
            return builder.zext(builder.load(slot), INT64)
        return _call(builder, "llvm.aarch64.get.fpcr", INT64) if IS_ARM else INT64(0)

    return types.int64(), build


@intrinsic
def set_float_mode(_: Any, mode: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if IS_X86:
            slot = cgutils.alloca_once_value(builder, builder.trunc(args[0], INT32))
            _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
        elif IS_ARM:
            _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), args[0])

    return types.void(types.int64), build
