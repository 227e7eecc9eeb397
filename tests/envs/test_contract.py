"""What every registered single-agent env must do."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import lspi
from lspi.envs.registry import SINGLE_AGENT
from lspi.wrappers import Recorder, VectorRecorder

every_env = pytest.mark.parametrize("env_id", SINGLE_AGENT)
BICYCLE_OPTIONS = [
    {"start": "training"},
    {"actions": 9, "noise": 0.0},
    {"reward": "rcpi_svm"},
    {"reward": "rcpi_network", "terminate_at_goal": False},
]


def filled(space, value):
    """That action, in each column."""
    return np.full(space.shape, value, space.dtype)[()]


@pytest.mark.parametrize(
    ("env_id", "options"),
    [(env_id, {}) for env_id in SINGLE_AGENT] + [("LSPI/Bicycle-v0", o) for o in BICYCLE_OPTIONS],
)
def test_both_checkers_pass(env_id, options):
    check_env(gym.make(env_id, render_mode="rgb_array", **options).unwrapped)
    sb3_check_env(gym.make(env_id, **options))


@every_env
def test_the_single_env_follows_the_batched_rules(env_id):
    env = gym.make(env_id)
    simulator = env.unwrapped.simulator
    env.reset(seed=0)
    env.action_space.seed(0)
    for action in [env.action_space.sample() for _ in range(200)]:
        noise = copy.deepcopy(env.np_random).random((1, simulator.noise_size))
        step = simulator.step(env.unwrapped.state[None], [action], noise)
        observation, reward, terminated, _, _ = env.step(action)
        np.testing.assert_array_equal(observation, simulator.observe(step.states)[0])
        assert (reward, terminated) == (step.rewards[0], step.terminated[0])
        if terminated:
            env.reset()


@every_env
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_env_gives_whole_episodes_inside_its_space(env_id, mode):
    env = VectorRecorder(gym.make_vec(env_id, 5, max_episode_steps=9, autoreset_mode=mode))
    assert type(env.unwrapped).__module__.startswith("lspi")
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(40):
        observations, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert observations in env.observation_space
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            env.reset(options={"reset_mask": terminated | truncated})
    episodes = env.dataset.episodes()
    assert len(episodes) >= 20
    for episode in episodes:
        np.testing.assert_array_equal(episode.observations[1:], episode.next_observations[:-1])
        assert len(episode) <= 9
        assert episode.truncated[-1] == (len(episode) == 9)


@every_env
def test_observations_stay_in_their_space_even_at_an_ending(env_id):
    space = gym.make(env_id).action_space
    first = getattr(space, "low", 0)
    for policy in (None, lspi.Batched(lambda rows: np.array([first] * len(rows)))):
        data = lspi.collect(env_id, steps=5000, policy=policy, seed=0)
        ends = (data.next_observations.min(axis=0), data.next_observations.max(axis=0))
        assert all(end in data.observation_space for end in ends)


@every_env
def test_a_given_state_is_resumed_and_drawn(env_id):
    data = lspi.collect(env_id, steps=60, seed=0)
    env = gym.make(env_id, render_mode="rgb_array")
    frames = []
    for row in np.unique(data.states, axis=0, return_index=True)[1][[0, -1]]:
        observation, _ = env.reset(options={"state": data.states[row]})
        np.testing.assert_array_equal(observation, data.observations[row])
        frames.append(env.render())
    assert (frames[0] != frames[1]).any()


@every_env
def test_copies_go_on_alike(env_id):
    env = Recorder(gym.make(env_id))
    env.reset(seed=3)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    first, *others = [twin.step(filled(env.action_space, 1))[0] for twin in twins]
    for other in others:
        np.testing.assert_array_equal(first, other)


@every_env
def test_misuse_is_refused(env_id):
    env = gym.make(env_id)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    space = env.action_space
    wrong = [np.full(space.shape, each) for each in (-2, 99, 1.5, np.nan)]
    for action in (*wrong, [0, 1, 0], *([] if space.shape else [-1, 0.5])):
        with pytest.raises(ValueError, match="actions"):
            env.step(action)
    for state in (np.nan, [0.0] * 77, env.unwrapped.state + 1e9):
        with pytest.raises(ValueError, match="state"):
            env.reset(options={"state": state})
    vector = gym.make_vec(env_id, 2)
    vector.reset()
    with pytest.raises(ValueError, match="actions, row 1"):
        vector.step([filled(space, 0), filled(space, 99)])


@every_env
def test_the_vector_env_renders_each_copy_and_can_lift_its_limit(env_id):
    env = gym.make_vec(env_id, 2, render_mode="rgb_array", max_episode_steps=-1)
    env.reset(seed=0)
    assert [frame.shape[2] for frame in env.render()] == [3, 3]
    actions = [filled(env.single_action_space, each) for each in (0, 1)]
    assert not any(env.step(actions)[3].any() for _ in range(120))
