"""A policy's values from samples that arrive in batches, with the same support as in one."""

from typing import Any

import numpy as np

from lspi._utils.arrays import BoolArray, FloatArray, Matrix
from lspi.data.dataset import Dataset
from lspi.solvers.linear import Solution
from lspi.solvers.running import RunningSystem
from lspi.values.layouts import Layout
from lspi.values.support import INSPECTED_ROWS, Support, Tally, inspected, touched_by


class RunningFit:
    def __init__(self, layout: Layout, gamma: float) -> None:
        self.layout, self.gamma, self._system = layout, gamma, RunningSystem(layout.size)
        self._tally: Tally | None = None
        self._seen: Any = None
        self._stranded: Any = 0.0

    def add(
        self,
        data: Dataset,
        before: Matrix,
        after: Matrix,
        outside: BoolArray | None,
        traces: FloatArray | None = None,
    ) -> None:
        """`before` and `after` are Φ and Φ′. `outside` marks next states that have no cell."""
        discounts, weights = data.discounts(self.gamma), data.weights if traces is None else None
        self._system.add(before, after, data.rewards, discounts, weights, traces)
        tally = Tally.of(data, self.layout.schema)
        self._tally = tally if self._tally is None else self._tally.joined(tally)
        if self._seen is None or len(self._seen) < 2 * INSPECTED_ROWS:
            seen = inspected(data)
            self._seen = seen if self._seen is None else np.concatenate([self._seen, seen])
        if outside is not None:
            factors = discounts * outside * (1.0 if weights is None else weights)
            self._stranded = self._stranded + (before if traces is None else traces).T @ factors

    def solution(self, keep_inverse: bool) -> tuple[Solution, Support]:
        assert self._tally is not None
        support = Support.of(self._tally, self.gamma, False, touched_by(self._system.squares))
        prior = support.prior(self.layout, lambda: self._seen, 0.0 if self.gamma == 1 else None)
        extra = support.unknown_value * self._stranded
        return self._system.solution(keep_inverse, extra, prior), support
