"""The estimators of one log. Each is fitted when it is first asked, and then serves any policy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.features.automatic import is_tabular
from lspi.features.basis import as_points
from lspi.offline.behaviour import Behaviour, CountedBehaviour, cloned_by_network
from lspi.offline.fitted_q import FittedQ, Successors
from lspi.offline.importance import Reweighted
from lspi.offline.log import Log
from lspi.offline.readings import Outside, Reading
from lspi.offline.simulation import Simulation
from lspi.offline.table import Table
from lspi.policies.adapters import next_probabilities
from lspi.policies.base import Policy

ESTIMATORS = ("model", "fqe", "wis", "wdr")
_FEWEST_EFFECTIVE = 5
_STREAMS = ("behaviour", "model", "fqe", "rehearsal", "acting")


class Estimators:
    def __init__(self, log: Log, seed: int | None) -> None:
        self.log, self.is_tabular = log, is_tabular(log.data)
        self._seeds = dict(
            zip(_STREAMS, np.random.SeedSequence(seed).spawn(len(_STREAMS)), strict=True)
        )

    def _rng(self, purpose: str) -> Generator:
        return np.random.default_rng(self._seeds[purpose])

    @cached_property
    def behaviour(self) -> Behaviour:
        if self.is_tabular:
            return CountedBehaviour.of(self.log)
        return cloned_by_network(self.log, self._rng("behaviour"))

    @cached_property
    def propensities(self) -> FloatArray:
        """The logger's probability of each row's action, as logged or else as modelled."""
        data = self.log.data
        if (logged := getattr(data, "action_probabilities", None)) is not None:
            return logged
        modelled = self.behaviour.probabilities(data.observations, data.action_masks)
        return np.maximum(modelled[np.arange(len(data)), self.log.actions], 1e-6)

    @cached_property
    def table(self) -> Table:
        return Table(self.log)

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.log, self.behaviour, self._rng("model"))

    @cached_property
    def fitted_q(self) -> FittedQ:
        return FittedQ(self.log, self.behaviour, self.simulation.model.encoder, self._rng("fqe"))

    def read(
        self, policy: Policy, names: Sequence[str]
    ) -> tuple[Outside, dict[str, Reading | str]]:
        """Where the policy leaves the log, and each estimator's reading or why it has none."""
        log, rng, wanted = self.log, self._rng("acting"), set(names)
        found: dict[str, Reading | str] = {}
        q = None
        if self.is_tabular:
            table = self.table
            each_state = table.chances(policy, rng)
            found["model"] = model = table(each_state, table.prior_rows)
            chances = each_state[table.states]
            if wanted & {"fqe", "wdr"}:
                found["fqe"], each_pair = table(each_state, 0.0), table.q_values(each_state)
                q = each_pair[table.states]
                ahead = np.append((each_state * each_pair).sum(axis=1), 0)[table.reached]
        else:
            found["model"] = model = self.simulation(policy)
            if wanted == {"model"}:
                return model.outside, found
            chances = policy.probabilities(log.data.observations, log.data.action_masks, rng)
            later = self._later(policy, chances, rng)
            if wanted & {"fqe", "wdr"}:
                fit, found["fqe"] = (
                    self.fitted_q.fit(chances, self.fitted_q.logged(later)),
                    "its regressions diverge",
                )
                if fit is not None and (trial := self._rehearsed(policy, chances, rng)) is not None:
                    found["fqe"] = self.fitted_q(fit, trial - model.value) or found["fqe"]
                    q = self.fitted_q.now @ fit.weights.T
                    ahead = (later * (self.fitted_q.later @ fit.weights.T)).sum(axis=1)
        if wanted & {"wis", "wdr"}:
            taken = np.arange(len(log)), log.actions
            episodes = Reweighted(log, chances[taken], self.propensities)
            if not episodes.is_possible:
                found["wis"] = found["wdr"] = "too few episodes are whole"
            elif episodes.effective_episodes < _FEWEST_EFFECTIVE:
                found["wis"] = found["wdr"] = "too few episodes resemble the policy's"
            elif q is None:
                found["wis"], found["wdr"] = episodes.plain(), "it has no Q-function"
            else:
                goes_on = log.gamma * (log.ages + 1 < log.horizon)
                errors = log.data.rewards + goes_on * ahead - q[taken]
                starts = (chances[log.starts] * q[log.starts]).sum(axis=1)
                found["wis"], found["wdr"] = (
                    episodes.plain(),
                    episodes.doubly_robust(starts, errors),
                )
        return model.outside, {name: found[name] for name in names}

    @cached_property
    def _simulated_rows(self) -> tuple[Array, BoolArray | None, FloatArray, FloatArray, FloatArray]:
        log, model = self.log, self.simulation.model
        noise = self._rng("rehearsal").random((len(log), model.noise_size))
        reached, rewards, ending, _ = model.step(
            log.data.observations, log.actions, noise, np.arange(len(log))
        )
        features = self.fitted_q.features(as_points(reached))
        return (
            reached,
            model.masks_at(reached),
            rewards,
            features,
            log.gamma * (1 - ending[:, None]),
        )

    def _rehearsed(self, policy: Policy, chances: FloatArray, rng: Generator) -> float | None:
        """Fitted Q's value when the model supplies each row's outcome.

        The right answer is then the model's own value, so the difference is its features' bias.
        """
        reached, masks, rewards, features, discounts = self._simulated_rows
        later = discounts * policy.probabilities(reached, masks, rng)
        fit = self.fitted_q.fit(chances, Successors(rewards, features, later))
        return None if fit is None else float(self.log.start_weights @ fit.starts)

    def _later(self, policy: Policy, chances: FloatArray, rng: Generator) -> FloatArray:
        """π(a | s′). The policy is asked again only where no row follows."""
        later, stops = np.roll(chances, -1, axis=0), np.flatnonzero(self.log.breaks)
        later[stops] = next_probabilities(policy, self.log.data[stops], rng)
        return later
