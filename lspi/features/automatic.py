"""The basis used when none is given."""

import numpy as np

from lspi.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.data.spaces import is_discrete
from lspi.features.basis import Basis, as_points
from lspi.features.indicators import Tabular
from lspi.features.smooth import RBF
from lspi.rows import RowIndex

VISITS_PER_CELL = 5
CENTRES = 60
WIDTH = 1.5
CANDIDATES = 5000


def choose_basis(dataset: Dataset, rng: np.random.Generator) -> Basis:
    """A table if observations recur, and otherwise Gaussians spread over the standardised data."""
    points = as_points(dataset.observations)
    distinct = points[RowIndex(points).groups()[0]]
    labels = points.shape[1] == 1 and (
        is_discrete(dataset.observation_space) or dataset.observations.dtype.kind != "f"
    )
    if labels or len(distinct) <= max(len(points) / VISITS_PER_CELL, 2):
        return Tabular().fit(dataset)
    spread = points.std(axis=0)
    varies = np.ptp(points, axis=0) > 0
    spread[~varies] = 1.0
    candidates = rng.permutation(distinct)[:CANDIDATES]
    wanted = int(np.clip(len(points) // 50, 2, min(CENTRES, len(candidates))))
    chosen = _spread_out(candidates / spread, wanted, rng)
    return RBF(candidates[chosen], WIDTH * np.sqrt(varies.sum() / 2) * spread)


def _spread_out(points: FloatArray, wanted: int, rng: np.random.Generator) -> list[int]:
    """Each next point is drawn in proportion to its squared distance from those before."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < wanted:
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(rng.choice(len(points), p=gaps / gaps.sum())))
    return chosen
