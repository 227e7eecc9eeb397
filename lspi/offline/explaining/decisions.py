"""Decisions as rows of numbers, which can be averaged, compared and put into words."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.text import figure, percent
from lspi.data.schema import Schema
from lspi.data.spaces import joint_actions
from lspi.offline.action_forms import Form
from lspi.policies.base import Policy
from lspi.policies.box import Rounding
from lspi.policies.rules import AmountRulePolicy, Conditions, RulePolicy

_MOST_NAMED, _LEAST_NAMED = 4, 0.005
_ALIKE = 0.1
"""Two amounts are the same decision if they differ by at most this share of the logged range."""


def action_column_names(schema: Schema) -> list[str]:
    count = schema.action_size
    return schema.action_columns or [
        f"action[{i}]" if count > 1 else "action" for i in range(count)
    ]


def _written(label: Any) -> str:
    return figure(label) if isinstance(label, float) else str(label)


class Decisions(ABC):
    names: list[str]
    """Of the numbers in a row."""
    scale: FloatArray
    """It makes them alike in size."""

    def __init__(self, form: Form) -> None:
        self.schema = form.data.schema
        self._users = self.schema if form.recoding is None else form.recoding.outer
        """The actions as the log has them, which may be judged in another form."""

    @abstractmethod
    def taken(self, actions: Array) -> FloatArray: ...

    @abstractmethod
    def of(self, policy: Policy, observations: Array, masks: BoolArray | None) -> FloatArray:
        """The same policy always gives the same rows, even if it draws."""

    @abstractmethod
    def difference(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """For each row, from 0 for the same decision to 1 for another."""

    @abstractmethod
    def text(self, mean: FloatArray) -> str: ...

    def exactly(self, decision: FloatArray) -> str:
        return self.text(decision)


class Choices(Decisions):
    """A probability for each action."""

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        schema = self._users
        places = joint_actions(schema.action_space).reshape(schema.joint_count, -1)
        columns = list(zip(action_column_names(schema), schema.action_labels, strict=True))
        self.scale, self.names = np.ones(len(places)), []
        for row in (places - schema.first_actions).tolist():
            parts = [(name, labels[i]) for (name, labels), i in zip(columns, row, strict=True)]
            is_plain = len(parts) == 1 and isinstance(parts[0][1], str)
            words = (f"{name} {_written(label)}" for name, label in parts)
            self.names.append(parts[0][1] if is_plain else " with ".join(words))

    def taken(self, actions: Array) -> FloatArray:
        return 1.0 * (self.schema.action_indices(actions)[:, None] == np.arange(len(self.names)))

    def of(self, policy: Policy, observations: Array, masks: BoolArray | None) -> FloatArray:
        return policy.probabilities(observations, masks, np.random.default_rng(0))

    def difference(self, first: FloatArray, second: FloatArray) -> FloatArray:
        return abs(first - second).sum(axis=-1) / 2

    def text(self, mean: FloatArray) -> str:
        if mean.max() > 1 - 1e-9:
            return self.names[mean.argmax()]
        named = [
            i for i in np.argsort(-mean, kind="stable")[:_MOST_NAMED] if mean[i] >= _LEAST_NAMED
        ]
        parts = [f"{self.names[i]} ({percent(mean[i])})" for i in named]
        rest = 1 - mean[named].sum()
        return ", ".join(parts + [f"others ({percent(rest)})"] * int(rest >= _LEAST_NAMED))


class Amounts(Decisions):
    """The amount in each action column, continuous or on a long scale."""

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self.names = action_column_names(self._users)
        spans = np.ptp(self.taken(form.data.actions), axis=0)
        self.scale = 1 / np.where(spans > 0, spans, 1.0)

    def taken(self, actions: Array) -> FloatArray:
        columns = actions.reshape(len(actions), -1)
        if not self.schema.is_continuous:
            columns = self.schema.named(columns, range(columns.shape[1]))
        return columns.astype(np.float64)

    def of(self, policy: Policy, observations: Array, masks: BoolArray | None) -> FloatArray:
        return self.taken(np.asarray(policy.choose(observations, masks, np.random.default_rng(0))))

    def difference(self, first: FloatArray, second: FloatArray) -> FloatArray:
        return 1.0 * ((abs(first - second) * self.scale).max(axis=-1) > _ALIKE)

    def text(self, mean: FloatArray) -> str:
        return f"{self.exactly(self.rounded(mean[None])[0])} on average"

    def exactly(self, decision: FloatArray) -> str:
        return " with ".join(self._phrase(*each) for each in enumerate(decision))

    def _phrase(self, column: int, amount: float) -> str:
        """Ordered text has its place in the list for an amount."""
        labels = None if self._users.is_continuous else self._users.action_labels[column]
        if labels and isinstance(labels[0], str):
            return f"{self.names[column]} {labels[round(amount)]}"
        return f"{self.names[column]} {figure(amount, 7)}"

    def rounded(self, means: FloatArray) -> FloatArray:
        """To about a hundredth of the logged range."""
        digits = np.ceil(np.log10(100 * self.scale)).astype(int)
        return np.column_stack([own.round(n) for own, n in zip(means.T, digits, strict=True)])

    def policy(self, conditions: Conditions, means: FloatArray) -> RulePolicy | AmountRulePolicy:
        """The one that takes the possible action nearest to each rule's mean."""
        schema = self.schema
        if not schema.is_continuous:
            offered = self.taken(joint_actions(schema.action_space))
            gaps = abs((means[:, None] - offered) * self.scale).sum(axis=2)
            return RulePolicy(schema, conditions, -gaps)
        amounts, rounding = self.rounded(means), Rounding(schema)
        amounts[:, list(rounding.levels)] = means[:, list(rounding.levels)]
        return AmountRulePolicy(schema, conditions, rounding(amounts).reshape(means.shape))


def decisions_in(form: Form) -> Decisions:
    schema = form.data.schema
    if schema.is_continuous:
        return Amounts(form)
    are_numbers = not any(isinstance(own[0], str) for own in schema.action_labels)
    return (Amounts if schema.action_kind == "ordered" and are_numbers else Choices)(form)
