"""Writing an ONNX graph as arithmetic on arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lspi._utils.arrays import FloatArray

try:
    import onnx
except ImportError as error:
    raise ImportError("exporting needs ONNX: install the 'onnx' extra") from error

_OPSET, _IR_VERSION = 18, 10
_ML_DOMAIN, _ML_OPSETS = "ai.onnx.ml", {"LabelEncoder": 4, "TreeEnsemble": 5}
_TESTS = ("Equal", "Greater", "GreaterOrEqual", "LessOrEqual", "IsNaN")
_PREFIX = "lspi:"
"""It keeps the inner names apart from a log's column names."""


class NotExportable(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"this agent cannot be exported, because {reason}")


@dataclass(frozen=True)
class Tensor:
    """An array that the graph computes. Other operands become constants of its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    def op(
        self, kind: str, *others: Any, gives: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        inputs = [self, *(self.graph.constant(each, self.dtype) for each in others)]
        usual = np.bool_ if kind in _TESTS else self.dtype
        return self.graph.node(kind, inputs, gives or usual, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.op("GreaterOrEqual", other)

    def __le__(self, other: Any) -> "Tensor":
        return self.op("LessOrEqual", other)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if self.dtype == dtype else self.op("Cast", gives=dtype, to=_element(dtype))

    def affine(self, matrix: ArrayLike, offsets: Any) -> "Tensor":
        """`self @ matrix + offsets`, in one step."""
        return self.op("Gemm", matrix, offsets)

    def shaped(self, kind: str, numbers: ArrayLike, **attributes: Any) -> "Tensor":
        """An operator whose second operand is a shape, some axes or some places."""
        return self.op(kind, self.graph.constant(numbers, np.int64), **attributes)

    def columns(self, places: ArrayLike) -> "Tensor":
        return self.shaped("Gather", places, axis=1)

    def unsqueezed(self, axis: int = 1) -> "Tensor":
        return self.shaped("Unsqueeze", [axis])

    def reduced(self, how: str, keepdims: bool = True, axis: int = 1) -> "Tensor":
        return self.shaped(f"Reduce{how}", [axis], keepdims=int(keepdims))

    def argmax(self, keepdims: bool = False) -> "Tensor":
        """The first, in each row."""
        return self.op("ArgMax", gives=np.int64, axis=1, keepdims=int(keepdims))

    def rows_of(self, table: ArrayLike) -> "Tensor":
        """`table[self]`."""
        if (table := np.asarray(table)).dtype.hasobject and table.ndim == 2:
            # ONNX Runtime copies only the first string of each row.
            width = table.shape[1]
            return (self.unsqueezed(-1) * width + np.arange(width)).rows_of(table.ravel())
        return self.graph.constant(table).op("Gather", self, axis=0)

    def where(self, chosen: Any, otherwise: Any) -> "Tensor":
        dtype = (chosen if isinstance(chosen, Tensor) else otherwise).dtype
        options = [self.graph.constant(each, dtype) for each in (chosen, otherwise)]
        return self.op("Where", *options, gives=dtype)

    def places_among(self, keys: ArrayLike, places: ArrayLike, otherwise: int) -> "Tensor":
        """For each entry, the place that goes with the key that it equals."""
        return self.op(
            "LabelEncoder",
            gives=np.int64,
            keys_tensor=np.asarray(keys, self.dtype),
            values_tensor=np.asarray(places, np.int64),
            default_tensor=np.array([otherwise], np.int64),
        )

    def refusing(self, faults: "Tensor", message: str) -> "Tensor":
        """The same numbers, unless the single flag `faults` is set.

        ONNX cannot raise an error. But a runtime refuses a place beyond a table's end, and names
        the node at fault, so the message is that node's name.
        """
        zero = self.graph.constant([0], self.dtype)
        return self + zero.op("Gather", faults.astype(np.int64), name=message)

    def closeness(self, scale: FloatArray, centres: FloatArray) -> "Tensor":
        """Minus the squared distance from each row, times `scale`, to each of `centres`."""
        middle = centres.mean(axis=0)  # Small numbers cancel more exactly.
        moved, centres = self * scale - middle, centres - middle
        return moved.affine(2 * centres.T, -(centres**2).sum(axis=1)) - moved.reduced("SumSquare")


def joined(parts: Sequence[Tensor]) -> Tensor:
    """Side by side."""
    return parts[0].op("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def _element(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _key(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return repr(value)
    return (
        value.dtype,
        value.shape,
        repr(value.tolist()) if value.dtype.hasobject else value.tobytes(),
    )


class Graph:
    """A constant or a step that is asked for twice is written once."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._known: dict[Any, Tensor] = {}
        self._opsets = {"": _OPSET}

    def _port(self, ports: list[Any], name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        """One that a column has taken the name of gets an underscore after it."""
        while name in (port.name for port in self._inputs + self._outputs):
            name += "_"
        ports.append(onnx.helper.make_tensor_value_info(name, _element(dtype), ["rows", *shape]))
        return name

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> Tensor:
        if name.startswith(_PREFIX):
            raise NotExportable(f"the name of the column {name!r} begins with {_PREFIX!r}")
        return Tensor(self, self._port(self._inputs, name, dtype, shape), np.dtype(dtype))

    def output(self, name: str, value: Tensor, *shape: int) -> None:
        name = self._port(self._outputs, name, value.dtype, shape)
        self._nodes.append(onnx.helper.make_node("Identity", [value.name], [name]))

    def _named(self, key: Any, dtype: DTypeLike) -> Tensor:
        return self._known.setdefault(
            key, Tensor(self, f"{_PREFIX}{len(self._known)}", np.dtype(dtype))
        )

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        if (key := _key(array)) not in self._known:
            name = self._named(key, array.dtype).name
            self._constants.append(onnx.numpy_helper.from_array(array, name))
        return self._known[key]

    def node(
        self, kind: str, inputs: Sequence[Tensor], dtype: DTypeLike, **attributes: Any
    ) -> Tensor:
        names = [each.name for each in inputs]
        if (key := (kind, *names, *((k, _key(v)) for k, v in attributes.items()))) in self._known:
            return self._known[key]
        if kind in _ML_OPSETS:
            self._opsets[_ML_DOMAIN] = max(self._opsets.get(_ML_DOMAIN, 0), _ML_OPSETS[kind])
            attributes["domain"] = _ML_DOMAIN
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = onnx.numpy_helper.from_array(value)
        result = self._named(key, dtype)
        self._nodes.append(onnx.helper.make_node(kind, names, [result.name], **attributes))
        return result

    def ports(self) -> dict[str, dict[str, str]]:
        """The type and shape of each input and output, by name."""

        def described(port: Any) -> str:
            own = port.type.tensor_type
            shape = ", ".join(str(size.dim_param or size.dim_value) for size in own.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(own.elem_type)
            return f"{'string' if dtype.hasobject else dtype} [{shape}]"

        both = {"inputs": self._inputs, "outputs": self._outputs}
        return {key: {port.name: described(port) for port in own} for key, own in both.items()}

    def serialised(self, version: str, notes: Mapping[str, str]) -> bytes:
        """Without the steps and constants that no output needs."""
        needed, nodes = {port.name for port in self._outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = [each for each in self._constants if each.name in needed]
        model = onnx.helper.make_model(
            onnx.helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants),
            opset_imports=[onnx.helper.make_opsetid(*each) for each in self._opsets.items()],
            ir_version=_IR_VERSION,
            producer_name="lspi",
            producer_version=version,
        )
        onnx.helper.set_model_props(model, dict(notes))
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()
