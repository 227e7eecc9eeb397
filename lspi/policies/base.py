"""The one interface of everything that chooses actions."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi._utils.reprs import Readable
from lspi.data.schema import Schema
from lspi.data.spaces import choices, members
from lspi.envs.simulator import Simulator, Totals


class Policy(Readable, ABC):
    """Observations come as a vector env gives them. Masks are true where an action is legal."""

    action_space: Space[Any]
    has_memory = False
    """Whether it must be shown every observation, and told with `begin` where episodes start."""

    def __repr__(self) -> str:
        schema = getattr(self, "schema", None)
        return super().__repr__() if schema is None else f"{type(self).__name__}({schema.summary})"

    @abstractmethod
    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        """An action for each observation."""

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        """An action for one observation."""
        return self.choose(np.array([observation]), None if mask is None else mask[None], rng)[0]

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        """(rows, actions), with joint actions in row-major order.

        Parameters
        ----------
        observations
            A batch.
        masks
            True where an action is legal, or None.
        rng
            Used only by a policy that draws without knowing its probabilities, and then gives an
            unbiased sample of them.
        """
        return one_hot(self.choose(observations, masks, rng), self.action_space)

    def play(
        self, simulator: Simulator, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        """Whole episodes in one compiled loop, if there is one for this policy and simulator."""
        return None

    def begin(self, starting: BoolArray) -> None:
        """Tells a policy with a memory which of the next batch's rows start an episode.

        Parameters
        ----------
        starting
            True for each such row.
        """
        return None

    def suited_to(self, schema: Schema) -> "Policy":
        """The policy to use on the data or the env that `schema` describes."""
        return self


class Predictor(Policy):
    """A policy that users and SB3 can call."""

    def predict(
        self,
        observation: Any,
        state: None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, None]:
        """`(action, None)` for one observation and `(actions, None)` for a batch, as in SB3.

        Parameters
        ----------
        observation
            One observation, or a batch of them.
        state
            A recurrent policy's memory in SB3. It must be None.
        episode_start
            Passed by SB3's tools, and ignored.
        deterministic
            Makes a softmax policy take its likeliest action. A greedy agent always does, and a
            mixed strategy of a game or a team never.
        action_masks
            True where an action is legal: one mask for all observations, or one for each.
        """
        if state is not None:
            raise ValueError("state is a recurrent policy's memory, and this agent has none")
        return self._predict(observation, action_masks, deterministic), None

    @abstractmethod
    def _predict(self, observation: Any, masks: ArrayLike | None, deterministic: bool) -> Any: ...


def one_hot(actions: Any, space: Space[Any]) -> FloatArray:
    """The probabilities of a policy that is certain to take these actions."""
    first, sizes = choices(space)
    columns = members("the policy's actions", actions, space).reshape(len(actions), -1) - first
    certain = np.zeros((len(columns), math.prod(sizes.tolist())))
    certain[np.arange(len(columns)), np.ravel_multi_index(tuple(columns.T), sizes)] = 1.0
    return certain


@kernel
def _drawn(probabilities: FloatArray, uniforms: FloatArray) -> IntArray:
    columns = np.zeros(len(probabilities), np.int64)
    for i in range(len(probabilities)):
        point, total = uniforms[i, 0] * probabilities[i].sum(), 0.0
        for j in range(probabilities.shape[1]):
            total += probabilities[i, j]
            if total > point:
                columns[i] = j
                break
    return columns


def draw(probabilities: Array, rng: Generator) -> IntArray:
    """A column for each row, in proportion to the row's entries."""
    return _drawn(
        np.ascontiguousarray(probabilities, np.float64), rng.random((len(probabilities), 1))
    )
