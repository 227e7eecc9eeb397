"""LSTDQ and LSPI for a team with one reward (thesis §6.4). The argmax is variable elimination."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from lspi.agents.base import Task
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.least_squares.teams import FactoredAgent, overwhelming
from lspi.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis
from lspi.solvers.elimination import Elimination
from lspi.solvers.team_kernels import maximise


def _best(layout: Any, features: Any, weights: FloatArray, masks: BoolArray | None) -> IntArray:
    """Among legal joint actions, the best of those that rest on the fewest cells without data."""
    tables = floats("Q-values, from the features", layout.values(features, weights))
    if (known := layout.supported(features)) is not None:
        tables -= overwhelming(tables) * ~known
    if masks is not None:
        tables[layout.barred(masks) > 0] = -np.inf
    return maximise(layout.planner.steps, tables)[1]


@dataclass(eq=False)
class TeamLSPI(FactoredAgent):
    """LSPI for a team. `features` is a list of `Factor`; other settings are as for `LSPI`.

    Agents coordinate only as far as factors join them. A team of few joint actions may instead
    use one ordinary basis, which joins them all.
    """

    opposed = False

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        if not isinstance(task.action_space, spaces.MultiDiscrete):
            raise ValueError(f"TeamLSPI takes a column an agent, not {task.action_space}: use LSPI")
        if task.roles(opposed=False).is_game:
            raise ValueError("this data has opposed sides: use MinimaxLSPI or TeamMinimaxLSPI")

    def _layout_for(self, basis: Basis, task: Task, observations: Array) -> Any:
        layout = self._factored_layout(basis, task, observations)
        layout.planner = Elimination(layout.sizes, layout.scopes, task.roles(opposed=False).agents)
        return layout

    def _plans(self, layout: Any) -> list[Elimination]:
        return [layout.planner]

    def _chances(self, layout: Any, features: Any, weights: FloatArray, masks: Any) -> FloatArray:
        return layout.certain(_best(layout, features, weights, masks))

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        return lambda s: self._chances(s.layout, s.next_features, weights, s.next_masks)

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        return _best(self._layout, self._layout.features(observations), self.weights_, masks)


def lstdq_tmdp(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one team policy's Q-function (thesis Fig. 6.7). `policy` is as for `lstdq`."""
    return TeamLSPI(features, **settings).evaluate_policy(dataset, policy, model=model)
