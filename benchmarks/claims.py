"""The thesis's claims, and the rules that judge them on the stored rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.experiment import Rows
from lspi._utils.arrays import FloatArray
from lspi._utils.intervals import Estimate, mean_interval, rate_interval

OUTCOMES = ("reproduced", "better", "not reproduced", "too few runs")
REPRODUCED, BETTER, NOT_REPRODUCED, UNDECIDED = OUTCOMES


class Verdict(NamedTuple):
    figure: str
    outcome: str


Judge = Callable[[Rows], Verdict]


class Claim(NamedTuple):
    source: str
    text: str
    judge: Judge
    reason: str
    """What the rule asks, or why the claim fails."""


def estimate(values: FloatArray, style: str, limits: Any = None) -> Estimate:
    """Wilson's interval for yes or no, and otherwise Student's, within what the values can be."""
    if style.endswith("%") and len(values) > 1 and np.isin(values, (0, 1)).all():
        return rate_interval(values)
    if limits is not None:
        return mean_interval(values, *limits)
    share = style.endswith("%") and values.min() >= 0 and values.max() <= 1
    return mean_interval(values, 0 if values.min() >= 0 else None, 1 if share else None)


def meets(
    values: FloatArray, stated: Any, style: str, better: int = 0, limits: Any = None
) -> Verdict:
    """Our interval meets a `stated` figure or `Estimate`, or our mean lies in a stated range.

    `better` is the sign of a welcome miss.
    """
    found, (low, high) = (
        estimate(values, style, limits),
        np.broadcast_to(np.ravel(stated)[-2:], 2).tolist(),
    )
    least, most = (found.mean, found.mean) if type(stated) is tuple else found[1:]
    side = (least > high) - (most < low)
    outcome = REPRODUCED if not side else BETTER if side == better else NOT_REPRODUCED
    return Verdict(format(found, style), outcome)


def about(label: str, measure: str, stated: Any, style: str, better: int = 0) -> Judge:
    return lambda rows: meets(
        rows.values(label, measure), stated, style, better, rows.limits.get(measure)
    )


def settles_within(label: str, iterations: float) -> Judge:
    """Fewer iterations bear the claim out. They are no better a result."""
    return about(label, "iterations", (0, iterations), ".1f")


def extreme(label: str, measure: str, pick: Any, least: float, style: str) -> Judge:
    """The best or the worst run reaches `least`."""

    def judge(rows: Rows) -> Verdict:
        values = rows.values(label, measure)
        figure = f"{pick(values):{style}}, of {len(values)} runs"
        return Verdict(figure, REPRODUCED if pick(values) >= least else NOT_REPRODUCED)

    return judge


def exceeds(first: str, second: str, measure: str, style: str) -> Judge:
    """The interval of the difference, seed by seed, lies above zero."""

    def judge(rows: Rows) -> Verdict:
        one, other = rows.values(first, measure), rows.values(second, measure)
        return positive(one - other, style)

    return judge


def positive(gaps: FloatArray, style: str) -> Verdict:
    found = mean_interval(gaps)
    outcome = REPRODUCED if found.low > 0 else NOT_REPRODUCED
    return Verdict(f"by {found:{style}}", outcome)


def each(judges: dict[str, Judge]) -> Judge:
    """All must hold."""

    def judge(rows: Rows) -> Verdict:
        verdicts = {name: one(rows) for name, one in judges.items()}
        figure = "; ".join(f"{name} {verdict.figure}" for name, verdict in verdicts.items())
        return Verdict(figure, max((v.outcome for v in verdicts.values()), key=OUTCOMES.index))

    return judge
