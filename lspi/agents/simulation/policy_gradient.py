"""Gradient ascent on a softmax policy (thesis §7.2, §7.3).

With π(a | s) ∝ exp φ(s, a)ᵀw, the gradient of the discounted return is the mean over episodes of
Σ γᵗ (Gₜ − bₜ)(φ(sₜ, aₜ) − Σₐ π(a | sₜ) φ(sₜ, a)), where Gₜ is the return from step t on.
"""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix
from lspi._utils.checks import check_number
from lspi._utils.docstrings import documented_like
from lspi.agents.base import Agent, estimator
from lspi.agents.simulation.episodic import EpisodicAgent, ages
from lspi.data.dataset import Dataset
from lspi.learning.incremental import scheduled
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import Softmax
from lspi.solvers.sweeps import sums_to_go
from lspi.storage.registry import saved_type
from lspi.values.q_functions import CHUNK_STATES


def _terms(policy: LinearQPolicy, data: Dataset, gamma: float) -> tuple[Matrix, FloatArray]:
    """Each row's ∇ log π, and its factor in the gradient."""
    layout, age, slopes = policy.q.layout, ages(data), []
    for _, part in data.parts(CHUNK_STATES):
        features = layout.features(part.observations)
        scores, ranks = (
            layout.checked_values(features, policy.q.weights),
            policy.q.support.ranks(layout, features),
        )
        surprise = -policy.selector.probabilities(scores, ranks, part.action_masks, "max")
        surprise[np.arange(len(part)), layout.choice_of(part.actions)] += 1
        slopes.append(sparse.csr_array(layout.expanded(features, surprise)))
    returns = sums_to_go(data.rewards, gamma * np.append(age[1:] > 0, False))
    # From the other episodes alone, so that it adds no bias.
    others = np.maximum(np.bincount(age)[age] - 1, 1)
    baselines = (np.bincount(age, returns)[age] - returns) / others
    return sparse.vstack(slopes), gamma**age * (returns - baselines) / data.n_episodes


@saved_type
@estimator
class PolicyGradient(EpisodicAgent):
    """REINFORCE on a softmax policy, with the other episodes' mean return as the baseline.

    Parameters
    ----------
    learning_rate
        The first step's length, as the root mean square change in the log-probabilities of the
        actions taken. The units of features and rewards therefore do not matter.
    final_learning_rate
        The last step's length.
    """

    _selector = Softmax

    _: KW_ONLY
    learning_rate: float = 0.3
    final_learning_rate: float = 0.03

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("learning_rate", self.learning_rate, 1e-300)
        check_number("final_learning_rate", self.final_learning_rate, 1e-300)

    @documented_like(Agent.probabilities)
    def strategy(self, observations: Any, *, action_masks: ArrayLike | None = None) -> FloatArray:
        """The same as `probabilities`, under the name that game agents use."""
        return self.probabilities(observations, action_masks)

    def gradient(self, dataset: Dataset) -> FloatArray:
        """The estimate of the discounted return's gradient at the fitted weights.

        Parameters
        ----------
        dataset
            Whole episodes of this policy, as `lspi.collect` gives them.
        """
        slopes, factors = _terms(self._linear, dataset, self.gamma_)
        return slopes.T @ factors

    def _improved(
        self, policy: LinearQPolicy, data: Dataset, gamma: float, number: int
    ) -> FloatArray:
        slopes, factors = _terms(policy, data, gamma)
        spreads = slopes.power(2).sum(axis=0)
        direction = slopes.T @ factors / np.where(spreads > 0, spreads, np.inf)
        direction /= abs(direction).max() or 1.0
        # Each weight's own scale is in `spreads`; this sets the length of the whole step.
        length = np.sqrt(np.mean((slopes @ direction) ** 2)) or np.inf
        rate = scheduled(
            self.learning_rate, self.final_learning_rate, number - 1, self.max_iterations
        )
        return policy.q.weights + rate * direction / length
