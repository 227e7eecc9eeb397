"""The benchmark's tasks are the ones that they claim to be."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

from benchmarks.logs import TASKS


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        ("CartPole, good", "CartPole-v1"),
        ("MountainCar", "MountainCar-v0"),
        ("Acrobot", "Acrobot-v1"),
        ("Swing-up", "Pendulum-v1"),
    ],
)
def test_the_array_simulators_follow_gymnasium(name, env_id):
    task, env, rng = TASKS[name], gym.make(env_id), np.random.default_rng(0)
    env.reset(seed=0)
    assert task.limit == env.spec.max_episode_steps
    for _ in range(task.limit):
        states = np.array([env.unwrapped.state], float)
        action = task.logger(0).probabilities(task.observe(states, rng)).argmax(axis=1)
        seen, reward, ended, _, _ = env.step(
            2.0 * (action - 1) if name == "Swing-up" else int(action[0])
        )
        states, rewards, endings = task.step(states, action, rng)
        assert task.observe(states, rng)[0] == approx(seen, abs=1e-4)
        assert np.ravel(rewards)[0] == approx(reward, abs=1e-4) and np.ravel(endings)[0] == ended
        if ended:
            break


@pytest.mark.parametrize("name", ["Pendulum-v1", "MountainCarContinuous-v0"])
def test_so_do_those_with_continuous_actions(name):
    task, env, rng = TASKS[name], gym.make(name), np.random.default_rng(0)
    env.reset(seed=0)
    assert (task.limit, task.action_space) == (env.spec.max_episode_steps, env.action_space)
    for _ in range(task.limit):
        states = np.array([env.unwrapped.state], float)
        action = task.logger(0.5).choose(task.observe(states, rng), None, rng)
        seen, reward, ended, _, _ = env.step(action[0])
        states, rewards, endings = task.step(states, action, rng)
        assert task.observe(states, rng)[0] == approx(seen, abs=1e-4)
        assert rewards[0] == approx(reward, abs=1e-4) and np.ravel(endings)[0] == ended
        if ended:
            break


def test_wet_chicken_has_its_published_values_and_its_log_follows_them():
    task = TASKS["Wet Chicken"]
    policies = task.logger(1), task.logger(0.1), task.pool()["tuned"]
    assert [task.true_return(each) for each in policies] == approx([20.66, 29.75, 43.08], abs=0.01)
    data = task.log(0, 0.1, 5000)
    expected = task.arrays[0][data.observations, data.actions] @ task.arrays[1]
    assert data.rewards.mean() == approx(expected.mean(), abs=0.05)
