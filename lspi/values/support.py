"""Where the data has evidence, and what a state or pair without any is worth.

Learning, acting, estimating and the diagnosis all take their answer from `Support`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.solvers.products import top_ranked
from lspi.storage.registry import saved_type
from lspi.values.factored import FactoredLayout
from lspi.values.layouts import Blocks, Layout, Shared

INSPECTED_ROWS = 512


@kernel
def _add_up(
    totals: FloatArray, counts: FloatArray, actions: IntArray, rewards: FloatArray,
    terminated: BoolArray, weights: FloatArray | None,
) -> None:  # fmt: skip
    """`totals` has a row of `Rewards` for the steps that go on, and one for the endings."""
    for i in range(len(rewards)):
        weight = 1.0 if weights is None else weights[i]
        if weight > 0:
            kind = np.uint64(terminated[i])
            totals[kind, 0] = min(totals[kind, 0], rewards[i])
            totals[kind, 1] = max(totals[kind, 1], rewards[i])
            totals[kind, 2] += weight * rewards[i]
            totals[kind, 3] += weight
            totals[kind, 4] += 1
            if len(actions):
                counts[actions[i]] += weight


class Rewards(NamedTuple):
    """Of one kind of row. With no such rows, `low` is infinite and `high` minus infinity."""

    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    weight: float = 0.0
    rows: float = 0.0

    def joined(self, other: "Rewards") -> "Rewards":
        sums = map(sum, zip(self[2:], other[2:], strict=True))
        return Rewards(min(self.low, other.low), max(self.high, other.high), *sums)


_NO_REWARDS = np.array([Rewards(), Rewards()])


class Returns(NamedTuple):
    """The discounted returns that a dataset's rewards allow."""

    worst: float
    typical: float
    """That of a walk which draws every step from all the rows alike."""
    best: float


class Tally(NamedTuple):
    """What is counted in one pass over the rows. The tallies of several chunks can be joined."""

    going: Rewards
    ending: Rewards
    action_weights: FloatArray
    """Empty if there are several agents, or the actions are continuous."""

    @classmethod
    def of(cls, data: Dataset, schema: Schema) -> "Tally":
        alone = data.actions.ndim == 1 and not schema.is_continuous
        totals, counts = _NO_REWARDS.copy(), np.zeros(schema.joint_count if alone else 0)
        actions = schema.action_indices(data.actions) if alone else np.empty(0, np.int64)
        _add_up(totals, counts, actions, data.rewards, data.terminated, data.weights)
        going, ending = totals.tolist()
        return cls(Rewards(*going), Rewards(*ending), counts)

    def joined(self, other: "Tally") -> "Tally":
        """Chunks that state no action space may differ in their largest action."""
        short, long = sorted((self.action_weights, other.action_weights), key=len)
        counts = long.copy()
        counts[: len(short)] += short
        return Tally(self.going.joined(other.going), self.ending.joined(other.ending), counts)

    @property
    def rows(self) -> int:
        return int(self.going.rows + self.ending.rows)

    @property
    def weight(self) -> float:
        return self.going.weight + self.ending.weight

    def origin(self, gamma: float) -> float:
        """Where the values on default features start, and what a ridge shrinks them toward.

        In data with endings that is an ending's value, 0. Otherwise no value is special, and it
        moves with the rewards, so that a constant added to them changes no policy.
        """
        return 0.0 if self.ending.rows or gamma == 1 else self.returns(gamma).typical

    def returns(self, gamma: float, horizon: float | None = None) -> Returns:
        """With γ = 1 an episode lasts at most `horizon` steps, by default as many as there are."""
        going, ending = self.going, self.ending
        steps = 1 / (1 - gamma) if gamma < 1 else horizon or self.rows
        stopping = max(1 - gamma * going.weight / self.weight, 1 / steps)
        return Returns(
            min(ending.low, going.low * steps),
            (going.total + ending.total) / self.weight / stopping,
            max(ending.high, going.high * steps),
        )

    def value_range(self, gamma: float) -> tuple[float, float]:
        """The least and the most that any value can be, with steps and an ending in any mix."""
        going, ending, steps = self.going, self.ending, 1 / max(1 - gamma, 1 / self.rows)
        lows = [going.low * steps, ending.low + (gamma == 1) * min(going.low, 0) * steps]
        highs = [going.high * steps, ending.high + (gamma == 1) * max(going.high, 0) * steps]
        return min(lows), max(highs)


