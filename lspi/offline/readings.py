"""What an estimator reports about one policy."""

from typing import NamedTuple


class Outside(NamedTuple):
    """The part of a policy's path for which the log has no evidence."""

    share: float = 0.0
    """The discounted probability of getting there."""
    down: float = 0.0
    """How far the value falls if it earns the least that the rewards allow from there on."""
    up: float = 0.0
    """How far the value rises if it earns the most."""
    action: int | None = None
    """The action by which it most often leaves, counted from 0, unless it drifts out. For
    continuous actions it is a number from `BoxBehaviour.departures`."""
    column: int | None = None
    """The column in which it drifts furthest, if it does."""
    place: float = 0.0
    """That column's typical value where it leaves."""


class Reading(NamedTuple):
    """Errors are standard errors. They cover chance in the log, and not the estimator's bias."""

    value: float
    error: float
    logged: float
    """The same estimator's value for the logger."""
    logged_error: float
    gain_error: float
    """Of `value` less `logged`, which share much of their chance."""
    outside: Outside = Outside()
    late: float = 0.0
    """The part of `value` that a time limit too long to show in the log would cut off."""
    doubt: float = 0.0
    """How far its own assumptions may have moved `value`, either way."""
    hope: float = 0.0
    """How far outcomes too rare to have shown may raise `value`."""


Answers = dict[str, Reading | str]
"""By name, each estimator's reading or why it has none."""
