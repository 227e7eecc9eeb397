"""The estimators of one log. Each is fitted when it is first asked, and then serves any policy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.features.automatic import is_tabular
from lspi.features.basis import as_points
from lspi.features.scaling import without_wild_rows
from lspi.offline.action_forms import Form
from lspi.offline.behaviour import CountedBehaviour, cloned_by_network
from lspi.offline.box_behaviour import cloned_in_box
from lspi.offline.box_fitted_q import BoxFittedQ
from lspi.offline.dynamics import Ensemble
from lspi.offline.fitted_q import FittedQ, Successors, q_values
from lspi.offline.importance import Reweighted
from lspi.offline.log import Log
from lspi.offline.readings import Answers, Outside, Reading
from lspi.offline.simulation import Simulation
from lspi.offline.table import Table
from lspi.policies.base import Policy
from lspi.policies.box import BoxClone, WithinSpace
from lspi.policies.fitted import FittedPolicy
from lspi.policies.supported import ClonePolicy

ESTIMATORS = ("model", "fqe", "wis", "wdr")
_DIVERGED = "its regressions diverge"
_FEWEST_EFFECTIVE = 5
_STREAMS = ("behaviour", "model", "fqe", "simulated rows", "acting", "practice")


class _Rows(NamedTuple):
    """What a policy makes of each logged row."""

    probabilities: FloatArray
    """Its probability of the logged action."""
    values: tuple[FloatArray, FloatArray, FloatArray] | None
    """Q of that action, and V before and after it."""


class Estimators:
    def __init__(self, log: Log, seed: int | None, form: Form | None = None) -> None:
        """`form` relates the log's actions to the user's, if those are others."""
        self.log, self.form = log, form or Form(log.data)
        self.is_tabular = not log.schema.is_continuous and is_tabular(log.data)
        self._seeds = dict(
            zip(_STREAMS, np.random.SeedSequence(seed).spawn(len(_STREAMS)), strict=True)
        )

    def _rng(self, purpose: str) -> Generator:
        return np.random.default_rng(self._seeds[purpose])

    @cached_property
    def cleaned(self) -> Log:
        """What the networks learn from: one faulty reading would ruin their scales."""
        log, data = self.log, without_wild_rows(self.log.data)
        return log if data is log.data else Log(data, log.gamma, log.horizon)

    @cached_property
    def behaviour(self) -> Any:
        """A `Behaviour` or, for continuous actions, a `BoxBehaviour`."""
        if self.log.schema.is_continuous:
            return cloned_in_box(self.cleaned, self._rng("behaviour"))
        if self.is_tabular:
            return CountedBehaviour.of(self.log)
        return cloned_by_network(self.cleaned, self._rng("behaviour"))

    def clone(self, draws: bool = True, seed: int | None = None) -> FittedPolicy:
        """Draws as the logger does or, without `draws`, takes its usual action."""
        kind = BoxClone if self.log.schema.is_continuous else ClonePolicy
        return kind(self.log.schema, self.behaviour, draws, seed)

    @cached_property
    def propensities(self) -> FloatArray:
        """The logger's probability of each row's action, as logged or else as modelled."""
        data = self.log.data
        if (logged := data.action_probabilities) is not None:
            return logged
        modelled = self.behaviour.probabilities(data.observations, data.action_masks)
        return np.maximum(modelled[np.arange(len(data)), self.log.actions], 1e-6)

    @cached_property
    def table(self) -> Table:
        return Table(self.log)

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.log, self.cleaned, self.behaviour, self._rng("model"))

    @cached_property
    def practice_model(self) -> Ensemble:
        """For policies to learn on. They exploit its errors, so it must not be their judge."""
        return self.simulation.model.redrawn(self._rng("practice"))

    @cached_property
    def fitted_q(self) -> FittedQ:
        kind = BoxFittedQ if self.log.schema.is_continuous else FittedQ
        return kind(self.log, self.behaviour, self.simulation.model.encoder, self._rng("fqe"))

    def read(self, policy: Policy, names: Sequence[str]) -> tuple[Outside, Answers]:
        """Where the policy leaves the log, and the named estimators' answers."""
        rng, log = self._rng("acting"), self.log
        # A box that was read off the log only says what was tried, and forbids nothing.
        if (
            log.schema.is_continuous
            and log.data._action_space_given
            and policy is not self.behaviour
        ):
            policy = WithinSpace(policy, log.schema.action_space)
        if self.is_tabular:
            model, fqe, rows = self._from_table(policy, rng)
        else:
            model = self.simulation(policy)
            if set(names) == {"model"}:
                return model.outside, {"model": model}
            fqe, rows = self._from_features(policy, model, rng)
        found = {"model": model, "fqe": fqe}
        if {"wis", "wdr"} & set(names):
            found |= self._from_episodes(rows)
        return model.outside, {name: found[name] for name in names}

    def _from_table(self, policy: Policy, rng: Generator) -> tuple[Reading, Reading | str, _Rows]:
        """In a table, fitted Q evaluation is the model of the plain counts."""
        table = self.table
        probabilities = table.probabilities(policy, rng)
        q, taken = table.q_values(probabilities), (table.states, self.log.actions)
        values = np.append((probabilities * q).sum(axis=1), 0)
        rows = _Rows(probabilities[taken], (q[taken], values[table.states], values[table.reached]))
        return table(probabilities, table.prior_rows), table(probabilities, 0.0), rows

    def _from_features(
        self, policy: Policy, model: Reading, rng: Generator
    ) -> tuple[Reading | str, _Rows]:
        log, fitted_q = self.log, self.fitted_q
        probabilities = fitted_q.probabilities(
            policy, log.data.observations, log.data.action_masks, rng
        )
        # The policy is asked about a next observation only where no row follows.
        later, stops = np.roll(probabilities, -1, axis=0), np.flatnonzero(log.breaks)
        later[stops] = fitted_q.next_probabilities(policy, log.data[stops], rng)
        fit, taken = fitted_q.fit(probabilities, fitted_q.logged(later)), fitted_q.taken
        if fit is None or (on_model := self._value_on_model(policy, probabilities, rng)) is None:
            return _DIVERGED, _Rows(taken(probabilities), None)
        q, next_q = (q_values(each, fit.weights) for each in (fitted_q.now, fitted_q.later))
        values = taken(q), (probabilities * q).sum(axis=1), (later * next_q).sum(axis=1)
        return fitted_q(fit, on_model - model.value) or _DIVERGED, _Rows(
            taken(probabilities), values
        )

    def _from_episodes(self, rows: _Rows) -> Answers:
        log = self.log
        if log.schema.is_continuous:
            return dict.fromkeys(["wis", "wdr"], "no policy repeats a logged amount exactly")
        episodes = Reweighted(log, rows.probabilities, self.propensities)
        if not episodes.is_possible:
            return dict.fromkeys(["wis", "wdr"], "too few episodes are whole")
        if episodes.effective_episodes < _FEWEST_EFFECTIVE:
            return dict.fromkeys(["wis", "wdr"], "too few episodes resemble the policy's")
        if rows.values is None:
            return {"wis": episodes.plain(), "wdr": "the regressions for its Q-function diverge"}
        q, before, after = rows.values
        errors = log.data.rewards + log.gamma * (log.ages + 1 < log.horizon) * after - q
        return {"wis": episodes.plain(), "wdr": episodes.doubly_robust(before[log.starts], errors)}

    @cached_property
    def _simulated_rows(self) -> tuple[Array, BoolArray | None, FloatArray, FloatArray, FloatArray]:
        log, model = self.log, self.simulation.model
        noise = self._rng("simulated rows").random((len(log), model.noise_size))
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

    def _value_on_model(
        self, policy: Policy, probabilities: FloatArray, rng: Generator
    ) -> float | None:
        """Fitted Q's value when the model supplies each row's outcome.

        The right answer is then the model's own value, so the difference is its features' bias.
        """
        reached, masks, rewards, features, discounts = self._simulated_rows
        later = discounts * self.fitted_q.probabilities(policy, reached, masks, rng)
        fit = self.fitted_q.fit(probabilities, Successors(rewards, features, later))
        return None if fit is None else float(self.log.start_weights @ fit.starts)
