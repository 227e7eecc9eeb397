"""A small network with two hidden layers.

A network has one or more heads. Each is a stretch of outputs with a loss of its own, so the same
trainer fits probabilities, noisy quantities and Q-values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.compiled import inlined, kernel, vectorised
from lspi.solvers.losses import CLASSES, CLIPPED, GAUSSIAN, MEAN, Q_VALUES, Head, head_losses
from lspi.storage.registry import saved_type

_BLOCK = 512
"""Rows that go through the layers together, so that they stay in cache."""
_F = np.float32


@inlined
def _layer(parameters: Array, sizes: IntArray, number: int) -> tuple[Array, Array]:
    first = 0
    for i in range(number):
        first += (sizes[i] + 1) * sizes[i + 1]
    rows, width = sizes[number], sizes[number + 1]
    last = first + rows * width
    return parameters[first:last].reshape(rows, width), parameters[last : last + width]


@vectorised
def apply_layer(inputs: Array, parameters: Array, sizes: IntArray, number: int, out: Array) -> None:
    """Hidden units are rectifiers whose corner is rounded, which suits smooth dynamics."""
    weights, biases = _layer(parameters, sizes, number)
    np.dot(inputs, weights, out)
    for i in range(len(out)):
        row = out[i]
        if number == 2:
            for j in range(len(row)):
                row[j] += biases[j]
            continue
        for j in range(len(row)):
            x = row[j] + biases[j]
            bend = min(max(x + _F(1), _F(0)), _F(2))
            row[j] = _F(0.25) * bend * bend + max(x - _F(1), _F(0))


@kernel
def _forward(parameters: Array, sizes: IntArray, inputs: Array, layers: int) -> Array:
    out = np.empty((len(inputs), sizes[layers]), _F)
    rows = min(_BLOCK, len(inputs))
    first, second = np.empty((rows, sizes[1]), _F), np.empty((rows, sizes[2]), _F)
    for start in range(0, len(inputs), _BLOCK):
        block, own = inputs[start : start + _BLOCK], out[start : start + _BLOCK]
        apply_layer(block, parameters, sizes, 0, first[: len(block)])
        apply_layer(
            first[: len(block)], parameters, sizes, 1, own if layers == 2 else second[: len(own)]
        )
        if layers == 3:
            apply_layer(second[: len(own)], parameters, sizes, 2, own)
    return out


@vectorised
def backward(
    parameters: Array,
    gradient: Array,
    sizes: IntArray,
    number: int,
    inputs: Array,
    slopes: Array,
    earlier: Array,
) -> None:
    """One layer's part of the gradient and, in `earlier`, the slopes of the layer before."""
    by_weight, by_bias = _layer(gradient, sizes, number)
    np.dot(inputs.T, slopes, by_weight)
    by_bias[:] = 0
    for i in range(len(slopes)):
        for j in range(len(by_bias)):
            by_bias[j] += slopes[i, j]
    if number:
        np.dot(slopes, _layer(parameters, sizes, number)[0].T, earlier)
        units, flat = inputs.ravel(), earlier.ravel()
        for j in range(len(flat)):
            flat[j] *= min(np.sqrt(units[j]), _F(1))


def as_float32_rows(name: str, values: Array, width: int) -> Array:
    if values.ndim != 2 or values.shape[1] != width:
        raise ValueError(f"{name} has shape {values.shape}; the network needs {width} columns")
    is_ready = values.dtype == _F and values.flags.c_contiguous and values.flags.writeable
    return values if is_ready else np.require(values, _F, ["C", "W"])


@saved_type
@dataclass(eq=False)
class Network:
    """Its inputs should be of about unit scale."""

    sizes: IntArray
    heads: Sequence[Head]
    parameters: Array

    def __post_init__(self) -> None:
        self.heads = [Head(*head) for head in self.heads]
        self.sizes, self.parameters = (
            integers("sizes", self.sizes),
            np.require(self.parameters, _F, ["C", "W"]),
        )
        sizes, single = self.sizes, (MEAN, GAUSSIAN, CLIPPED)
        if (
            sizes.shape != (4,)
            or sizes.min() < 1
            or self.parameters.shape != ((sizes[:-1] + 1) @ sizes[1:],)
            or any(
                h.loss not in range(6) or h.width < 1 or (h.loss in single and h.width > 1)
                for h in self.heads
            )
            or sum(head.outputs for head in self.heads) != sizes[3]
        ):
            raise ValueError("a network's sizes, heads and parameters do not fit together")

    @classmethod
    def random(cls, inputs: int, heads: Sequence[Head], rng: Generator, hidden: int = 64) -> Self:
        """Its last layer is zero, so it starts by answering 0."""
        sizes = np.array([inputs, hidden, hidden, sum(head.outputs for head in heads)])
        layers = [rng.normal(0, (2 / (n + 1)) ** 0.5, (n + 1) * hidden) for n in (inputs, hidden)]
        return cls(
            sizes, heads, np.concatenate([*layers, np.zeros((hidden + 1) * sizes[3])], dtype=_F)
        )

    def __call__(self, inputs: Array) -> Array:
        return _forward(
            self.parameters, self.sizes, as_float32_rows("inputs", inputs, self.sizes[0]), 3
        )

    def last_layer(self, inputs: Array) -> Array:
        """The hidden units of which the outputs are linear functions."""
        return _forward(
            self.parameters, self.sizes, as_float32_rows("inputs", inputs, self.sizes[0]), 2
        )

    def start_from_shares(self, targets: Array) -> None:
        """Makes an untrained network give each class its share of the targets."""
        last = (
            np.cumsum([head.outputs for head in self.heads]) - self.sizes[3] + len(self.parameters)
        )
        for head, column, end in zip(self.heads, self._target_columns[:-1], last, strict=True):
            if head.loss == CLASSES:
                own = targets[:, column]
                counts = np.bincount(own[~np.isnan(own)].astype(int), minlength=head.width)
                self.parameters[end - head.width : end] = np.log(counts / counts.max() + 1e-9)

    @property
    def _target_columns(self) -> IntArray:
        """Where each head's targets begin, and lastly how many there are."""
        return np.cumsum([0, *(head.targets for head in self.heads)])

    def checked_targets(self, targets: Array, rows: int) -> Array:
        targets = as_float32_rows("targets", targets, self._target_columns[-1])
        if len(targets) != rows:
            raise ValueError(f"there are {rows} rows of inputs, but {len(targets)} of targets")
        for head, column in zip(self.heads, self._target_columns[:-1], strict=True):
            own = targets[:, column]
            if head.loss in (CLASSES, Q_VALUES) and ((own < 0) | (own >= head.width)).any():
                raise ValueError(f"column {column} of the targets must lie below {head.width}")
        return targets

    def losses(self, inputs: Array, targets: Array) -> FloatArray:
        """(rows, heads). A Gaussian head's is linear in large errors, so that no one row rules."""
        outputs, targets = self(inputs), self.checked_targets(targets, len(inputs))
        return head_losses(np.array(self.heads, float), outputs, targets, np.empty_like(outputs))
