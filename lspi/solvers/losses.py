"""The kinds of output that a network can have, each with its loss."""

import math
from typing import NamedTuple

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.compiled import inlined, kernel

MEAN, GAUSSIAN, CLASSES, Q_VALUES, CLIPPED, WEIGHTS = range(6)
LEAST_LOG_SPREAD, MOST_LOG_SPREAD = -5.0, 3.0
_EDGE_SHARE = 0.01
"""Of uniform draws, the share that counts as lying on each end of their range."""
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
def _clipped_gaussian(
    target: float, mean: float, log_spread: float, uniform: float
) -> tuple[float, float, float]:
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
def head_losses(heads: FloatArray, outputs: Array, targets: Array, slopes: Array) -> FloatArray:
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
                log_spread = min(max(outputs[i, at + 1], LEAST_LOG_SPREAD), MOST_LOG_SPREAD)
                spread = np.exp(_F(log_spread))
                z = (outputs[i, at] - target) / spread
                losses[i, h] = log_spread + np.sqrt(1 + z * z)
                # Rows count in proportion to their spread (Seitzer et al.'s β-NLL). Under the
                # plain likelihood, those that are hard to fit would be given up as noise.
                slopes[i, at], widening = z, (1 - z * z) * spread
                if (outputs[i, at + 1] - log_spread) * widening >= 0:
                    slopes[i, at + 1] = max(widening, -10.0)
            elif loss == CLIPPED:
                log_spread = min(max(outputs[i, at + 1], LEAST_LOG_SPREAD), MOST_LOG_SPREAD)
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


def gaussians(outputs: Array) -> tuple[Array, Array]:
    """The means and the spreads in the outputs of adjacent `GAUSSIAN` or `CLIPPED` heads."""
    return outputs[:, ::2], np.exp(outputs[:, 1::2].clip(LEAST_LOG_SPREAD, MOST_LOG_SPREAD))
