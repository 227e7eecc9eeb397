"""Drawing from a NumPy generator inside a kernel.

Numba can take a generator itself, but crashes if Ctrl-C arrives while it unpacks one.
"""

import ctypes
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numpy.random import Generator

from lspi._utils.compiled import primitive

Stream: TypeAlias = tuple[int, int]
"""The addresses of a generator's function and of its state. The caller keeps the generator."""


def stream_of(rng: Generator) -> Stream:
    interface = rng.bit_generator.ctypes
    return ctypes.cast(interface.next_double, ctypes.c_void_p).value or 0, interface.state_address


class Draws:
    """A generator with its stream, which is slow to look up, and which a copy must look up anew."""

    def __init__(self, rng: Generator) -> None:
        self.rng, self.stream = rng, stream_of(rng)

    def __reduce__(self) -> tuple[Any, ...]:
        return Draws, (self.rng,)


@primitive(lambda stream: ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(stream[0])(stream[1]))
def uniform(typing: Any, stream: Any) -> Any:
    """What `rng.random()` would give."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(types.voidptr)
        function, state = (builder.extract_value(arguments[0], i) for i in range(2))
        kind = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        return builder.call(builder.inttoptr(function, kind), [builder.inttoptr(state, pointer)])

    return types.float64(stream), emit
