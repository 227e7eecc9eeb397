"""Array types, and the checks that turn users' values into them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # A 2-D NumPy array or a SciPy sparse array.


def refuse_rows(name: str, bad: Any, values: Array, problem: str) -> None:
    """Raise, naming the first row where `bad` holds."""
    if bad.any():
        where = np.unravel_index(np.argmax(bad), bad.shape)
        row = f", row {where[0]}" if where else ""
        raise ValueError(f"{name}{row}: {values[where]} {problem}")


def numbers(name: str, values: Any) -> Array:
    """`values` as an array of finite numbers, of whichever type they have."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(array.tolist(), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, in rows of equal length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and np.count_nonzero(finite := np.isfinite(array)) < array.size:
        refuse_rows(name, ~finite, array, "is not finite")
    return array


def floats(name: str, values: Any) -> FloatArray:
    return numbers(name, values).astype(np.float64, order="C", copy=False)


def integers(name: str, values: Any, problem: str = "is not a whole number") -> IntArray:
    array = numbers(name, values)
    if array.dtype.kind == "f":
        refuse_rows(name, (array != np.rint(array)) | (np.abs(array) > 2.0**62), array, problem)
    return array.astype(np.int64, order="C", copy=False)


def flags(name: str, values: Any) -> BoolArray:
    array = numbers(name, values)
    if array.dtype.kind != "b":
        refuse_rows(name, (array != 0) & (array != 1), array, "is neither 0 nor 1")
    return array.astype(np.bool_, order="C", copy=False)


def all_settings(sizes: Any) -> IntArray:
    """Every row of whole numbers below `sizes`, in row-major order."""
    return np.indices([int(size) for size in sizes]).reshape(len(sizes), -1).T
