"""The agents that learn a linear Q-function from a dataset."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import KW_ONLY
from typing import ClassVar, Self

from lspi._utils.checks import check_int, check_number
from lspi._utils.progress import progress_bar
from lspi.agents import methods
from lspi.agents.base import Agent, estimator
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.automatic import default_basis
from lspi.features.basis import Basis
from lspi.features.custom import Features, as_basis
from lspi.features.factored import Factor, Factored
from lspi.learning.report import Iteration, Observer
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.selectors import Greedy, Selector
from lspi.values.factored import UNFACTORED_ACTIONS


@estimator
class LinearAgent(Agent):
    """Settings that they all have.

    Parameters
    ----------
    features
        A basis, a scikit-learn transformer or a function of a batch; for a team, a list of
        `Factor`. None chooses from the data.
    gamma
        The discount factor, in [0, 1]. None takes the dataset's.
    seed
        For whatever is drawn, in fitting and in acting.
    """

    _selector: ClassVar[type[Selector]] = Greedy

    features: Features | None = None
    _: KW_ONLY
    gamma: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            as_basis(self.features)
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, 1)
        if self.seed is not None:
            self.seed = check_int("seed", self.seed, 0)

    def _basis(self, data: Dataset) -> Basis:
        if self.features is None:
            return default_basis(data, self.seed or 0)
        return as_basis(self.features, self.seed)

    def _first_policy(self, basis: Basis, data: Dataset, schema: Schema) -> LinearQPolicy:
        """With zero weights, on the basis as fitted to the data."""
        if self._selector.is_factored and not isinstance(basis, Factored):
            if schema.joint_count > UNFACTORED_ACTIONS:
                raise ValueError(
                    f"{len(schema.action_counts)} agents have too many joint actions to give each "
                    "its own weights: pass features as a list of lspi.features.Factor"
                )
            basis = Factored([Factor(schema.roles.agents, basis)])
        fitted = basis.fit(data)
        return linear_policy(fitted, schema, data.observations, None, self._selector, self.seed)

    @contextmanager
    def _observer(
        self,
        policy: LinearQPolicy,
        gamma: float,
        callback: Callable[..., object] | None,
        progress: bool,
    ) -> Iterator[Observer]:
        with progress_bar(progress, "fit", "iterations") as advance:

            def observe(iteration: Iteration) -> None:
                advance(1)
                if callback is not None:
                    callback(
                        iteration, self._holding(policy.with_weights(iteration.weights), gamma)
                    )

            yield observe

    q_values = methods.q_values

    def at_iteration(self, number: int) -> Self:
        """A copy that acts by the weights of an earlier iteration.

        Parameters
        ----------
        number
            The iteration, counted from 1.
        """
        if (number := check_int("number", number)) > self.report_.iterations:
            raise ValueError(f"there were only {self.report_.iterations} iterations")
        earlier = copy(self)
        earlier.weights_ = self.report_.history[number - 1].weights
        return earlier
