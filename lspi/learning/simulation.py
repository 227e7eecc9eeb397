"""What one fit on a simulator works with: rollouts, the states to start them in, and validation."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from lspi._utils.arrays import Array
from lspi.data.schema import Schema
from lspi.envs.inspection import EnvLike, describe
from lspi.envs.simulator import Simulator
from lspi.episodes.evaluation import Evaluation, evaluate
from lspi.episodes.rollouts import Rollouts, best_at_random
from lspi.learning.states import discounted, from_box, from_pool
from lspi.policies.base import Policy


def schema_of_env(simulator: Simulator, env: EnvLike, example: Array) -> Schema:
    return Schema(
        example.shape[1:], simulator.observation_space, simulator.action_space, describe(env)
    )


@dataclass
class Simulation:
    schema: Schema
    rollouts: Rollouts
    rng: Generator
    pool: Array | None
    """States to draw from, in place of `distribution`."""
    distribution: Any
    states_each: int
    repeats: int
    validation_episodes: int
    validation_steps: int

    def __post_init__(self) -> None:
        self._validation_seed = int(self.rng.integers(2**31))

    def states(self, policy: Policy) -> Array:
        simulator, rng = self.rollouts.simulator, self.rng
        if self.pool is not None:
            return from_pool(self.pool, self.states_each, rng)
        if not isinstance(self.distribution, str | None):
            return from_box(simulator, self.distribution, self.states_each, rng)

        def current(states: Array) -> Array:
            return policy.choose(simulator.observe(states), simulator.action_masks(states), rng)

        def improved(states: Array) -> Array:
            values = self.rollouts.returns(states, policy, self.repeats, rng).mean(axis=2)
            return self.rollouts.actions[best_at_random(values, rng)]

        gamma = self.rollouts.gamma if self.rollouts.gamma < 1 else 1 - 1 / self.validation_steps
        act, surplus = (improved, 1) if self.distribution == "improved" else (current, 10)
        return discounted(simulator, act, gamma, self.states_each, rng, surplus)

    def validate(self, policy: Policy, opponent: Policy | None = None) -> Evaluation:
        """Always from the same seed, so that policies are compared on the same episodes."""
        return evaluate(
            policy,
            self.rollouts.simulator,
            episodes=self.validation_episodes,
            seed=self._validation_seed,
            gamma=self.rollouts.gamma,
            max_episode_steps=self.validation_steps,
            opponent=opponent,
        )


def merit(score: Evaluation) -> tuple[float, float]:
    """Success comes first, where the env defines it."""
    successes = 0.0 if score.successes is None else float(score.successes.mean())
    return successes, float(score.discounted_returns.mean())
