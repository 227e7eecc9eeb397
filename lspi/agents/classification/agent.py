"""What the agents that learn from a simulator share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.random import Generator

from lspi._utils.arrays import Array
from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.seeds import stream
from lspi.agents.base import Agent, Task
from lspi.agents.classification import states as sources
from lspi.data.dataset import Dataset
from lspi.envs.inspection import describe, step_limit
from lspi.episodes.evaluation import Evaluation, evaluate
from lspi.episodes.rollouts import Rollouts, best_at_random, simulator_for
from lspi.policies.base import Policy

_VALIDATION_STEPS = 1000
"""For a simulator that has no step limit."""


@dataclass(eq=False)
class SimulatingAgent(Agent):
    env: Any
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
            check_int(name, getattr(self, name))
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, 1)
        if isinstance(self.distribution, str):
            check_choice("distribution", self.distribution, ["uniform", "current", "improved"])

    def _prepare(self, dataset: Dataset | None) -> tuple[Task, "Workshop"]:
        self.__post_init__()
        simulator, env = simulator_for(self._env())
        known = (self.gamma, simulator.gamma, getattr(dataset, "metadata", {}).get("gamma"))
        gamma = 1.0 if self.average_reward else next((g for g in known if g is not None), None)
        if gamma is None:
            raise ValueError("the env states no discount factor: pass gamma")
        rollouts = Rollouts(simulator, self.horizon, gamma, self.average_reward)
        rng = stream(self.seed, "learning")
        shape = simulator.observe(simulator.start(1, rng)).shape[1:]
        task = Task(
            shape, simulator.observation_space, simulator.action_space, gamma, describe(env)
        )
        pool = None
        if dataset is not None:
            self._same_task(dataset, task)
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
        return task, Workshop(self, rollouts, rng, pool, limit, int(rng.integers(2**31)))


@dataclass
class Workshop:
    """The things that one fit works with."""

    agent: SimulatingAgent
    rollouts: Rollouts
    rng: Generator
    pool: Array | None
    limit: int
    validation_seed: int

    def states(self, policy: Policy) -> Array:
        agent, simulator, rng = self.agent, self.rollouts.simulator, self.rng
        if self.pool is not None:
            return sources.from_pool(self.pool, agent.states, rng)
        if not isinstance(agent.distribution, str | None):
            return sources.from_box(simulator, agent.distribution, agent.states, rng)

        def current(states: Array) -> Array:
            return policy.choose(simulator.observe(states), simulator.action_masks(states), rng)

        def improved(states: Array) -> Array:
            values = self.rollouts.returns(states, policy, agent.rollouts, rng).mean(axis=2)
            return self.rollouts.actions[best_at_random(values, rng)]

        gamma = self.rollouts.gamma if self.rollouts.gamma < 1 else 1 - 1 / self.limit
        act, surplus = (improved, 1) if agent.distribution == "improved" else (current, 10)
        return sources.discounted(simulator, act, gamma, agent.states, rng, surplus)

    def validate(self, policy: Any, opponent: Any = None) -> Evaluation:
        """Always from the same seed, so that policies are compared on the same episodes."""
        return evaluate(
            policy,
            self.rollouts.simulator,
            episodes=self.agent.validation_episodes,
            seed=self.validation_seed,
            gamma=self.rollouts.gamma,
            max_episode_steps=self.limit,
            opponent=opponent,
        )


def merit(score: Evaluation) -> tuple[float, float]:
    """Success comes first, where the env defines it."""
    successes = 0.0 if score.successes is None else float(score.successes.mean())
    return successes, float(score.discounted_returns.mean())
