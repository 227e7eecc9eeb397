"""Features that the user supplies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi._utils.docstrings import documented_like
from lspi._utils.threads import users_code
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis, as_points
from lspi.features.factored import Factor, Factored
from lspi.storage.registry import saved_type


def _call(function: Callable[[Any], Any], observations: Array) -> Any:
    # Widened, so that a fit on float32 or uint8 sees the arithmetic that `predict` will.
    wide = np.float64 if observations.dtype.kind == "f" else np.int64
    argument = observations.astype(wide, copy=False).view()
    argument.flags.writeable = False
    with users_code:
        return function(argument)


def seeded_clone(estimator: Any, seed: int | None) -> Any:
    """An unfitted copy, with `seed` for every `random_state` left open."""
    from sklearn.base import clone

    settings = estimator.get_params().items()
    unseeded = [name for name, value in settings if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def _as_features(result: Any, rows: int) -> Matrix:
    if not isinstance(result, np.ndarray) and sparse.issparse(result):
        features = sparse.csr_array(result, dtype=np.float64)
    else:
        features = np.ascontiguousarray(result, np.float64)
        features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or features.shape[0] != rows or not features.shape[1]:
        raise ValueError(
            f"features gave shape {np.shape(result)} for {rows} observations; expected "
            f"({rows}, d). It gets a whole batch; for (n, actions, k) use StateActionFeatures"
        )
    return features


@saved_type
@dataclass(eq=False)
class Function(Basis):
    """Features from your own function.

    Parameters
    ----------
    function
        From a read-only batch of observations to (n, d) features, dense or sparse.
    """

    function: Callable[[Any], Any]

    def transform(self, observations: Array) -> Matrix:
        return _as_features(_call(self.function, observations), len(observations))


@saved_type
@dataclass(eq=False)
class Transformer(Basis):
    """Features from a scikit-learn transformer.

    Parameters
    ----------
    transformer
        If it is not fitted yet, a copy is fitted on the observations.
    seed
        For any `random_state` that it leaves open.
    """

    transformer: Any
    seed: int | None = None

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(self.transformer)
            # A pipeline that ends in a stateless step passes that check while still unfitted.
            self.transform(dataset.observations[:1])
        except NotFittedError:
            fresh = seeded_clone(self.transformer, self.seed)
            seen = np.concatenate([dataset.observations, dataset.next_observations])
            return type(self)(fresh.fit(as_points(seen)))
        return self

    def transform(self, observations: Array) -> Matrix:
        points = as_points(observations).copy()  # Transformers may work in place.
        with users_code:
            return _as_features(self.transformer.transform(points), len(points))


@saved_type
@dataclass(eq=False)
class StateActionFeatures(Basis):
    """Features of each state-action pair. All actions share k weights.

    Parameters
    ----------
    function
        From a read-only batch of observations to (n, actions, k).
    """

    function: Callable[[Any], Any]

    def transform(self, observations: Array) -> FloatArray:
        features = np.ascontiguousarray(_call(self.function, observations), np.float64)
        if features.ndim != 3 or len(features) != len(observations):
            raise ValueError(
                f"StateActionFeatures gave shape {features.shape} for {len(observations)} "
                f"observations; expected ({len(observations)}, actions, k)"
            )
        return features


class Transforms(Protocol):
    """A scikit-learn transformer."""

    def transform(self, observations: Any, /) -> Any: ...


Features: TypeAlias = Basis | Transforms | Callable[[Any], Any] | Factor | Sequence[Factor]


def as_basis(features: Any, seed: int | None = None) -> Basis:
    if isinstance(features, Basis):
        return features
    if isinstance(features, Factor | list | tuple):
        factors = [features] if isinstance(features, Factor) else features
        if not factors or not all(isinstance(factor, Factor) for factor in factors):
            raise TypeError("a list of features must hold one or more Factor, and nothing else")
        return Factored([replace(f, features=as_basis(f.features, seed)) for f in factors])
    if isinstance(features, type):
        raise TypeError(f"features must be an instance: write {features.__name__}()")
    if hasattr(features, "transform") and hasattr(features, "get_params"):
        return Transformer(features, seed)
    if callable(features):
        return Function(features)
    raise TypeError(
        "features must be a basis from lspi.features, a scikit-learn transformer or a function, "
        f"not {type(features).__name__}"
    )
