"""A Gaussian kernel's function space, in coordinates whose length is its norm."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.checks import check_int, check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.rows import RowIndex
from lspi._utils.threads import interruptible
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis
from lspi.features.scaling import Standardiser
from lspi.features.smooth import RBF
from lspi.storage.registry import saved_type

MAX_CENTRES = 5000
_SAMPLE = 4000


def spread_out(points: FloatArray, wanted: int, rng: np.random.Generator) -> FloatArray:
    """Each next point is drawn in proportion to its squared distance from those before."""
    points = points[rng.permutation(len(points))[:_SAMPLE]].T.copy()
    chosen, gaps = [0], np.full(points.shape[1], np.inf)
    while len(chosen) < wanted:
        gaps = np.minimum(gaps, ((points - points[:, chosen[-1], None]) ** 2).sum(axis=0))
        totals = np.cumsum(gaps)
        if not totals[-1]:
            break
        chosen.append(int(np.searchsorted(totals, rng.random() * totals[-1], "right")))
    return points[:, chosen].T


@saved_type
@dataclass(eq=False)
class Kernel(Basis):
    """Gaussians that need no scaling of the observations, and suit a ridge.

    The columns are standardised first. The features are 1 and then mixtures of the Gaussians,
    chosen so that the weights' length is the function's norm in the kernel's space (its RKHS). A
    ridge then penalises roughness, however the centres lie.

    Parameters
    ----------
    centres
        How many to spread over the data (Nyström's method). None takes every distinct observation,
        which is exact.
    width
        In standard deviations, times the root of half the number of columns.
    seed
        For the choice of centres.
    standardiser, points, whitening
        What `fit` finds: the columns' scaling, the centres, and the mixtures.
    """

    centres: int | None = 100
    width: float = 1.0
    seed: int | None = 0
    standardiser: Standardiser | None = None
    points: Any = None
    whitening: Any = None

    def __post_init__(self) -> None:
        if self.centres is not None:
            self.centres = check_int("centres", self.centres)
        if self.seed is not None:
            self.seed = check_int("seed", self.seed, 0)
        check_number("width", self.width, 1e-9)
        if self.points is not None:
            self._gaussians = RBF(self.points, self.width * (np.shape(self.points)[1] / 2) ** 0.5)

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        if self.whitening is not None:
            return self
        if self.points is not None:
            return self._whitened()
        seen = np.concatenate([dataset.observations, dataset.next_observations])
        standardiser = Standardiser.for_data(dataset)
        points = standardiser.apply(seen)
        if self.centres is None:
            points = points[RowIndex(points).groups()[0]]
        if (wanted := self.centres or len(points)) > MAX_CENTRES:
            raise ValueError(
                f"{wanted:,} centres are over the limit of {MAX_CENTRES:,}: ask for fewer"
            )
        if self.centres is not None:
            points = spread_out(points, wanted, np.random.default_rng(self.seed))
        return replace(self, standardiser=standardiser, points=points)._whitened()

    def _whitened(self) -> Self:
        gram = self._gaussians.transform(self.points)[:, 1:]
        sizes, axes = interruptible(10 * gram.size * len(gram), np.linalg.eigh, gram)
        kept = sizes > 1e-10 * sizes[-1]
        whitening = np.zeros((len(sizes) + 1, np.count_nonzero(kept) + 1))
        whitening[0, 0], whitening[1:, 1:] = 1.0, axes[:, kept] / np.sqrt(sizes[kept])
        return replace(self, whitening=whitening)

    def with_width(self, width: float) -> Self:
        """A fitted basis on the same centres.

        Parameters
        ----------
        width
            In the units of the constructor's.
        """
        return replace(self, width=width, whitening=None)._whitened()

    def raw(self, observations: Array) -> FloatArray:
        """Before whitening. To weigh a few rows, it is cheaper to whiten the weights instead."""
        if self.standardiser is None or self.whitening is None:
            raise self._unfitted()
        return self._gaussians.transform(self.standardiser.apply(observations))

    def transform(self, observations: Array) -> FloatArray:
        raw = self.raw(observations)
        return interruptible(raw.size * raw.shape[1], np.matmul, raw, self.whitening)
