"""One agent that takes the action with the largest Q."""

from typing import Any

from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.agents.base import Task
from lspi.agents.diagnosis import attach_diagnosis
from lspi.agents.kinds import require_one_agent
from lspi.agents.linear.agent import LinearAgent
from lspi.data.dataset import Dataset
from lspi.envs.simulator import Totals


class GreedyAgent(LinearAgent):
    def _check_data(self, dataset: Dataset, task: Task) -> None:
        require_one_agent(self, task)

    def _diagnose(self, data: Dataset) -> None:
        attach_diagnosis(self, data)

    def play(
        self, simulator: Any, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        return self.features_.play(simulator, self.weights_, states, seeds, limit, gamma)

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        best = self._layout.greedy(observations, self.weights_, masks)
        return best + self.task_.first_actions[0] if self.task_.is_offset else best
