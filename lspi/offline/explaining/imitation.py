"""Rules that imitate a policy where it matters.

A row counts by what a wrong choice there costs. Rules that are right on the log may still lead
elsewhere, so the rows that they reach on the learned model are added, and they are fitted again.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.rows import RowIndex
from lspi.features.basis import as_points
from lspi.learning.trees import Loss, TreeLearner, cheapest, mean
from lspi.offline.estimators import Estimators
from lspi.offline.explaining.decisions import Amounts, Decisions
from lspi.policies.adapters import next_probabilities
from lspi.policies.base import Policy
from lspi.policies.rules import AmountRulePolicy, Conditions, RulePolicy
from lspi.policies.variables import NumberVariable, Variable

_ROUNDS, _SIMULATED_ROWS, _FADED, _MOST_STEPS = 6, 6000, 0.05, 500
_TOLERANCE, _FAITHFUL, _STRETCHED_SHARE = 0.002, 0.998, 0.25
_DISTRUST = 0.25
"""The share of what might be lost outside the log that is counted as lost."""
_LEAST_COST = 0.2
"""Of any other action than the policy's, as a share of the mean cost of one."""
_DRAWING_PRICE = 2e-4
"""A further rule must gain as much as moving every probability by about 0.01 would."""
_DECIDED = 0.9
"""If a policy's likeliest action has less than this chance on average, its rules draw too."""


class Rows(NamedTuple):
    observations: Array
    masks: BoolArray | None
    weights: FloatArray
    """They add up to 1."""
    decided: FloatArray
    """The policy's decisions."""


def _q_function(policy: Policy, estimators: Estimators, rng: Generator) -> Callable[[Array], Array]:
    """The policy's own or, if it has none, an estimate from the log."""
    log = estimators.log
    if (q := getattr(policy, "q", None)) is not None:
        return q
    if estimators.is_tabular:
        table = estimators.table
        values = table.q_values(table.probabilities(policy, rng))[table.states]
        index = RowIndex(log.points)
        return lambda seen: values[index.find(seen)]
    fitted, data = estimators.fitted_q, log.data
    now = policy.probabilities(data.observations, data.action_masks, rng)
    if (fit := fitted.fit(now, fitted.logged(next_probabilities(policy, data, rng)))) is None:
        return lambda seen: np.zeros((len(seen), 1))
    return lambda seen: fitted.features(as_points(seen)) @ fit.weights.T


def costs_of(values: FloatArray, probabilities: FloatArray, masks: BoolArray | None) -> FloatArray:
    """How much worse each action is than the policy's own, in units of the mean of that."""
    legal = np.ones(probabilities.shape, np.bool_) if masks is None else masks
    losses = np.maximum((probabilities * values).sum(axis=1, keepdims=True) - values, 0) * legal
    costs = losses / (losses.mean() or 1.0) + _LEAST_COST * (1 - probabilities)
    # A rule whose action is illegal falls back on some other one.
    return np.where(legal, costs, costs.mean(axis=1, where=legal, keepdims=True))


def means_by_rule(conditions: Conditions, points: FloatArray, loss: Loss) -> FloatArray:
    sums = np.zeros((conditions.count, loss.statistics.shape[1]))
    np.add.at(sums, conditions.fitting(points), loss.statistics)
    return sums[:, :-1] / sums[:, -1:]


