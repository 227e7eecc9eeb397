"""Features of an observation and a continuous action together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi._utils.checks import check_int
from lspi._utils.docstrings import documented_like
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis, BoxBasis, as_points
from lspi.features.custom import Features, StateActionFeatures, as_basis
from lspi.features.factored import Factored
from lspi.features.indicators import Tabular
from lspi.features.smooth import RBF, Polynomial
from lspi.storage.registry import saved_type


def joined(points: FloatArray, actions: FloatArray) -> FloatArray:
    """Rows of an observation and then an action, from one action or several for each point."""
    rows = np.empty((*actions.shape[:-1], points.shape[1] + actions.shape[-1]))
    rows[..., : points.shape[1]] = points if actions.ndim == 2 else points[:, None]
    rows[..., points.shape[1] :] = actions
    return rows.reshape(-1, rows.shape[-1])


def with_actions_observed(dataset: Dataset) -> Dataset:
    """What a basis of observations and actions together is fitted on."""
    actions = as_points(dataset.actions)
    now, later = (
        joined(as_points(seen), actions)
        for seen in (dataset.observations, dataset.next_observations)
    )
    return Dataset(
        now, np.zeros(len(now), int), dataset.rewards, later, dataset.terminated,
        weights=dataset.weights, episode_ids=dataset.episode_numbers(), copy=False,
    )  # fmt: skip


def outer(left: Matrix, right: FloatArray) -> Matrix:
    """Row by row, each of the left features times each of the right ones."""
    if isinstance(left, np.ndarray):
        return (right[:, :, None] * left[:, None]).reshape(len(left), -1)
    return sparse.hstack([left.multiply(column[:, None]) for column in right.T], format="csr")


@saved_type
@dataclass(eq=False)
class TimesActions(Basis):
    """For continuous actions: each feature of the observation times each monomial of the action.

    Parameters
    ----------
    features
        A basis, a transformer or a function, which sees the observation alone.
    degree
        The largest total degree of the monomials. Up to 2, the best action has a closed form.
    monomials, shape
        What `fit` finds: the action's basis, and the shape of an observation.
    """

    features: Features
    degree: int = 2
    monomials: Polynomial | None = None
    shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.degree = check_int("degree", self.degree)
        self._basis = as_basis(self.features)

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        if not dataset.schema.is_continuous:
            raise ValueError("TimesActions is for continuous actions: pass its features alone")
        actions = as_points(dataset.actions)
        monomials = Polynomial(self.degree, low=actions.min(axis=0), high=actions.max(axis=0))
        basis = self._basis.fit(dataset.without_choices())
        return replace(
            self, features=basis, monomials=monomials, shape=dataset.observations.shape[1:]
        )

    def of_observations(self, points: FloatArray) -> Matrix:
        return self._basis.transform(points.reshape(-1, *self.shape))

    def of_actions(self, actions: FloatArray) -> FloatArray:
        if self.monomials is None:
            raise self._unfitted()
        return self.monomials.transform(actions)

    def transform(self, observations: Array) -> Matrix:
        points, actions = np.hsplit(as_points(observations), [int(np.prod(self.shape))])
        monomials = self.of_actions(actions)
        return outer(self.of_observations(points), monomials)


def _knows_only_observations(basis: Basis, width: int) -> bool:
    if isinstance(basis, RBF):
        return bool(basis.centres.shape[1] == width)
    if isinstance(basis, BoxBasis):
        given = [np.size(getattr(basis, name, 0)) for name in ("low", "high", "points", "order")]
        return width > 1 and width in given
    return isinstance(basis, Tabular) or basis.observation_size == width


def fitted_with_actions(basis: Basis, dataset: Dataset, seed: int | None = None) -> Basis:
    """A basis of rows that hold an observation and then an action.

    One whose settings are the size of an observation is multiplied by a quadratic in the action.
    `seed` is for a transformer that leaves its own open.
    """
    if isinstance(basis, StateActionFeatures | Factored):
        raise ValueError(
            f"{type(basis).__name__} is for discrete actions. For continuous ones pass a plain "
            "function, whose rows hold an observation and then an action"
        )
    if isinstance(basis, TimesActions):
        basis = replace(basis, features=as_basis(basis.features, seed))
    elif _knows_only_observations(basis, dataset.observations[0].size):
        basis = TimesActions(basis)
    return basis.fit(dataset if isinstance(basis, TimesActions) else with_actions_observed(dataset))
