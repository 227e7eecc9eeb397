"""One shape for everything that can choose actions."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats, refuse_rows
from lspi._utils.compiled import kernel
from lspi.data.spaces import choices, flatten_rows, is_discrete, is_structured
from lspi.envs.simulator import Totals


class Policy(ABC):
    """Observations come as a vector env gives them. Masks are true where an action is legal."""

    @abstractmethod
    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        """An action for each observation."""

    @abstractmethod
    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        """An action for one observation."""

    def play(
        self, simulator: Any, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        """Whole episodes in one compiled loop, if there is one for this policy and simulator."""
        return None

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        """The policy to use where observations come from that space."""
        return self

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        """Actions, or (rows, actions) probabilities where the policy knows them."""
        return np.asarray(self.choose(observations, masks, rng))


class Predictor(Policy):
    """A policy that users and SB3 can call."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """`(action, None)` for one observation and `(actions, None)` for a batch, as in SB3.

        `deterministic` makes a softmax policy take its likeliest action. A greedy agent always
        does, and a game's mixed strategy never.
        """
        if state is not None:
            raise ValueError("state is a recurrent policy's memory, and this agent has none")
        return self._predict(observation, action_masks, deterministic), None

    @abstractmethod
    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any: ...


@dataclass(frozen=True)
class Batched:
    """Marks a policy function as taking a whole batch of observations, which is far faster."""

    function: Callable[[Any], Any]


@kernel
def _drawn(chances: FloatArray, uniforms: FloatArray) -> IntArray:
    columns = np.zeros(len(chances), np.int64)
    for i in range(len(chances)):
        point, total = uniforms[i, 0] * chances[i].sum(), 0.0
        for j in range(chances.shape[1]):
            total += chances[i, j]
            if total > point:
                columns[i] = j
                break
    return columns


def draw(chances: Array, rng: Generator) -> IntArray:
    """A column for each row, in proportion to the row's entries."""
    return _drawn(np.ascontiguousarray(chances, np.float64), rng.random((len(chances), 1)))


def _batch_size(observations: Any) -> int:
    while isinstance(observations, dict | tuple):
        parts = observations.values() if isinstance(observations, dict) else observations
        observations = next(iter(parts))
        if isinstance(observations, str):
            return len(parts)
    return len(observations)


def _stacked(space: Space[Any] | None, values: list[Any]) -> Any:
    if space is None or not is_structured(space):
        return np.array(values)
    empty: Any = create_empty_array(space, len(values))
    return concatenate(space, values, empty)


class Uniform(Policy):
    """Every legal action is equally likely."""

    def __init__(self, action_space: Space[Any]) -> None:
        self._space = deepcopy(action_space)
        self._seeded = False
        self._first, self._size = (
            int(getattr(action_space, name)) if isinstance(action_space, spaces.Discrete) else 0
            for name in ("start", "n")
        )
        self._ranges = choices(action_space) if is_discrete(action_space) else None

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        rows = _batch_size(observations)
        if self._ranges is None:
            return _stacked(self._space, [self.choose_one(None, None, rng) for _ in range(rows)])
        first, sizes = self._ranges
        if masks is None:
            picks = (rng.random((rows, len(sizes))) * sizes).astype(np.int64)
        else:
            parts = np.split(masks, np.cumsum(sizes)[:-1], axis=1)
            picks = np.column_stack([draw(part, rng) for part in parts])
        return (picks + first).reshape(rows, *self._space.shape or ())

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        if self._size and mask is None:
            return self._first + int(rng.random() * self._size)
        space = self._space
        if self._ranges is not None:
            return self.choose([0], None if mask is None else mask[None], rng)[0]
        if not self._seeded:
            space.seed(int(rng.integers(2**31)))
            self._seeded = True
        return space.sample()

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> FloatArray:
        assert isinstance(self._space, spaces.Discrete)
        legal = np.ones((_batch_size(observations), self._space.n)) if masks is None else masks
        return legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)


