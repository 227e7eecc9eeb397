"""What the linear policies that play fresh episodes in each iteration share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.checks import MOST_ROWS, check_int, check_number
from lspi._utils.seeds import stream
from lspi.agents.base import Agent, estimator
from lspi.agents.simulation.base import required_env
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, make, step_limit
from lspi.episodes.collection import collect
from lspi.features.automatic import default_basis
from lspi.features.custom import Features, as_basis
from lspi.learning.incremental import OVERFLOWING
from lspi.learning.kinds import require_same_env, schema_for
from lspi.learning.report import Round
from lspi.learning.rounds import Attempt, by_validation, keep_best
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.selectors import Selector, Softmax

SAMPLE_STEPS = 3000

_NEGLIGIBLE_DISCOUNT = 1e-3


def ages(data: Dataset) -> IntArray:
    """Each row's step within its episode, for data that is in order."""
    episodes = data.episode_numbers()
    return np.arange(len(data)) - np.searchsorted(episodes, episodes)


@estimator
class EpisodicAgent(Agent):
    """Settings that they all have.

    Parameters
    ----------
    env
        An id, any Gymnasium env, or a `Simulator`.
    features
        A basis, a scikit-learn transformer or a function. None chooses from random episodes.
    gamma
        The discount factor. None takes the env's.
    episodes
        Played in each iteration.
    max_episode_steps
        By default episodes are cut where γᵗ falls below 0.001.
    max_iterations
        It always runs this many.
    start
        The first weights. By default zeros.
    seed
        For whatever is drawn, in fitting and in acting.
    """

    _selector: ClassVar[type[Selector]]

    env: EnvLike
    features: Features | None = None
    _: KW_ONLY
    gamma: float | None = None
    episodes: int = 100
    max_episode_steps: int | None = None
    max_iterations: int = 100
    start: ArrayLike | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self.episodes = check_int("episodes", self.episodes, 2, MOST_ROWS)
        self.max_iterations = check_int("max_iterations", self.max_iterations)
        check_number("gamma", self.gamma or 0, 0, 1)

    def _improved(
        self, policy: LinearQPolicy, data: Dataset, gamma: float, number: int
    ) -> FloatArray:
        """The next weights, from the policy's episodes in that iteration."""
        raise NotImplementedError

    def _epsilon(self) -> float:
        return 0.0

    def _attempts(
        self, policy: LinearQPolicy, gamma: float, rng: Generator
    ) -> Iterator[Attempt[LinearQPolicy]]:
        limit, steps = self.max_episode_steps, 0
        if limit is None and gamma < 1:
            horizon = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, gamma)) if gamma else 1
            own = step_limit(make(self.env) if isinstance(self.env, str) else self.env)
            limit = min(horizon, own or horizon)
        for number in range(1, self.max_iterations + 1):
            data = collect(
                self.env, episodes=self.episodes, policy=policy, seed=int(rng.integers(2**31)),
                max_episode_steps=limit, epsilon=self._epsilon(),
            )  # fmt: skip
            steps, weights = steps + len(data), policy.q.weights
            score = float(data.rewards @ gamma ** ages(data)) / data.n_episodes
            if number < self.max_iterations:
                with np.errstate(all="ignore"):
                    weights = self._improved(policy, data, gamma, number)
            ending: Any = "diverged", "the next weights overflowed: scale the rewards down"
            is_finite = abs(weights).max() < OVERFLOWING
            yield Attempt(policy, Round(number, steps, 0.0, score), None if is_finite else ending)
            policy = policy.with_weights(weights)

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        callback: Callable[[Round, Self], object] | None = None,
        progress: bool = False,
    ) -> Self:
        """Play and improve in turn.

        Parameters
        ----------
        dataset
            Serves only to fit the basis, in place of random episodes.
        callback
            Called after each iteration, with its record and a copy that acts by its weights.
        progress
            Show a progress bar.
        """
        self.__post_init__()
        rng = stream(self.seed, "learning")
        own = collect(required_env(self.env), steps=SAMPLE_STEPS, seed=int(rng.integers(2**31)))
        gamma = (schema := schema_for(self, own)).discount(self.gamma)
        sample = own if dataset is None else require_same_env(self, dataset, schema)
        given = self.features is not None
        basis = (
            as_basis(self.features, self.seed) if given else default_basis(sample, self.seed or 0)
        )
        first = linear_policy(
            basis.fit(sample), schema, own.observations[:2], self.start, self._selector, self.seed
        )
        self.policy_, self.report_ = keep_best(
            self._attempts(first, gamma, rng),
            self.max_iterations,
            lambda record, policy: callback and callback(record, self._holding(policy, gamma)),
            progress,
            # Gradient steps are small, so the best score among them would be mostly chance.
            None if self._selector is Softmax else by_validation,
        )
        self.gamma_ = gamma
        self.report_.warn_if_unsettled(capped_is_usual=True)
        return self
