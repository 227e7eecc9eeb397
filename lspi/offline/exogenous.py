"""Categories that go their own way, as the weather does, whatever the policy.

A network finds spurious causes for such a column in the log's rare states. A policy that is trained
on it then seeks those states out, and the same model approves. So unless the log shows a cause, the
column's next value is drawn from the counts of what followed its current one.
"""

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi.offline.columns import Category, correlated
from lspi.offline.log import Log

_PRIOR_ROWS = 1e-3
"""Just enough that a value which nothing followed is followed by the usual ones."""


class Chain:
    """A category's values before and after each row that does not end."""

    def __init__(self, log: Log, category: Category) -> None:
        going, self._size = ~log.data.terminated, len(category.values)
        self.before: IntArray = category.codes(log.points[going])
        self.after: IntArray = category.codes(log.next_points[going])

    def has_a_cause(self, inputs: Array, weights: FloatArray) -> bool:
        """Whether some input goes with the next value, among rows with the same current one."""
        for value in np.unique(self.before):
            rows = self.before == value
            outcomes = self.after[rows, None] == np.unique(self.after[rows])
            varying = np.ptp(own := inputs[rows], axis=0) > 0
            if outcomes.shape[1] > 1 and (
                correlated(own[:, varying], outcomes, weights[rows], self._size).any()
            ):
                return True
        return False

    def log_probabilities(self, weights: FloatArray) -> FloatArray:
        """(values, values): of each next value, after each current one."""
        counts = np.bincount(self.before * self._size + self.after, weights, self._size**2)
        counts = counts.reshape(self._size, -1) / weights.mean()
        counts += _PRIOR_ROWS * (counts.sum(axis=0) + 1) / (len(weights) + self._size)
        return np.log(counts / counts.sum(axis=1, keepdims=True))
