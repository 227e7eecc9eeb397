"""`agent.supported`, and the guard that acts on it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lspi
from lspi.agents import FQI, LSPI, BehaviourCloning, MinimaxLSPI, QLearning
from lspi.features import Polynomial
from lspi.values.region import KnownStates, Neighbourhood

PENDULUM = "LSPI/InvertedPendulum-v0"


def walk(seed, rows=3000):
    """Moving toward zero pays. The logger does that two times in three. Column 1 is noise."""
    rng = np.random.default_rng(seed)
    seen, actions = rng.normal(size=(rows // 30, 31, 2)), np.empty((rows // 30, 30), int)
    for step in range(30):
        actions[:, step] = (seen[:, step, 0] < 0) ^ (rng.random(len(seen)) < 1 / 3)
        seen[:, step + 1, 0] = 0.9 * seen[:, step, 0] + actions[:, step] - 0.5
    before, after = (part.reshape(rows, 2) for part in (seen[:, :-1], seen[:, 1:]))
    cut = np.arange(rows) % 30 == 29
    return lspi.Dataset(before, actions.ravel(), -abs(after[:, 0]), after, cut & False, cut)


def test_off_the_log_a_fitted_agent_acts_as_the_clone(tmp_path):
    log = walk(0)
    lspi.fit(log, gamma=0.9, seed=0).save(tmp_path / "agent.lspi")
    agent, clone = lspi.load(tmp_path / "agent.lspi"), BehaviourCloning(seed=0).fit(log)
    rows = np.array([[1.0, 0.0], [-1.0, 5.0], [12.0, 0.0], [1e6, 0.0], [1.0, 1e6]])
    assert agent.supported(rows).tolist() == [True, True, False, False, False]
    assert agent.supported(walk(1).observations).mean() > 0.99
    np.testing.assert_array_equal(agent.probabilities(rows[:2]), np.eye(2))
    np.testing.assert_allclose(agent.probabilities(rows)[2:], clone.probabilities(rows[2:]), 1e-5)
    off = np.tile(rows[-1], (2000, 1))
    assert agent.predict(off)[0].mean() == pytest.approx(1 / 3, abs=0.08)
    assert not agent.predict(off, deterministic=True)[0].any()
    assert agent.predict(off[0], deterministic=True)[0] == 0
    assert agent.predict(off, action_masks=[False, True])[0].all()


@pytest.mark.parametrize(
    "agent",
    [
        LSPI(Polynomial(2)),
        LSPI(),
        FQI("linear", features=Polynomial(2)),
        QLearning(Polynomial(1), passes=1),
        BehaviourCloning(seed=0),
    ],
)
def test_every_learner_knows_its_data(agent, tmp_path):
    agent.fit(lspi.collect(PENDULUM, episodes=100, seed=0)).save(tmp_path / "agent.lspi")
    fresh = lspi.collect(PENDULUM, episodes=100, seed=1).observations
    for each in (agent, lspi.load(tmp_path / "agent.lspi")):
        assert each.supported(fresh).mean() > 0.99
        assert not each.supported(fresh + np.array([0, 50])).any()
        assert each.supported(fresh[0]).shape == ()


def test_a_game_knows_its_data():
    data = lspi.collect("LSPI/FlowControl-v0", steps=300, seed=0)
    agent = MinimaxLSPI(Polynomial(1)).fit(data)
    assert agent.supported(data.observations).all()


def test_a_table_supports_the_states_that_it_acted_in():
    data = lspi.Dataset([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 2, 0], [0, 1, 0, 2], [False] * 4)
    for agent in (LSPI(gamma=0.9).fit(data), lspi.fit(data, gamma=0.9, seed=0)):
        assert agent.supported([0, 1, 2, 7]).tolist() == [True, True, False, False]


def test_a_state_is_known_in_either_precision():
    region = KnownStates.of(np.float32([[0.1], [0.7]]))
    assert region.contains(np.array([[0.1], [0.7], [0.3]])).tolist() == [True, True, False]


def test_a_hole_between_two_clusters_is_outside():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 2)) + (rng.random((4000, 1)) < 0.1) * 100.0
    inside = Neighbourhood.of(rows).contains(np.array([[0, 0], [100, 100], [50, 50], [0, 100.0]]))
    assert inside.tolist() == [True, True, False, False]


def test_a_faulty_reading_widens_nothing_and_a_clock_runs_on():
    rows = np.c_[np.random.default_rng(0).normal(size=2000), np.arange(2000.0)]
    rows[5, 0] = -999
    inside = Neighbourhood.of(rows, clocks=[1]).contains(np.array([[0, 1e9], [-999, 5], [-30, 5]]))
    assert inside.tolist() == [True, False, False]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(30, 2000), st.integers(1, 40), st.integers(0, 99), st.floats(1e-6, 1e6))
def test_fresh_rows_are_inside_and_far_ones_are_not(rows, columns, seed, unit):
    rng = np.random.default_rng(seed)
    mixing = unit * rng.normal(size=(columns, columns))
    log, fresh = (rng.normal(size=(count, columns)) @ mixing for count in (rows, 500))
    region = Neighbourhood.of(log)
    assert region.contains(log).all() and region.contains(fresh).mean() >= 0.95
    fresh[:, seed % columns] += 50 * log[:, seed % columns].std()
    assert not region.contains(fresh).any()


def test_a_damaged_region_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Neighbourhood([0.0], [1.0], [3], [1.0], [[0.0]], 1.0)


def test_an_agent_with_no_log_says_so():
    agent = LSPI(Polynomial(2)).fit(lspi.collect(PENDULUM, episodes=20, seed=0))
    del agent.region_
    with pytest.raises(ValueError, match="no record"):
        agent.supported([0.0, 0.0])


@pytest.mark.parametrize("lines", [["north"], ["north", "south", "east"]])
@pytest.mark.parametrize("learn", [BehaviourCloning(seed=0).fit, LSPI(Polynomial(1)).fit])
def test_a_category_that_the_log_never_had_is_never_supported(lines, learn, tmp_path):
    rng = np.random.default_rng(0)
    table = {"line": rng.choice(lines, 300), "heat": rng.normal(size=300)}
    table |= {"action": rng.integers(2, size=300), "reward": rng.normal(size=300)}
    log = lspi.Dataset.from_table(table, observations=["line", "heat"], terminated=True)
    learn(log).save(tmp_path / "agent.lspi")
    rows = {"line": ["North", "west", None], "heat": [0.0] * 3}
    assert lspi.load(tmp_path / "agent.lspi").supported(rows).tolist() == [True, False, False]
