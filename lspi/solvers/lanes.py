"""A SIMD value for kernels: a fixed number of float64 lanes, kept in registers.

Numba does not vectorise loops over a few dozen features well, and BLAS needs their rows copied
together first. These operations are plain LLVM, so they compile on any processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function, pack_array, unpack_tuple
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

from lspi._utils.arrays import FloatArray
from lspi._utils.compiled import kernel, primitive

NARROW = 8
# Cached kernels hold WIDE, so it must follow what Numba compiles for and keys its cache by.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE = 24 if "+avx512f" in _FEATURES else NARROW
"""Five values this wide fit the processor's registers, with room for one more."""
_VECTOR = ir.VectorType(ir.DoubleType(), NARROW)


@kernel
def aligned_zeros(size: int) -> FloatArray:
    """They start on a cache line, since a vector that straddles two is slow to store and reload."""
    room = np.zeros(size + NARROW)
    first = -np.int64(room.ctypes.data) // room.itemsize % NARROW
    return room[first : first + size]


class Lanes(types.Type):
    """A list of vectors, since LLVM takes one of 24 lanes apart into scalars."""

    def __init__(self, count: int) -> None:
        self.parts = count // NARROW
        super().__init__(f"Lanes{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(_VECTOR, lanes.parts))


def _addresses(context: Any, builder: Any, kind: Any, array: Any, index: Any, parts: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())
    return [builder.gep(first, [index.type(part)]) for part in range(parts)]


def _products(builder: Any, factor: Any, lanes: Any) -> list[Any]:
    first = builder.insert_element(_VECTOR(ir.Undefined), factor, ir.IntType(32)(0))
    spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), NARROW)(None))
    return [builder.fmul(spread, v, flags=["contract"]) for v in unpack_tuple(builder, lanes)]


@primitive(lambda array, index, count: array.flat[index : index + count], prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`array.flat[index : index + count]`, for a constant `count`."""
    lanes = Lanes(count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, array, values[0], values[1], lanes.parts)
        return pack_array(builder, [builder.load(address, align=8) for address in addresses])

    return lanes(array, types.intp, count), build


@primitive(lambda array, index, lanes: array.put(range(index, index + len(lanes)), lanes))
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _addresses(context, builder, array, values[0], values[1], lanes.parts)
        for vector, address in zip(unpack_tuple(builder, values[2]), addresses, strict=True):
            builder.store(vector, address, align=8)

    return types.none(array, types.intp, lanes), build


@primitive(lambda factor, lanes: factor * lanes)
def times(typing: Any, factor: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pack_array(builder, _products(builder, *values))

    return lanes(types.float64, lanes), build


@primitive(lambda total, factor, lanes: total + factor * lanes)
def add_times(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor · lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(unpack_tuple(builder, values[0]), _products(builder, *values[1:]), strict=True)
        return pack_array(builder, [builder.fadd(a, b, flags=["contract"]) for a, b in pairs])

    return lanes(lanes, types.float64, lanes), build


@primitive(lambda array, index: None)
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching `array.flat[index]` into the second-level cache."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(
            _addresses(context, builder, array, values[0], values[1], 1)[0], byte
        )
        builder.call(hint, [address, word(0), word(2), word(1)])

    return types.none(array, types.intp), build
