"""Approximate λ-policy iteration (Bertsekas and Ioffe; thesis §9.4).

Each iteration plays the greedy policy, and fits the values by least squares to its λ-returns:
the old value, plus the temporal differences from there on, faded by γλ a step.
"""

from dataclasses import KW_ONLY

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix
from lspi._utils.checks import check_int, check_number
from lspi.agents.base import estimator
from lspi.agents.simulation.episodic import EpisodicAgent, ages
from lspi.data.dataset import Dataset
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import Greedy
from lspi.solvers.linear import DenseSolver, require_dense_fit
from lspi.solvers.products import best_columns
from lspi.solvers.running import dense
from lspi.solvers.sweeps import sums_to_go
from lspi.storage.registry import saved_type
from lspi.values.q_functions import CHUNK_STATES
from lspi.values.support import top_actions


def _best_values(
    policy: LinearQPolicy, observations: Array, masks: BoolArray | None
) -> tuple[Matrix, Array]:
    """The features, and a row of the greedy action and its value for each observation."""
    layout, support = policy.q.layout, policy.q.support
    values = layout.values(features := layout.features(observations), policy.q.weights)
    best = best_columns(values, top_actions(support.ranks(layout, features), masks))
    return features, np.column_stack([best, values[np.arange(len(best)), best]])


@saved_type
@estimator
class LambdaPI(EpisodicAgent):
    """λ-policy iteration. It keeps its best iteration.

    Parameters
    ----------
    lam
        From value iteration at 0 to policy iteration at 1.
    reward_feature
        If the features describe the state that each action leads to, the number of the one that is
        the action's reward. Its weight stays 1, and the rest value that state.
    epsilon
        The share of random moves. By default 0.1, or 0 with a `reward_feature`.
    """

    _selector = Greedy

    _: KW_ONLY
    lam: float = 0.5
    max_iterations: int = 30
    reward_feature: int | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)
        check_number("epsilon", self.epsilon or 0, 0, 1)
        if self.reward_feature is not None:
            self.reward_feature = check_int("reward_feature", self.reward_feature, 0)

    def _epsilon(self) -> float:
        usual = 0.1 if self.reward_feature is None else 0.0
        return usual if self.epsilon is None else self.epsilon

    def _improved(
        self, policy: LinearQPolicy, data: Dataset, gamma: float, number: int
    ) -> FloatArray:
        layout, parts, found = policy.q.layout, [], []
        require_dense_fit(layout.size)
        for _, part in data.parts(CHUNK_STATES):
            features, best = _best_values(policy, part.observations, part.action_masks)
            parts.append(layout.expanded(features, layout.choice_of(part.actions)))
            found.append(best)
        taken = (sparse.vstack if sparse.issparse(parts[0]) else np.vstack)(parts)
        greedy, values = np.vstack(found).T
        followed, ahead = np.append(ages(data)[1:] > 0, False), np.roll(values, -1)
        ends = data[~followed]
        ahead[~followed] = _best_values(policy, ends.next_observations, ends.next_action_masks)[1][
            :, 1
        ]
        errors = data.rewards + data.discounts(gamma) * ahead - taken @ policy.q.weights
        # What follows a random move says nothing of the greedy policy.
        on_policy = followed & np.roll(greedy == layout.choice_of(data.actions), -1)
        target = taken.T @ sums_to_go(errors, gamma * self.lam * on_policy)
        gram, weights = dense(taken.T @ taken), policy.q.weights.copy()
        if (fixed := self.reward_feature) is not None:
            if fixed >= layout.size or not np.allclose(
                dense(taken[:, [fixed]])[:, 0], data.rewards
            ):
                raise ValueError(f"reward_feature: feature {fixed} is not the action's reward")
            target -= (1 - weights[fixed]) * gram[fixed]
            weights[fixed], gram[fixed], gram[:, fixed] = 1.0, 0.0, 0.0
        return weights + DenseSolver(gram[None]).regress(target)
