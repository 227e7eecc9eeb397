import math

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import lspi
from lspi import Dataset
from lspi._utils.rows import RowIndex
from lspi.agents import LSPI
from lspi.features import (
    RBF,
    BicycleBasis,
    Fourier,
    Kernel,
    Polynomial,
    RBFGrid,
    Tabular,
    TileCoding,
)
from tests.helpers import random_data, seeds

PENDULUM = "LSPI/InvertedPendulum-v0"


def test_polynomials_span_the_raw_powers_even_far_from_zero():
    data = random_data(np.random.default_rng(0), width=2)
    far = data.replace(
        observations=data.observations + 1e6, next_observations=data.next_observations + 1e6
    )
    ours = LSPI(Polynomial(3), gamma=0.5).fit(far).q_values(far.observations)
    raw = LSPI(PolynomialFeatures(3), gamma=0.5).fit(data).q_values(data.observations)
    assert ours == approx(raw, abs=1e-6)


def test_closed_forms():
    assert RBF([[0, 0], [1, 2]], [1, 2])([[1, 0]])[0] == approx([1, *[math.exp(-0.5)] * 2])
    assert Fourier(2, low=0, high=3)([1.0])[0] == approx([1, 0.5, -0.5])
    grid = [(a, b) for a in (-math.pi / 4, 0, math.pi / 4) for b in (-1, 0, 1)]
    expected = [math.exp(-(math.dist((0.3, -2), centre) ** 2) / 2) for centre in grid]
    assert lspi.recipe(PENDULUM).features([[0.3, -2]])[0] == approx([1, *expected])


@pytest.mark.parametrize(("raw", "psi"), [(True, -2.0), (False, math.cos(2) - 1)])
def test_the_bicycle_basis(raw, psi):
    t, td, w, wd, bar = 2, 3, 5, 7, -math.pi - psi
    expected = [1, w, wd, w * w, wd * wd, w * wd, t, td, t * t, td * td, t * td, w * t, w * t * t]
    expected += [w * w * t, psi, psi**2, psi * t, bar, bar**2, bar * t]
    assert BicycleBasis(raw)([[t, td, w, wd, 11, -2]])[0] == approx(expected)


def test_tiles_are_sparse_and_shared_in_proportion_to_nearness():
    features = TileCoding(4, 8, low=0, high=4)([1.01, 1.26, 2.02, -5, 0])
    assert sparse.issparse(features)
    assert (features @ features.T).toarray()[[0, 0, 0, 3], [0, 1, 2, 4]].tolist() == [8, 6, 0, 8]


def test_a_table_of_a_hundred_thousand_states_stays_sparse():
    states = np.arange(100_000)
    data = Dataset(states, states * 0, states * 0 + 1, states + 1, states == states[-1])
    agent = LSPI(Tabular(), gamma=0.5).fit(data)
    assert agent.q_values([0, 99_998, 99_999, -7])[:, 0] == approx(
        [2, 1.5, 1, 1]
    )  # No cell: the worst return.


@given(seeds)
def test_equal_rows_are_found(seed):
    rows = np.random.default_rng(seed).integers(-1, 2, (60, 3))
    index = RowIndex(rows)
    firsts, group = index.groups()
    assert len(firsts) == len(np.unique(rows, axis=0))
    assert (rows[firsts][group] == rows).all()
    assert (index.find(-(-1.0 * rows)) == firsts[group]).all()
    assert (index.find(rows + 0.5) == -1).all()


@pytest.mark.parametrize(
    "features",
    [None, TileCoding(), RBFGrid(5), make_pipeline(StandardScaler(), Nystroem(n_components=30))],
)
def test_general_bases_balance_the_pendulum(features):
    agent = LSPI(features, seed=0).fit(lspi.collect(PENDULUM, episodes=1000, seed=0))
    score = lspi.evaluate(agent, PENDULUM, episodes=20, seed=1, max_episode_steps=500)
    assert score.successes.mean() > 0.8


def test_fitting_leaves_the_given_basis_as_it_was():
    basis, scaler, data = Polynomial(1), StandardScaler(), random_data(np.random.default_rng(0))
    LSPI(basis, gamma=0.5).fit(data), LSPI(scaler, gamma=0.5).fit(data)
    assert not hasattr(scaler, "mean_")
    with pytest.raises(ValueError, match="needs data first"):
        basis(data.observations)
    fitted = StandardScaler().fit(data.observations + 5)
    assert LSPI(fitted, gamma=0.5).fit(data).features_.transformer is fitted


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Polynomial(60), "over the limit"),
        (RBFGrid(1000), "over the limit"),
        (TileCoding(1000), "over the limit"),
        (RBFGrid([2, 2]), "one for each of the 4"),
        (BicycleBasis(), "6 numbers, not 4"),
        (lambda x: np.ones(7), "whole batch"),
        (lambda x: np.ones((len(x), 30_000)), "over the limit"),
    ],
)
def test_unusable_features_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        LSPI(features, gamma=0.5).fit(random_data(np.random.default_rng(0)))


@pytest.mark.parametrize("field", ["observations", "next_observations"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_feature_that_is_not_finite_is_traced_to_its_row(field, wrap):
    rows = {"observations": np.ones((9, 6)), "next_observations": np.ones((9, 6))}
    rows[field][4] = 7
    data = Dataset(actions=[0] * 9, rewards=[1] * 9, terminated=[0] * 9, **rows)
    with pytest.raises(ValueError, match=f"features of {field}, row 4"):
        LSPI(lambda x: wrap(np.where(x == 7, np.nan, x)), gamma=0.5).fit(data)


def test_an_unknown_long_id_is_not_taken_for_its_neighbour():
    table = Tabular(np.array([2**60, 2**60 + 2]))
    assert table(np.array([2**60 + 1, 2**60 + 2])).toarray().tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Tabular(3), "cells must be a list"),
        (lambda: Tabular([]), "cells must be a list"),
        (lambda: Tabular([1, 2])([]), "observations must be a list"),
        (lambda: Polynomial(low=[0, 0], high=[1, 1, 1]), "low has 2 numbers, but high has 3"),
        (lambda: Kernel(seed=-1), "seed must be"),
        (lambda: LSPI(mirror="no"), "mirror"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
def test_whole_floats_serve_as_counts_and_seeds():
    data = random_data(np.random.default_rng(0), width=2)

    def weights(kind):
        agent = LSPI(
            Kernel(kind(5), seed=kind(1)), gamma=0.5, method="value_iteration",
            max_iterations=kind(3), seed=kind(2), threads=kind(1),
        )  # fmt: skip
        return agent.fit(data).at_iteration(kind(2)).weights_.tolist()

    assert weights(float) == weights(int)
