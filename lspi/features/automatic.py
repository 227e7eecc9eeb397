"""What can be said about a basis from the data's shape alone."""

from typing import Any

import numpy as np

from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.spaces import is_discrete
from lspi.features.basis import Basis, as_points
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel

_OUTCOMES_PER_STATE = 5
_FEW_STATES = 20
_NOVEL_SHARE = 0.05
_SAMPLE = 200_000
FEW_CENTRES, MOST_CENTRES = 60, 150


def _are_labels(dataset: Dataset) -> bool:
    """Whether the observation is one whole number whose order means nothing.

    Without a space to say so, it means something if neighbouring values have alike outcomes.
    """
    if dataset.observations[0].size > 1:
        return False
    if is_discrete(dataset.observation_space):
        return True
    data = dataset[:_SAMPLE]
    before, after = data.observations.ravel(), data.next_observations.ravel()
    if np.any(before % 1):
        return False
    order = np.lexsort((before, *data.actions.reshape(len(data), -1).T))
    for outcome, rows in ((data.rewards, order), (after, order[(after != before)[order]])):
        apart = np.flatnonzero(np.diff(before[rows]) > 0)
        pairs: Any = outcome[rows][[apart, apart + 1]] * 1.0
        # Three standard errors of a correlation, where there is none.
        if (
            len(apart)
            and np.ptp(pairs, axis=1).all()
            and np.corrcoef(pairs)[0, 1] > 3 / len(apart) ** 0.5
        ):
            return False
    return True


def _recur(dataset: Dataset, index: RowIndex, are_whole: bool) -> bool:
    """Whether fresh rows would fall on states that the data has already tried in several ways."""
    firsts, state = index.groups()
    # A row that merely repeats another shows nothing more about its state.
    parts = (state, dataset.actions, dataset.rewards, index.find(dataset.next_observations))
    outcomes = np.bincount(state[RowIndex(np.column_stack(parts)).groups()[0]])
    # Good and Turing's estimate of the share of new rows that would be in a state never seen.
    novel = np.mean(outcomes[state] == 1)
    never_left = np.mean((parts[-1] < 0) & ~dataset.terminated)
    if not (novel or never_left) and (are_whole or not dataset.terminated.all()):
        return True
    # Rounded readings recur too, but have rare values at their edges, which a kernel covers.
    states = as_points(dataset.observations[firsts])
    fine_columns = sum(len(np.unique(column)) > _FEW_STATES for column in states.T)
    recur = max(novel, never_left) <= _NOVEL_SHARE or outcomes.mean() >= _OUTCOMES_PER_STATE
    return bool(recur and are_whole and fine_columns < 2)


def is_tabular(dataset: Dataset) -> bool:
    """Whether states are labels, or are few, or recur often enough to be valued one by one."""
    if is_discrete(dataset.observation_space) and dataset.observations[0].size == 1:
        return True
    points = as_points(dataset.observations)
    firsts = (index := RowIndex(points)).groups()[0]
    are_whole = not np.any(points[firsts[:_SAMPLE]] % 1)
    if len(firsts) <= 2 or (
        len(firsts) <= _FEW_STATES and (are_whole or len(points) >= 2 * len(firsts))
    ):
        return True
    if 2 * len(firsts) <= len(points) and _recur(dataset, index, are_whole):
        return True
    return are_whole and _are_labels(dataset)


def usual_centres(dataset: Dataset) -> int:
    return int(np.clip(len(dataset) // 8, 2, MOST_CENTRES))


def default_basis(dataset: Dataset, seed: int) -> Basis:
    """Not yet fitted."""
    if not is_tabular(dataset):
        return Kernel(min(usual_centres(dataset), FEW_CENTRES), 1.5, seed)
    return Tabular(nearest=not _are_labels(dataset))
