"""Fitted classifiers and networks, as a score for each action.

scikit-learn takes about 100 µs to predict anything, and a rollout predicts at every step. Networks,
and Gaussian and polynomial SVMs, are therefore read out into plain arrays once they are trained.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from lspi._utils.arrays import FloatArray
from lspi._utils.blocks import in_blocks
from lspi._utils.checks import check_choice
from lspi.features.smooth import RBF, Polynomial
from lspi.solvers.network import Network
from lspi.storage.registry import saved_type

NEVER = -1e30
"""The score of an action that a classifier cannot choose."""

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda x: x,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


@saved_type
@dataclass(eq=False)
class NetworkScores:
    """`first`, if any, is a basis that comes before the layers."""

    first: RBF | Polynomial | None
    weights: list[FloatArray]
    offsets: list[FloatArray]
    activation: str = "identity"

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, _ACTIVATIONS)
        layers = zip(self.weights, self.offsets, strict=True)
        if not all(w.ndim == 2 and w.shape[1:] == b.shape for w, b in layers):
            raise ValueError("each layer needs a matrix, and an offset for each of its columns")

    def scores(self, inputs: FloatArray) -> FloatArray:
        return in_blocks(self._scores, inputs)  # The hidden values then stay in cache.

    def _scores(self, inputs: FloatArray) -> FloatArray:
        values = inputs if self.first is None else self.first.transform(inputs)
        for weights, offsets in zip(self.weights[:-1], self.offsets, strict=False):
            values = _ACTIVATIONS[self.activation](values @ weights + offsets)
        return values @ self.weights[-1] + self.offsets[-1]

    def predict(self, inputs: FloatArray) -> FloatArray:
        """For a network with one output."""
        return self.scores(inputs)[:, 0]


@saved_type
@dataclass(eq=False)
class ClassScores:
    """The logits of one softmax over the actions, or the log-odds of one for each."""

    network: Network
    scale: float

    def scores(self, inputs: FloatArray) -> FloatArray:
        logits = self.network(self.scale * inputs).astype(np.float64)
        return logits if len(self.network.heads) == 1 else logits[:, 1::2] - logits[:, ::2]


@saved_type
@dataclass(eq=False)
class EstimatorScores:
    """One estimator over all actions, or for each action a binary one or a fixed score."""

    estimators: list[Any]
    actions: int
    per_action: bool

    def scores(self, inputs: FloatArray) -> FloatArray:
        if self.per_action:
            return np.column_stack([_margin(each, inputs) for each in self.estimators])
        scores, estimator = np.full((len(inputs), self.actions), NEVER), self.estimators[0]
        if hasattr(estimator, "predict_proba"):
            scores[:, estimator.classes_] = estimator.predict_proba(inputs)
        else:
            scores[np.arange(len(inputs)), estimator.predict(inputs)] = 0.0
        return scores


def _margin(estimator: Any, inputs: FloatArray) -> FloatArray:
    if isinstance(estimator, float):
        return np.full(len(inputs), estimator)
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(inputs)
    if hasattr(estimator, "predict_proba"):
        return 2 * estimator.predict_proba(inputs)[:, 1] - 1
    return 2.0 * estimator.predict(inputs) - 1
