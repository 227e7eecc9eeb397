"""The loop of the linear policies that play fresh episodes in each iteration."""

import math
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.checks import check_int, check_number
from lspi._utils.progress import progress_bar
from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.agents.base import Task
from lspi.agents.kinds import require_one_agent
from lspi.agents.linear_policy import LinearPolicy
from lspi.agents.report import Report, Round, Status
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make, step_limit
from lspi.episodes.collection import collect
from lspi.features.automatic import usual_basis
from lspi.features.custom import as_basis

_SAMPLE_STEPS = 3000
CHUNK_ROWS = 4096
"""Every action's features are held for only so many rows at a time."""
_NEGLIGIBLE_DISCOUNT = 1e-3
_OVERFLOWING = 1e100


def ages(data: Dataset) -> IntArray:
    """Each row's step within its episode, for data that is in order."""
    episodes = data.episode_numbers()
    return np.arange(len(data)) - np.searchsorted(episodes, episodes)


@dataclass(eq=False)
class EpisodicAgent(LinearPolicy):
    _keeps_best = False

    env: Any
    features: Any = None
    _: KW_ONLY
    gamma: float | None = None
    episodes: int = 100
    max_episode_steps: int | None = None
    max_iterations: int = 100
    start: Any = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_int("episodes", self.episodes, 2)
        check_int("max_iterations", self.max_iterations)
        check_number("gamma", self.gamma or 0, 0, 1)

    @abstractmethod
    def _improved(self, data: Dataset, number: int) -> FloatArray:
        """The next weights, from this policy's episodes in that iteration."""

    def _play_options(self) -> dict[str, Any]:
        limit, gamma = self.max_episode_steps, self.gamma_
        if limit is None and gamma < 1:
            horizon = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, gamma)) if gamma else 1
            own = step_limit(make(self.env) if isinstance(self.env, str) else self.env)
            limit = min(horizon, own or horizon)
        return {"episodes": self.episodes, "max_episode_steps": limit}

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        callback: Callable[[Round, Self], Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """`dataset`, if given, serves only to fit the basis."""
        self.__post_init__()
        rng = stream(self.seed, "learning")
        own = collect(self._env(), steps=_SAMPLE_STEPS, seed=int(rng.integers(2**31)))
        require_one_agent(self, task := Task.of(own, self.gamma))
        sample = own if dataset is None else self._same_task(dataset, task)
        basis = (
            usual_basis(sample, self.seed or 0)
            if self.features is None
            else as_basis(self.features, self.seed).fit(sample)
        )
        policy = copy(self)
        policy._adopt(task, basis, self.start, own.observations[:2])
        history: list[Round] = []
        tried: list[FloatArray] = []
        status: Status = "max_iterations"
        reason, steps = "it always runs them all", 0
        with (
            serial_blas,
            progress_bar(progress, "fit", "iterations", self.max_iterations) as advance,
        ):
            for number in range(1, self.max_iterations + 1):
                seed = int(rng.integers(2**31))
                data = collect(self.env, policy=policy, seed=seed, **policy._play_options())
                steps += len(data)
                score = float(data.rewards @ task.gamma ** ages(data)) / data.n_episodes
                history.append(Round(number, steps, 0.0, score))
                tried.append(policy.weights_)
                advance(1)
                if callback is not None:
                    callback(history[-1], copy(policy))
                if number < self.max_iterations:
                    with np.errstate(all="ignore"):
                        policy.weights_ = policy._improved(data, number)
                if not abs(policy.weights_).max() < _OVERFLOWING:
                    status, reason = (
                        "diverged",
                        "the next weights overflowed: scale the rewards down",
                    )
                    break
        best = max(history, key=lambda each: (self._keeps_best * each.score, each.number)).number
        self._adopt(task, basis, tried[best - 1], own.observations[:2])
        reason += f"; iteration {best} did best" * self._keeps_best
        self.report_ = Report(status, reason, best, history, len(history))
        self.report_.warn_if_unsettled(capped_is_usual=True)
        return self

    def to_saved(self) -> dict[str, Any]:
        return {"settings": self._settings(), "report": self.report_, **super().to_saved()}
