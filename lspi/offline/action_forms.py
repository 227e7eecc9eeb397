"""The form in which one agent's actions are learned and judged: one choice, or amounts in a box."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import FloatArray
from lspi.data.action_boxes import (
    FEW_ACTIONS,
    MOST_ACTION_COLUMNS,
    require_few_columns,
    require_within,
)
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.automatic import is_tabular
from lspi.features.basis import as_points
from lspi.learning.kinds import schema_for
from lspi.policies.adapters import PolicyLike, as_policy
from lspi.policies.base import Policy
from lspi.policies.fitted import FittedPolicy
from lspi.policies.recoded import Inward, RecodedPolicy, Recoding

_FEW_IN_A_TABLE, _FEW_JOINT, _MOST_JOINT = 32, 64, 1000
_FEW_LABELS = 32
"""A network tells this many states apart by their labels alone."""
_SIGNIFICANT = 3.5
"""Standard errors of a correlation."""


class Form(NamedTuple):
    """`data` has one `Discrete` action or a `Box`. Without a `recoding` it is the user's own."""

    data: Dataset
    recoding: Recoding | None = None

    def inward(self, policy: PolicyLike) -> Policy:
        """What acts for a user's policy on `data`."""
        if self.recoding is None:
            return as_policy(policy, self.data.schema)
        return Inward(as_policy(policy, self.recoding.outer), self.recoding)

    def outward(self, policy: FittedPolicy) -> FittedPolicy:
        """What acts on the user's actions, for a policy that was learned on `data`."""
        return policy if self.recoding is None else RecodedPolicy(self.recoding.outer, policy)


def box_schema(dataset: Dataset) -> Schema:
    """The schema of continuous actions, if they can be learned."""
    schema = dataset.schema
    if not schema.is_one_agent:
        raise ValueError(
            f"these continuous actions are of the agents {schema.stated_agents}, and teams and "
            "games must have discrete ones"
        )
    require_few_columns(schema.action_size)
    require_within("actions", dataset.actions, dataset.action_space)
    return schema


def _neighbours_are_alike(dataset: Dataset, amounts: FloatArray) -> bool:
    """Whether neighbouring actions have alike outcomes, as sizes do and ids do not."""
    ranks = np.unique(amounts, return_inverse=True)[1]
    counts, changes = (
        np.bincount(ranks),
        as_points(dataset.next_observations) - as_points(dataset.observations),
    )
    for outcome in (dataset.rewards, dataset.terminated * 1.0, *changes.T):
        means = np.bincount(ranks, outcome - outcome.mean()) / np.sqrt(counts)
        # Ranks, so that the one action that the logger favours does not decide.
        scores = means.argsort().argsort() - (len(means) - 1) / 2
        if np.ptp(outcome) and scores[1:] @ scores[:-1] > _SIGNIFICANT * (
            scores @ scores
        ) / np.sqrt(len(scores)):
            return True
    return False


def _are_amounts(dataset: Dataset, schema: Schema) -> bool:
    """Whether so many discrete actions are in an order that each would best share its rows."""
    masks = (dataset.action_masks, dataset.next_action_masks)
    stated, size = schema.stated_action_kind, schema.action_size
    if stated == "unordered" or size > MOST_ACTION_COLUMNS:
        return False
    if any(each is not None and not each.all() for each in masks):
        return False
    long = np.flatnonzero(schema.action_counts > FEW_ACTIONS)
    if stated or (size > 1 and not len(long)):
        is_text = any(isinstance(own[0], str) for own in schema.action_labels)
        return bool(len(long) or schema.joint_count > _FEW_JOINT) and bool(stated or not is_text)
    if schema.action_kind != "ordered":
        return False
    if is_tabular(dataset):
        are_labels = dataset.observations[0].size == 1 and dataset.observations.dtype.kind != "f"
        are_many = are_labels and len(np.unique(dataset.observations)) > _FEW_LABELS
        if are_many or schema.joint_count <= _FEW_IN_A_TABLE:
            return False
    amounts = Recoding(schema, True).inward(dataset.actions)
    return all(_neighbours_are_alike(dataset, amounts[:, column]) for column in long)


def form_of(user: object, dataset: Dataset, may_share: bool = True) -> Form:
    """A team's columns are taken as one agent's, since its members act on one reward.

    Without `may_share`, discrete actions are never taken as amounts.
    """
    if isinstance(dataset, Dataset) and dataset.schema.is_continuous:
        box_schema(dataset)
        return Form(dataset)
    is_joint = isinstance(getattr(dataset, "action_space", None), spaces.MultiDiscrete)
    is_joint = is_joint and isinstance(dataset, Dataset) and not dataset.schema.is_game
    schema = dataset.schema if is_joint else schema_for(user, dataset)
    if not (are_amounts := may_share and _are_amounts(dataset, schema)) and not is_joint:
        return Form(dataset)
    if not are_amounts and schema.joint_count > _MOST_JOINT:
        raise ValueError(
            f"the {schema.action_size} action columns have {schema.joint_count:,} combinations, "
            f"over the limit of {_MOST_JOINT:,} for one agent. Up to {MOST_ACTION_COLUMNS} ordered "
            "columns without masks have no such limit, and a team's are for TeamLSPI"
        )
    recoding = Recoding(schema, are_amounts)
    changes = {
        "actions": recoding.inward(dataset.actions),
        "action_space": recoding.inner.action_space,
        "action_masks": recoding.inward_masks(dataset.action_masks),
        "next_action_masks": recoding.inward_masks(dataset.next_action_masks),
        "metadata": recoding.inner.metadata | {"reading": dataset.reading},
    }
    return Form(Dataset.from_saved(dataset.to_saved() | changes), recoding)
