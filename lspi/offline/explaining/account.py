"""All that is found when a policy is explained."""

from typing import NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi._utils.seeds import stream
from lspi.features.basis import as_points
from lspi.offline.estimators import Estimators
from lspi.offline.explaining.decisions import Amounts, Decisions, decisions_in
from lspi.offline.explaining.findings import Rule, departures, described, importances
from lspi.offline.explaining.imitation import Imitator, Rows
from lspi.policies.base import Policy
from lspi.policies.fitted import FittedPolicy
from lspi.policies.rules import AmountRulePolicy, RulePolicy
from lspi.policies.variables import columns_of, variables_of

_MOST_ROWS, _MOST_COLUMNS = 20_000, 32


class Account(NamedTuple):
    """An `Explanation` holds each of these, with an underscore after its name."""

    policy: FittedPolicy
    rules: list[Rule]
    agreement: float
    importances: dict[str, float]
    departures: list[Rule]
    actions: dict[str, tuple[float, float]]
    has_amounts: bool


def _answers(policy: RulePolicy | AmountRulePolicy, decisions: Decisions) -> list[str]:
    if isinstance(policy, AmountRulePolicy):
        return list(map(decisions.exactly, policy.answers))
    answers, schema = policy.answers, policy.schema
    if policy.draws:
        return list(map(decisions.text, answers / answers.sum(axis=1, keepdims=True)))
    ranked = np.argsort(-answers, kind="stable")[:, : 3 if schema.has_masks else 1]
    options = (decisions.taken(schema.actions_at(own)) for own in ranked)
    return [", or else ".join(map(decisions.exactly, own)) for own in options]


def account_of(policy: Policy, estimators: Estimators, leaves: int, seed: int | None) -> Account:
    log, rng = estimators.log, stream(seed, "learning")
    data = log.data
    if len(data) > _MOST_ROWS:
        data = data[np.sort(rng.permutation(len(data))[:_MOST_ROWS])]
    decisions, seen, masks = decisions_in(estimators.form), data.observations, data.action_masks
    if masks is not None:  # A last row may have no legal action.
        masks = masks | ~masks.any(axis=1, keepdims=True)
    weights = data.row_weights
    rows = Rows(seen, masks, weights / weights.sum(), decisions.of(policy, seen, masks))
    columns = [column for column in columns_of(log.schema) if not column.ignored]
    imitator = Imitator(policy, estimators, decisions, rows, rng)
    # A column may matter only in states that the policy itself brings about.
    moved = np.array(
        [importances(policy, columns, own, decisions, rng) for own in imitator.evidence]
    )
    points = np.vstack([as_points(own.observations) for own in imitator.evidence])
    leading = np.argsort(-moved.sum(axis=0), kind="stable")[:_MOST_COLUMNS]
    by_column = {i: list(variables_of(columns[i], points)) for i in leading}
    telling = [each for i, own in by_column.items() if moved[:, i].any() for each in own]
    rules, taken = imitator.rules(telling, leaves), decisions.taken(data.actions)
    rules.seed = seed
    means: FloatArray = np.column_stack([rows.weights @ taken, rows.weights @ rows.decided])
    return Account(
        estimators.form.outward(rules),
        described(rules.conditions, _answers(rules, decisions), rows, taken, decisions),
        imitator.agreement(rules, rows),
        {columns[i].name: float(moved[0, i]) for i in np.argsort(-moved[0], kind="stable")},
        departures([v for own in by_column.values() for v in own], rows, taken, decisions),
        {name: (a, b) for name, (a, b) in zip(decisions.names, means.tolist(), strict=True)},
        isinstance(decisions, Amounts),
    )
