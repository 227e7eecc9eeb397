"""The loop of the agents that do not improve steadily, and so keep their best iteration."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.learning.report import Report, Round, Status

P = TypeVar("P")


class Attempt(NamedTuple, Generic[P]):
    policy: P
    record: Round
    ending: tuple[Status, str] | None = None
    """The status and the reason, if no other attempt should follow."""


def by_validation(attempt: Attempt[Any]) -> tuple[float, float]:
    return attempt.record.success_rate, attempt.record.score


def keep_best(
    attempts: Iterator[Attempt[P]],
    max_iterations: int,
    callback: Callable[[Round, P], object],
    progress: bool,
    merit: Callable[[Attempt[P]], tuple[float, float]] | None = by_validation,
    at_the_cap: str = "it always runs them all",
) -> tuple[P, Report]:
    """The latest of the attempts with the greatest `merit`, or with none simply the last."""
    made: list[Attempt[P]] = []
    with serial_blas, progress_bar(progress, "fit", "iterations", max_iterations) as advance:
        for attempt in islice(attempts, max_iterations):
            made.append(attempt)
            advance(1)
            callback(attempt.record, attempt.policy)
            if attempt.ending:
                break
        best = made[-1] if merit is None else max(reversed(made), key=merit)
    status, reason = made[-1].ending or ("max_iterations", at_the_cap)
    reason += f"; iteration {best.record.number} did best" * (merit is not None)
    history = [attempt.record for attempt in made]
    return best.policy, Report(status, reason, best.record.number, history, len(history))
