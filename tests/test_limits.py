"""Sizes past a stated limit are refused before any work is done."""

import gymnasium as gym
import pettingzoo
import pytest

import lspi
from lspi.agents import RCPI, LambdaPI
from lspi.envs.registry import MULTI_AGENT

HUGE, PENDULUM = 10**10, "LSPI/InvertedPendulum-v0"


@pytest.mark.parametrize(
    "call",
    [
        lambda: pettingzoo.make("parallel", "LSPI/SysAdmin-v0", n_machines=10**6),
        lambda: pettingzoo.make("parallel", "LSPI/SysAdmin-v0", topology=[(0, 10**6)]),
        lambda: gym.make("LSPI/ChainWalk-v0", n_states=HUGE),
        lambda: gym.make_vec(PENDULUM, HUGE),
        lambda: lspi.collect(PENDULUM, steps=HUGE),
        lambda: lspi.collect("CartPole-v1", episodes=HUGE),
        lambda: lspi.collect("LSPI/Tetris-v0", steps=10**8),
        lambda: lspi.evaluate(None, PENDULUM, episodes=HUGE),
        lambda: RCPI(PENDULUM, states=HUGE).fit(),
        lambda: LambdaPI(PENDULUM, episodes=HUGE).fit(),
    ],
)
def test_the_limit_is_named(call):
    with pytest.raises(ValueError, match=r"limit of \d"):
        call()


def test_a_huge_bound_on_steps_is_no_request_for_them():
    assert lspi.collect(PENDULUM, episodes=2, steps=HUGE, seed=0).n_episodes == 2


@pytest.mark.parametrize("env_id", MULTI_AGENT)
def test_gymnasium_points_to_pettingzoo(env_id):
    with pytest.raises(gym.error.Error, match=f'pettingzoo.make\\("parallel", "{env_id}"'):
        gym.make(env_id)
