"""What may be wrong with a fit, in plain words, each with the next step to take."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lspi.data.dataset import Dataset
from lspi.features.kernel import Standardiser
from lspi.features.smooth import RBF, RBFGrid
from lspi.features.suspects import SuspectColumns
from lspi.policies.q_policy import QPolicy
from lspi.values.q_functions import LinearQ
from lspi.values.support import Tally

_SAMPLE, _NEIGHBOURS, _FEW_ENDINGS = 2000, 20, 3
_ILL_CONDITIONED = 1e10
_VANISHING = 1e-30
_VANISHING_GAUSSIAN = 1e-6
"""A Gaussian's peak is 1, so its size has a meaning that other features' sizes lack."""


class Diagnosis:
    """Keeps a sample in place of the dataset, so that the work can wait until it is asked for."""

    def __init__(
        self,
        policy: QPolicy[Any],
        data: Dataset,
        tally: Tally,
        gamma: float,
        condition: float = 1.0,
    ) -> None:
        rows = slice(None, None, len(data) // _SAMPLE + 1)
        self._seen, self._taken = data.observations[rows].copy(), data.actions[rows].copy()
        self._masks = None if data.action_masks is None else data.action_masks[rows].copy()
        self._policy, self._tally, self._gamma, self._condition = policy, tally, gamma, condition
        self._suspects = SuspectColumns(data, is_whole=len(data) == tally.rows)

    def __call__(self) -> list[str]:
        return [
            *self._suspects,
            *self._coverage(),
            *self._signal(),
            *self._features(),
            *self._values(),
            *self._guesses(),
        ]

    def _coverage(self) -> Iterator[str]:
        schema, counts = self._policy.schema, self._policy.q.support.action_weights
        offered = True if self._masks is None else self._masks.any(axis=0)
        never, rare = (counts == 0) & offered, (counts > 0) & (counts < 0.05 * counts.mean())
        for actions, finding in (
            (never, "never occur in the data, so nothing is known of them. Collect with some"),
            (rare, "are rare in the data, so their values are unreliable. Collect with more"),
        ):
            if actions.any():
                names = schema.named(schema.actions_at(np.flatnonzero(actions))).tolist()
                yield f"Actions {names} {finding} random moves."

    def _signal(self) -> Iterator[str]:
        tally = self._tally
        (low, high, *_), endings = tally.going.joined(tally.ending), int(tally.ending.rows)
        if low == high and not (endings and low != 0):
            yield (
                f"Every reward is {low + 0:g} and nothing in the data tells good from bad. Collect "
                "episodes that reach a reward or an ending, say from other starts."
            )
        elif 0 < endings < _FEW_ENDINGS and tally.rows > 1000 * endings:
            yield (
                f"Only {endings} of {tally.rows:,} rows end an episode, too few to show where "
                "episodes end. Collect more that do, if that can be done safely."
            )

    def _features(self) -> Iterator[str]:
        if not isinstance(q := self._policy.q, LinearQ) or (layout := q.layout).is_sparse:
            return
        sizes = abs(layout.features(self._seen)).reshape(-1, layout.width).max(axis=0)
        is_gaussian = isinstance(layout.basis, RBF | RBFGrid)
        is_dead = (sizes > 0) & (sizes < (_VANISHING_GAUSSIAN if is_gaussian else _VANISHING))
        if q.support.touched is not None:  # A zero in the sample alone may be a rare indicator.
            is_dead |= ~q.support.touched.reshape(-1, layout.width).any(axis=0)
        if len(dead := np.flatnonzero(is_dead)):
            yield (
                f"Features {dead[:10].tolist()}{' and more' * (len(dead) > 10)} are zero on every "
                "sample, or nearly: they are dead. Remove them, or move them to where the data "
                "is."
            )
        if self._condition > _ILL_CONDITIONED:
            yield (
                f"The features are nearly dependent (condition about {self._condition:.0e} after "
                "scaling), so values away from the data may be wild. Use fewer, or add a small "
                "ridge."
            )

    def _values(self) -> Iterator[str]:
        if self._gamma == 1:
            return
        # As if any reward could recur, since a coarse basis may overshoot and still choose well.
        going, ending, _ = self._tally
        low, _, high = self._tally._replace(going=going.joined(ending)).returns(self._gamma)
        values = self._policy.q(self._seen)
        values = values[np.arange(len(values)), self._policy.schema.action_indices(self._taken)]
        slack = 0.5 * max(high - low, abs(low), abs(high))
        if (share := np.mean((values < low - slack) | (values > high + slack))) > 0.05:
            yield (
                f"{share:.0%} of the Q-values lie far outside [{low:.3g}, {high:.3g}], which is "
                "all that the rewards allow. Add a ridge, use other features, or try FQI with "
                "trees."
            )

    def _guesses(self) -> Iterator[str]:
        from scipy.spatial import KDTree

        neighbours = max(_NEIGHBOURS, 5 * self._policy.schema.joint_count)
        if len(self._seen) <= 2 * neighbours:
            return
        points = Standardiser.of(self._seen).apply(self._seen)
        near = KDTree(points).query(points, neighbours)[1]
        chosen = self._policy.choose(self._seen, self._masks, None)
        if (share := np.mean((self._taken[near] != chosen[:, None]).all(axis=1))) > 0.1:
            yield (
                f"In {share:.0%} of the data's states the policy takes an action that was never "
                "tried nearby, so its value there is a guess. Let the logger try other actions now "
                "and then, and fit on both logs."
            )
