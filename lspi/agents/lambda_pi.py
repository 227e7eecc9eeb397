"""Approximate λ-policy iteration (Bertsekas and Ioffe; thesis §9.4).

Each iteration plays the greedy policy, and fits the values by least squares to its λ-returns:
the old value, plus the temporal differences from there on, faded by γλ a step.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix
from lspi._utils.checks import check_int, check_number
from lspi.agents.episodic import CHUNK_ROWS, EpisodicAgent, ages
from lspi.data.dataset import Dataset
from lspi.solvers.linear import DenseSolver, require_dense_fit
from lspi.solvers.products import best_columns
from lspi.solvers.running import dense
from lspi.solvers.sweeps import sums_to_go
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class LambdaPI(EpisodicAgent):
    """`lam` runs from value iteration at 0 to policy iteration at 1. It keeps its best iteration.

    If the features describe the state that each action leads to, `reward_feature` is the number of
    the one that is the action's reward. Its weight stays 1, and the rest value that state. Other
    features need `epsilon`, the share of random moves, which is then 0.1 by default.
    """

    _keeps_best = True

    _: KW_ONLY
    lam: float = 0.5
    max_iterations: int = 30
    reward_feature: int | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)
        check_number("epsilon", self.epsilon or 0, 0, 1)
        check_int("reward_feature", self.reward_feature or 0, 0)

    def _play_options(self) -> dict[str, Any]:
        usual = 0.1 if self.reward_feature is None else 0.0
        return super()._play_options() | {
            "epsilon": usual if self.epsilon is None else self.epsilon
        }

    def _best_values(self, observations: Array, masks: BoolArray | None) -> tuple[Matrix, Array]:
        features = self._layout.features(observations)
        values = self._layout.values(features, self.weights_)
        best = best_columns(values, self._layout.allowed(features, masks))
        return features, np.column_stack([best, values[np.arange(len(best)), best]])

    def _improved(self, data: Dataset, number: int) -> FloatArray:
        layout, parts, found = self._layout, [], []
        require_dense_fit(layout.size)
        for _, part in data.parts(CHUNK_ROWS):
            features, best = self._best_values(part.observations, part.action_masks)
            parts.append(layout.expanded(features, layout.action_indices(part.actions)))
            found.append(best)
        taken = (sparse.vstack if sparse.issparse(parts[0]) else np.vstack)(parts)
        greedy, values = np.vstack(found).T
        followed, ahead = np.append(ages(data)[1:] > 0, False), np.roll(values, -1)
        ends = data[~followed]
        ahead[~followed] = self._best_values(ends.next_observations, ends.next_action_masks)[1][
            :, 1
        ]
        errors = data.rewards + data.discounts(self.gamma_) * ahead - taken @ self.weights_
        # What follows a random move says nothing of the greedy policy.
        on_policy = followed & np.roll(greedy == layout.action_indices(data.actions), -1)
        target = taken.T @ sums_to_go(errors, self.gamma_ * self.lam * on_policy)
        gram, weights = dense(taken.T @ taken), self.weights_.copy()
        if (fixed := self.reward_feature) is not None:
            if fixed >= layout.size or not np.allclose(
                dense(taken[:, [fixed]])[:, 0], data.rewards
            ):
                raise ValueError(f"reward_feature: feature {fixed} is not the action's reward")
            target -= (1 - weights[fixed]) * gram[fixed]
            weights[fixed], gram[fixed], gram[:, fixed] = 1.0, 0.0, 0.0
        return weights + DenseSolver(gram[None]).regress(target)
