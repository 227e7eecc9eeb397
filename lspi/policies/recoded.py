"""Discrete actions that are learned in another form: as amounts, or as one joint choice."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, all_settings
from lspi.data.action_boxes import spanning_box
from lspi.data.schema import ACTION_KEYS, AGENT_KEYS, Schema
from lspi.data.spaces import members
from lspi.policies.base import Policy
from lspi.policies.box import Rounding
from lspi.policies.fitted import MEDIANS, FittedPolicy
from lspi.storage.registry import saved_type


def _amounts(labels: Any) -> FloatArray:
    """Text has only its place in the list."""
    return np.array(
        range(len(labels)) if any(isinstance(x, str) for x in labels) else labels, float
    )


class Recoding:
    """Between the `outer` schema's actions and the `inner` one's, which learners see."""

    def __init__(self, outer: Schema, as_amounts: bool) -> None:
        self.outer, self.as_amounts = outer, as_amounts
        kept = {k: v for k, v in outer.metadata.items() if k not in ACTION_KEYS + AGENT_KEYS}
        if not as_amounts:
            names = [str(each) for each in product(*outer.action_labels)]
            space: Any = spaces.Discrete(len(names))
            self.inner = replace(
                outer, action_space=space, metadata=kept | {"action_names": [names]}
            )
            return
        self._amounts = [_amounts(labels) for labels in outer.action_labels]
        self._orders = [own.argsort() for own in self._amounts]
        levels = [np.sort(own).tolist() for own in self._amounts]
        space = spanning_box(np.array([[own[end] for own in levels] for end in (0, -1)]))
        kept |= {"action_levels": levels, "action_columns": outer.action_columns}
        self.inner = replace(outer, action_space=space, metadata=kept, has_masks=False)
        self._rounding = Rounding(self.inner)

    def inward(self, actions: Array) -> Array:
        if not self.as_amounts:
            return self.outer.action_indices(actions)
        places = (actions.reshape(len(actions), -1) - self.outer.first_actions).T
        return np.column_stack([own[at] for own, at in zip(self._amounts, places, strict=True)])

    def outward(self, actions: Array, masks: BoolArray | None) -> IntArray:
        """An amount that the masks forbid gives way to the nearest that they allow."""
        outer = self.outer
        if not self.as_amounts:
            return outer.actions_at(actions)
        places = self._rounding.places(actions)
        for column, order in enumerate(self._orders):
            places[:, column] = order[places[:, column]]
            if masks is not None:
                places[:, column] = self._nearest_legal(column, places[:, column, None], masks)[
                    :, 0
                ]
        return (places + outer.first_actions).reshape(-1, *outer.action_space.shape or ())

    def _nearest_legal(self, column: int, places: IntArray, masks: BoolArray) -> IntArray:
        first, amounts = self.outer.action_counts[:column].sum(), self._amounts[column]
        legal = masks[:, None, first : first + len(amounts)]
        return np.where(legal, abs(amounts[places][..., None] - amounts), np.inf).argmin(axis=2)

    def outward_probabilities(self, inner: FloatArray, masks: BoolArray | None) -> FloatArray:
        if not self.as_amounts:
            return inner
        counts, found = self.outer.action_counts, np.zeros(inner.shape)
        rows, joint = np.nonzero(inner)
        places = np.unravel_index(joint, counts)
        moved = [order[own] for order, own in zip(self._orders, places, strict=True)]
        if masks is not None:
            moved = [
                self._nearest_legal(i, own[:, None], masks[rows])[:, 0]
                for i, own in enumerate(moved)
            ]
        np.add.at(found, (rows, np.ravel_multi_index(moved, counts)), inner[rows, joint])
        return found

    def inward_masks(self, masks: BoolArray | None) -> BoolArray | None:
        return None if self.as_amounts else self.outer.joint_masks(masks)

    def outward_masks(self, masks: BoolArray | None) -> BoolArray | None:
        """Each column's actions that are part of some legal joint action."""
        if masks is None:
            return None
        counts = self.outer.action_counts
        parts = zip(all_settings(counts).T, counts, strict=True)
        return masks @ np.hstack([own[:, None] == np.arange(count) for own, count in parts])


@saved_type
@dataclass(eq=False)
class RecodedPolicy(FittedPolicy):
    """Gives the actions of `schema`, by a `policy` that has them as amounts or as one choice."""

    schema: Schema
    policy: FittedPolicy

    def __post_init__(self) -> None:
        self.seed, inner = self.policy.seed, self.policy.schema
        self.recoding = Recoding(self.schema, inner.is_continuous)
        if inner.action_space != self.recoding.inner.action_space:
            raise ValueError("a policy's actions do not fit those that it stands for")

    @property
    def q(self) -> Any:
        """The Q-function of the inner actions."""
        return self.policy.q  # type: ignore[attr-defined]

    def with_weights(self, weights: FloatArray) -> "RecodedPolicy":
        return RecodedPolicy(self.schema, self.policy.with_weights(weights))  # type: ignore[attr-defined]

    def q_values(self, batch: Array) -> FloatArray:
        """(rows, actions), with joint actions in row-major order."""
        q, recoding = self.q, self.recoding
        if not recoding.as_amounts:
            return q(batch)
        every = recoding.inward(all_settings(self.schema.action_counts) + self.schema.first_actions)
        return q(batch, np.broadcast_to(every, (len(batch), *every.shape)))

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        inner = self.policy.side_actions(batch, self.recoding.inward_masks(masks), side, rng)
        return self.recoding.outward(inner, masks)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        inner = self.policy.side_probabilities(batch, self.recoding.inward_masks(masks), side)
        return self.recoding.outward_probabilities(inner, masks)

    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        schema = self.schema
        if deterministic and not self.recoding.as_amounts:
            actions = schema.actions_at(self.side_probabilities(batch, masks, "max").argmax(axis=1))
        else:
            actions = self.side_actions(batch, masks, "max", MEDIANS if deterministic else None)
        return schema.named(actions, range(schema.action_size))


class Inward(Policy):
    """Any policy on the outer actions, as one on the inner ones."""

    def __init__(self, policy: Policy, recoding: Recoding) -> None:
        self._policy, self._recoding = policy, recoding
        self.action_space = recoding.inner.action_space

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = self._policy.choose(observations, self._recoding.outward_masks(masks), rng)
        space = self._recoding.outer.action_space
        return self._recoding.inward(members("the policy's actions", actions, space))

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        return self._policy.probabilities(observations, self._recoding.outward_masks(masks), rng)
