"""Gradient ascent on a softmax policy (thesis §7.2, §7.3).

With π(a | s) ∝ exp φ(s, a)ᵀw, the gradient of the discounted return is the mean over episodes of
Σ γᵗ (Gₜ − bₜ)(φ(sₜ, aₜ) − Σₐ π(a | sₜ) φ(sₜ, a)), where Gₜ is the return from step t on.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.special import softmax

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix, floats
from lspi._utils.checks import check_number
from lspi.agents.episodic import CHUNK_ROWS, EpisodicAgent, ages
from lspi.agents.incremental.schedule import scheduled
from lspi.data.dataset import Dataset
from lspi.policies.base import draw
from lspi.solvers.sweeps import sums_to_go
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class PolicyGradient(EpisodicAgent):
    """REINFORCE with a baseline. Each iteration plays `episodes` episodes of `env`.

    A step's length is the root mean square change in the log-probabilities of the actions taken, so
    the units of features and rewards do not matter. It falls from `learning_rate` to
    `final_learning_rate`. `max_episode_steps` defaults to where γᵗ passes 0.001.
    """

    _: KW_ONLY
    learning_rate: float = 0.3
    final_learning_rate: float = 0.03

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("learning_rate", self.learning_rate, 1e-300)
        check_number("final_learning_rate", self.final_learning_rate, 1e-300)

    def _chances(self, features: Matrix, masks: BoolArray | None) -> FloatArray:
        scores = floats("features", self._layout.values(features, self.weights_))
        allowed = self._layout.allowed(features, masks)
        return softmax(scores if allowed is None else np.where(allowed, scores, -np.inf), axis=1)

    def strategy(self, observations: Any, *, action_masks: Any = None) -> FloatArray:
        """The probability of each action, for one observation or a batch."""
        batch, single = self.task_.observations(observations)
        masks = self.task_.masks(action_masks, len(batch))
        return self._chances(self._layout.features(batch), masks)[0 if single else slice(None)]

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        return self.strategy(observations, action_masks=masks)

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        chances = self._chances(self._layout.features(observations), masks)
        return draw(chances, rng or self._own_rng) + self.task_.first_actions[0]

    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any:
        if not deterministic:
            return super()._predict(observation, masks, deterministic)
        likeliest = self.strategy(observation, action_masks=masks).argmax(axis=-1)
        return self.task_.named(likeliest + self.task_.first_actions[0])

    def play(self, *arguments: Any, **options: Any) -> None:
        """The compiled loops are greedy."""

    def _terms(self, data: Dataset) -> tuple[Matrix, FloatArray]:
        """Each row's ∇ log π, and its factor in the gradient."""
        layout, age, slopes = self._layout, ages(data), []
        for _, part in data.parts(CHUNK_ROWS):
            features = layout.features(part.observations)
            surprise = -self._chances(features, part.action_masks)
            surprise[np.arange(len(part)), layout.action_indices(part.actions)] += 1
            slopes.append(sparse.csr_array(layout.expanded(features, surprise)))
        returns = sums_to_go(data.rewards, self.gamma_ * np.append(age[1:] > 0, False))
        # From the other episodes alone, so that it adds no bias.
        others = np.maximum(np.bincount(age)[age] - 1, 1)
        baselines = (np.bincount(age, returns)[age] - returns) / others
        return sparse.vstack(slopes), self.gamma_**age * (returns - baselines) / data.n_episodes

    def gradient(self, dataset: Dataset) -> FloatArray:
        """The estimate from whole episodes of this policy, as `lspi.collect` gives them."""
        slopes, factors = self._terms(dataset)
        return slopes.T @ factors

    def _improved(self, data: Dataset, number: int) -> FloatArray:
        slopes, factors = self._terms(data)
        spreads = slopes.power(2).sum(axis=0)
        direction = slopes.T @ factors / np.where(spreads > 0, spreads, np.inf)
        direction /= abs(direction).max() or 1.0
        # Each weight's own scale is in `spreads`; this sets the length of the whole step.
        length = np.sqrt(np.mean((slopes @ direction) ** 2)) or np.inf
        rate = scheduled(
            self.learning_rate, self.final_learning_rate, number - 1, self.max_iterations
        )
        return self.weights_ + rate * direction / length
