"""A policy given by its weights."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.docstrings import documented_like
from lspi.agents.base import Agent, estimator
from lspi.agents.simulation.base import required_env
from lspi.envs.inspection import EnvLike
from lspi.episodes.rollouts import simulator_for
from lspi.features.custom import Features, as_basis
from lspi.learning.simulation import schema_of_env
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.storage.registry import saved_type


def policy_on(env: EnvLike, features: Features, weights: ArrayLike | None) -> LinearQPolicy:
    simulator, env = simulator_for(env)
    example = simulator.observe(simulator.start(1, np.random.default_rng(0)))
    return linear_policy(
        as_basis(features), schema_of_env(simulator, env, example), example, weights
    )


@saved_type
@estimator
class LinearPolicy(Agent):
    """Takes the legal action whose features have the largest product with `weights`.

    Parameters
    ----------
    env
        An id, an env or a `Simulator`, which gives the spaces.
    features
        A fitted basis, or a function of a batch.
    weights
        By default zeros.
    """

    env: EnvLike
    features: Features
    weights: ArrayLike | None = None

    def __post_init__(self) -> None:
        self.policy_ = policy_on(required_env(self.env), self.features, self.weights)
        self.gamma_ = self.policy_.schema.metadata.get("gamma") or 1.0

    @documented_like(Agent.set_params)
    def set_params(self, **params: Any) -> Self:
        """Change settings. There is nothing to fit, so they hold at once."""
        super().set_params(**params).__post_init__()
        return self
