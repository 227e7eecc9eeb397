"""Testing whether one more variable explains what a table has left unexplained."""

import numpy as np
from scipy.special import ndtri

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel


@kernel
def _scores(
    cells: IntArray, errors: FloatArray, codes: Array, sizes: IntArray, tried: IntArray,
    floor: float, price: float,
) -> FloatArray:  # fmt: skip
    size = cells.max() + 1
    counts, means, variances = np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(len(cells)):
        counts[cells[i]] += 1
        means[cells[i]] += errors[i]
    centred = errors - (means / np.maximum(counts, 1))[cells]
    for i in range(len(cells)):
        variances[cells[i]] += centred[i] ** 2 / max(counts[cells[i]] - 1, 1)
    scores, cost = np.zeros(len(tried)), price * centred.var()
    for place, variable in enumerate(tried):
        own, width = codes[variable], sizes[variable]
        sums = np.zeros((size * width, 3))
        for i in range(len(cells)):
            part, error = np.uint64(cells[i] * width + np.int64(own[i])), centred[i]
            sums[part, 0] += 1
            sums[part, 1] += error
            sums[part, 2] += error * error
        statistic, gain, freedom = 0.0, 0.0, -np.count_nonzero(counts)
        for at in range(len(sums)):
            count = sums[at, 0]
            if count > 0:
                # The whole cell's variance alone would make much of one rare reward, and the
                # part's alone would make much of having none.
                noise = (count * variances[at // width] + sums[at, 2]) / 2 + count * floor
                statistic += sums[at, 1] ** 2 / noise
                gain += sums[at, 1] ** 2 / count
                freedom += 1
        if freedom > 0 and gain > cost * freedom:
            spread = 2 / (9 * freedom)  # Wilson and Hilferty's normal form of χ².
            scores[place] = ((statistic / freedom) ** (1 / 3) - 1 + spread) / np.sqrt(spread)
    return scores


def split_scores(
    cells: IntArray,
    errors: FloatArray,
    codes: Array,
    sizes: IntArray,
    tried: IntArray,
    floor: float,
    price: float = 0.0,
) -> FloatArray:
    """How far the mean errors within `cells` differ by each `tried` variable, in standard errors.

    `codes` has a row for each variable, whose values lie below its size. `floor` is a variance that
    counts as noise, so that where there is none, rounding is not taken for a pattern. The score is
    0 unless each added cell lowers the squared error by `price` times the variance.
    """
    if not len(cells) == len(errors) <= codes.shape[1]:
        raise ValueError("the cells, errors and codes differ in length")
    return _scores(
        cells, errors, codes, sizes, np.asarray(tried, np.int64), max(floor, 1e-300), price
    )


def threshold(tests: int, false_alarms: float = 1e-3) -> float:
    """The score that so many tests together pass by chance only that often."""
    return float(-ndtri(false_alarms / max(tests, 1)))
