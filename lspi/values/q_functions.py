"""Q-functions: linear in features, or a regressor for each action."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array, BoolArray, FloatArray, floats
from lspi.data.schema import Schema
from lspi.features.basis import Basis
from lspi.features.factored import Factored
from lspi.features.kernel import Kernel
from lspi.features.scaling import Standardiser
from lspi.storage.codec import Encoder, NeedsUser
from lspi.storage.registry import saved_type
from lspi.values.factored import FactoredLayout
from lspi.values.layouts import Blocks, Layout, Shared
from lspi.values.support import Support, top_actions

_PROBE_ROWS = 8
CHUNK_STATES = 4096
"""Every action's features are held for only so many states at a time."""


class QFunction(ABC):
    """Takes checked batches. Its columns are the actions, or a factored basis's cells."""

    schema: Schema

    @property
    def cells_per_row(self) -> int | None:
        """About how many features and values an observation has, if that is known."""
        return None

    @abstractmethod
    def ranked(self, observations: Array) -> tuple[FloatArray, Array | None]:
        """The values, and their ranks as `Support.ranks` describes them."""

    def __call__(self, observations: Array) -> FloatArray:
        return self.ranked(observations)[0]

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        """The same function for an env of another size, if it has a form for that."""
        return self


def layout_for(basis: Basis, schema: Schema, observations: Array) -> Layout:
    """The layout that suits what the fitted basis makes of these observations."""
    # Two rows, since a function that squeezes its result would garble one.
    example = basis.transform(observations.take((0, -1), axis=0))
    layout: Layout
    if isinstance(basis, Factored):
        layout, is_indicators = FactoredLayout(basis, schema, example), example.values is None
    else:
        layout = (Shared if example.ndim == 3 else Blocks)(basis, schema, example)
        is_indicators = basis.has_slots
    if not is_indicators:
        layout.expect(observations, example)
    return layout


@saved_type
class LinearQ(QFunction):
    """Q(s, a) = φ(s, a)ᵀw. A few of `observations` are kept, to check the features on loading."""

    def __init__(
        self,
        layout: Layout,
        weights: FloatArray,
        observations: Array,
        support: Support | None = None,
    ) -> None:
        self.layout, self.schema, self.weights = layout, layout.schema, weights
        self.support = support or Support(None, None, 0.0)
        self.probe = observations[:: -(-len(observations) // _PROBE_ROWS)].copy()
        if weights.shape != (layout.size,):
            raise ValueError(
                f"these features need {layout.size} weights, not shape {weights.shape}"
            )

    @cached_property
    def cells_per_row(self) -> int:
        return self.layout.cells_per_row(self.probe[:1])

    def with_weights(self, weights: FloatArray) -> Self:
        return type(self)(self.layout, weights.copy(), self.probe, self.support)

    def ranked(self, observations: Array) -> tuple[FloatArray, Array | None]:
        layout, basis = self.layout, self.layout.basis
        if (
            type(basis) is Kernel
            and self.support.touched is None
            and len(observations) > layout.actions
        ):
            # Whitening the weights is cheaper than whitening so many rows.
            folded = basis.whitening @ self.weights.reshape(layout.actions, -1).T
            return basis.raw(observations) @ folded, None
        features = layout.cheap_features(observations)
        return layout.checked_values(features, self.weights), self.support.ranks(layout, features)

    def __call__(self, observations: Array) -> FloatArray:
        layout, support = self.layout, self.support
        values = layout.checked_values(
            features := layout.cheap_features(observations), self.weights
        )
        if (stranded := layout.stranded(features)) is not None:
            values[stranded] = support.unknown_value
        if isinstance(layout, Blocks) and support.touched is not None:
            values[:, support.action_shares(layout) == 0] = support.unknown_value
        return values

    def action_features(
        self, observations: Array, masks: BoolArray | None
    ) -> tuple[FloatArray, BoolArray]:
        """The features of each action that a greedy policy might take, and which those are."""
        layout, rows, open_to = self.layout, [], []
        masks = np.ones((len(observations), layout.actions), np.bool_) if masks is None else masks
        for first in range(0, len(observations), CHUNK_STATES):
            features = layout.features(observations[first : first + CHUNK_STATES])
            ranks = self.support.ranks(layout, features)
            allowed: Any = top_actions(ranks, masks[first : first + CHUNK_STATES])
            state, action = np.nonzero(allowed)
            is_shared = features.ndim == 3
            rows.append(
                features[allowed]
                if is_shared
                else layout.expanded(features[state], action).toarray()
            )
            open_to.append(allowed)
        return floats("features", np.concatenate(rows)), np.concatenate(open_to)

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        basis = self.layout.basis.suited_to(observation_space)
        if basis is self.layout.basis or observation_space is None or not observation_space.shape:
            return self
        layout, shape = copy(self.layout), observation_space.shape
        layout.basis = basis
        layout.schema = replace(
            self.schema, observation_space=observation_space, observation_shape=shape
        )
        # An empty board and a piece, or two players and who has the ball.
        example = np.eye(1, shape[0], shape[0] - 1, np.int64)
        return type(self)(layout, self.weights, example, self.support)

    def to_saved(self) -> dict[str, Any]:
        (users_code := Encoder()).encode(self.layout.basis)
        return {
            "schema": self.schema,
            "basis": self.layout.basis,
            "weights": self.weights,
            "support": self.support,
            "probe": self.probe,
            "probe_values": self(self.probe) if users_code.functions else None,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        expected, probe, support = saved["probe_values"], saved["probe"], saved["support"]
        try:
            layout = layout_for(saved["basis"], saved["schema"], probe)
            q = cls(layout, floats("weights", saved["weights"]), probe, support)
            if support.touched is not None and support.touched.shape != (layout.size,):
                raise ValueError("the marks of the weights with data do not fit the basis")
            if not isinstance(layout, FactoredLayout):
                _require_actions(support, layout.actions)
            found = q(probe)
            if expected is not None and abs(found - expected).max() > 1e-5 * abs(expected).max():
                raise ValueError("they give other Q-values")
        except Exception as error:
            if expected is None:
                raise
            raise NeedsUser(f"these are not the features it was saved with: {error}") from error
        return q


def _require_actions(support: Support, actions: int) -> None:
    if support.action_weights is not None and support.action_weights.shape != (actions,):
        raise ValueError("the counts of the actions do not fit the action space")


class Regressor(Protocol):
    def predict(self, points: FloatArray, /) -> FloatArray: ...


@saved_type
@dataclass(eq=False)
class RegressorQ(QFunction):
    """A model of standardised observations for each action, or None for an action without data."""

    schema: Schema
    standardiser: Standardiser
    models: list[Regressor | None]
    support: Support

    def __post_init__(self) -> None:
        if len(self.models) != self.schema.joint_count:
            raise ValueError("there must be a model for each action")
        _require_actions(self.support, len(self.models))

    def ranked(self, observations: Array) -> tuple[FloatArray, Array | None]:
        points = self.standardiser.apply(observations)
        unknown = np.full(len(points), self.support.unknown_value)
        values = [
            unknown if each is None else np.ravel(each.predict(points)) for each in self.models
        ]
        return np.column_stack(values), self.support.action_ranks(len(points))
