import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

from lspi.solvers.products import add_products, best_blocks, zero_sums
from tests.helpers import seeds


@given(seeds, st.integers(1, 60), st.sampled_from([1, 2, 7, 300, 2500]))
@example(seed=0, width=1, size=300)
@example(seed=0, width=8, size=300)
@example(seed=0, width=53, size=300)
def test_sums_of_products_match_numpy(seed, width, size):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, size + 1, width))
    left[0] = right[0] = np.nan  # Unused rows beside used ones must not leak in.
    left[size // 2], right[size // 2] = np.nan, np.nan
    rows = np.setdiff1d(np.arange(size + 1), [0, size // 2])
    keys, factors = rng.integers(3, size=len(rows)), rng.normal(size=len(rows))
    sums = zero_sums(3, width)
    add_products(sums, left, right, rows, keys, factors)
    for key in range(3):
        expected = (left[rows].T * factors * (keys == key)) @ right[rows]
        assert sums[key, :width, :width] == approx(expected, abs=1e-9)


@given(seeds, st.integers(1, 30), st.integers(1, 20), st.integers(1, 140))
@example(seed=0, width=3, count=2, size=140)
def test_the_best_block_matches_numpy(seed, width, count, size):
    rng = np.random.default_rng(seed)
    features = rng.integers(-2, 3, (size, width)).astype(float)  # Whole numbers tie exactly.
    blocks = rng.integers(-2, 3, (count, width)).astype(float)
    allowed = rng.random((size, count)) < 0.7
    values = features @ blocks.T
    assert (best_blocks(features, blocks, None) == values.argmax(axis=1)).all()
    masked = np.where(allowed, values, -np.inf)
    assert (best_blocks(features, blocks, allowed) == masked.argmax(axis=1)).all()
