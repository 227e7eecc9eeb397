"""A small network with two hidden layers, and its compiled trainer.

A network has one or more heads. Each is a stretch of outputs with a loss of its own, so the same
trainer fits probabilities, noisy quantities and Q-values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.compiled import inlined, kernel, vectorised
from lspi.storage.registry import saved_type

MEAN, GAUSSIAN, CLASSES, Q_VALUES, CLIPPED, WEIGHTS = range(6)
BATCH = 128
_CHECKS, _PATIENCE, _MOST_HELD_OUT = 10, 4, 4000
_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD = -5.0, 3.0
_EDGE_SHARE = 0.01
"""Of uniform draws, the share that counts as lying on each end of their range."""
_BLOCK = 512
"""Rows that go through the layers together, so that they stay in cache."""
_F = np.float32


class Head(NamedTuple):
    """Heads take their outputs, and their columns of the targets, in order.

    - `MEAN`: one output, with squared error.
    - `GAUSSIAN`: a mean and the log of a spread, with the likelihood of a target of unit scale.
    - `CLASSES`: `width` logits, whose softmax is mixed with a share `setting` of the uniform.
    - `Q_VALUES`: `width` values. Its two target columns are an action and that action's value.
      `setting` weighs the conservative penalty, log Σ exp Q less that action's Q.
    - `CLIPPED`: a Gaussian's mean and log spread, for draws that were clipped to [−1, 1]. It is
      mixed with a share `setting` of the uniform.
    - `WEIGHTS`: `width` weights, with the squared error of their sum over as many features. Its
      target columns are the wanted sum and then the features.

    A head skips the rows in which its first target is NaN.
    """

    loss: int
    width: int = 1
    setting: float = 0.0

    @property
    def outputs(self) -> int:
        return 2 if self.loss in (GAUSSIAN, CLIPPED) else self.width

    @property
    def targets(self) -> int:
        return {Q_VALUES: 2, WEIGHTS: 1 + self.width}.get(self.loss, 1)


@inlined
def _layer(parameters: Array, sizes: IntArray, number: int) -> Any:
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


@inlined
def _softmax(outputs: Array, into: Array, i: int, first: int, width: int) -> float:
    """Fills in the probabilities, and returns log Σ exp."""
    top, total = outputs[i, first], _F(0)
    for j in range(first + 1, first + width):
        top = max(top, outputs[i, j])
    for j in range(first, first + width):
        # The floor keeps subnormal numbers, which are slow, out of the gradient.
        into[i, j] = np.exp(max(outputs[i, j] - top, _F(-30)))
        total += into[i, j]
    for j in range(first, first + width):
        into[i, j] /= total
    return top + np.log(total)


@inlined
def _clipped_gaussian(target: float, mean: float, log_spread: float, uniform: float) -> Any:
    """The loss, and its slopes by the mean and by the log spread, times the spread."""
    spread = math.exp(log_spread)
    z = min(max((mean - target) / spread, -20.0), 20.0)
    height = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    if abs(target) < 1:
        own, floor, by_mean, by_spread = height / spread, uniform / 2, z, 1 - z * z
    else:
        own, floor = math.erfc(-target * z / math.sqrt(2)) / 2, uniform * _EDGE_SHARE
        by_mean = -target * height / own
        by_spread = -z * by_mean
    own *= 1 - uniform
    share = own / (own + floor)
    return -math.log(own + floor), share * by_mean, share * max(by_spread * spread, -10.0)


@kernel
def _losses(heads: FloatArray, outputs: Array, targets: Array, slopes: Array) -> FloatArray:
    """(rows, heads). `slopes` gets the derivatives by the outputs."""
    losses, at, column = np.zeros((len(outputs), len(heads))), 0, 0
    slopes[:] = 0
    for h in range(len(heads)):
        loss, width, setting = int(heads[h, 0]), int(heads[h, 1]), heads[h, 2]
        for i in range(len(outputs)):
            target = targets[i, column]
            if np.isnan(target):
                continue
            if loss == MEAN:
                slopes[i, at] = outputs[i, at] - target
                losses[i, h] = slopes[i, at] ** 2 / 2
            elif loss == GAUSSIAN:
                log_spread = min(max(outputs[i, at + 1], _LEAST_LOG_SPREAD), _MOST_LOG_SPREAD)
                spread = np.exp(_F(log_spread))
                z = (outputs[i, at] - target) / spread
                losses[i, h] = log_spread + np.sqrt(1 + z * z)
                # Rows count in proportion to their spread (Seitzer et al.'s β-NLL). Under the
                # plain likelihood, those that are hard to fit would be given up as noise.
                slopes[i, at], widening = z, (1 - z * z) * spread
                if (outputs[i, at + 1] - log_spread) * widening >= 0:
                    slopes[i, at + 1] = max(widening, -10.0)
            elif loss == CLIPPED:
                log_spread = min(max(outputs[i, at + 1], _LEAST_LOG_SPREAD), _MOST_LOG_SPREAD)
                losses[i, h], slopes[i, at], widening = _clipped_gaussian(
                    target, outputs[i, at], log_spread, setting
                )
                if (outputs[i, at + 1] - log_spread) * widening >= 0:
                    slopes[i, at + 1] = widening
            elif loss == WEIGHTS:
                error = -target
                for j in range(width):
                    error += outputs[i, at + j] * targets[i, column + 1 + j]
                for j in range(width):
                    slopes[i, at + j] = error * targets[i, column + 1 + j]
                losses[i, h] = error**2 / 2
            else:
                taken, log_total = at + int(target), _softmax(outputs, slopes, i, at, width)
                if loss == CLASSES:
                    own = (1 - setting) * slopes[i, taken]
                    factor = own / (own + setting / width)
                    losses[i, h], error = -np.log(own + setting / width), 0.0
                else:
                    factor, error = setting, outputs[i, taken] - targets[i, column + 1]
                    losses[i, h] = error**2 / 2 + setting * (log_total - outputs[i, taken])
                for j in range(at, at + width):
                    slopes[i, j] *= factor
                slopes[i, taken] += error - factor
        at += 2 if loss in (GAUSSIAN, CLIPPED) else width
        column += 2 if loss == Q_VALUES else 1 + width * (loss == WEIGHTS)
    return losses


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


@vectorised
def adam_step(parameters: Array, gradient: Array, moments: Array, rate: float, step: int) -> None:
    square = _F(0)
    for j in range(len(gradient)):
        square += gradient[j] * gradient[j]
    # One wild row must not undo what has been learned.
    clipped = _F(min(1.0, 2 / np.sqrt(square + 1e-20)))
    size = _F(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    first, second = moments[0], moments[1]
    for j in range(len(gradient)):
        slope = clipped * gradient[j] + _F(1e-12)
        first[j] += _F(0.1) * (slope - first[j])
        second[j] += _F(0.01) * (slope * slope - second[j])
        parameters[j] -= size * first[j] / (np.sqrt(second[j]) + _F(1e-7))


@kernel
def _descend(
    parameters: Array,
    sizes: IntArray,
    heads: FloatArray,
    moments: Array,
    done: int,
    inputs: Array,
    targets: Array,
    weights: Array,
    batches: IntArray,
    rates: FloatArray,
) -> Array:
    """An Adam step for each row of `batches`. Returns the mean parameters over the later half."""
    count, gradient, mean = batches.shape[1], np.empty_like(parameters), np.zeros_like(parameters)
    x, y = np.empty((count, sizes[0]), _F), np.empty((count, targets.shape[1]), _F)
    first, second = np.empty((count, sizes[1]), _F), np.empty((count, sizes[2]), _F)
    out = np.empty((count, sizes[3]), _F)
    by_first, by_second, by_out = np.empty_like(first), np.empty_like(second), np.empty_like(out)
    for step in range(len(batches)):
        for i in range(count):
            for j in range(x.shape[1]):
                x[i, j] = inputs[batches[step, i], j]
            for j in range(y.shape[1]):
                y[i, j] = targets[batches[step, i], j]
        apply_layer(x, parameters, sizes, 0, first)
        apply_layer(first, parameters, sizes, 1, second)
        apply_layer(second, parameters, sizes, 2, out)
        _losses(heads, out, y, by_out)
        for i in range(count):
            share = weights[batches[step, i]] / _F(count)
            for j in range(by_out.shape[1]):
                by_out[i, j] *= share
        backward(parameters, gradient, sizes, 2, second, by_out, by_second)
        backward(parameters, gradient, sizes, 1, first, by_second, by_first)
        backward(parameters, gradient, sizes, 0, x, by_first, x)
        adam_step(parameters, gradient, moments, rates[step], done + step + 1)
        if step >= len(batches) // 2:
            mean += parameters
    return mean / _F(len(batches) - len(batches) // 2)


def _matrix(name: str, values: Array, width: int) -> Array:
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
        return _forward(self.parameters, self.sizes, _matrix("inputs", inputs, self.sizes[0]), 3)

    def last_layer(self, inputs: Array) -> Array:
        """The hidden units of which the outputs are linear functions."""
        return _forward(self.parameters, self.sizes, _matrix("inputs", inputs, self.sizes[0]), 2)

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
        targets = _matrix("targets", targets, self._target_columns[-1])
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
        return _losses(np.array(self.heads, float), outputs, targets, np.empty_like(outputs))


def gaussians(outputs: Array) -> tuple[Array, Array]:
    """The means and the spreads in the outputs of adjacent `GAUSSIAN` or `CLIPPED` heads."""
    return outputs[:, ::2], np.exp(outputs[:, 1::2].clip(_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD))


class Trainer:
    """Adam's state for a network. The targets may change between calls, as Q-learning's do."""

    def __init__(self, network: Network) -> None:
        self.network, self._steps = network, 0
        self._moments = np.zeros((2, len(network.parameters)), _F)

    def descend(
        self,
        inputs: Array,
        targets: Array,
        batches: IntArray,
        rates: Any,
        weights: Array | None = None,
    ) -> Network:
        """Takes a step for each row of row numbers in `batches`.

        Returns a copy averaged over the later steps, which is less noisy than the network itself.
        """
        network = self.network
        if not batches.size or batches.min() < 0 or batches.max() >= len(inputs):
            raise ValueError(f"batches must hold row numbers below {len(inputs)}")
        mean = _descend(
            network.parameters,
            network.sizes,
            np.array(network.heads, float),
            self._moments,
            self._steps,
            _matrix("inputs", inputs, network.sizes[0]),
            network.checked_targets(targets, len(inputs)),
            np.full(len(inputs), 1 if weights is None else weights, _F),
            batches,
            np.full(len(batches), rates, float),
        )
        self._steps += len(batches)
        return Network(network.sizes, network.heads, mean)


class Split(NamedTuple):
    """How much each row counts in training, and in deciding when to stop."""

    training: FloatArray
    held_out: IntArray
    held_out_weights: FloatArray

    @classmethod
    def of(cls, weights: FloatArray, rng: Generator, share: float = 0.15) -> Self:
        held_out = rng.permutation(len(weights))[: min(int(share * len(weights)), _MOST_HELD_OUT)]
        training = weights.copy()
        training[held_out] = 0
        held_out = held_out if len(held_out) else np.arange(len(weights))
        return cls(training, held_out, weights[held_out])

    def losses(self, network: Network, inputs: Array, targets: Array) -> FloatArray:
        """Each held-out row's, weighted."""
        losses = network.losses(inputs[self.held_out], targets[self.held_out]).sum(axis=1)
        return losses * self.held_out_weights


