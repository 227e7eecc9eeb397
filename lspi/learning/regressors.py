"""One action's Q-function in fitted Q-iteration: its inputs never change, only its targets."""

import inspect
import warnings
from copy import copy, deepcopy
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi.features.custom import seeded_clone
from lspi.solvers.forests import Forest, leaf_sums, mean_of_leaves
from lspi.values.scores import NetworkScores

_LEAST_DRAWS = 1000
_MOST_SPLITS = 180_000
"""In all of an agent's trees. Each takes 9¼ bytes of a file, or 13¼ if its value is not rounded."""


def _weight_argument(estimator: Any) -> str | None:
    """What its `fit` calls the rows' weights. None if it takes none."""
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (name := _weight_argument(last)) and f"{step}__{name}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    passes_on = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if passes_on:
        return "sample_weight" if inner is None else _weight_argument(inner)
    return None


def _in_proportion(weights: FloatArray) -> IntArray:
    """Rows repeated as their weights say, for an estimator that takes no weights."""
    count = max(2 * len(weights), _LEAST_DRAWS)
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())


class Refitted:
    """Any scikit-learn regressor, fitted again to each iteration's targets."""

    model: Any

    def __init__(
        self,
        estimator: Any,
        inputs: FloatArray,
        weights: FloatArray | None,
        queries: FloatArray,
        seed: int,
    ) -> None:
        self._estimator = seeded_clone(estimator, seed)
        self._inputs, self._queries, self._weights = inputs, queries, weights

    def _fit(self, estimator: Any, targets: FloatArray) -> Any:
        from sklearn.exceptions import ConvergenceWarning

        inputs, weights, options = self._inputs, self._weights, {}
        if weights is not None and (name := _weight_argument(estimator)):
            options[name] = weights
        elif weights is not None and np.ptp(weights):
            rows = _in_proportion(weights)
            inputs, targets = inputs[rows], targets[rows]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return estimator.fit(inputs, targets, **options)

    def update(self, targets: FloatArray, number: int) -> FloatArray:
        """Fit iteration `number`, and give the values at the queries. `model` is a new object."""
        # A fresh copy, since a forest with `warm_start` would keep the trees of older targets.
        self.model = self._fit(deepcopy(self._estimator), targets)
        return np.ravel(self.model.predict(self._queries))

    def finished(self, model: Any, share: float) -> Any:
        """Its last model, as it is to be kept. It has that share of the data's rows."""
        return model


class Trees(Refitted):
    """Grown again only at iterations 1, 2, 4, 8 and 16. Otherwise just the leaves change.

    With fixed trees each value is an average of targets, so the iteration converges.
    """

    def update(self, targets: FloatArray, number: int) -> FloatArray:
        weights = np.ones(len(targets)) if self._weights is None else self._weights
        if number in (1, 2, 4, 8, 16):
            self.model = forest = Forest.of(self._fit(self._estimator, targets))
            self._own, self._queried = forest.leaves(self._inputs), forest.leaves(self._queries)
            self._mass = np.maximum(leaf_sums(self._own, weights, len(forest.cuts)), 1e-300)
        values = leaf_sums(self._own, weights * targets, len(self._mass)) / self._mass
        self.model = copy(self.model)
        self.model.values = values
        return mean_of_leaves(self._queried, values)

    def finished(self, model: Forest, share: float) -> Forest:
        if model.splits.sum() <= share * _MOST_SPLITS / 2:
            return model
        return model.pruned(self._mass, int(share * _MOST_SPLITS))


class Network(Refitted):
    """Goes on from its last weights, on standardised targets."""

    def update(self, targets: FloatArray, number: int) -> FloatArray:
        centre, spread = targets.mean(), targets.std()
        fitted = self._fit(self._estimator, (targets - centre) / (spread or 1.0))
        weights, offsets = deepcopy(fitted.coefs_), deepcopy(fitted.intercepts_)
        weights[-1], offsets[-1] = spread * weights[-1], spread * offsets[-1] + centre
        self.model = NetworkScores(None, weights, offsets, fitted.activation)
        return self.model.predict(self._queries)


def regressor_for(regressor: Any, is_table: bool) -> tuple[type[Refitted], Any]:
    """Trees pool a few rows in each leaf, unless the states recur and so must be kept apart."""
    if not isinstance(regressor, str):
        return Refitted, regressor
    if regressor == "trees":
        from sklearn.ensemble import ExtraTreesRegressor

        pooling = {} if is_table else {"min_samples_split": 5, "min_samples_leaf": 2}
        return Trees, ExtraTreesRegressor(50, **pooling)
    from sklearn.neural_network import MLPRegressor

    return Network, MLPRegressor(
        hidden_layer_sizes=(24, 24),
        activation="tanh",
        solver="lbfgs",
        max_iter=25,
        warm_start=True,
        alpha=1.0,
    )