@saved_type
@dataclass(eq=False)
class Support:
    """Which Q-values rest on data, and the value that stands in for the others."""

    touched: BoolArray | None
    """Which weights of a linear Q some sample bears on; None if all."""
    action_weights: FloatArray | None
    """For one agent, how often the data takes each action."""
    unknown_value: float

    @classmethod
    def of(
        cls, tally: Tally, gamma: float, cautious: bool, touched: BoolArray | None = None
    ) -> Self:
        """A `cautious` learner takes the unknown for the worst return, so that it never tempts.

        Otherwise it is the typical one: in a game, where caution for one side would be hope for
        the other, and in valuing a given policy, which caution would only bias.
        """
        returns, counts = tally.returns(gamma), tally.action_weights
        unknown = returns.worst if cautious else returns.typical
        return cls(touched, counts if len(counts) else None, unknown)

    def __post_init__(self) -> None:
        self._marks = None if self.touched is None else self.touched.astype(np.float64)
        self._uneven: bool | None = None
        self._shares: FloatArray | None = None

    def action_shares(self, layout: Layout) -> FloatArray | None:
        """Each action's weight in the data, scaled to lie below 1. It is 0 if it is never taken."""
        if self._shares is None and self.action_weights is not None:
            self._shares = self.action_weights / (2 * self.action_weights.max())
        elif self._shares is None and isinstance(layout, Blocks) and self.touched is not None:
            self._shares = np.where(layout.by_block(self.touched).any(axis=1), 0.5, 0.0)
        return self._shares

    def known(self, layout: Layout, features: Any) -> FloatArray | None:
        """For each row and action, or cell: 1 if a sample bears on its Q, else 0. None if all."""
        if self._marks is None:
            stranded = layout.stranded(features)
            return None if stranded is None else np.tile(1.0 - stranded[:, None], layout.actions)
        known = np.sign(layout.values(layout.absolute(features), self._marks))
        # With shared weights, features that are all zero state a value of 0.
        return known + ~features.any(axis=2) if type(layout) is Shared else known

    def ranks(self, layout: Layout, features: Any) -> Array | None:
        """A policy takes only the legal actions of the highest rank. None if all rank alike.

        Actions with data in this state come first. The rest follow by how often they were taken
        elsewhere. In a factor's table, a cell with data ranks above one without.
        """
        if layout.basis.zero_comes_last:
            return features.any(axis=2)
        if type(layout) is FactoredLayout:
            if self._uneven is None:
                self._uneven = self.touched is not None and layout.varies_by_cell(self.touched)
            if not self._uneven:
                return None
            has_data = np.asarray(self.known(layout, features)) > 0
            return has_data | ~layout.by_factor(np.logical_or, has_data)
        if (known := self.known(layout, features)) is None:
            return None
        shares = self.action_shares(layout)
        return known if shares is None else np.maximum(known, shares)

    def action_ranks(self, rows: int) -> BoolArray | None:
        """The ranks for a regressor, which knows an action everywhere if the data ever takes it."""
        if self.action_weights is None or self.action_weights.all():
            return None
        return np.tile(self.action_weights > 0, (rows, 1))

    def prior(
        self, layout: Layout, seen: Callable[[], Array], origin: float | None
    ) -> FloatArray | None:
        """The weights that a fit keeps wherever the data leaves them open. None means zeros.

        Those that no sample touches give `unknown_value`. The others give `origin`, which is where
        steps start and what a ridge shrinks toward. With no `origin` they give `unknown_value` too,
        which matters only if the features depend on each other. `seen` gives some observations.
        """
        if not origin and (self.touched is None or not self.unknown_value):
            return None
        if (ones := layout.constant_weights(seen())) is None:
            return None
        untouched = np.False_ if self.touched is None else ~self.touched
        if not (origin or np.any(ones * untouched)):
            return None
        origin = self.unknown_value if origin is None else origin
        return ones * np.where(untouched, self.unknown_value, origin)


def touched_by(squares: FloatArray) -> BoolArray | None:
    """From each feature's sum of squares over the samples."""
    return None if np.count_nonzero(squares) == squares.size else squares.ravel() > 0


def top_actions(ranks: Array | None, masks: BoolArray | None) -> BoolArray | None:
    """The legal actions of the highest rank; None if all."""
    return masks if ranks is None else top_ranked(ranks, masks)


def inspected(data: Dataset) -> Array:
    """Observations spread over the data, in whose features to look for a constant."""
    rows = slice(None, None, len(data) // INSPECTED_ROWS + 1)
    return np.concatenate([data.observations[rows], data.next_observations[rows]])
