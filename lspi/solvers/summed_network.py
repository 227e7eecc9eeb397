"""Training a network whose prediction is a sum of its outputs, over several rows of inputs."""

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi.solvers.network import Network, apply_layer, backward
from lspi.solvers.training import adam_step

_F = np.float32


@kernel
def _descend(
    parameters: Array, sizes: IntArray, moments: Array, done: int, inputs: Array, picks: IntArray,
    targets: FloatArray, batches: IntArray, rate: float, decay: float,
) -> Array:  # fmt: skip
    count, views = batches.shape[1], len(inputs) // len(targets)
    gradient, mean = np.empty_like(parameters), np.zeros_like(parameters)
    x, out = np.empty((count * views, sizes[0]), _F), np.empty((count * views, sizes[3]), _F)
    first, second = np.empty((len(x), sizes[1]), _F), np.empty((len(x), sizes[2]), _F)
    by_first, by_second, by_out = np.empty_like(first), np.empty_like(second), np.empty_like(out)
    outputs, slopes = out.reshape(count, -1), by_out.reshape(count, -1)
    taken, stored = x.reshape(count, -1), inputs.reshape(len(targets), -1)
    for step in range(len(batches)):
        for i in range(count):
            into, source = taken[i], stored[batches[step, i]]
            for j in range(len(into)):
                into[j] = source[j]
        apply_layer(x, parameters, sizes, 0, first)
        apply_layer(first, parameters, sizes, 1, second)
        apply_layer(second, parameters, sizes, 2, out)
        slopes[:] = 0
        for i, row in enumerate(batches[step]):
            error = -targets[row]
            for pick in picks[row]:
                error += outputs[i, pick]
            for pick in picks[row]:
                slopes[i, pick] += error / count
        backward(parameters, gradient, sizes, 2, second, by_out, by_second)
        backward(parameters, gradient, sizes, 1, first, by_second, by_first)
        backward(parameters, gradient, sizes, 0, x, by_first, x)
        adam_step(parameters, gradient, moments, rate, done + step + 1)
        kept, share = _F(1 - rate * decay), _F(2 * step >= len(batches) - 1)
        for j in range(len(parameters)):
            # The tiny term keeps unused weights from becoming subnormal, which is slow.
            parameters[j] = kept * parameters[j] + _F(1e-20)
            mean[j] += share * parameters[j]
    return mean / _F((len(batches) + 1) // 2)


class SumTrainer:
    """Adam with weight decay. A sample has the same number of consecutive rows of inputs."""

    def __init__(self, network: Network, decay: float) -> None:
        self._network, self._decay, self._steps = network, decay, 0
        self._moments = np.zeros((2, len(network.parameters)), _F)

    def descend(
        self, inputs: Array, picks: IntArray, targets: FloatArray, batches: IntArray, rate: float
    ) -> Network:
        """A step for each row of sample numbers in `batches`. Returns the later steps' mean.

        A sample's `picks` are the outputs to add, counted through its rows.
        """
        network, (views, rest) = self._network, divmod(len(inputs), len(targets))
        if (
            rest
            or (inputs.shape[1], len(picks)) != (network.sizes[0], len(targets))
            or not 0 <= picks.min() <= picks.max() < views * network.sizes[3]
            or not 0 <= batches.min() <= batches.max() < len(targets)
        ):
            raise ValueError("the inputs, picks, targets and batches do not fit together")
        mean = _descend(
            network.parameters, network.sizes, self._moments, self._steps,
            np.ascontiguousarray(inputs, _F), np.ascontiguousarray(picks), targets, batches, rate,
            self._decay,
        )  # fmt: skip
        self._steps += len(batches)
        return Network(network.sizes, network.heads, mean)
