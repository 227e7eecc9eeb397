"""A model of how the logger chose continuous actions, and so of which ones it has tried."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.random import Generator
from scipy.special import log_ndtr, ndtr, ndtri_exp

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi._utils.compiled import kernel
from lspi.data.schema import Schema
from lspi.features.actions import outer
from lspi.features.basis import as_points
from lspi.offline.behaviour import correlated_columns
from lspi.offline.columns import Encoder, telling_columns
from lspi.offline.log import Log
from lspi.policies.base import Policy
from lspi.policies.box import Rounding
from lspi.solvers.losses import CLIPPED, Head, gaussians
from lspi.solvers.network import Network
from lspi.solvers.training import Split, train, training_steps
from lspi.storage.registry import saved_type

DEPARTURES = ("a lower value", "a higher value", "a middling value", "an unusual mix")
_EPOCHS, _HIDDEN, _RATE = 10, 48, 0.01
_QUANTILES = 501
_USUAL_TAIL, _TAIL_ROWS = 0.005, 5
"""Learners keep out of each tail of the noise, of this probability or with this few rows."""
_WIDER, _MARGIN = 1.4, 0.02
"""A tried action may lie so much beyond the noise's last quantiles, and this share of the reach."""
_GAP = 0.15
"""A share of the noise's range. Where so wide a stretch is empty, the logger has two habits."""
_OUTLIERS, _TRIAL_EXPLORATION, _LEAST_EXPLORATION = 1e-3, 0.1, 0.02
_BINS, _FEWEST_EXPLORED = 10, 30
_TIED = 0.3
"""Standard deviations. A mix of the columns' noises that varies less than this is never tried."""


@kernel
def _bounds(
    means: Array, spreads: Array, offsets: FloatArray, margins: FloatArray, centre: FloatArray,
    reach: FloatArray,
) -> FloatArray:  # fmt: skip
    bounds = np.empty((3, len(means), len(centre)))
    for k in range(3):
        for i in range(len(means)):
            for j in range(len(centre)):
                place = means[i, j] + spreads[i, j] * offsets[k, j] + (k - 1) * margins[j]
                bounds[k, i, j] = centre[j] + reach[j] * min(max(place, -1.0), 1.0)
    return bounds


