"""Models as other toolboxes write them, and models without a discount."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

import lspi
from lspi import Model


def random_model(seed, states=3, actions=3):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(states), (states, actions)), rng.normal(size=(states, actions))


def test_pymdptoolboxs_layouts():
    transitions, rewards = random_model(0)
    truth, by_action = (
        lspi.solve((transitions, rewards), gamma=0.9).values,
        transitions.swapaxes(0, 1),
    )
    by_outcome = np.repeat(rewards.T[:, :, None], 3, axis=2)
    for pair, layout in [
        ((by_action, rewards), "actions_first"),
        ((by_action, by_outcome), "actions_first"),
        ((list(map(sparse.csr_matrix, by_action)), rewards), None),
    ]:
        assert lspi.solve(pair, gamma=0.9, layout=layout).values == approx(truth)
    transitions, rewards = random_model(0, actions=2)
    with pytest.raises(ValueError, match="layout='actions_first'"):
        Model.from_arrays(transitions.swapaxes(0, 1), rewards)


def test_minus_infinity_bars_an_action():
    transitions, rewards = random_model(1)
    legal = rewards < rewards.max(axis=1, keepdims=True)
    truth = lspi.solve(Model.from_arrays(transitions, rewards, action_masks=legal), gamma=0.9)
    barred = transitions * legal[:, :, None], np.where(legal, rewards, -np.inf)
    for masks in (legal, None):
        plan = lspi.solve(Model.from_arrays(*barred, action_masks=masks), gamma=0.9)
        assert plan.values == approx(truth.values)


def test_known_totals_without_a_discount(tmp_path):
    assert lspi.solve("CliffWalking-v1", gamma=1).start_value == approx(-13)
    assert lspi.solve("FrozenLake-v1", gamma=1).start_value == approx(14 / 17)
    # Walking into a wall is worth as much as walking on, but never reaches the goal.
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    lspi.solve(lake, gamma=1).save(tmp_path / "plan")
    assert lspi.evaluate(lspi.load(tmp_path / "plan"), lake, episodes=1).lengths == [6]


def test_an_absorbing_state_is_an_ending_but_endless_pay_is_refused():
    transitions = np.array([[[0.5, 0.5]], [[0, 1]]])
    assert lspi.solve((transitions, [[1], [0]]), gamma=1).values == approx([2, 0])
    with pytest.raises(ValueError, match=r"below 1 unless episodes end: state 0"):
        lspi.solve((transitions, [[0], [1]]), gamma=1)


@given(st.integers(0, 1000))
def test_a_chance_of_ending_is_a_discount(seed):
    transitions, rewards = random_model(seed)
    plan = lspi.solve(Model.from_arrays(0.9 * transitions, rewards, episodic=True), gamma=1)
    truth = lspi.solve((transitions, rewards), gamma=0.9)
    assert abs(plan.values - truth.values).max() <= plan.error_bound + truth.error_bound < 1e-9
