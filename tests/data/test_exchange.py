from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv

import lspi
from lspi import Dataset
from lspi.data.exchange.steps import UnusedRowsWarning
from lspi.wrappers import Recorder

CORE = ("observations", "actions", "rewards", "next_observations", "terminated")


def assert_same_rows(first, second):
    for name in CORE:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def through_sb3(data):
    kind = DictReplayBuffer if isinstance(data.observation_space, spaces.Dict) else ReplayBuffer
    data.to_sb3(buffer := kind(1000, data.observation_space, data.action_space))
    return Dataset.from_sb3(buffer)


def through_minari(data):
    data.to_minari("trip-v0")
    return Dataset.from_minari("trip-v0")


def as_dict(env):
    space = spaces.Dict(z=spaces.Discrete(2), a=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda x: {"z": int(x[0] > 0), "a": x}, space)


@pytest.mark.parametrize(
    "trip",
    [
        through_sb3,
        through_minari,
        lambda d: Dataset.from_d4rl(d.to_d4rl()),
        lambda d: Dataset.from_table(d.to_table()),
    ],
)
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: "CartPole-v1", {"episodes": 3, "max_episode_steps": 1}),
        (lambda: "CartPole-v1", {"steps": 200, "max_episode_steps": 20}),
        (lambda: as_dict(gym.make("CartPole-v1")), {"episodes": 3}),
        (lambda: "Taxi-v4", {"steps": 50}),
    ],
)
def test_every_export_comes_back(trip, make, options):
    data = lspi.collect(make(), seed=0, **options)
    back = trip(data)
    assert_same_rows(back, data)
    assert back.n_episodes == data.n_episodes


def test_minari_keeps_masks_tuples_and_rows_that_do_not_chain():
    taxi = lspi.collect("Taxi-v4", steps=60, seed=0)[::3]
    assert_same_rows(back := through_minari(taxi), taxi)
    assert (back.next_action_masks == taxi.next_action_masks).all()
    cards = lspi.collect("Blackjack-v1", episodes=9, seed=0)
    assert_same_rows(Dataset.from_minari(cards.to_minari("cards-v0")), cards)
    short = SimpleNamespace(id=7, observations=np.zeros(3), rewards=np.zeros(3))
    source = SimpleNamespace(
        observation_space=None, action_space=None, iterate_episodes=lambda: [short]
    )
    with pytest.raises(ValueError, match="episode 7 has 3 observations for 3 actions"):
        Dataset.from_minari(source)


def test_arrays_without_next_observations():
    arrays = {"observations": [0, 1, 100, 101], "actions": [0] * 4, "rewards": [1, 2, 3, 4]}
    with pytest.warns(UnusedRowsWarning):
        data = Dataset.from_d4rl(arrays | {"terminals": [0, 0, 0, 1], "timeouts": [0, 1, 0, 0]})
    assert (data.rewards.tolist(), data.next_observations[:2].tolist()) == ([1, 3, 4], [1, 101])


def test_a_real_wrapped_around_buffer_of_several_envs():
    recorders = [Recorder(gym.make("CartPole-v1", max_episode_steps=14)) for _ in range(3)]
    envs = DummyVecEnv([lambda env=env: env for env in recorders])
    model = DQN("MlpPolicy", envs, buffer_size=150, learning_starts=10**6, seed=0).learn(400)
    assert model.replay_buffer.full and model.replay_buffer.pos
    data = Dataset.from_sb3(model.replay_buffer)
    truth = Dataset.concatenate(recorder.dataset[-50:] for recorder in recorders)
    # SB3 counts a fall on the last allowed step as an ending too.
    assert_same_rows(data, truth)
    assert data.truncated.any() and data.n_episodes == truth.n_episodes

    fresh = DQN("MlpPolicy", envs, buffer_size=300, learning_starts=0, seed=0)
    data.to_sb3(fresh)
    assert_same_rows(Dataset.from_sb3(fresh.learn(12))[:50], data[:50])
    with pytest.raises(ValueError, match="do not fit"):
        data.to_sb3(fresh)
    model.replay_buffer.handle_timeout_termination = False
    with pytest.raises(ValueError, match="done_means"):
        Dataset.from_sb3(model)


def test_breaks_are_flagged_for_readers_that_chain_rows():
    data = lspi.collect("CartPole-v1", episodes=3, seed=0)
    arrays = data[::2].to_d4rl()
    assert (arrays["terminals"] ^ arrays["timeouts"]).all()
    unflagged = data.replace(terminated=np.zeros(len(data)))
    assert np.array_equal(through_sb3(unflagged).truncated, data.terminated)


def test_sb3_scales_box_actions():
    env = Recorder(gym.make("Pendulum-v1"))
    model = SAC("MlpPolicy", env, buffer_size=50, learning_starts=100, seed=0).learn(20)
    np.testing.assert_allclose(Dataset.from_sb3(model).actions, env.dataset.actions, atol=1e-6)
    env.dataset.to_sb3(model)
    stored = model.replay_buffer.actions
    np.testing.assert_allclose(stored[20:40], stored[:20], atol=1e-6)


@pytest.mark.parametrize("is_dict", [False, True])
def test_sb3_moves_an_images_channels(is_dict):
    image = spaces.Box(0, 255, (36, 40, 3), np.uint8, seed=0)
    space = spaces.Dict(view=image) if is_dict else image
    env = gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda _: space.sample(), space
    )
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = DQN(policy, env := Recorder(env), buffer_size=20, learning_starts=100).learn(4)
    for source in (model, model.replay_buffer):
        assert_same_rows(Dataset.from_sb3(source), env.dataset)
    env.dataset.to_sb3(model)
    assert_same_rows(Dataset.from_sb3(model)[4:], env.dataset)


def test_a_failed_export_to_minari_leaves_its_id_free():
    data = lspi.collect("CartPole-v1", episodes=1, seed=0)
    with pytest.raises(TypeError):
        data.to_minari("trip-v0", description=object())
    assert_same_rows(through_minari(data), data)
    with pytest.raises(ValueError, match="already exists"):
        data.to_minari("trip-v0")
    assert_same_rows(Dataset.from_minari("trip-v0"), data)
