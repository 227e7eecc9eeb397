import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

from lspi.solvers import matrix_games, solve_matrix_games
from lspi.solvers.exact_games import solve_exactly
from tests.helpers import seeds

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape).astype(float),
    "near ties": lambda rng, shape: rng.integers(0, 2, shape) + 1e-9 * rng.normal(size=shape),
    "rank one": lambda rng, s: rng.normal(size=(s[0], s[1], 1)) * rng.normal(size=(s[0], 1, s[2])),
    "mixed sizes": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 1, shape),
    "equal": lambda rng, shape: np.full(shape, 3.0),
}
sizes = st.integers(1, 12)


def assert_equilibria(games, solutions):
    values, xs, ys = solutions
    for mix in (xs, ys):
        assert mix.min() >= 0 and mix.sum(axis=1) == approx(1)
    slack = 1e-9 * np.ptp(games, axis=(1, 2)) + 1e-14 * abs(games).max()
    assert (np.einsum("gi,gij->gj", xs, games).min(axis=1) >= values - slack).all()
    assert (np.einsum("gij,gj->gi", games, ys).max(axis=1) <= values + slack).all()


@pytest.mark.parametrize("kind", KINDS)
@given(seeds, sizes, sizes, st.sampled_from([1e-12, 1e-6, 1.0, 1e15]))
@example(seed=328933, rows=8, columns=7, scale=1.0)  # Its near ties defeat HiGHS too.
def test_neither_side_can_gain(kind, seed, rows, columns, scale):
    games = scale * KINDS[kind](np.random.default_rng(seed), (60, rows, columns))
    assert_equilibria(games, solve_matrix_games(games))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_highs_alone_is_right_too(kind, scale, monkeypatch):
    monkeypatch.setattr(matrix_games, "LARGE", 0)
    games = scale * KINDS[kind](np.random.default_rng(0), (30, 6, 4))
    assert_equilibria(games, solve_matrix_games(games))


@pytest.mark.parametrize("kind", KINDS)
@given(seeds, sizes, sizes)
def test_exact_arithmetic_alone_is_right_too(kind, seed, rows, columns):
    games = KINDS[kind](np.random.default_rng(seed), (1, rows, columns))
    assert_equilibria(games, [np.array([each]) for each in solve_exactly(games[0])])


@pytest.mark.parametrize("shape", [(1, 205, 210), (2, 3000, 3), (2, 3, 3000)])
def test_large_and_lopsided_games(shape):
    games = np.random.default_rng(0).normal(size=shape)
    assert_equilibria(games, solve_matrix_games(games))


def test_a_huge_offset_or_a_ruinous_action_hides_nothing():
    game = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
    for changed in (game + 1e15, np.vstack([game, [-1e9] * 3])):
        assert solve_matrix_games([changed]).row_strategies[0, :3] == approx([0.25, 0.5, 0.25])
    assert solve_matrix_games([game * 8e307]).row_strategies[0] == approx([0.25, 0.5, 0.25])


@given(seeds)
def test_masks_equal_cutting_the_game_down(seed):
    game = np.random.default_rng(seed).normal(size=(1, 4, 4))
    rows, columns = np.array([0, 1, 1, 0], bool), np.array([1, 1, 0, 1], bool)
    values, xs, ys = solve_matrix_games(game, rows=rows, columns=columns)
    assert_equilibria(game[:, rows][:, :, columns], (values, xs[:, rows], ys[:, columns]))


def test_bad_payoffs_are_named():
    with pytest.raises(ValueError, match="payoffs, row 1"):
        solve_matrix_games([[[1]], [[np.nan]]])
    with pytest.raises(ValueError, match="games, rows, columns"):
        solve_matrix_games(np.eye(2))
    with pytest.raises(ValueError, match="rows has shape"):
        solve_matrix_games(np.ones((2, 3, 3)), rows=[1, 1])
