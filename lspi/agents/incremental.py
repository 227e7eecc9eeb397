"""What the agents that learn one sample at a time share. They differ in their update rule."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Self

import numpy as np

from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.threads import serial_blas
from lspi.agents.base import estimator
from lspi.agents.linear import LinearAgent
from lspi.data.dataset import Dataset
from lspi.learning.incremental import Sweeps, UpdateRule
from lspi.learning.kinds import schema_for
from lspi.learning.report import Iteration
from lspi.offline.diagnosis import Diagnosis
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import Greedy
from lspi.solvers.sweeps import greedy_sweep
from lspi.values.region import region_for


@estimator
class IncrementalAgent(LinearAgent):
    """Settings that they all have.

    Parameters
    ----------
    passes
        Over the data. More than one is experience replay.
    learning_rate
        The first rate. By default half of the largest step that overshoots no sample.
    final_learning_rate
        The rate falls to this on the thesis's schedule. By default a fiftieth of the first.
    scaling
        "range" learns as if each feature were divided by its largest size in the data. "balanced"
        also slows those that are busier than average to that pace. "none" does neither.
    shuffle
        Take the samples in a new random order on each pass.
    """

    _: KW_ONLY
    passes: int = 100
    learning_rate: float | None = None
    final_learning_rate: float | None = None
    scaling: str = "balanced"
    shuffle: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.passes = check_int("passes", self.passes)
        check_choice("scaling", self.scaling, ["balanced", "range", "none"])
        for name in ("learning_rate", "final_learning_rate"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1e-300)

    def _prepared(self, dataset: Dataset) -> Dataset:
        return dataset

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        return UpdateRule(greedy_sweep)

    def fit(
        self,
        dataset: Dataset,
        *,
        callback: Callable[[Iteration, Self], object] | None = None,
        progress: bool = False,
    ) -> Self:
        """Pass over the data, moving the weights a step for each sample.

        Parameters
        ----------
        dataset
            The transitions.
        callback
            Called after each pass, with its record and a copy that acts by its weights.
        progress
            Show a progress bar.
        """
        self.__post_init__()
        schema = schema_for(self, data := self._prepared(dataset), self._selector)
        gamma, rates = schema.discount(self.gamma), (self.learning_rate, self.final_learning_rate)
        data = data.weighted_rows
        with serial_blas:
            policy = self._first_policy(self._basis(data), data, schema)
            sweeps = Sweeps(policy, data, gamma, self._rule(policy, data, gamma), self.scaling)
            origin = sweeps.tally.origin(gamma) if self.features is None else 0.0
            with self._observer(policy, gamma, callback, progress) as observe:
                rng = np.random.default_rng(self.seed)
                report = sweeps.run(origin, self.passes, rates, self.shuffle, rng, observe)
        policy = policy.with_weights(report.weights) if report.history else policy
        self.policy_, self.gamma_, self.report_ = policy, gamma, report
        self.region_ = region_for(policy.q, data)
        if self._selector is Greedy:
            report.findings = Diagnosis(policy, data, sweeps.tally, gamma)
        report.warn_if_unsettled(capped_is_usual=True)
        return self
