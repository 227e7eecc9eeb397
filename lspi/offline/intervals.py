"""From the estimators' readings to one interval for the value, and one for the gain."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from lspi._utils.intervals import Estimate
from lspi.offline.log import Log
from lspi.offline.readings import Outside, Reading

_Z = float(ndtri(0.975))
_UNSEEN_EPISODES = 2.0
"""A log of n episodes misses an outcome of probability 2/n about one time in seven."""


class Baseline(NamedTuple):
    """The log's own return."""

    mean: float
    error: float
    margin: float
    """Half of Student's interval."""
    unseen: float
    """How far a bad outcome, too rare to be in the log, could lower it."""
    spread: float
    """Of one episode's return."""

    @classmethod
    def of(cls, log: Log) -> "Baseline | None":
        if (returns := log.returns) is None:
            return None
        shares, ending = log.start_weights, log.tally.ending
        mean, error = float(shares @ returns), log.start_variance(returns) ** 0.5
        count = max(1 / (shares @ shares), log.weights[log.starts].sum())
        worst = log.allowed()[0] if log.has_one_reward else min(returns.min(), ending.low)
        margin = float(stdtrit(max(count - 1, 1), 0.975)) * error
        spread = float(np.sqrt(shares @ (returns - mean) ** 2))
        return cls(mean, error, margin, float(_UNSEEN_EPISODES * (mean - worst) / count), spread)

    def missed_by(self, readings: dict[str, Reading], possible: float) -> dict[str, float]:
        """The estimators that clearly fail to recover it, with their errors.

        If all episodes earn the same, a thousandth of the `possible` range is allowed for rounding.
        """
        tolerance = (1.5 * self.margin or 1e-3 * possible) + self.unseen
        errors = {name: each.logged - self.mean for name, each in readings.items()}
        return {name: error for name, error in errors.items() if abs(error) > tolerance}


class Intervals(NamedTuple):
    value: Estimate
    logged: Estimate
    gain: Estimate
    chance: float
    """The part of the gain's margin that more of the same data would shrink."""
    misses: dict[str, float]
    """By how much each estimator that clearly fails to recover the log's return misses it."""
    dissent: dict[str, float]
    """The gain according to each estimator that widens the interval."""


def _beyond_chance(gap: float, error: float) -> float:
    """What is left of a gap after James and Stein's shrinkage."""
    return gap - error**2 / gap if abs(gap) > error else 0.0


def _within(mean: float, low: float, high: float, least: float, most: float) -> Estimate:
    """Rounded to 12 digits, so that a bound such as −1/(1 − 0.95) is −20."""
    ends = np.clip([mean, min(low, mean), max(high, mean)], least, most)
    return Estimate(*(float(f"{end:.12g}") + 0.0 for end in ends))


def alone(log: Log, reading: Reading) -> Estimate:
    """The value's interval, for an estimator that nothing checks."""
    value, margin, outside = reading.value, _Z * reading.error, reading.outside
    return _within(
        value, value - margin - outside.down, value + margin + outside.up, *log.allowed()
    )


def combined(
    log: Log, lead: str, readings: dict[str, Reading], outside: Outside, is_tabular: bool
) -> Intervals:
    """The `lead` estimator's intervals, widened for all that casts doubt on them."""
    own, known, (least, most) = readings[lead], Baseline.of(log), log.allowed()
    base = known or Baseline(own.logged, own.logged_error, _Z * own.logged_error, 0.0, 0.0)
    gain, miss = own.value - own.logged, own.logged - base.mean
    misses = known.missed_by(readings, most - least) if known else {}
    # A policy much like the logger shares the estimator's error on it, and a distant one need not.
    # A table's is mostly the chance in the log's own return, so it carries less far.
    near = base.error if is_tabular else base.spread
    likeness = np.exp(-abs(gain) / near) if near else float(not gain)
    mean = own.value - likeness * miss
    bias = abs(_beyond_chance(miss, base.error + base.unseen)) + own.doubt
    # A model that found no signal is sure that there is none, which the log cannot vouch for.
    others = [each.gain_error for name, each in readings.items() if name != lead]
    gain_error = max(own.gain_error, min(base.error, *others) if others else 0.0)

    # Each estimator that passed its check pulls the interval toward its own gain.
    pulls = {}
    for name, other in readings.items():
        gap = other.value - other.logged - gain
        if is_tabular and name == "fqe" and gap:
            # Blending the counts can flatten a real difference as well as a lucky one.
            pulls[name] = gap + np.sign(gap) * other.gain_error
        elif name == lead or name not in misses or lead in misses:
            pulls[name] = _beyond_chance(gap, _Z * np.hypot(other.gain_error, own.gain_error))

    def reach(error: float) -> tuple[float, float]:
        """How far an interval extends below and above the lead's figure."""
        margin = np.hypot(_Z * error, base.unseen) + bias
        below, above = (
            margin + max(outside.down, own.late),
            margin + max(outside.up, -own.late, own.hope),
        )
        return max(below, -min(pulls.values())), max(above, *pulls.values())

    below, above = reach(max(own.error, likeness * base.error))
    value = _within(mean, own.value - below, own.value + above, least, most)
    low = base.mean - np.hypot(base.margin, base.unseen)
    logged = _within(base.mean, low, base.mean + base.margin, least, most)
    below, above = reach(gain_error)
    dissent = {
        name: readings[name].value - readings[name].logged
        for name, pull in pulls.items()
        if pull and pull in (-below, above)
    }
    ends = gain - below, gain + above, least - logged.high, most - logged.low
    chance = float(np.hypot(_Z * gain_error, base.unseen))
    return Intervals(
        value, logged, _within(value.mean - logged.mean, *ends), chance, misses, dissent
    )
