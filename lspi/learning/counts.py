"""What followed each state and action in a dataset whose states recur."""

import math

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.spaces import joint_masks


class Counts:
    """A state is one in which some action was taken. Its cells are the actions there.

    In a game of simultaneous moves the cells have two axes, the maximisers' joint action and the
    minimisers'. `cells` lists those with data, counted over all states. `weights`, `rewards`,
    `transitions` and `lost` have a row for each of them.
    """

    def __init__(self, data: Dataset, schema: Schema) -> None:
        data = data if data.weights is None else data[data.weights > 0]
        weights = np.ones(len(data)) if data.weights is None else data.weights
        firsts, state = RowIndex(data.observations).groups()
        order = np.lexsort(data.observations[firsts].reshape(len(firsts), -1).T[::-1])
        firsts, state = firsts[order], np.argsort(order)[state]
        self.states, self.shape = data.observations[firsts], schema.roles.table_shape
        size, each = len(firsts), math.prod(self.shape)
        own = schema.roles.table_cells(data.actions)
        self.cells, cell = np.unique(state * each + own, return_inverse=True)
        self.cell_of_row = cell
        self.weights = np.bincount(cell, weights)
        shares = weights / self.weights[cell]
        self.rewards = np.bincount(cell, shares * data.rewards)
        after = RowIndex(self.states).find(data.next_observations)
        going, lost = ~data.terminated & (after >= 0), ~data.terminated & (after < 0)
        self.transitions = sparse.csr_array(
            (shares[going], (cell[going], after[going])), (len(self.cells), size)
        )
        self.lost: Array = np.bincount(cell, shares * lost)
        """The chance of reaching a state that the data never leaves."""
        masks = None if data.action_masks is None else data.action_masks[firsts]
        if masks is None and data.next_action_masks is not None:
            masks = np.ones((size, data.next_action_masks.shape[1]), np.bool_)
            masks[after[going]] = data.next_action_masks[going]
        self.masks = masks
        """The agents' own, side by side."""
        self.legal = None if masks is None else schema.roles.table_masks(masks)
        """The same along each axis of the cells."""
        openings = np.unique(data.episode_numbers(), return_index=True)[1]
        starts = np.bincount(state[openings], weights[openings], size)
        self.start: Array = starts / starts.sum()

    def legal_cells(self) -> BoolArray:
        """(states, cells of a state)."""
        if self.legal is None:
            return np.ones((len(self.states), math.prod(self.shape)), np.bool_)
        return joint_masks(self.legal, np.array(self.shape))


def is_deterministic(data: Dataset) -> bool:
    """Whether the same action in the same state always had the same outcome."""

    def distinct(*parts: Array) -> int:
        return len(RowIndex(np.column_stack(parts)).groups()[0])

    state, after = (
        RowIndex(rows).groups()[1] for rows in (data.observations, data.next_observations)
    )
    outcome = data.rewards, np.where(data.terminated, -1, after)
    return distinct(state, data.actions) == distinct(state, data.actions, *outcome)
