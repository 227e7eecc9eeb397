"""What the agents that roll out from chosen states share."""

from dataclasses import KW_ONLY
from typing import Any

from lspi._utils.checks import MOST_ROWS, check_choice, check_int, check_number
from lspi._utils.seeds import stream
from lspi.agents.base import Agent, estimator
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, step_limit
from lspi.episodes.rollouts import Rollouts, simulator_for
from lspi.learning.kinds import require_same_env
from lspi.learning.simulation import Simulation, schema_of_env

_VALIDATION_STEPS = 1000
"""For a simulator that has no step limit."""


def required_env(env: EnvLike | None) -> EnvLike:
    if env is None:
        raise ValueError("a saved agent holds no env: set agent.env before you fit it again")
    return env


@estimator
class RolloutAgent(Agent):
    """Settings that they all have.

    Parameters
    ----------
    env
        An id, an env or a `Simulator` that can be started in any state.
    gamma
        The discount factor. None takes the env's.
    states
        How many states each iteration rolls out from.
    distribution
        Where those come from: "uniform" over a finite env's states, a box as (low, high), or the
        discounted distribution of the "current" or the "improved" policy. By default uniform if the
        env is finite, and otherwise current.
    rollouts
        For each state and action.
    horizon
        Steps in a rollout, the first action included.
    max_iterations
        The most policies to try.
    validation_episodes
        Each iteration is scored on these, by success and then by discounted return.
    validation_steps
        The limit on a validation episode. By default the env's own.
    average_reward
        Score rollouts by their reward per step.
    seed
        For whatever is drawn, in fitting and in acting.
    """

    env: EnvLike
    _: KW_ONLY
    gamma: float | None = None
    states: int = 200
    distribution: Any = None
    rollouts: int = 20
    horizon: int = 40
    max_iterations: int = 10
    validation_episodes: int = 30
    validation_steps: int | None = None
    average_reward: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        for name in ("states", "rollouts", "horizon", "max_iterations", "validation_episodes"):
            setattr(self, name, check_int(name, getattr(self, name), 1, MOST_ROWS))
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, 1)
        if isinstance(self.distribution, str):
            check_choice("distribution", self.distribution, ["uniform", "current", "improved"])

    def _prepare(self, dataset: Dataset | None) -> Simulation:
        self.__post_init__()
        simulator, env = simulator_for(required_env(self.env))
        known = (self.gamma, simulator.gamma, getattr(dataset, "metadata", {}).get("gamma"))
        gamma = 1.0 if self.average_reward else next((g for g in known if g is not None), None)
        if gamma is None:
            raise ValueError("the env states no discount factor: pass gamma")
        rollouts = Rollouts(simulator, self.horizon, gamma, self.average_reward)
        rng = stream(self.seed, "learning")
        schema = schema_of_env(simulator, env, simulator.observe(simulator.start(1, rng)))
        pool = None
        if dataset is not None:
            require_same_env(self, dataset, schema)
            pool = simulator.as_states(
                dataset.observations if dataset.states is None else dataset.states
            )
        elif self.distribution is None or isinstance(self.distribution, str):
            try:
                pool = simulator.all_states() if self.distribution in (None, "uniform") else None
            except ValueError:
                if self.distribution is not None:
                    raise
        limit = self.validation_steps or step_limit(env) or _VALIDATION_STEPS
        sizes = self.states, self.rollouts, self.validation_episodes, limit
        return Simulation(schema, rollouts, rng, pool, self.distribution, *sizes)
