"""A policy given by its weights."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi.agents.base import Agent, Task
from lspi.agents.least_squares.layouts import layout_for
from lspi.envs.inspection import describe
from lspi.envs.simulator import Totals
from lspi.episodes.rollouts import simulator_for
from lspi.features.custom import as_basis
from lspi.storage.registry import saved_type

_CHUNK_STATES = 4096


@saved_type
class LinearPolicy(Agent):
    """Takes the legal action whose features have the largest product with `weights`."""

    weights_: FloatArray

    def __init__(self, env: Any, features: Any, weights: Any = None) -> None:
        simulator, env = simulator_for(env)
        example = simulator.observe(simulator.start(1, np.random.default_rng(0)))
        spaces = (simulator.observation_space, simulator.action_space)
        self._adopt(
            Task(example.shape[1:], *spaces, simulator.gamma or 1.0, describe(env)),
            features,
            weights,
            example,
        )

    def _adopt(self, task: Task, features: Any, weights: Any, example: Array) -> None:
        layout = layout_for(as_basis(features), task, example)
        weights = np.zeros(layout.size) if weights is None else floats("weights", weights)
        if weights.shape != (layout.size,):
            raise ValueError(
                f"these features need {layout.size} weights, not shape {weights.shape}"
            )
        self.task_, self._layout, self.weights_, self._probe = (
            task,
            layout,
            weights.copy(),
            example,
        )

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        return self._layout.greedy(observations, self.weights_, masks) + self.task_.first_actions[0]

    def options(self, observations: Array, masks: BoolArray | None) -> tuple[FloatArray, BoolArray]:
        """The features of each action that it might take, state by state, and which those are."""
        layout, rows, open_to = self._layout, [], []
        masks = np.ones((len(observations), layout.actions), np.bool_) if masks is None else masks
        for first in range(0, len(observations), _CHUNK_STATES):
            features = layout.features(observations[first : first + _CHUNK_STATES])
            allowed: Any = layout.allowed(features, masks[first : first + _CHUNK_STATES])
            state, action = np.nonzero(allowed)
            own = (
                features[allowed]
                if features.ndim == 3
                else layout.expanded(features[state], action).toarray()
            )
            rows.append(own)
            open_to.append(allowed)
        return floats("features", np.concatenate(rows)), np.concatenate(open_to)

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        return self._moved(self._layout, observation_space)

    def play(
        self, simulator: Any, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        return self._layout.basis.play(simulator, self.weights_, states, seeds, limit, gamma)

    def to_saved(self) -> dict[str, Any]:
        return {
            "task": self.task_.to_saved(),
            "basis": self._layout.basis,
            "weights": self.weights_,
            "probe": self._probe,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        agent = cls(**saved["settings"]) if "settings" in saved else object.__new__(cls)
        if "report" in saved:
            agent.report_ = saved["report"]
        agent._adopt(Task(**saved["task"]), saved["basis"], saved["weights"], saved["probe"])
        return agent
