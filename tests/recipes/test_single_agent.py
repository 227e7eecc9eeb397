import gymnasium as gym
import numpy as np
import pytest

import lspi
from lspi.agents import LSPI
from lspi.features import BicycleBasis
from lspi.wrappers import Recorder
from tests.helpers import chain_model, optimal_q


def test_the_bicycle_by_hand():
    env = Recorder(gym.make("LSPI/Bicycle-v0", start="training", max_episode_steps=20))
    env.action_space.seed(0)
    for episode in range(5000):
        env.reset(seed=episode)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    agent = LSPI(BicycleBasis(), gamma=0.8, mirror=True).fit(env.dataset)

    road = gym.make("LSPI/Bicycle-v0")
    (observation, info), over = road.reset(seed=1), [False]
    while not any(over):
        observation, _, *over, info = road.step(agent.predict(observation)[0])
    assert info["is_success"]


def test_the_pendulum_mostly_balances():
    experiment = lspi.recipe("LSPI/InvertedPendulum-v0")
    agents = [experiment.agent().fit(experiment.collect(seed=seed)) for seed in range(6)]
    assert np.mean([experiment.evaluate(agent, 20, 9).successes for agent in agents]) > 0.8


@pytest.mark.parametrize(("name", "n", "rewarded"), [("", 4, [1, 2]), ("20", 20, [0, 19])])
def test_the_small_chains_are_mostly_solved(name, n, rewarded):
    experiment = lspi.recipe(f"LSPI/ChainWalk{name}-v0")
    best = optimal_q(*chain_model(n, rewarded), 0.9).argmax(axis=1)
    agents = [experiment.agent().fit(experiment.collect(seed=seed)) for seed in range(10)]
    assert np.mean([agent.predict(range(n))[0] == best for agent in agents]) > 0.95


def test_env_arguments_reach_both_training_and_scoring():
    experiment = lspi.recipe("LSPI/Bicycle-v0", actions=9)
    data = experiment.collect(3, seed=0)
    assert (len(data), data.action_space.n, experiment.make_env().action_space.n) == (60, 9, 9)
    with pytest.raises(ValueError, match="LSPI/Bicycle-v0"):
        lspi.recipe("Bicycle")
    with pytest.raises(ValueError, match="agent must be one of"):
        lspi.recipe("LSPI/Bicycle-v0", agent="magic")
