"""How a fit went."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.storage.registry import saved_type

Status = Literal["converged", "cycle", "max_iterations", "diverged"]


class ConvergenceWarning(UserWarning):
    """A fit stopped without settling."""


@saved_type
@dataclass(eq=False)
class Iteration:
    """One step of a fit.

    Parameters
    ----------
    number
        Counted from 1.
    change
        ‖Q − the Q before‖ over the data, relative to the larger of the two.
    weights
        Those that the step found.
    """

    number: int
    change: float
    weights: FloatArray = field(repr=False)


@saved_type
@dataclass(eq=False)
class Round:
    """An iteration of an agent that learns from rollouts.

    Parameters
    ----------
    number
        Counted from 1.
    simulator_steps
        Spent on rollouts so far.
    success_rate
        Of the validation episodes, or 0 where the env does not define success.
    score
        Their mean discounted return.
    positive, negative
        How many examples of each kind there were.
    """

    number: int
    simulator_steps: int
    success_rate: float
    score: float
    positive: int = 0
    negative: int = 0


@saved_type
@dataclass(eq=False)
class Report:
    """How a fit ended, and why. Printing it adds the diagnosis.

    Parameters
    ----------
    status
        "converged", "cycle", "max_iterations" or "diverged".
    reason
        The same in words.
    chosen
        The number of the iteration that the agent holds.
    history
        An `Iteration` or a `Round` for each iteration.
    iterations
        How many were run.
    findings
        The diagnosis, or a function that gives it.
    """

    status: Status
    reason: str
    chosen: int
    history: list[Any] = field(repr=False)
    iterations: int

    findings: list[str] | Callable[[], list[str]] = field(default_factory=list, repr=False)

    @property
    def diagnosis(self) -> list[str]:
        """What may be wrong, each with the next step to take."""
        if callable(self.findings):
            self.findings = self.findings()
        return self.findings

    @property
    def weights(self) -> FloatArray:
        """Those of the chosen iteration."""
        return self.history[self.chosen - 1].weights

    def to_saved(self) -> dict[str, Any]:
        return vars(self) | {"findings": self.diagnosis}

    def warn_if_unsettled(self, capped_is_usual: bool = False) -> None:
        if self.status == "diverged" or (self.status == "max_iterations" and not capped_is_usual):
            # The diagnosis can cost more than a small fit, so it waits until it is asked for.
            advice = f"{self._outcome()}. Print report_ for a diagnosis"
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)

    def _outcome(self) -> str:
        return f"{self.status} after {self.iterations} iterations: {self.reason}"

    def __str__(self) -> str:
        return "\n- ".join([self._outcome(), *self.diagnosis])


Observer: TypeAlias = Callable[[Iteration], object]


def unobserved(iteration: Iteration) -> None:
    """The observer that does nothing."""


def solved(weights: FloatArray, finite: bool, reason: str = "the system was solved") -> Report:
    """The report of a fit that is one linear solve."""
    history = [Iteration(1, 1.0, weights)]
    if finite and np.isfinite(weights).all():
        return Report("converged", reason, 1, history, 1)
    reason = "the values are unbounded, as when no episode ends and gamma is 1: lower gamma"
    return Report("diverged", reason, 1, history, 1)
