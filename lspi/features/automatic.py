"""What can be said about a basis from the data's shape alone."""

import numpy as np

from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.spaces import is_discrete
from lspi.features.basis import Basis, as_points
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel, Standardiser

VISITS_PER_CELL = 5
MOST_CENTRES = 150


def is_tabular(dataset: Dataset) -> bool:
    """Whether observations are labels, or recur often enough to be valued one by one."""
    points = as_points(dataset.observations)
    if is_discrete(dataset.observation_space) and points.shape[1] == 1:
        return True
    if len(RowIndex(points).groups()[0]) <= max(len(points) / VISITS_PER_CELL, 2):
        return True
    return dataset.observations.dtype.kind != "f" and len(Standardiser.of(points).columns) == 1


def usual_centres(dataset: Dataset) -> int:
    return int(np.clip(len(dataset) // 8, 2, MOST_CENTRES))


def usual_basis(dataset: Dataset, seed: int) -> Basis:
    basis = Tabular() if is_tabular(dataset) else Kernel(min(usual_centres(dataset), 60), 1.5, seed)
    return basis.fit(dataset)