def train(
    network: Network,
    inputs: Array,
    targets: Array,
    split: Split,
    steps: int,
    rng: Generator,
    rate: float = 0.01,
    emphasis: Any = 1.0,
) -> Network:
    """The last stage of training whose held-out loss cannot be told from the least.

    If no stage clearly improves on the network as it was given, that is the result.

    A row with more `emphasis` is drawn more often and counts less each time. That leaves the loss
    as it is, and steadies what is learned from rare rows.
    """
    inputs, trainer = _matrix("inputs", inputs, network.sizes[0]), Trainer(network)
    running, each = np.cumsum(split.training * emphasis), max(steps // _CHECKS, 1)
    weights = running[-1] / split.training.sum() / emphasis
    best = Network(network.sizes, network.heads, network.parameters.copy())
    least = untrained = split.losses(best, inputs, targets)
    waited = 0
    for rates in np.linspace(rate, 0, each * _CHECKS, endpoint=False).reshape(_CHECKS, each):
        places = (np.arange(each * BATCH) + rng.random()) * (running[-1] / (each * BATCH))
        rows = np.searchsorted(running[:-1], places, "right")
        stage = trainer.descend(
            inputs, targets, rng.permutation(rows).reshape(each, -1), rates, weights
        )
        losses = split.losses(stage, inputs, targets)
        least = min(least, losses, key=np.sum)
        if _exceeds(untrained, losses) and not _exceeds(losses, least):
            best, waited = stage, 0
        elif (waited := waited + 1) == _PATIENCE:
            break
    return best


def _exceeds(losses: FloatArray, others: FloatArray) -> bool:
    """By more than the standard error of the difference."""
    gaps = losses - others
    return bool(gaps.mean() > gaps.std() / np.sqrt(len(gaps)))


def training_steps(rows: int, epochs: float) -> int:
    """Small data needs more passes than that to be learned at all, and large data fewer."""
    return int(epochs * np.clip(np.sqrt(20_000 * rows), 2000, 60_000) / BATCH)
