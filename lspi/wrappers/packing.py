"""Copying one small array a step, cheaply: as bytes, which are joined a buffer at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Packer:
    """Packs arrays like the first that it sees. Any other value is copied by `keep`."""

    def __init__(self, keep: Callable[[Any], Any]) -> None:
        self._keep = keep
        self._dtype: Any = None
        self._shape: Any = None

    def pack(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            if value.shape == self._shape and value.dtype == self._dtype:
                return value.tobytes()
            first = self._shape is None and value.dtype.kind in "biuf" and value.size
            # Bytes will do only if `keep` merely copies such arrays, and does not encode them.
            if first and np.shape(self._keep(value)) == value.shape:
                self._shape, self._dtype = value.shape, value.dtype
        return self._keep(value)

    def unpack(self, values: list[Any]) -> Any:
        """An array of rows if all were packed, and otherwise a list."""
        if set(map(type, values)) == {bytes}:
            return np.frombuffer(b"".join(values), self._dtype).reshape(-1, *self._shape)
        return [self.unpack([each])[0] if type(each) is bytes else each for each in values]
