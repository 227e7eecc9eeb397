"""How a fit went."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lspi.arrays import FloatArray

Status = Literal["converged", "cycle", "max_iterations", "diverged"]


class ConvergenceWarning(UserWarning):
    """A fit stopped without settling."""


@dataclass(eq=False)
class Iteration:
    number: int
    """Counted from 1."""
    change: float
    """‖Q − the Q before‖ over the data, relative to the larger of the two."""
    weights: FloatArray = field(repr=False)


@dataclass(eq=False)
class Round:
    """An iteration of an agent that learns from rollouts."""

    number: int
    simulator_steps: int
    """Spent on rollouts so far."""
    success_rate: float
    score: float
    """The mean discounted return of the validation episodes."""
    positive: int = 0
    negative: int = 0
    """How many examples of each kind there were."""


@dataclass(eq=False)
class Report:
    status: Status
    reason: str
    chosen: int
    """The number of the iteration that the agent holds."""
    history: list[Any] = field(repr=False)
    iterations: int

    def __str__(self) -> str:
        return f"{self.status} after {self.iterations} iterations: {self.reason}"
