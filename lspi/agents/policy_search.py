"""Direct search for a linear policy: CMA-ES on the returns of whole episodes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import FloatArray, floats
from lspi._utils.checks import check_int
from lspi._utils.progress import progress_bar
from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.agents.base import Task
from lspi.agents.kinds import require_one_agent
from lspi.agents.linear_policy import LinearPolicy
from lspi.agents.report import Report, Round
from lspi.data.dataset import Dataset
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import evaluate
from lspi.episodes.rollouts import simulator_for
from lspi.features.custom import as_basis
from lspi.solvers.directions import best_direction, whitened
from lspi.storage.registry import saved_type

_SAMPLE_STEPS = 3000


@saved_type
@dataclass(eq=False)
class PolicySearch(LinearPolicy):
    """Maximises the mean total reward, from random weights.

    Each generation plays `episodes` episodes with each of `population` candidates, all on the same
    seed. `practice` lists the envs to search on in turn, by default `env` alone. Easier versions of
    a task, whose episodes are shorter, are far cheaper to learn from.

    `start` gives the first weights: numbers, or another search to run first. If they are fewer than
    the features, the rest start at zero.
    """

    env: Any
    features: Any
    _: KW_ONLY
    practice: Sequence[Any] | None = None
    start: Any = None
    generations: int = 30
    population: int = 24
    episodes: int = 60
    seed: int | None = None

    def fit(self, dataset: Dataset | None = None, *, progress: bool = False) -> Self:
        """`dataset`, if given, serves only to fit a basis that needs data."""
        env = self._env()
        rng, stages = stream(self.seed, "learning"), self.practice or [env]
        check_int("population", self.population, 4)
        require_one_agent(self, task := Task.of(collect(env, steps=1, seed=0), 1.0))
        sample = (
            collect(env, steps=_SAMPLE_STEPS, seed=int(rng.integers(2**31)))
            if dataset is None
            else self._same_task(dataset, task)
        )
        self._basis = as_basis(self.features, self.seed).fit(sample)
        weights = self._first_weights(rng)
        history: list[Round] = []
        total = len(stages) * check_int("generations", self.generations)
        with serial_blas, progress_bar(progress, "fit", "generations", total) as advance:
            for number, env in enumerate(stages):
                # Each stage scales the features afresh, to the states that its start visits.
                step = max(0.5**number, 0.15) if self.start is None else 0.15
                weights = self._stage(env, weights, step, rng, history, advance)
        vars(self).update(vars(self._policy(self.env, weights)))
        reason = "it always runs every generation"
        self.report_ = Report("max_iterations", reason, len(history), history, len(history))
        return self

    def _first_weights(self, rng: np.random.Generator) -> Any:
        if (given := self.start) is None:
            return None
        if isinstance(given, PolicySearch):
            given = replace(given, seed=int(rng.integers(2**31))).fit().weights_
        weights, given = self._policy(self.env, None).weights_, floats("start", given)
        weights[: len(given)] = given
        return weights

    def _policy(self, env: Any, weights: Any) -> LinearPolicy:
        basis = self._basis.suited_to(simulator_for(env)[0].observation_space)
        return LinearPolicy(env, basis, weights)

    def _stage(
        self,
        env: Any,
        weights: Any,
        step: float,
        rng: np.random.Generator,
        history: list[Round],
        advance: Any,
    ) -> FloatArray:
        policy, first = self._policy(env, weights), weights is None
        seen = collect(
            env,
            steps=_SAMPLE_STEPS,
            policy=None if first else policy,
            seed=int(rng.integers(2**31)),
        )
        features, open_to = policy.options(seen.observations, seen.action_masks)
        centred, whiten = whitened(features, np.cumsum([0, *open_to.sum(axis=1)]))
        if not whiten.size:
            raise ValueError("the features are the same for every action, so no weights can choose")

        def losses(candidates: FloatArray) -> FloatArray:
            seed, scores = int(rng.integers(2**31)), []
            for candidate in candidates:
                policy.weights_ = whiten @ candidate
                scores.append(evaluate(policy, env, episodes=self.episodes, seed=seed))
            steps = sum(int(score.lengths.sum()) for score in scores)
            means = np.array([score.returns.mean() for score in scores])
            before = history[-1].simulator_steps if history else 0
            history.append(Round(len(history) + 1, before + steps, 0.0, float(means.mean())))
            advance(1)
            return -means

        start: Any = (
            rng.normal(size=whiten.shape[1])
            if first
            else whiten.T @ (centred.T @ (centred @ weights))
        )
        return whiten @ best_direction(
            losses, start, population=self.population, generations=self.generations,
            step=step, blur=0.02, rng=rng,
        )  # fmt: skip

    def to_saved(self) -> dict[str, Any]:
        settings = self._settings() | {"practice": None, "start": None}
        return {"settings": settings, "report": self.report_, **super().to_saved()}
