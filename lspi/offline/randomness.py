"""Whether a log's actions were drawn uniformly, or by something that may be worth keeping."""

import numpy as np
from scipy import sparse
from scipy.special import chdtri, ndtri

from lspi._utils.arrays import FloatArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.features.automatic import is_tabular
from lspi.features.basis import as_points
from lspi.features.scaling import Standardiser
from lspi.policies.base import one_hot

_FALSE_ALARMS = 1e-4
_MOST_ROWS, _NEIGHBOUR_ROWS = 50_000, 2000


def acts_at_random(dataset: Dataset) -> bool:
    """Whether quick tests find no pattern in the actions. A small log shows none."""
    data = dataset[:: len(dataset) // _MOST_ROWS + 1] if len(dataset) > _MOST_ROWS else dataset
    weights = np.ones(len(data)) if data.weights is None else data.weights / data.weights.mean()
    taken, points = one_hot(data.actions, data.action_space), as_points(data.observations)
    legal = taken.any(axis=0) & (True if data.action_masks is None else data.action_masks) | (
        taken > 0
    )
    expected = legal / legal.sum(axis=1, keepdims=True)
    surprises = weights[:, None] * (taken - expected)
    variances = weights[:, None] ** 2 * expected * (1 - expected)
    if is_tabular(dataset):
        state = RowIndex(points).groups()[1]
        members = sparse.csr_array((np.ones(len(state)), (state, np.arange(len(state)))))
        squares = _squared_scores(members @ surprises, members @ variances)
        # A state's scores add up to nothing, which can double the variance of their squares' sum.
        return squares.sum() <= 2 * chdtri(
            max(int(np.count_nonzero(members @ variances)), 2) / 2, _FALSE_ALARMS
        )
    unit = Standardiser.of(points).apply(points)
    probes = np.column_stack([np.ones(len(unit)), unit, abs(unit) - abs(unit).mean(axis=0)])
    squares = _squared_scores(probes.T @ surprises, probes.T**2 @ variances)
    limit = ndtri(_FALSE_ALARMS / 2 / squares.size) ** 2
    return squares.max() <= limit and _neighbours_agreement(unit, surprises) <= -ndtri(
        _FALSE_ALARMS
    )


def _squared_scores(sums: FloatArray, variances: FloatArray) -> FloatArray:
    return np.divide(sums**2, variances, out=np.zeros(sums.shape), where=variances > 0)


def _neighbours_agreement(points: FloatArray, surprises: FloatArray) -> float:
    """In standard errors, how much more often than by chance nearest rows act alike."""
    from scipy.spatial import KDTree

    rows = RowIndex(points).groups()[0]
    rows = rows[:: len(rows) // _NEIGHBOUR_ROWS + 1]
    if len(rows) < 2:
        return 0.0
    nearest = rows[KDTree(points[rows]).query(points[rows], [2])[1][:, 0]]
    agreements = np.einsum("na,na->n", surprises[rows], surprises[nearest])
    # Two rows that are each other's nearest are counted twice.
    return float(agreements.sum() / np.sqrt(2 * agreements @ agreements + 1e-300))
