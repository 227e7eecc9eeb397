"""Which columns a policy's decisions depend on, and where they depart from the logger's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import FloatArray
from lspi._utils.text import printable
from lspi.data.encoding import Column
from lspi.features.basis import as_points
from lspi.learning.trees import Loss, TreeLearner, mean
from lspi.offline.explaining.decisions import Decisions
from lspi.offline.explaining.imitation import Rows, means_by_rule
from lspi.policies.base import Policy
from lspi.policies.rules import Conditions
from lspi.policies.variables import CategoryVariable, Variable
from lspi.storage.registry import saved_type

_SHUFFLED_CELLS, _FEWEST_SHUFFLED, _MOST_SHUFFLED = 100_000, 200, 4000
_DEPARTURE_LEAVES, _DEPARTURE_TOLERANCE = 6, 0.05
_NOTABLE, _STANDARD_ERRORS = 0.05, 4


@saved_type
@dataclass(frozen=True)
class Rule:
    """What is done in one kind of situation."""

    when: list[str]
    """Conditions, all of which hold."""
    then: str
    share: float
    """Of the logged rows."""
    logged: str
    """What the logger did in those."""

    @property
    def situation(self) -> str:
        return f"If {' and '.join(self.when)}" if self.when else "Always"

    def __str__(self) -> str:
        return printable(f"{self.situation}: {self.then}")


def importances(
    policy: Policy, columns: Sequence[Column], rows: Rows, decisions: Decisions, rng: Generator
) -> FloatArray:
    """For each column, the share of decisions that change when it is shuffled among the rows."""
    count = int(np.clip(_SHUFFLED_CELLS // len(columns), _FEWEST_SHUFFLED, _MOST_SHUFFLED))
    picks, others = rng.choice(len(rows.weights), (2, count), p=rows.weights)
    seen, masks = rows.observations[picks], None if rows.masks is None else rows.masks[picks]
    usual, donors, found = decisions.of(policy, seen, masks), rows.observations[others], []
    for column in columns:
        shuffled, own = seen.copy(), slice(column.start, column.positions.stop)
        shuffled.reshape(count, -1)[:, own] = donors.reshape(count, -1)[:, own]
        found.append(decisions.difference(decisions.of(policy, shuffled, masks), usual).mean())
    return np.array(found)


def described(
    conditions: Conditions, answers: list[str], rows: Rows, taken: FloatArray, decisions: Decisions
) -> list[Rule]:
    """`taken` are the logger's decisions in those rows."""
    fitting, rules = conditions.fitting(as_points(rows.observations)), []
    for rule, answer in enumerate(answers):
        weights = rows.weights * (fitting == rule)
        share = float(weights.sum())
        logged = decisions.text(weights @ taken / share) if share else ""
        rules.append(Rule(conditions.phrases(rule), answer, share, logged))
    return rules


def departures(
    variables: Sequence[Variable], rows: Rows, taken: FloatArray, decisions: Decisions
) -> list[Rule]:
    """The leaves of a tree on the policy's decisions less the logged ones, the largest first."""
    points, changes = as_points(rows.observations), (rows.decided - taken) * decisions.scale
    loss = Loss.of(changes, rows.weights, mean)
    # A split must gain more than chance alone would let the best of a few thousand gain.
    chance = _STANDARD_ERRORS**2 * 2 * (rows.weights**2 @ changes**2).max()
    conditions = TreeLearner(variables, points).fit(
        loss, loss, _DEPARTURE_LEAVES, _DEPARTURE_TOLERANCE, chance
    )
    for variable, allowed in zip(conditions.variables, conditions.allowed, strict=True):
        if isinstance(variable, CategoryVariable):  # No logged row has an unknown label.
            allowed[-1] &= 2 * allowed[:-1].sum(axis=0) > len(variable.labels)
    ours = means_by_rule(conditions, points, Loss.of(rows.decided, rows.weights, mean))
    sizes = abs(means_by_rule(conditions, points, loss)).max(axis=1)
    rules = described(conditions, list(map(decisions.text, ours)), rows, taken, decisions)
    order = np.argsort([-rule.share * size for rule, size in zip(rules, sizes, strict=True)])
    return [rules[i] for i in order if sizes[i] >= _NOTABLE]
