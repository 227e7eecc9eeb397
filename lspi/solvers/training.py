"""Training a network by Adam, and stopping once held-out rows show no more gain."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel, vectorised
from lspi.solvers.losses import head_losses
from lspi.solvers.network import Network, apply_layer, as_float32_rows, backward

BATCH = 128
_CHECKS, _PATIENCE, _MOST_HELD_OUT = 10, 4, 4000
_F = np.float32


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
        head_losses(heads, out, y, by_out)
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
        rates: FloatArray | float,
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
            as_float32_rows("inputs", inputs, network.sizes[0]),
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
    emphasis: FloatArray | float = 1.0,
) -> Network:
    """The last stage of training whose held-out loss cannot be told from the least.

    If no stage clearly improves on the network as it was given, that is the result.

    A row with more `emphasis` is drawn more often and counts less each time. That leaves the loss
    as it is, and steadies what is learned from rare rows.
    """
    inputs, trainer = as_float32_rows("inputs", inputs, network.sizes[0]), Trainer(network)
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
