"""LSTDQ one sample at a time (thesis Fig. 6.4)."""

from typing import Any, Self

import numpy as np

from lspi._utils.arrays import FloatArray, floats
from lspi.agents.base import NotFittedError, Task
from lspi.agents.kinds import require_one_agent
from lspi.agents.least_squares.layouts import Layout, layout_for
from lspi.agents.lspi import next_choice
from lspi.data.dataset import Dataset
from lspi.features.custom import as_basis
from lspi.solvers.products import best_columns
from lspi.solvers.running import CHUNK_ROWS, RunningSystem


class RecursiveLSTDQ:
    """A fixed policy's weights, kept current at O(k²) a sample and equal to `lstdq`'s.

    `policy` is as for `lstdq`. No batch stands for the whole, so `features` must need no fitting,
    and every batch must have the same `action_space`.
    """

    def __init__(self, features: Any, policy: Any, *, gamma: float | None = None) -> None:
        self._basis, self._policy, self._gamma = as_basis(features), policy, gamma
        self._layout: Layout | None = None
        self._rng = np.random.default_rng(0)

    def update(self, dataset: Dataset) -> Self:
        """Take in one or more transitions."""
        if self._layout is None:
            require_one_agent(self, task := Task.of(dataset, self._gamma))
            layout = layout_for(self._basis, task, dataset.observations)
            self._system, self._layout = RunningSystem(layout.size), layout
        if dataset.action_space != (first := self._layout.task.action_space):
            raise ValueError(
                f"action_space was {first} and is now {dataset.action_space}: give every batch "
                "the same one"
            )
        for _, part in dataset.parts(CHUNK_ROWS):
            self._add(self._layout, part)
        return self

    def _add(self, layout: Layout, data: Dataset) -> None:
        features = layout.features(data.next_observations)
        if isinstance(self._policy, np.ndarray | list | tuple):
            values = layout.values(features, floats("the policy's weights", self._policy))
            choice = best_columns(values, data.next_action_masks)
        else:
            choice = next_choice(self._policy, data, data.action_space, self._rng)
        self._system.add(
            layout.expanded_few(
                layout.features(data.observations), layout.action_indices(data.actions)
            ),
            layout.expanded_few(features, choice),
            data.rewards,
            data.discounts(layout.task.gamma),
            data.weights,
        )

    @property
    def weights_(self) -> FloatArray:
        if self._layout is None:
            raise NotFittedError("RecursiveLSTDQ has seen no samples: call update(dataset)")
        weights, finite = self._system.solution()
        if not finite:
            raise ValueError("this policy's values are unbounded on the data so far")
        return weights
