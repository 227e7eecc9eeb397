"""LSTDQ one sample at a time (thesis Fig. 6.4)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray
from lspi._utils.docstrings import documented_like
from lspi.agents.base import Agent, NotFittedError
from lspi.agents.lspi import LSPI
from lspi.data.dataset import Dataset
from lspi.features.custom import Features, as_basis
from lspi.learning.kinds import schema_for
from lspi.lstd.recursive import RunningFit
from lspi.policies.adapters import PolicyLike, as_policy, next_probabilities
from lspi.policies.q_policy import linear_policy
from lspi.solvers.running import CHUNK_ROWS


@documented_like(LSPI.evaluate_policy, LSPI)
class RecursiveLSTDQ:
    """A fixed policy's weights, kept current at O(k²) a sample and equal to `lstdq`'s.

    Parameters
    ----------
    features
        A basis or a function. No batch stands for the whole, so it must need no fitting.
    """

    def __init__(
        self, features: Features, policy: PolicyLike | ArrayLike, *, gamma: float | None = None
    ) -> None:
        self.features, self.policy, self.gamma = features, policy, gamma
        self._rng = np.random.default_rng(0)
        self._sums: RunningFit | None = None

    get_params, set_params = Agent.get_params, Agent.set_params

    def update(self, dataset: Dataset) -> Self:
        """Take in more samples.

        Parameters
        ----------
        dataset
            One or more transitions, with the same `action_space` as every other batch.
        """
        if self._sums is None:
            schema, given = schema_for(self, dataset), self.policy
            is_weights = isinstance(given, np.ndarray | list | tuple)
            linear = linear_policy(
                as_basis(self.features),
                schema,
                dataset.observations,
                given if is_weights else None,  # type: ignore[arg-type]
            )
            self._actor = linear if is_weights else as_policy(given, schema)  # type: ignore[arg-type]
            self._sums = RunningFit(linear.q.layout, schema.discount(self.gamma))
        layout = self._sums.layout
        if dataset.action_space != (first := layout.schema.action_space):
            raise ValueError(
                f"action_space was {first} and is now {dataset.action_space}: give every batch "
                "the same one"
            )
        for _, part in dataset.parts(CHUNK_ROWS):
            before, after = map(layout.features, (part.observations, part.next_observations))
            self._sums.add(
                part,
                layout.expanded_few(before, layout.choice_of(part.actions)),
                layout.expanded_few(after, next_probabilities(self._actor, part, self._rng)),
                layout.stranded(after),
            )
        return self

    @property
    def weights_(self) -> FloatArray:
        """Those of the policy's Q-function on the samples so far."""
        if self._sums is None:
            raise NotFittedError("RecursiveLSTDQ has seen no samples: call update(dataset)")
        (weights, finite), _ = self._sums.solution(keep_inverse=True)
        if not finite:
            raise ValueError("this policy's values are unbounded on the data so far")
        return weights
