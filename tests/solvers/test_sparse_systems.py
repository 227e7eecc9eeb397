"""Each way of solving a large sparse system, against a dense solve."""

import numpy as np
import pytest
from scipy import sparse

import lspi
from lspi.agents import LSPI
from lspi.features import Tabular
from lspi.solvers import sparse_systems
from lspi.solvers.sparse_systems import SparseSystem


def system(successors, gamma=0.95):
    size, each = successors.shape
    rows = np.arange(size).repeat(each)
    moves = sparse.csr_array(
        (np.full(rows.size, 1 / each), (rows, successors.ravel())), (size,) * 2
    )
    return sparse.eye_array(size) - gamma * moves


@pytest.mark.parametrize("may_iterate", [True, False])
@pytest.mark.parametrize("long_work", [0, 1e18])
@pytest.mark.parametrize("links", ["random", "near", "single", "to a few", "none"])
def test_it_agrees_with_a_dense_solve(links, may_iterate, long_work, monkeypatch):
    monkeypatch.setattr(sparse_systems, "LONG_WORK", long_work)
    rng, size = np.random.default_rng(0), 900
    successors = {
        "random": rng.integers(size, size=(size, 6)),
        "near": (np.arange(size)[:, None] + [-1, 1, 2]).clip(0, size - 1),
        "single": rng.integers(size, size=(size, 1)),
        "to a few": rng.integers(size // 4, size=(size, 6)),
        "none": np.arange(size)[:, None],
    }[links]
    matrix, target = system(successors), rng.normal(size=size)
    expected = np.linalg.solve(matrix.toarray(), target)
    assert SparseSystem(matrix, may_iterate).solve(target) == pytest.approx(expected, abs=1e-5)


def test_a_randomly_linked_table_is_exact_and_never_factored(monkeypatch):
    rng, states, actions = np.random.default_rng(0), 3000, 2
    successors = rng.integers(states, size=(states * actions, 5))
    rewards = rng.normal(size=states * actions)
    state, action = np.divmod(np.arange(states * actions).repeat(5), actions)
    data = lspi.Dataset(state, action, rewards.repeat(5), successors.ravel(), 0 * state)
    monkeypatch.setattr(sparse_systems, "splu", None)
    q = LSPI(Tabular(), gamma=0.95).fit(data).q_values(np.arange(states))
    backed_up = rewards + 0.95 * q.max(axis=1)[successors].mean(axis=1)
    assert q.ravel() == pytest.approx(backed_up, abs=1e-9)


@pytest.mark.parametrize(
    ("sides", "resets", "never"),
    [((200, 200), False, "lgmres"), ((200, 200), True, "lgmres"), ((30, 30, 30), False, "splu")],
)
def test_a_flat_map_is_factored_and_a_solid_one_is_not(sides, resets, never, monkeypatch):
    rng, size = np.random.default_rng(0), np.prod(sides)
    steps = np.cumprod((1, *sides[1:]))
    successors = (np.arange(size)[:, None] + np.append(steps, -steps)) % size
    successors[::10, 0] *= not resets
    matrix, target = system(successors), rng.normal(size=size)
    monkeypatch.setattr(sparse_systems, never, None)
    assert matrix @ SparseSystem(matrix, True).solve(target) == pytest.approx(target, abs=1e-5)


def test_the_shift_also_reaches_states_that_never_move_on():
    matrix = system(np.array([[0], [0], [2], [1]]), gamma=1.0)
    expected = np.linalg.solve(matrix.toarray() + 0.5 * np.eye(4), np.arange(1.0, 5))
    assert SparseSystem(matrix, True, 0.5).solve(np.arange(1.0, 5)) == pytest.approx(expected)


def test_an_endless_undiscounted_chain_is_not_factored(monkeypatch):
    rng, size = np.random.default_rng(0), 2000
    matrix = system(rng.integers(size, size=(size, 6)), gamma=1.0)
    monkeypatch.setattr(sparse_systems, "splu", None)
    found = SparseSystem(matrix, True, shift=1e-9).solve(1 + 1e-3 * rng.normal(size=size))
    assert found == pytest.approx(1e9, rel=1e-3)
