"""Elimination and the factored LP against brute force."""

import math

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from scipy.optimize import linprog

from lspi.solvers import TeamGame, solve_matrix_games, team_games
from lspi.solvers.elimination import Elimination
from lspi.solvers.team_kernels import maximise
from tests.helpers import seeds


def random_structure(rng):
    """Cyclic, disconnected, with constant terms and variables in no table, as chance has it."""
    sizes = rng.integers(1, 4, rng.integers(2, 8)).tolist()
    scopes = [
        rng.permutation(len(sizes))[: rng.integers(4)].tolist() for _ in range(rng.integers(1, 9))
    ]
    return sizes, scopes


def random_tables(rng, sizes, scopes, rows=1):
    shape = (rows, sum(math.prod(sizes[v] for v in scope) for scope in scopes))
    return rng.normal(size=shape) if rng.random() < 0.5 else 1.0 * rng.integers(2, size=shape)


def in_full(sizes, scopes, tables):
    total, grid, start = np.zeros(sizes), np.indices(sizes), 0
    for scope in scopes:
        shape = [sizes[v] for v in scope]
        total += tables[start : start + math.prod(shape)].reshape(shape)[tuple(grid[scope])]
        start += math.prod(shape)
    return total


def as_matrix(sizes, scopes, maximisers, tables):
    full = np.moveaxis(in_full(sizes, scopes, tables), maximisers, range(len(maximisers)))
    return full.reshape(math.prod(sizes[v] for v in maximisers), -1)


def naive_value(matrix):
    rows, columns = matrix.shape
    found = linprog(
        [0] * rows + [-1], np.c_[-matrix.T, np.ones(columns)], np.zeros(columns),
        [[1] * rows + [0]], [1], [(0, None)] * rows + [(None, None)],
    )  # fmt: skip
    return -found.fun


@given(seeds)
def test_elimination_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    sizes, scopes = random_structure(rng)
    tables = random_tables(rng, sizes, scopes, 5)
    for row, value, joint in zip(
        tables, *maximise(Elimination(sizes, scopes).steps, tables), strict=True
    ):
        full = in_full(sizes, scopes, row)
        assert value == approx(full.max()) == full[tuple(joint)]


@pytest.mark.parametrize("simplex", [True, False])
@given(seeds)
def test_the_factored_lp_equals_the_naive_one(simplex, seed):
    rng = np.random.default_rng(seed)
    sizes, scopes = random_structure(rng)
    maximisers = sorted(rng.permutation(len(sizes))[: rng.integers(1, len(sizes))].tolist())
    tables, scale = random_tables(rng, sizes, scopes, 3), 10.0 ** rng.integers(-12, 15)
    game = TeamGame(sizes, scopes, maximisers)
    values, distributions = game.solve(scale * tables, simplex=simplex)
    truth = [naive_value(as_matrix(sizes, scopes, maximisers, row)) for row in tables]
    assert values / scale == approx(truth, abs=1e-7)
    assert (game.cell_chances(distributions) * tables).sum(axis=1) == approx(truth, abs=1e-7)


THESIS = [5] * 9, [[0, 1, 5, 6], [0, 2, 5, 7], [1, 3, 7], [2, 4, 8], [0, 7, 8]], [0, 1, 2, 3, 4]
CYCLE = [2] * 7, [[0, 1, 4], [1, 2, 5], [2, 3, 6], [3, 0, 4, 6]], [0, 1, 2, 3]


@pytest.mark.parametrize(("sizes", "scopes", "maximisers"), [THESIS, CYCLE])
def test_sampled_joint_actions_earn_the_value_against_a_best_response(sizes, scopes, maximisers):
    rng = np.random.default_rng(1)
    game = TeamGame(sizes, scopes, maximisers)
    tables = rng.normal(size=(1, game.table_starts[-1]))
    matrix = as_matrix(sizes, scopes, maximisers, tables[0])
    (value,), distributions = game.solve(tables)
    assert game.solve(tables, simplex=False).values[0] == approx(value, abs=1e-7)
    for side, payoffs in enumerate([matrix - value, value - matrix.T]):
        joints = game.sample(side, distributions[side].repeat(100_000, axis=0), rng)
        cells = np.ravel_multi_index(joints.T, [sizes[0]] * joints.shape[1])
        earned = np.bincount(cells, minlength=len(payoffs)) @ payoffs / len(joints)
        assert earned.min() == approx(0, abs=0.03)
        assert len(set(cells)) > 1


def test_the_thesis_example_equals_the_naive_lp():
    sizes, scopes, maximisers = THESIS
    game = TeamGame(*THESIS)
    tables = np.random.default_rng(0).normal(size=(1, game.table_starts[-1]))
    matrix = as_matrix(sizes, scopes, maximisers, tables[0])
    # The naive LP, grown from best responses in the full 3,125 × 625 matrix until none gains.
    rows, columns = [0], [0]
    while True:
        (value,), (x,), (y,) = solve_matrix_games([matrix[np.ix_(rows, columns)]])
        gains, losses = matrix[:, columns] @ y, x @ matrix[rows]
        if gains.max() - losses.min() < 1e-8:
            break
        rows, columns = list({*rows, gains.argmax()}), list({*columns, losses.argmin()})
    assert game.solve(tables).values[0] == approx(value, abs=1e-7)


def test_the_compiled_simplex_needs_no_help_on_ordinary_games(monkeypatch):
    monkeypatch.setattr(team_games, "LinearPrograms", None)
    for structure in (THESIS, CYCLE):
        game = TeamGame(*structure)
        tables = np.random.default_rng(0).normal(size=(50, game.table_starts[-1]))
        assert np.isfinite(game.solve(tables).values).all()


def test_orders_are_good_and_wide_structures_are_refused():
    star, ring = [(0, i) for i in range(1, 500)], [(i, (i + 1) % 500) for i in range(500)]
    assert [Elimination([2] * 500, scopes).width for scopes in (star, ring)] == [1, 2]
    everyone = [(i, j) for i in range(30) for j in range(i)]
    with pytest.raises(ValueError, match=r"induced width 29.*'a0'.*'a29'"):
        Elimination([2] * 30, everyone, [f"a{i}" for i in range(30)])


@pytest.mark.parametrize(
    ("sizes", "scopes", "maximisers", "cause"),
    [
        ([2, 0], [[0, 1]], [0], "each size"),
        ([2, 2], [], [0], "at least one table"),
        ([2, 2], [[0, -1]], [0], "each player in a scope"),
        ([2, 2], [[0, 0, 1]], [0], "a scope must list different players"),
        ([2, 2], [[0, 1]], [2], "maximisers must list different players below 2"),
        ([2, 2], [[0, 1]], [True, False], "each player in maximisers"),
    ],
)
def test_players_that_make_no_sense_are_refused(sizes, scopes, maximisers, cause):
    with pytest.raises(ValueError, match=cause):
        TeamGame(sizes, scopes, maximisers)


def test_distributions_of_another_game_are_refused():
    with pytest.raises(ValueError, match="distributions has shape"):
        TeamGame([2, 2], [[0, 1]], [0]).sample(0, np.ones((2, 1)), np.random.default_rng(0))