class Imitator:
    def __init__(
        self,
        policy: Policy,
        estimators: Estimators,
        decisions: Decisions,
        logged: Rows,
        rng: Generator,
    ) -> None:
        self._policy, self._estimators, self._decisions = policy, estimators, decisions
        self._logged, self._rng = logged, rng
        self._q = None if isinstance(decisions, Amounts) else _q_function(policy, estimators, rng)
        self.evidence = [logged]
        """The logged rows and, where there is a model of their dynamics, the policy's own."""
        if not estimators.is_tabular and estimators.log.horizon > 1:
            self.evidence.append(self._reached_by(policy))

    def _reached_by(self, actor: Policy) -> Rows:
        log, rng = self._estimators.log, self._rng
        steps = log.steps_until(_FADED, _MOST_STEPS)
        starts = rng.choice(log.starts, _SIMULATED_ROWS // steps, p=log.start_weights)
        model = self._estimators.simulation.model
        played = list(model.rollouts([actor], log.data.observations[starts], steps, rng, rng))
        seen = np.concatenate([step.observations for step in played])
        alive, masks = np.concatenate([step.alive for step in played]), model.masks_at(seen)
        return Rows(seen, masks, alive / alive.sum(), self._decisions.of(self._policy, seen, masks))

    def _stretched(self, variables: Sequence[Variable], parts: list[Rows]) -> Rows:
        """Rows in which one number is moved to anywhere in its range.

        The model errs most at the log's fringes, where a policy often has to turn back.
        """
        rng, numbers = self._rng, [v for v in variables if isinstance(v, NumberVariable)]
        pool = np.concatenate([part.observations for part in parts])
        seen = pool[rng.integers(len(pool), size=_SIMULATED_ROWS)]
        flat, pool = seen.reshape(len(seen), -1), pool.reshape(len(pool), -1)
        for first, variable in enumerate(numbers):
            own, values = flat[first :: len(numbers)], np.sort(pool[:, variable.position])
            ends = values[[len(values) // 1000, -1 - len(values) // 1000]]
            places = np.searchsorted(values, rng.uniform(ends[0], ends[1], len(own)))
            own[:, variable.position] = values[np.minimum(places, len(values) - 1)]
        masks = self._estimators.simulation.model.masks_at(seen)
        weights = np.full(len(seen), _STRETCHED_SHARE * len(parts) / len(seen))
        return Rows(seen, masks, weights, self._decisions.of(self._policy, seen, masks))

    def _fitted(
        self, variables: Sequence[Variable], parts: list[Rows], leaves: int
    ) -> RulePolicy | AmountRulePolicy:
        seen, weights, decided = (np.concatenate([part[i] for part in parts]) for i in (0, 2, 3))
        decisions, points = self._decisions, as_points(seen)
        learner, schema = TreeLearner(variables, points), decisions.schema
        if isinstance(decisions, Amounts):
            centre = decided.mean(axis=0)
            loss = Loss.of((decided - centre) * decisions.scale, weights, mean)
            conditions = learner.fit(loss, loss, leaves, _TOLERANCE)
            means = centre + means_by_rule(conditions, points, loss) / decisions.scale
            return decisions.policy(conditions, means)
        assert self._q is not None
        masks = np.concatenate(
            [np.ones(p.decided.shape, np.bool_) if p.masks is None else p.masks for p in parts]
        )
        costs = costs_of(self._q(seen), decided, masks)
        stakes = weights * (costs.mean(axis=1) + 1e-9)
        smooth = Loss.of(decided, stakes / stakes.sum(), mean)
        draws = bool(self._logged.weights @ self._logged.decided.max(axis=1) < _DECIDED)
        loss = smooth if draws else Loss.of(costs, weights, cheapest)
        conditions = learner.fit(loss, smooth, leaves, _TOLERANCE, _DRAWING_PRICE * draws)
        means = means_by_rule(conditions, points, loss)
        if draws:
            means = np.where(means >= np.minimum(0.005, means.max(axis=1, keepdims=True)), means, 0)
        return RulePolicy(schema, conditions, means if draws else -means, draws)

    def agreement(self, rules: Policy, rows: Rows) -> float:
        own = self._decisions.of(rules, rows.observations, rows.masks)
        return float(1 - rows.weights @ self._decisions.difference(own, rows.decided))

    def rules(self, variables: Sequence[Variable], leaves: int) -> RulePolicy | AmountRulePolicy:
        """Of those fitted in the later rounds, the nearest to the policy in estimated return."""
        parts = list(self.evidence)
        if len(parts) == 1 or not variables:
            return self._fitted(variables, parts, leaves)
        tried = []
        for number in range(1, _ROUNDS + 1):
            rules = self._fitted(variables, [*parts, self._stretched(variables, parts)], leaves)
            tried.append(rules)
            if number < _ROUNDS:
                parts.append(self._reached_by(rules))
                if min(self.agreement(rules, rows) for rows in (parts[0], parts[-1])) >= _FAITHFUL:
                    return rules

        def score(policy: Policy) -> float:
            reading = self._estimators.simulation(policy)
            return reading.value - _DISTRUST * reading.outside.down

        own = score(self._policy)
        return min(tried[_ROUNDS // 2 :], key=lambda rules: abs(score(rules) - own))
