"""What the two LSPIs with a factored basis share."""

from abc import abstractmethod
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi._utils.threads import users_code
from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.linear.teams import FactoredAgent
from lspi.data.spaces import members
from lspi.policies.base import Uniform, as_policy


class FactoredLSPI(FactoredAgent, LeastSquaresAgent):
    def _following(self, policy: Any, layout: Any, task: Task) -> Chooser:
        if isinstance(policy, FactoredLSPI) and self._same_cells(policy._layout, layout):
            return lambda shard: policy._choice(shard.data)  # Its exact mix, not a draw from it.
        actor, seed = as_policy(policy, task.observation_space, task.action_space), self.seed or 0

        def choose(shard: Any) -> FloatArray:
            data, masks = shard.data, shard.next_masks
            if isinstance(actor, Uniform):
                return shard.layout.uniform(len(data), masks)
            going, joint = np.flatnonzero(~data.terminated), data.actions.copy()
            if len(going):
                seen, legal = data.next_observations[going], None if masks is None else masks[going]
                with users_code:
                    chosen = actor.choose(seen, legal, np.random.default_rng(seed))
                joint[going] = members("the policy's actions", chosen, task.action_space)
            return shard.layout.action_indices(joint)

        return choose

    @staticmethod
    def _same_cells(first: Any, second: Any) -> bool:
        return (first.scopes, first.sizes) == (second.scopes, second.sizes)

    def _choice(self, data: Any) -> FloatArray:
        features = self._layout.features(data.next_observations)
        return self._chances(self._layout, features, self.weights_, data.next_action_masks)

    @abstractmethod
    def _chances(self, layout: Any, features: Any, weights: FloatArray, masks: Any) -> FloatArray:
        """The chance of each table cell under the policy that is greedy for `weights`."""