@saved_type
@dataclass(eq=False)
class BoxBehaviour(Policy):
    """A clone of the logger: a network's mean, plus its spread times a draw of the logged noise.

    Those are in units that make the logged range, `centre` ± `reach`, into ±1, and the result is
    clipped to that range. With probability `exploration` it is uniform over the range instead.
    """

    schema: Schema
    encoder: Encoder
    network: Network
    centre: FloatArray
    reach: FloatArray
    quantiles: FloatArray
    """(quantiles, columns): the noise, in spreads."""
    exploration: float
    tail: int
    """How many quantiles at each end are too rare to learn from."""
    ties: FloatArray
    """(columns, ties): mixes of the columns' noises that hardly vary, scaled to a limit of 1."""

    def __post_init__(self) -> None:
        self.centre, self.reach, self.quantiles, self.ties = (
            floats("a logger's model", each)
            for each in (self.centre, self.reach, self.quantiles, self.ties)
        )
        size, count = self.schema.action_size, len(self.quantiles)
        shapes = {
            self.centre.shape,
            self.reach.shape,
            self.quantiles.shape[1:],
            self.ties.shape[:1],
        }
        if shapes != {(size,)} or self.network.sizes[-1] != 2 * size or not 0 <= self.tail < count:
            raise ValueError("a logger's model does not fit its actions")
        self._rounding, median = Rounding(self.schema), self.quantiles[count // 2]
        self._unit = np.where(self.reach > 0, self.reach, 1.0)
        steps = np.zeros(size)
        for column, levels in self._rounding.levels.items():
            steps[column] = np.diff(levels).max(initial=0) / 2 / self._unit[column]
        usual = self.quantiles[[self.tail, count // 2, -1 - self.tail]]
        wide = median + _WIDER * (self.quantiles[[0, count // 2, -1]] - median)
        everywhere = np.full(size, 1e30 * (self.exploration > 0))
        self.widths = (usual, everywhere), (wide, everywhere + _MARGIN + steps)
        """For the usual bounds and the wide ones: offsets in spreads, and margins in reaches."""

    @property
    def action_space(self) -> Space[Any]:  # type: ignore[override]
        return self.schema.action_space

    @property
    def columns(self) -> IntArray:
        """The observation's columns that it looks at."""
        return self.encoder.columns

    def _gaussians(self, points: FloatArray) -> tuple[Array, Array]:
        return gaussians(self.network(self.encoder(points)))

    def bounds(self, points: FloatArray, is_wide: bool = False) -> FloatArray:
        """(3, rows, columns): the least that the logger takes, its median, and the most."""
        (means, spreads), (offsets, margins) = self._gaussians(points), self.widths[is_wide]
        return _bounds(means, spreads, offsets, margins, self.centre, self.reach)

    def drawn(self, points: FloatArray, rng: Generator) -> FloatArray:
        (means, spreads), columns = self._gaussians(points), np.arange(len(self.centre))
        uniforms = rng.random(means.shape)
        places = (
            means + spreads * self.quantiles[(uniforms * len(self.quantiles)).astype(int), columns]
        )
        if self.exploration:
            places = np.where(
                rng.random((len(means), 1)) < self.exploration, 2 * uniforms - 1, places
            )
        return self.centre + self.reach * np.minimum(np.maximum(places, -1), 1)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        return self._rounding(self.drawn(as_points(observations), rng))

    def level_probabilities(self, points: FloatArray) -> FloatArray:
        """Of each combination of levels, in row-major order, if every column has levels."""
        (means, spreads), noisy, uniform = self._gaussians(points), [], []
        for column, edges in self._rounding.edges.items():
            places = (edges - self.centre[column]) / self._unit[column]
            noise = (places - means[:, column, None]) / spreads[:, column, None]
            below = self.quantiles[:, column].searchsorted(noise, "right") / len(self.quantiles)
            below = np.where(places < -1, 0, np.where(places >= (self.reach[column] > 0), 1, below))
            noisy.append(np.diff(below, prepend=0, append=1))
            uniform.append(np.diff((places[None].clip(-1, 1) + 1) / 2, prepend=0, append=1))
        own, even = (reduce(outer, each[::-1]) for each in (noisy, uniform))
        return own + self.exploration * (even - own)

    def departures(self, points: FloatArray, actions: FloatArray) -> IntArray:
        """-1 for each action that the logger might have taken. For any other it is a column, times
        the number of `DEPARTURES`, plus the way in which that column departs."""
        means, spreads = self._gaussians(points)
        low, _, high = _bounds(means, spreads, *self.widths[True], self.centre, self.reach)
        slack, places = (
            _MARGIN * self.reach + 1e-6 * abs(self.centre),
            (actions - self.centre) / self._unit,
        )
        ways = np.zeros((*actions.shape, len(DEPARTURES)), bool)
        ways[..., 0], ways[..., 1] = actions < low - slack, actions > high + slack
        if not self.exploration:
            noise, is_free = (places - means) / spreads, abs(places) < 1 - 1e-6
            for column, (start, end) in self._gaps():
                inside = np.minimum(noise[:, column] - start, end - noise[:, column])
                is_deep = (inside > (end - start) / 5) & (inside * spreads[:, column] > _MARGIN)
                ways[:, column, 2] = is_deep & is_free[:, column]
            is_clear = is_free.all(axis=1) & (spreads.min(axis=1) > _MARGIN)
            ways[:, 0, 3] = (abs(noise @ self.ties) > 1).any(axis=1) & is_clear
        ways = ways.reshape(len(ways), -1)
        return np.where(ways.any(axis=1), ways.argmax(axis=1), -1)

    def _gaps(self) -> list[tuple[int, FloatArray]]:
        inner = self.quantiles[len(self.quantiles) // 20 : -len(self.quantiles) // 20]
        widest = np.diff(inner, axis=0).argmax(axis=0)
        gaps = ((column, inner[at : at + 2, column]) for column, at in enumerate(widest))
        return [
            (column, ends)
            for column, ends in gaps
            if np.ptp(ends) > _GAP * np.ptp(inner[:, column])
            and column not in self._rounding.levels
        ]


def _likelihoods(places: FloatArray, means: Array, spreads: Array) -> tuple[FloatArray, FloatArray]:
    """Of each row under the clipped Gaussians, and under the uniform."""
    z, is_edge = (means - places) / spreads, abs(places) >= 1
    own = np.where(is_edge, ndtr(places * z), np.exp(-z * z / 2) / spreads / math.sqrt(2 * math.pi))
    return own.prod(axis=1), np.where(is_edge, 0.01, 0.5).prod(axis=1)


def _exploration(
    log: Log, places: FloatArray, means: Array, spreads: Array
) -> tuple[float, FloatArray]:
    """The share of uniform actions, by EM, and how likely each row is not to be one.

    It is 0 unless those actions really are spread over the whole range. A rule's sharp edges and a
    second habit also leave rows that a Gaussian does not explain.
    """
    (own, even), share = _likelihoods(places, means, spreads), _TRIAL_EXPLORATION
    for _ in range(30):
        follows = (1 - share) * own / ((1 - share) * own + share * even)
        share = min(max(1 - float(np.average(follows, weights=log.weights)), 1e-9), 1 - 1e-6)
    evidence = 0.0
    for column in np.flatnonzero(np.ptp(places, axis=0)):
        bins = min(_BINS, len(np.unique(places[:, column])))
        found = np.minimum((places[:, column] + 1) / 2 * bins, bins - 1).astype(int)
        for number, middle in enumerate((2 * np.arange(bins) + 1) / bins - 1):
            far = abs(middle - means[:, column].clip(-1, 1)) > 3 * spreads[:, column] + 1 / bins
            expected = share * far.sum() / bins
            if np.sum(found[far] == number) < expected / 2 - 2 * math.sqrt(expected):
                return 0.0, follows
            evidence += expected
    return share if share >= _LEAST_EXPLORATION and evidence >= _FEWEST_EXPLORED else 0.0, follows


def _noise(places: FloatArray, means: Array, spreads: Array, rng: Generator) -> FloatArray:
    """In spreads. What was clipped is drawn from the Gaussian's tail beyond the limit."""
    noise, sides = (places - means) / spreads, np.trunc(places)
    beyond = -sides * ndtri_exp(np.log(1 - rng.random(noise.shape)) + log_ndtr(-sides * noise))
    return np.where(sides == 0, noise, beyond)


def _ties(noise: FloatArray, places: FloatArray) -> FloatArray:
    free = noise[(abs(places) < 1).all(axis=1)]
    if len(free) < 50 or noise.shape[1] == 1:
        return np.zeros((noise.shape[1], 0))
    spread = np.where(np.ptp(places, axis=0) > 0, free.std(axis=0), np.inf)
    sizes, axes = np.linalg.eigh(np.cov((free / spread).T))
    axes = axes[:, sizes < _TIED**2] / spread[:, None]
    limits = _WIDER * np.quantile(abs(free @ axes), 0.999, axis=0)
    return axes[:, limits > 0] / limits[limits > 0]


def cloned_in_box(log: Log, rng: Generator) -> BoxBehaviour:
    """A first network finds the columns that matter, and a second allows for random actions."""
    low, high = log.actions.min(axis=0), log.actions.max(axis=0)
    places = np.where(
        high > low, 2 * (log.actions - low) / np.where(high > low, high - low, 1) - 1, 0
    )
    split, steps = Split.of(log.weights, rng), training_steps(len(log), _EPOCHS)

    def trained(encoder: Encoder, uniform: float, start: Network | None = None) -> Network:
        heads = [Head(CLIPPED, 1, uniform)] * len(low)
        network = Network.random(len(encoder.owners), heads, rng, _HIDDEN)
        if start is None:
            network.parameters[-2 * len(low) :: 2] = places.mean(axis=0)
            network.parameters[1 - 2 * len(low) :: 2] = np.log(places.std(axis=0) + 1e-3)
        else:
            network.parameters[:] = start.parameters
        return train(network, encoder(log.points), places, split, steps, rng, _RATE)

    plain, held = trained(encoder := Encoder.of(log.points), _OUTLIERS), split.held_out
    used = np.zeros(log.points.shape[1], bool)
    used[telling_columns(plain, encoder, encoder(log.points[held]), places[held], rng)] = True
    used[correlated_columns(encoder, log, places)] = True
    if not used[encoder.columns].all():
        plain = trained(encoder := Encoder.of(log.points, used), _OUTLIERS)
    inputs = encoder(log.points)
    network = trained(encoder, _TRIAL_EXPLORATION, plain)
    exploration, follows = _exploration(log, places, *gaussians(network(inputs)))
    if not exploration:
        network, follows = trained(encoder, _OUTLIERS, plain), np.ones(len(log))
    noise = _noise(places, *gaussians(network(inputs)), rng)
    shares, weights = (np.arange(_QUANTILES) + 0.5) / _QUANTILES, log.weights * follows + 1e-300
    quantiles = np.quantile(noise, shares, axis=0, weights=weights, method="inverted_cdf")
    # Without a column to go by, every logged action was tried in a state like any other.
    tail = min(max(_USUAL_TAIL, _TAIL_ROWS / len(log)), 0.25) if used.any() else 0
    return BoxBehaviour(
        log.schema, encoder, network, (low + high) / 2, (high - low) / 2, quantiles, exploration,
        int(tail * _QUANTILES), _ties(noise, places),
    )  # fmt: skip