class _Foreign(Policy):
    """A user's function, scikit-learn estimator or SB3-style agent."""

    def __init__(
        self, policy: Any, observation_space: Space[Any] | None, action_space: Space[Any]
    ) -> None:
        self._policy = policy
        self._observation_space = observation_space
        self._action_space = action_space
        self._takes_one = not isinstance(policy, Batched) and not hasattr(policy, "predict")
        predict = getattr(policy, "predict", None)
        self._accepts = set(inspect.signature(predict).parameters) if predict else set()

    def _ask(self, observations: Any, masks: BoolArray | None) -> Any:
        policy, space = self._policy, self._observation_space
        if isinstance(observations, np.ndarray):
            observations = observations.copy()  # They are about to be recorded.
        if isinstance(policy, Batched):
            return policy.function(observations)
        if self._takes_one:
            structured = space is not None and not isinstance(observations, np.ndarray)
            each = iterate(batch_space(space), observations) if structured else observations  # type: ignore[arg-type]
            return _stacked(self._action_space, [policy(one) for one in each])
        if hasattr(policy, "n_features_in_"):  # scikit-learn takes a flat row for each.
            rows = observations if space is None else flatten_rows(space, observations)
            return policy.predict(rows.reshape(len(rows), -1))
        options = {"deterministic": True} | ({} if masks is None else {"action_masks": masks})
        keep_all = "kwargs" in self._accepts
        answer = policy.predict(
            observations, **{k: v for k, v in options.items() if keep_all or k in self._accepts}
        )
        return answer[0] if isinstance(answer, tuple) else answer

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        answer, space = self._ask(observations, masks), self._action_space
        if is_structured(space):
            return answer
        answer, rows = np.asarray(answer), _batch_size(observations)
        if isinstance(space, spaces.Discrete) and answer.shape == (rows, space.n) and space.n > 1:
            chances = floats("the policy's probabilities", answer)
            wrong = (np.abs(chances.sum(axis=1) - 1) > 1e-5) | (chances < 0).any(axis=1)
            refuse_rows("the policy's answer", wrong, chances, "is not a probability distribution")
            return chances
        shape = (rows, *(space.shape or ()))
        if answer.size != np.prod(shape):
            raise ValueError(
                f"the policy gave shape {answer.shape} for {rows} observations; expected {shape}. "
                "A plain function gets one observation at a time, lspi.Batched(function) a batch"
            )
        return answer.reshape(shape)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        answer, space = self.decide(observations, masks, rng), self._action_space
        if isinstance(space, spaces.Discrete) and answer.ndim == 2:
            return draw(answer, rng) + space.start
        return answer.astype(np.int64) if getattr(answer, "dtype", None) == np.bool_ else answer

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        batch = _stacked(self._observation_space, [observation])
        actions = self.choose(batch, None if mask is None else mask[None], rng)
        if is_structured(self._action_space):
            return next(iterate(batch_space(self._action_space), actions))
        return actions[0]


class Exploring(Policy):
    """Follows `policy`, but acts uniformly at random with probability `epsilon`."""

    def __init__(self, policy: Policy, action_space: Space[Any], epsilon: float) -> None:
        if is_structured(action_space):
            raise ValueError(f"epsilon needs actions that fit an array, not {action_space}")
        self._policy, self._uniform, self._epsilon = policy, Uniform(action_space), epsilon

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = np.array(self._policy.choose(observations, masks, rng))
        exploring = rng.random(len(actions)) < self._epsilon
        actions[exploring] = self._uniform.choose(observations, masks, rng)[exploring]
        return actions

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        chooser = self._uniform if rng.random() < self._epsilon else self._policy
        return chooser.choose_one(observation, mask, rng)


def as_policy(
    policy: Any, observation_space: Space[Any] | None, action_space: Space[Any]
) -> Policy:
    if policy is None or (isinstance(policy, str) and policy in ("uniform", "random")):
        return Uniform(action_space)
    if isinstance(policy, Policy):
        return policy.suited_to(observation_space)
    if isinstance(policy, Batched) or hasattr(policy, "predict") or callable(policy):
        return _Foreign(policy, observation_space, action_space)
    raise TypeError(
        f"a policy is an agent, something with predict, a function or 'uniform', not {policy!r}"
    )
