"""Whether a log's actions were drawn uniformly, or by something that may be worth keeping."""

from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from lspi._utils.arrays import FloatArray
from lspi._utils.rows import RowIndex
from lspi.data.action_boxes import limits
from lspi.data.dataset import Dataset
from lspi.features.basis import as_points
from lspi.features.scaling import Standardiser

_FALSE_ALARMS, _NEARLY_ALWAYS = 1e-4, 0.95
_MOST_ROWS, _NEIGHBOUR_ROWS = 50_000, 2000


def acts_at_random(dataset: Dataset, is_table: bool) -> bool:
    """Whether quick tests find no pattern in the actions. A small log shows none."""
    data = dataset[:: len(dataset) // _MOST_ROWS + 1] if len(dataset) > _MOST_ROWS else dataset
    weights = data.row_weights / data.row_weights.mean()
    points, count, masks = as_points(data.observations), data.schema.joint_count, data.action_masks

    # A group is a state of a table, or else a single row.
    firsts, group = RowIndex(points).groups() if is_table else (np.arange(len(data)),) * 2
    pairs = group * count + data.schema.action_indices(data.actions)
    taken = np.bincount(pairs, weights, len(firsts) * count).reshape(-1, count)
    legal = taken.any(axis=0) & (True if masks is None else masks[firsts]) | (taken > 0)
    expected = legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
    surprises = taken - taken.sum(axis=1, keepdims=True) * expected
    variances = np.bincount(group, weights**2)[:, None] * expected * (1 - expected)
    if is_table:
        # A state's scores add up to nothing, which can double the variance of their squares' sum.
        freedom = max(int(np.count_nonzero(variances)), 2) / 2
        return _squared_scores(surprises, variances).sum() <= 2 * chdtri(freedom, _FALSE_ALARMS)
    unit = Standardiser.of(points).apply(points)
    probes = np.column_stack([np.ones(len(unit)), unit, abs(unit) - abs(unit).mean(axis=0)])
    squares = _squared_scores(probes.T @ surprises, probes.T**2 @ variances)
    if squares.max() > ndtri(_FALSE_ALARMS / 2 / squares.size) ** 2:
        return False
    return _neighbours_agreement(unit, surprises) <= -ndtri(_FALSE_ALARMS)


def amounts_are_random(dataset: Dataset, logger: Any) -> bool:
    """Whether continuous actions spread over nearly their whole box, and follow no column.

    `logger` is the model of how they were chosen.
    """
    low, high = limits(dataset.action_space)
    is_wide = np.all(as_points(dataset.actions).std(axis=0) >= (high - low) / 4)
    return bool(is_wide) and (not len(logger.columns) or logger.exploration > _NEARLY_ALWAYS)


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
