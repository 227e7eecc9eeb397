"""Action values by simulation (thesis §8.2), and the policy that acts on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.checks import MOST_ROWS, check_int, check_number
from lspi.data.schema import Schema
from lspi.data.spaces import choices, joint_actions, joint_masks
from lspi.envs.classic import EnvSimulator
from lspi.envs.inspection import EnvLike, make, require_simulator, simulator_of
from lspi.envs.simulator import Simulator
from lspi.policies.adapters import PolicyLike, as_policy
from lspi.policies.base import Policy, Predictor

MAX_ACTIONS = 4096
_BATCH_ROWS = 65_536
ValueFunction: TypeAlias = Callable[[Array], FloatArray]


def simulator_for(env: Any) -> tuple[Simulator, Any]:
    """As `require_simulator`, and also for Gymnasium's CartPole and MountainCar."""
    env = make(env) if isinstance(env, str) else env
    if simulator_of(env) is not None:
        return require_simulator(env)
    if isinstance(getattr(env, "action_space", None), spaces.Box):
        raise ValueError(f"actions must be discrete, not {env.action_space}: use Stable-Baselines3")
    try:
        classic = type(getattr(env, "unwrapped", env)) in (CartPoleEnv, MountainCarEnv)
        return (EnvSimulator(env), env) if classic else require_simulator(env)
    except ValueError as error:
        raise ValueError(f"{error}. To learn from recorded steps instead, use LSPI") from None


class _CommonDraws:
    """Stands in for a generator, and gives the rows of one group the same numbers."""

    def __init__(self, rng: Generator, groups: IntArray) -> None:
        self._rng, self.groups, self._count = rng, groups, int(groups.max()) + 1

    def random(self, size: Any = None) -> Any:
        shape = np.atleast_1d(size)
        if size is None or shape[0] != len(self.groups):
            return self._rng.random(size)
        return self._rng.random((self._count, *shape[1:])).take(self.groups, axis=0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rng, name)


