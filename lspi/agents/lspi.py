"""LSTDQ and LSPI for MDPs (thesis §6.2, §6.3, Appendix A)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.problem import Chooser, Problem
from lspi.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.dataset import Dataset
from lspi.data.mirror import Mirror
from lspi.data.spaces import members
from lspi.policies import as_policy
from lspi.simulator import Totals
from lspi.solvers.products import best_columns


@dataclass(eq=False)
class LSPI(LeastSquaresAgent):
    """Least-squares policy iteration: fit a policy's Q-function, act greedily on it, repeat.

    - `features`: a basis, a scikit-learn transformer or a function. None chooses from the data.
    - `gamma`: None takes the dataset's.
    - `tol`: stop once Q changes by at most this share of its size, in the norm over the data.
    - `ridge`: added to the diagonal of A. It biases the answer, and none is needed for stability.
    - `average_reward`: maximise the reward per step, which `gain_` then holds.
    - `mirror`: a `Mirror`, or True for the recorded env's, to use each sample's image as well.
      The first policy is then the uniform one, which is symmetric too.
    - `use_model`: fit with the model of the env that the data was recorded on.
    - `threads`: None is one per core. The result is the same for any number.
    """

    mirror: Mirror | bool = field(default=False, kw_only=True)

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        if not isinstance(task.action_space, spaces.Discrete):
            raise ValueError(
                f"LSPI takes one action column, not {task.action_space}: use MinimaxLSPI for a "
                "zero-sum game, TeamLSPI for a team"
            )

    def _augmented(self, dataset: Dataset) -> Dataset:
        if not self.mirror:
            return dataset
        return dataset.mirrored(self.mirror if isinstance(self.mirror, Mirror) else None)

    def _usual_start(self) -> Any:
        # Zero weights always take the first action, which would break the symmetry for good.
        return "uniform" if self.mirror else None

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        return lambda _, shard: shard.greedy(weights)

    def _following(self, policy: Any, problem: Problem, task: Task) -> Chooser:
        choice = next_choice(
            policy, problem.data, task.action_space, np.random.default_rng(self.seed)
        )
        return lambda number, shard: choice[problem.cuts[number]][shard.next_rows]

    def play(
        self, simulator: Any, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        return self.features_.play(simulator, self.weights_, states, seeds, limit, gamma)

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        features, values = self._values(observations)
        best = best_columns(values, self._layout.allowed(features, masks))
        return best + first if (first := self.task_.first_actions[0]) else best


def next_choice(policy: Any, data: Dataset, space: Space[Any], rng: Generator) -> Array:
    """What `policy` does after each row: action indices, or their probabilities."""
    masks = data.next_action_masks
    assert isinstance(space, spaces.Discrete)
    going = np.flatnonzero(~data.terminated)  # It need not be defined after an ending.
    if not len(going):
        return np.zeros(len(data), np.int64)
    answer = as_policy(policy, data.observation_space, space).decide(
        data.next_observations[going], None if masks is None else masks[going], rng
    )
    if answer.ndim == 1:
        actions = np.full(len(data), space.start, answer.dtype if answer.dtype != bool else int)
        actions[going] = answer
        return members("the policy's actions", actions, space) - space.start
    chances = np.zeros((len(data), space.n))
    chances[going] = answer
    return chances


def lstdq(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one policy's Q-function, from samples of any policy (thesis Figs. 6.3, 6.5).

    `policy` is a weight vector to act greedily on, an agent, "uniform", or a function that gives
    an action or a probability for each. `settings` are those of `LSPI`, such as `gamma`.
    """
    return LSPI(features, **settings).evaluate_policy(dataset, policy, model=model)
