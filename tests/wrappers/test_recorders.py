import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3 import DQN

import lspi
from lspi.agents import LSPI
from lspi.wrappers import Recorder, VectorRecorder
from tests.helpers import assert_counter_data, counter


def drive(env, steps):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env.dataset


def test_reused_arrays_are_copied_across_many_chunks():
    data = drive(Recorder(counter()), 9000)
    assert len(data) == 9000
    assert_counter_data(data)


def test_a_reset_cuts_an_episode_but_looking_does_not():
    env = Recorder(counter())
    env.reset()
    env.step(0)
    early = env.dataset
    env.step(0)
    env.reset()
    env.step(0)
    assert early.truncated.tolist() == [False]
    assert env.dataset.truncated.tolist() == [False, True, False]
    assert env.dataset.episode_ids.tolist() == [0, 0, 1]
    env.clear()
    with pytest.raises(ValueError, match="nothing has been recorded"):
        _ = env.dataset


def test_an_autoreset_wrapper_inside_joins_no_episodes():
    env = Recorder(gym.wrappers.Autoreset(counter()))
    env.reset()
    for action in [0, 2, 0, 0, 0, 0, 0, 0, 2]:
        env.step(action)
    assert len(env.dataset) == 7
    assert_counter_data(env.dataset)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_each_autoreset_mode(mode, kind):
    env = VectorRecorder(kind([counter] * 3, autoreset_mode=mode, copy=False))
    SyncVectorEnv([counter])  # Overwrites the metadata that the two share.
    env.reset(seed=0)
    env.action_space.seed(0)
    endings = idle = 0
    ended = np.zeros(3, bool)
    for _ in range(60):
        idle += ended.sum() * (mode is AutoresetMode.NEXT_STEP)
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        endings += (ended := terminated | truncated).sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    data = env.dataset
    assert (len(data), (data.terminated | data.truncated).sum()) == (180 - idle, endings)
    assert_counter_data(data)
    env.reset()
    assert (env.dataset.terminated | env.dataset.truncated).sum() == data.n_episodes
    env.close()


class Nested(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        pair = spaces.Tuple([spaces.Discrete(2), env.observation_space])
        self.observation_space = spaces.Dict(z=pair, a=env.observation_space)

    def observation(self, count):
        return {"z": (int(count[0] % 2), count.copy()), "a": -count}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_structured_observations_are_flattened_and_can_be_acted_on(mode):
    single = Nested(counter())
    env = SyncVectorEnv([lambda: Nested(counter())] * 2, autoreset_mode=mode) if mode else single
    data = lspi.collect(env, episodes=30, seed=0)
    for count, rows in (
        (data.rewards, data.observations),
        (data.rewards + 1, data.next_observations),
    ):
        expected = [
            spaces.flatten(single.observation_space, single.observation(c[None])) for c in count
        ]
        np.testing.assert_array_equal(rows, expected)
    agent = LSPI(lambda rows: np.ones(len(rows)), gamma=0.5).fit(data)
    assert agent.predict(single.reset()[0])[0] in (0, 1, 2)
    assert len(lspi.evaluate(agent, env, episodes=3).returns) == 3


def test_continuous_actions_are_recorded():
    data = drive(Recorder(gym.make("Pendulum-v1")), 20)
    assert data.actions.shape == (20, 1)
    assert data.schema.is_continuous


def test_it_holds_what_an_sb3_agent_trained_on():
    env = Recorder(gym.make("CartPole-v1", max_episode_steps=15))
    model = DQN("MlpPolicy", env, learning_starts=50, buffer_size=400, seed=0).learn(300)
    data, buffer = env.dataset, model.replay_buffer
    assert len(data) == 300
    np.testing.assert_array_equal(data.observations, buffer.observations[:300, 0])
    np.testing.assert_array_equal(data.next_observations, buffer.next_observations[:300, 0])
    np.testing.assert_array_equal(data.actions, buffer.actions[:300, 0, 0])
    np.testing.assert_array_equal(data.terminated, (buffer.dones - buffer.timeouts)[:300, 0])


def test_metadata_names_the_env_and_only_a_symmetry_that_still_holds():
    env = gym.make("LSPI/InvertedPendulum-v0", noise=2.0)
    plain = drive(Recorder(env), 3).metadata
    assert plain.pop("mirror").actions.tolist() == [2, 1, 0]
    assert plain == {"env_id": env.spec.id, "env_kwargs": {"noise": 2.0}, "gamma": 0.95}
    shifted = gym.wrappers.TransformObservation(env, lambda x: x + 1, env.observation_space)
    assert "mirror" not in drive(Recorder(shifted), 3).metadata
    assert isinstance(gym.make(Recorder(env).spec), Recorder)


def test_a_recording_with_a_bad_value_can_be_rescued():
    env = Recorder(gym.wrappers.TransformReward(counter(), lambda r: np.nan if r == 101 else r))
    with pytest.raises(ValueError, match="rewards, row 1"):
        env.reset(), env.step(0), env.step(0), env.dataset
    assert env.arrays["observations"].tolist() == [[100], [101]]


def test_observations_may_change_their_type_and_layout():
    forms = itertools.cycle(
        [np.float32, np.array, list, np.float32, lambda row: np.float32(row).repeat(2)[::2]]
    )
    env = gym.wrappers.TransformObservation(counter(), lambda row: next(forms)(row), None)
    assert_counter_data(drive(Recorder(env), 50))


def test_a_pickled_recorder_goes_on_recording():
    env = Recorder(Nested(counter()))
    drive(env, 10)
    assert len(drive(pickle.loads(pickle.dumps(env)), 5)) == 15


class InPlace(gym.ObservationWrapper):
    """Writes every observation, the first too, into one array."""

    def observation(self, count):
        self.array = getattr(self, "array", count.copy())
        self.array[:] = count
        return self.array


def test_a_last_observation_that_the_reset_overwrote_is_refused():
    vector = SyncVectorEnv([lambda: InPlace(counter())], autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(ValueError, match="reset overwrites"):
        lspi.collect(vector, steps=20, seed=0, policy=lambda seen: 0)
