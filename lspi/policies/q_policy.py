"""A Q-function and a selector."""

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np
from gymnasium import Space
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi.data.schema import Schema
from lspi.envs.simulator import Simulator, Totals
from lspi.features.basis import Basis
from lspi.features.factored import Factored
from lspi.policies.fitted import FittedPolicy
from lspi.policies.selectors import Greedy, Minimax, NoChoice, Selector, Softmax
from lspi.policies.team_selectors import TeamGreedy, TeamMinimax, TeamMixed
from lspi.storage.registry import saved_type
from lspi.values.factored import FactoredLayout
from lspi.values.q_functions import LinearQ, QFunction, layout_for

SELECTORS: dict[str, type[Selector]] = {
    "greedy": Greedy,
    "softmax": Softmax,
    "minimax": Minimax,
    "team_greedy": TeamGreedy,
    "team_mixed": TeamMixed,
    "team_minimax": TeamMinimax,
    "none": NoChoice,
}
"""By the names that files know them by."""

Q = TypeVar("Q", bound=QFunction)


@saved_type
class QPolicy(FittedPolicy, Generic[Q]):
    """`q` values the actions, and `selector` picks among them. `seed` is for its own draws."""

    def __init__(self, q: Q, selector: Selector, seed: int | None = None) -> None:
        self.q, self.selector, self.seed, self.schema = q, selector, seed, q.schema

    @property
    def cells_per_row(self) -> int:
        return self.q.cells_per_row or super().cells_per_row

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        if rng is None and self.selector.draws:
            rng = self.own_rng
        return self.selector.actions(*self.q.ranked(batch), masks, side, rng)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        return self.selector.probabilities(*self.q.ranked(batch), masks, side)

    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        schema, selector = self.schema, self.selector
        if deterministic and type(selector) is Softmax:
            selector = Greedy(schema)
        if selector.draws or selector.is_joint:
            return super().predicted(batch, masks, deterministic)
        values, ranks = self.q.ranked(batch)
        return schema.named(selector.actions(values, ranks, masks, "max", None))

    def with_weights(self: "QPolicy[LinearQ]", weights: FloatArray) -> "QPolicy[LinearQ]":
        return QPolicy(self.q.with_weights(weights), self.selector, self.seed)

    def transferred(self, observation_space: Space[Any] | None) -> Self:
        q = self.q.suited_to(observation_space)
        return self if q is self.q else type(self)(q, self.selector, self.seed)

    def play(
        self, simulator: Simulator, states: Array, seeds: IntArray, limit: int, gamma: float
    ) -> Totals | None:
        if not (type(self.selector) is Greedy and isinstance(self.q, LinearQ)):
            return None
        return self.q.layout.basis.play(simulator, self.q.weights, states, seeds, limit, gamma)

    def to_saved(self) -> dict[str, Any]:
        name = next(name for name, kind in SELECTORS.items() if type(self.selector) is kind)
        return {"q": self.q, "selector": name, "seed": self.seed}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        q, kind = saved["q"], SELECTORS[saved["selector"]]
        layout = getattr(q, "layout", None)
        if kind.is_factored != isinstance(layout, FactoredLayout):
            raise ValueError("the selector does not suit the basis")
        return cls(q, kind(q.schema, layout), saved["seed"])


LinearQPolicy: TypeAlias = QPolicy[LinearQ]


def linear_policy(
    basis: Basis,
    schema: Schema,
    observations: Array,
    weights: ArrayLike | None = None,
    selector: type[Selector] = Greedy,
    seed: int | None = None,
) -> LinearQPolicy:
    """The policy with these weights, by default zeros, on a fitted basis."""
    if isinstance(basis, Factored) and not selector.is_factored:
        raise ValueError("factors are for TeamLSPI and TeamMinimaxLSPI")
    layout = layout_for(basis, schema, observations)
    own = np.zeros(layout.size) if weights is None else floats("weights", weights).copy()
    return QPolicy(LinearQ(layout, own, observations), selector(schema, layout), seed)
