"""Whether the log holds anything like a given observation and action."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.features.basis import as_points
from lspi.offline.behaviour import Behaviour
from lspi.offline.box_behaviour import BoxBehaviour
from lspi.offline.columns import Encoder
from lspi.offline.learned_model import Step
from lspi.offline.log import Log

_MOST_ROWS, _PROBES, _STRETCHES, _NEIGHBOURS = 50_000, 2000, 50, 20
_LANDMARKS = 32
_REACH = 1.5
"""Times the distance within which 99% of new logged rows have a neighbour."""
_LEAST_RADIUS = 1.0
"""Standard deviations. In a dense log a model bridges far more than the gaps between rows."""
_CHECKS_PER_DOUBLING = 8
"""The distance to the log is measured at ever longer intervals, since later steps count less."""
_FEWEST_ROWS = 10
"""An action is untried where its probability would not give this many rows in the whole log."""


class Coverage:
    """A step is covered if the logger might have taken its action, and the log has been near.

    "Near" is measured in the standardised columns that the model uses. Its scale is how far one
    stretch of the log lies from the rest.
    """

    def __init__(
        self, log: Log, behaviour: Behaviour | BoxBehaviour, encoder: Encoder, rng: Generator
    ) -> None:
        self._behaviour, self._encoder = behaviour, encoder
        self._tried = log.tally.action_weights > 0
        self._least = min(_FEWEST_ROWS / len(log), 0.1 / max(len(self._tried), 1))
        rows = slice(None, None, len(log) // _MOST_ROWS + 1)
        points, self._earned = self._placed(log.points[rows]), log.returns_to_go(log.gamma)[rows]
        # Neighbours in time are near by nature, so each probe looks only outside its own stretch.
        held = np.arange(len(points)) // (len(points) // _STRETCHES + 1) % 5 == 0
        probes = rng.permutation(points[held])[:_PROBES]
        distances = KDTree(points[~held] if len(points) > 1 else points).query(probes, eps=1)[0]
        self.radius = max(_REACH * float(np.quantile(distances, 0.99)), _LEAST_RADIUS)
        self._tree = KDTree(points)

    def _placed(self, points: FloatArray) -> FloatArray:
        """With a last column of zeros, since the model may use no other."""
        return np.c_[self._encoder.standardised(points), np.zeros(len(points))]

    def untried(self, points: FloatArray, masks: BoolArray | None, actions: Array) -> IntArray:
        """Each untried action or, of a continuous one, the way in which it is so. Otherwise -1."""
        if isinstance(self._behaviour, BoxBehaviour):
            return self._behaviour.departures(points, actions)
        probabilities = self._behaviour.probabilities(points, masks)[
            np.arange(len(points)), actions
        ]
        return np.where((probabilities < self._least) | ~self._tried[actions], actions, -1)

    def far(self, points: FloatArray) -> BoolArray:
        placed = self._placed(points)
        # A few rows settle most points of a wide log, in which a tree is slow. A rough search
        # settles nearly all the rest.
        gaps = cdist(placed, self._tree.data[:: self._tree.n // _LANDMARKS + 1]).min(axis=1)
        unsure = np.flatnonzero(gaps > self.radius)
        unsure = unsure[self._tree.query(placed[unsure], eps=4)[0] > self.radius]
        far = np.zeros(len(points), bool)
        far[unsure] = np.isinf(
            self._tree.query(placed[unsure], 1, distance_upper_bound=self.radius)[0]
        )
        return far

    def best_nearby(self, points: FloatArray) -> FloatArray:
        """The most that any of each point's nearest logged rows went on to earn."""
        count = min(_NEIGHBOURS, len(self._earned))
        nearest = self._tree.query(self._placed(points), count, eps=1)[1]
        return self._earned[nearest.reshape(len(points), count)].max(axis=1)

    def strangest_column(self, points: FloatArray) -> int:
        """The one in which these points differ most from their nearest logged rows."""
        placed = self._placed(points)
        gaps = abs(placed - self._tree.data[self._tree.query(placed, eps=1)[1]])
        return int(self._encoder.columns[gaps.mean(axis=0).argmax()])


class Exits:
    """When, where and by which untried action each path first leaves what the log covers.

    A path drifts out if it is far at two checks running, since noise alone makes one far at times.
    """

    def __init__(self, coverage: Coverage, paths: int, columns: int) -> None:
        self._coverage, self._next_check = coverage, 0
        self.left, self._was_far = np.zeros((2, paths), bool)
        self.ages, self.actions = np.full((2, paths), -1)
        self.points = np.zeros((paths, columns))

    def follow(self, step: Step) -> None:
        if not len(inside := np.flatnonzero(~self.left[step.paths])):
            return
        paths, points = step.paths[inside], as_points(step.observations[inside])
        masks, actions = None if step.masks is None else step.masks[inside], step.actions[inside]
        ways = self._coverage.untried(points, masks, actions)
        leaves = noted = untried = ways >= 0
        if step.age >= self._next_check:
            self._next_check += 1 + step.age // _CHECKS_PER_DOUBLING
            far, was_far = self._coverage.far(points), self._was_far[paths]
            self._was_far[paths], leaves = far, untried | (far & was_far)
            noted = ~(far & was_far) & (untried | far)
        self.left[paths[leaves]] = True
        self.ages[paths[noted]], self.points[paths[noted]] = step.age, points[noted]
        self.actions[paths[noted]] = ways[noted]