@dataclass(eq=False)
class Rollouts:
    """Take an action, then follow a policy, for `horizon` steps in all.

    All actions of one state meet the same noise, and the same draws of the policy, so that their
    differences are far less noisy than they are. With `average_reward` a return is per step.
    """

    simulator: Simulator
    horizon: int
    gamma: float
    average_reward: bool = False
    steps: int = field(default=0, init=False)
    """Simulator steps taken so far."""

    def __post_init__(self) -> None:
        self.horizon = check_int("horizon", self.horizon)
        self.gamma = 1.0 if self.average_reward else check_number("gamma", self.gamma, 0, 1)
        self.sizes = choices(self.simulator.action_space)[1]
        if np.log(self.sizes).sum() > np.log(MAX_ACTIONS):
            raise ValueError(
                f"rollouts try every joint action, and there are over {MAX_ACTIONS:,}: use TeamLSPI"
            )
        self.actions = joint_actions(self.simulator.action_space)

    def legal(self, states: Array) -> BoolArray:
        masks = self.simulator.action_masks(states)
        if masks is None:
            return np.ones((len(states), len(self.actions)), np.bool_)
        return joint_masks(masks, self.sizes)

    def returns(
        self,
        states: Array,
        policy: Policy,
        repeats: int,
        rng: Generator,
        wanted: BoolArray | None = None,
        closing_value: ValueFunction | None = None,
    ) -> FloatArray:
        """(states, actions, repeats); NaN where not `wanted`, which by default is where illegal.

        `closing_value(observations)` is added, discounted, where a rollout is cut short.
        """
        wanted = self.legal(states) if wanted is None else wanted
        returns = np.full((*wanted.shape, repeats), np.nan)
        chunk = max(_BATCH_ROWS // returns[0].size, 1)
        for first in range(0, len(states), chunk):
            part = returns[first : first + chunk]
            state, action, repeat = np.nonzero(
                wanted[first : first + chunk, :, None] & np.isnan(part)
            )
            if len(state):
                part[state, action, repeat] = self._run(
                    states[first + state], self.actions[action], state * repeats + repeat, policy,
                    rng, closing_value,
                )  # fmt: skip
        return returns / self.horizon if self.average_reward else returns

    def values(
        self,
        states: Array,
        policy: Policy,
        rng: Generator,
        closing_value: ValueFunction | None = None,
    ) -> FloatArray:
        """One return from each state, with the policy taking the first action too."""
        parts = [
            states[first : first + _BATCH_ROWS] for first in range(0, len(states), _BATCH_ROWS)
        ]
        returns = np.concatenate(
            [
                self._run(part, None, np.arange(len(part)), policy, rng, closing_value)
                for part in parts
            ]
        )
        return returns / self.horizon if self.average_reward else returns

    def _run(
        self, states: Array, actions: Array | None, groups: IntArray, policy: Policy,
        rng: Generator, closing_value: ValueFunction | None,
    ) -> FloatArray:  # fmt: skip
        simulator = self.simulator
        common: Any = _CommonDraws(rng, groups)
        totals, rows, handover = np.zeros(len(states)), np.arange(len(states)), actions is not None
        for age in range(self.horizon):
            if age == handover:
                seeds = rng.integers(2**63, size=groups.max() + 1)[common.groups]
                rest = policy.play(simulator, states, seeds, self.horizon - age, self.gamma)
                if rest is not None:
                    self.steps += int(rest.lengths.sum())
                    totals[rows] += self.gamma**age * rest.discounted_returns
                    states, rows = rest.states[~rest.terminated], rows[~rest.terminated]
                    break
            if age or actions is None:
                actions = policy.choose(
                    simulator.observe(states), simulator.action_masks(states), common
                )
            step = simulator.step(
                states, actions, common.random((len(states), simulator.noise_size))
            )
            self.steps += len(states)
            totals[rows] += self.gamma**age * step.rewards
            states = step.states
            if np.count_nonzero(step.terminated):
                going = np.flatnonzero(~step.terminated)
                states, rows, common.groups = states[going], rows[going], common.groups[going]
                if not len(going):
                    break
        if closing_value is not None and len(rows):
            totals[rows] += self.gamma**self.horizon * closing_value(simulator.observe(states))
        return totals


class RolloutPolicy(Predictor):
    """Improves a policy by one step as it plays, by taking the best action in rollouts.

    Parameters
    ----------
    env
        An id, an env or a `Simulator`, whose `as_states` takes an observation for a state, as those
        of our envs do.
    policy
        The policy that the rollouts follow. By default the uniform one.
    horizon
        Steps in a rollout, the first action included.
    rollouts
        For each action.
    gamma
        The discount factor. None takes the env's.
    average_reward
        Score rollouts by their reward per step.
    seed
        For the rollouts' noise and for breaking ties.
    """

    def __init__(
        self,
        env: EnvLike,
        policy: PolicyLike = None,
        *,
        horizon: int = 40,
        rollouts: int = 10,
        gamma: float | None = None,
        average_reward: bool = False,
        seed: int | None = None,
    ) -> None:
        simulator = simulator_for(env)[0]
        if (gamma := simulator.gamma if gamma is None else gamma) is None and not average_reward:
            raise ValueError("the simulator states no discount factor: pass gamma")
        if len(simulator.maximisers) not in (0, len(simulator.agents)):
            raise ValueError("this is a game: wrap it in FixedOpponent")
        self.rollouts = Rollouts(
            simulator, horizon, 1.0 if gamma is None else gamma, average_reward
        )
        self.action_space = simulator.action_space
        self._policy = as_policy(
            policy, Schema(None, simulator.observation_space, self.action_space)
        )
        self._repeats = check_int("rollouts", rollouts, 1, MOST_ROWS)
        self._rng = np.random.default_rng(seed)

    def q_values(self, states: ArrayLike, rng: Generator | None = None) -> FloatArray:
        """(states, actions): mean returns, NaN where illegal.

        Parameters
        ----------
        states
            One state, or a batch.
        rng
            A generator to use in place of its own.
        """
        batch = self.rollouts.simulator.as_states(states)
        returns = self.rollouts.returns(batch, self._policy, self._repeats, rng or self._rng)
        return returns.mean(axis=2)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator | None) -> Array:
        values = self.q_values(observations, rng)
        if masks is not None:
            legal = np.reshape(masks, (-1, self.rollouts.sizes.sum())) != 0
            values = np.where(joint_masks(legal, self.rollouts.sizes), values, np.nan)
        return self.rollouts.actions[best_at_random(values, rng or self._rng)]

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator | None) -> Any:
        return self.choose(observation, mask, rng)[0]

    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any:
        single = np.shape(observation) == self.rollouts.simulator.observation_space.shape
        return (self.choose_one if single else self.choose)(observation, masks, None)


def best_at_random(values: FloatArray, rng: Generator) -> IntArray:
    """Each row's best column, ignoring NaN. Ties are broken at random."""
    ties = values == np.nanmax(values, axis=1, keepdims=True)
    return np.argmax(ties * (1 + rng.random(values.shape)), axis=1)
