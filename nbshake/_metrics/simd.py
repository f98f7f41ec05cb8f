"""Numba intrinsics for vectors of 32 floats, callable only from kernels.

Numba's auto-vectorizer keeps accumulators in memory, which is half as fast as registers. LLVM splits these vectors to
fit any processor. Arrays must be contiguous, and `index` is a flat index whatever the array's shape.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_WIDTH = 32
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_WIDTH)
_LLVM_INT32 = ir.IntType(32)
_intrinsic: Callable[..., Any] = intrinsic


class _VectorType(types.Type):
    """The Numba type of `_LLVM_VECTOR`."""


_VECTOR = _VectorType("nbshake.vector")
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR))


def _build_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Build a vector pointer into the array `arguments[0]`, at the index `arguments[1]`."""
    array_type, index_type = signature.args[:2]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    element = builder.gep(data, [context.cast(builder, arguments[1], index_type, types.intp)])
    return builder.bitcast(element, ir.VectorType(context.get_data_type(array_type.dtype), VECTOR_WIDTH).as_pointer())


@_intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Load a vector from a float64 or unsigned integer array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        elements = builder.load(_build_pointer(context, builder, signature, arguments), align=1)
        return elements if array.dtype == types.float64 else builder.uitofp(elements, _LLVM_VECTOR)

    return _VECTOR(array, index), generate_code


@_intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector in a float64 array."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _build_pointer(context, builder, signature, arguments), align=1)

    return types.none(array, index, vector), generate_code


@_intrinsic
def multiply_add(_: Any, total: Any, scalar: Any, vector: Any) -> Any:
    """Return `total + scalar * vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_lane = builder.insert_element(_LLVM_VECTOR(ir.Undefined), arguments[1], _LLVM_INT32(0))
        broadcast = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_LLVM_INT32, VECTOR_WIDTH)(None))
        function_type = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{VECTOR_WIDTH}f64")
        return builder.call(function, [broadcast, arguments[2], arguments[0]])

    return _VECTOR(total, types.float64, vector), generate_code


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch an element into the processor's cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_build_pointer(context, builder, signature, arguments), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_LLVM_INT32] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, _LLVM_INT32(0), _LLVM_INT32(3), _LLVM_INT32(1)])  # read, all levels, data

    return types.none(array, index), generate_code
