"""Objects to and from JSON plus arrays. Only registered types are ever built from a file."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array
from lspi.storage.migration import from_format_1
from lspi.storage.registry import SAVED_TYPES, build


def _unusual_dtype(space: Any) -> dict[str, str]:
    """Older Gymnasiums take no dtype for a Discrete space."""
    return {} if space.dtype == np.int64 else {"dtype": space.dtype.name}


_SPACES: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Box": lambda s: {"low": s.low, "high": s.high, "dtype": s.dtype.name},
    "Discrete": lambda s: {"n": s.n, "start": s.start} | _unusual_dtype(s),
    "MultiDiscrete": lambda s: {"nvec": s.nvec, "start": s.start, "dtype": s.dtype.name},
    "MultiBinary": lambda s: {"n": s.n},
    "Dict": lambda s: {"spaces": list(s.items())},
    "Tuple": lambda s: {"spaces": list(s.spaces)},
    "OneOf": lambda s: {"spaces": list(s.spaces)},
    "Text": lambda s: {
        "max_length": s.max_length,
        "min_length": s.min_length,
        "charset": "".join(s.character_list),
    },
}
_PLAIN_TYPES = {"tuple": tuple, "dict": dict, "float": float}


class NeedsUser(ValueError):
    """The file is sound, but opens only with something that the user must supply."""


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.functions: list[Any] = []
        """Users' code, which is never stored, in the order met."""

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return _tagged("float", repr(value))
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return _tagged("array", len(self.arrays) - 1)
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return _tagged("tuple", self.encode(list(value)))
        if isinstance(value, dict):
            if all(isinstance(key, str) and key != "$type" for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return _tagged("dict", self.encode([list(pair) for pair in value.items()]))
        return self._encode_object(value)

    def _encode_object(self, value: Any) -> Any:
        # A user's subclass of an agent is stored as the agent that it extends.
        kind = value.saved_as if hasattr(type(value), "saved_as") else type(value)
        if SAVED_TYPES.get(name := kind.__name__) is kind:
            if hasattr(value, "to_saved"):
                return _tagged(name, self.encode(value.to_saved()))
            names = [field.name for field in dataclasses.fields(value) if field.init]
            return _tagged(name, self.encode({key: getattr(value, key) for key in names}))
        for space, arguments in _SPACES.items():
            if isinstance(value, getattr(spaces, space)):
                return _tagged(space, self.encode(arguments(value)))
        if hasattr(value, "get_params"):
            return _tagged("skops", self.encode(_dump_estimator(value)))
        if callable(value):
            if not any(value is known for known in self.functions):
                self.functions.append(value)
            number = next(i for i, known in enumerate(self.functions) if known is value)
            return _tagged("function", {"number": number, "name": getattr(value, "__name__", name)})
        raise TypeError(f"cannot save a {name}: use numbers, text, lists, dicts and arrays")


def _tagged(name: str, value: Any) -> dict[str, Any]:
    return {"$type": name, "value": value}


def _dump_estimator(estimator: Any) -> Array:
    import skops.io

    try:
        data = skops.io.dumps(estimator)
        # Find out now, while the estimator still exists, that it will open again.
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception as error:
        raise TypeError(
            f"cannot save {type(estimator).__name__}: {error}. Lambdas and local classes cannot "
            "be found again; define them at the top of a module"
        ) from error
    return np.frombuffer(data, np.uint8)


@dataclasses.dataclass
class Decoder:
    version: int
    read_array: Callable[[int], Array]
    functions: Sequence[Any] = ()
    trusted: Sequence[str] = ()

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$type" not in node:
            return {key: self.decode(item) for key, item in node.items()}
        name, value = node["$type"], self.decode(node["value"])
        if name == "array":
            return self.read_array(value)
        if name == "function":
            return self._function(**value)
        if name == "skops":
            return self._estimator(value.tobytes())
        if name in _PLAIN_TYPES:
            return _PLAIN_TYPES[name](value)
        if name in _SPACES:
            return getattr(spaces, name)(**value)
        return build(name, from_format_1(name, value) if self.version == 1 else value)

    def _function(self, number: int, name: str) -> Any:
        if number >= len(self.functions):
            raise NeedsUser(
                f"this agent was built on your function {name!r}, and files hold no code: "
                "pass the same features again, as lspi.load(path, features=...)"
            )
        return self.functions[number]

    def _estimator(self, data: bytes) -> Any:
        import skops.io

        if unknown := sorted(set(skops.io.get_untrusted_types(data=data)) - set(self.trusted)):
            raise NeedsUser(
                f"opening this agent would import {unknown}. If you know these to be safe, "
                "pass them as lspi.load(path, trusted=[...])"
            )
        return skops.io.loads(data, trusted=list(self.trusted))
