"""From noisy returns to examples: which actions are clearly worse than a state's best.

The thesis's pooled t-test assumes independent rollouts. Ours share their noise, so the test is on
paired differences. Like the thesis's, it is made for each pair on its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lspi._utils.arrays import BoolArray, FloatArray

_FIRST_TEST = 6


class Examples(NamedTuple):
    positive: BoolArray
    """(states, actions): the one action that is left once the clearly worse are set aside."""
    negative: BoolArray


def _examples(legal: BoolArray, worse: BoolArray) -> Examples:
    left = legal & ~worse
    return Examples(
        left & (left.sum(axis=1, keepdims=True) == 1) & worse.any(axis=1, keepdims=True), worse
    )


def _evidence(returns: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Each action's t-statistic behind the best, and where the differences are all the same.

    Those have no variance: the statistic is infinite if they favour the best, and otherwise 0.
    """
    means = np.nan_to_num(returns.mean(axis=2), nan=-np.inf)
    best = returns[np.arange(len(returns)), means.argmax(axis=1)]
    gaps = np.nan_to_num(best[:, None] - returns)
    rounding = 1e-12 * abs(np.nan_to_num(best)).max(axis=1, keepdims=True)
    lead, spread = gaps.mean(axis=2), gaps.std(axis=2, ddof=min(1, gaps.shape[2] - 1))
    constant = spread <= rounding
    ratio = np.divide(lead, spread, out=np.full_like(lead, np.inf), where=~constant)
    return np.where(lead > rounding, ratio * np.sqrt(gaps.shape[2]), 0.0), constant


def _threshold(repeats: int, risk: float) -> float:
    return float(stdtrit(repeats - 1, 1 - risk / 2)) if repeats > 1 else 0.0


def tested(returns: FloatArray, confidence: float | None) -> Examples:
    """`returns` is (states, actions, repeats), NaN where illegal. No `confidence`, no test."""
    needed = 0.0 if confidence is None else _threshold(returns.shape[2], 1 - confidence)
    return _examples(~np.isnan(returns[:, :, 0]), _evidence(returns)[0] > needed)


def raced(
    roll: Callable[[BoolArray, int], FloatArray], legal: BoolArray, repeats: int, confidence: float
) -> Examples:
    """The same from fewer rollouts: look after 1, 2, 3, 6, 12, ... and stop on what is decided.

    The risk is split evenly over the looks that test, so the chance of wrongly calling an action
    worse stays within 1 − `confidence`. An action is also given up once it is not on course to be
    called worse at the next test. That can cost an example, but never creates a false one.
    """
    looks = [n for n in (1, 2, *(3 << i for i in range(repeats.bit_length()))) if n < repeats]
    tests = [*(look for look in looks if look >= _FIRST_TEST), repeats]
    risk = (1 - confidence) / len(tests)
    returns, worse, running = np.empty((*legal.shape, 0)), np.zeros_like(legal), legal.copy()
    for look in [*looks, repeats]:
        running &= running.sum(axis=1, keepdims=True) > 1
        returns = np.concatenate([returns, roll(running, look - returns.shape[2])], axis=2)
        evidence, constant = _evidence(returns)
        if look in tests:
            # So few equal differences may be luck, so before the end they must pass a sign test.
            too_few = constant & (look < repeats and 0.5**look > risk)
            worse |= running & (evidence > _threshold(look, risk)) & ~too_few
        coming = next((test for test in tests if test > look), repeats)
        on_course = evidence > _threshold(coming, risk) * np.sqrt(look / coming)
        leader = np.nan_to_num(returns.mean(axis=2), nan=-np.inf).argmax(axis=1, keepdims=True)
        running &= ~worse & (on_course | (np.arange(legal.shape[1]) == leader))
    return _examples(legal, worse)
