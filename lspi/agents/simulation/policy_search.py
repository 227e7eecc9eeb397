"""Direct search for a linear policy: CMA-ES on the returns of whole episodes."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray, floats
from lspi._utils.checks import check_int
from lspi._utils.docstrings import documented_like
from lspi._utils.intervals import mean_interval
from lspi._utils.progress import progress_bar
from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.agents.base import Agent, estimator
from lspi.agents.simulation.base import required_env
from lspi.agents.simulation.episodic import SAMPLE_STEPS, EpisodicAgent
from lspi.agents.simulation.linear_policy import policy_on
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, make, step_limit
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import evaluate
from lspi.episodes.rollouts import simulator_for
from lspi.features.basis import Basis
from lspi.features.custom import Features, as_basis
from lspi.learning.kinds import require_same_env, schema_for
from lspi.learning.report import Report, Round
from lspi.policies.q_policy import LinearQPolicy
from lspi.solvers.directions import best_direction, whitened
from lspi.storage.registry import saved_type

_CLEAR_LEAD = 0.01


def _policy(env: EnvLike, basis: Basis, weights: FloatArray | None) -> LinearQPolicy:
    return policy_on(env, basis.suited_to(simulator_for(env)[0].observation_space), weights)


@saved_type
@estimator
class PolicySearch(Agent):
    """Maximises a linear policy's mean total reward, from random weights.

    Parameters
    ----------
    env
        An id, an env or a `Simulator`.
    features
        Those that score the actions.
    practice
        The envs to search on in turn, by default `env` alone. Easier versions of a task, whose
        episodes are shorter, are far cheaper to learn from.
    start
        The first weights: numbers, or another search to run first. If they are fewer than the
        features, the rest start at zero.
    generations
        On each env of `practice`.
    population
        Candidates in a generation.
    episodes
        Played by each candidate, all on the same seed.
    validation_steps
        After practice on other envs, each stage's weights play `episodes` episodes of `env` itself,
        of at most so many steps. The last are kept, unless earlier ones do clearly better.
    seed
        For the candidates and their episodes.
    """

    env: EnvLike
    features: Features
    _: KW_ONLY
    practice: Sequence[EnvLike] | None = None
    start: "ArrayLike | PolicySearch | None" = None
    generations: int = 30
    population: int = 24
    episodes: int = 60
    validation_steps: int = 20_000
    seed: int | None = None

    @documented_like(EpisodicAgent.fit)
    def fit(self, dataset: Dataset | None = None, *, progress: bool = False) -> Self:
        """Run every generation."""
        env = required_env(self.env)
        rng, stages = stream(self.seed, "learning"), self.practice or [env]
        self.population = check_int("population", self.population, 4)
        for name in ("generations", "episodes", "validation_steps"):
            setattr(self, name, check_int(name, getattr(self, name)))
        schema = schema_for(self, collect(env, steps=1, seed=0))
        sample = (
            collect(env, steps=SAMPLE_STEPS, seed=int(rng.integers(2**31)))
            if dataset is None
            else require_same_env(self, dataset, schema)
        )
        basis = as_basis(self.features, self.seed).fit(sample)
        weights = self._first_weights(basis, rng)
        history: list[Round] = []
        found = []
        total = len(stages) * self.generations
        with serial_blas, progress_bar(progress, "fit", "generations", total) as advance:
            for number, stage in enumerate(stages):
                # Each stage scales the features afresh, to the states that its start visits.
                step = max(0.5**number, 0.15) if self.start is None else 0.15
                weights = self._stage(stage, basis, weights, step, rng, history, advance)
                found.append(_policy(env, basis, weights))
            kept, reason = len(found) - 1, "it always runs every generation"
            if len(found) > 1:
                kept, score = self._validated(found, int(rng.integers(2**31)))
                reason += (
                    f"; stage {kept + 1} of {len(found)} is kept, which returns {score:,.6g} on "
                    f"the env itself within {self.validation_steps:,} steps"
                )
        self.policy_, self.gamma_ = found[kept], schema.metadata.get("gamma") or 1.0
        chosen = (kept + 1) * self.generations
        self.report_ = Report("max_iterations", reason, chosen, history, len(history))
        return self

    def _validated(self, policies: list[LinearQPolicy], seed: int) -> tuple[int, float]:
        """The one to keep, and its mean return. Weights that suit an easier env may fail here."""
        env = make(self.env) if isinstance(self.env, str) else self.env
        limit = min(self.validation_steps, step_limit(env) or self.validation_steps)
        returns = [
            evaluate(each, env, episodes=self.episodes, seed=seed, max_episode_steps=limit).returns
            for each in policies
        ]
        kept = len(policies) - 1
        for earlier in reversed(range(kept)):
            lead = mean_interval(returns[earlier] - returns[kept])
            kept = earlier if lead.low > _CLEAR_LEAD * abs(returns[kept].mean()) else kept
        return kept, float(returns[kept].mean())

    def _first_weights(self, basis: Basis, rng: np.random.Generator) -> Any:
        if (given := self.start) is None:
            return None
        if isinstance(given, PolicySearch):
            given = replace(given, seed=int(rng.integers(2**31))).fit().weights_
        weights, given = _policy(self.env, basis, None).q.weights, floats("start", given)
        weights[: len(given)] = given
        return weights

    def _stage(
        self,
        env: EnvLike,
        basis: Basis,
        weights: FloatArray,
        step: float,
        rng: np.random.Generator,
        history: list[Round],
        advance: Callable[[int], object],
    ) -> FloatArray:
        policy, first = _policy(env, basis, weights), weights is None
        seen = collect(
            env,
            steps=SAMPLE_STEPS,
            policy=None if first else policy,
            seed=int(rng.integers(2**31)),
        )
        features, open_to = policy.q.action_features(seen.observations, seen.action_masks)
        centred, whiten = whitened(features, np.cumsum([0, *open_to.sum(axis=1)]))
        if not whiten.size:
            raise ValueError("the features are the same for every action, so no weights can choose")

        def losses(candidates: FloatArray) -> FloatArray:
            seed, scores = int(rng.integers(2**31)), []
            for candidate in candidates:
                tried = policy.with_weights(whiten @ candidate)
                scores.append(evaluate(tried, env, episodes=self.episodes, seed=seed))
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

    def _saved_settings(self) -> dict[str, Any]:
        return super()._saved_settings() | {"practice": None, "start": None}
