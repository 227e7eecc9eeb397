"""Other libraries as they really are: SB3, Gymnasium, PettingZoo, scikit-learn and Numba."""

import os
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from mpe2 import simple_push_v3
from pettingzoo.utils import BaseParallelWrapper
from pytest import approx
from sb3_contrib import RecurrentPPO
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import lspi
from lspi import Dataset
from lspi.agents import FQI, MinimaxLSPI
from lspi.storage import registry
from lspi.wrappers import ParallelRecorder
from tests.helpers import Repeated

PENNIES = [[3, -1], [-1, 1]]
TINY = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


def test_a_model_trained_under_vec_normalize(tmp_path):
    scaled = VecNormalize(DummyVecEnv([partial(gym.make, "CartPole-v1")]))
    model = PPO("MlpPolicy", scaled, **TINY).learn(32)
    data = lspi.collect("CartPole-v1", steps=200, policy=model, seed=0)
    raw, own = (
        model.predict(seen, deterministic=True)[0]
        for seen in (data.observations, scaled.normalize_obs(data.observations))
    )
    assert data.actions.tolist() == own.tolist() != raw.tolist()
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        lspi.evaluate(PPO.load(tmp_path / "model"), "CartPole-v1", episodes=1)


@pytest.mark.parametrize("copies", [None, 3])
def test_a_recurrent_model_remembers_each_episode(copies):
    env_id = "LSPI/InvertedPendulum-v0"
    model = RecurrentPPO("MlpLstmPolicy", env_id, policy_kwargs={"lstm_hidden_size": 8}, **TINY)
    env = gym.make_vec(env_id, copies, "sync") if copies else env_id
    data = lspi.collect(env, episodes=10, policy=model, seed=0)
    for episode in data.episodes():
        memory = None
        for seen, action in zip(episode.observations, episode.actions, strict=True):
            own, memory = model.predict(seen, memory, deterministic=True)
            assert own == action
    assert (model.predict(data.observations, deterministic=True)[0] != data.actions).any()
    with pytest.raises(ValueError, match="whole episodes"):
        lspi.estimate_value(model, data, gamma=0.9)


class MaskMethod(gym.Wrapper):
    def reset(self, **options):
        return self.env.reset(**options)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}

    def action_masks(self):
        return self.unwrapped.action_mask(self.unwrapped.s)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_envs_copies_have_a_mask_method(mode):
    taxi = gym.make("Taxi-v4").unwrapped
    makers = [lambda: MaskMethod(gym.make("Taxi-v4", max_episode_steps=9))] * 2
    data = lspi.collect(SyncVectorEnv(makers, autoreset_mode=mode), steps=80, seed=0)
    assert np.array_equal(data.action_masks, list(map(taxi.action_mask, data.observations)))
    assert data.action_masks[np.arange(80), data.actions].all()


def test_make_vecs_wrappers_are_noted():
    wrappers = [
        partial(gym.wrappers.ClipReward, min_reward=0),
        gym.wrappers.RecordEpisodeStatistics,
    ]
    env = gym.make_vec("LSPI/InvertedPendulum-v0", 2, "sync", wrappers=wrappers)
    assert lspi.collect(env, steps=5).metadata["wrappers"] == ["ClipReward"]


def test_a_discrete_space_keeps_its_type(tmp_path):
    space = spaces.Discrete(3, dtype=np.int8)
    Dataset([0], [0], [0], [0], [1], action_space=space).save(tmp_path / "data")
    assert lspi.load(tmp_path / "data").action_space.dtype == np.int8


def test_a_failed_import_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    lspi.solve("LSPI/ChainWalk-v0").save(tmp_path / "plan")
    monkeypatch.delitem(registry.SAVED_TYPES, "Plan")
    monkeypatch.setitem(sys.modules, "lspi.planning", None)
    with pytest.raises(ImportError, match=r"lspi\.planning"):
        lspi.load(tmp_path / "plan")


def test_a_recorders_seats_and_reward_are_honoured():
    data = lspi.collect(ParallelRecorder(Repeated(PENNIES), "column"), steps=30, seed=0)
    assert data.metadata["maximisers"] == ["column"]
    assert np.array_equal(data.rewards, data.agent_rewards[:, 1])
    env = ParallelRecorder(Repeated(PENNIES), "row", lambda paid: 10 * paid["row"])
    data = lspi.collect(env, episodes=3, seed=0)
    assert np.array_equal(data.rewards, 10 * data.agent_rewards[:, 0])
    score = lspi.evaluate("uniform", env, opponent="uniform", episodes=3, seed=0)
    assert score.returns.sum() == env.dataset[len(data) :].rewards.sum()


def test_an_agent_and_uniform_play_the_same_seat():
    env, seat = simple_push_v3.parallel_env(max_cycles=5), ["agent_0"]
    data = lspi.collect(env, episodes=4, seed=0, maximisers=seat)
    agent = MinimaxLSPI(lambda rows: np.ones(len(rows)), gamma=0.5, seed=0)
    agent.fit(data.replace(agent_rewards=None))
    options = {"episodes": 4, "seed": 0, "opponent": "uniform"}
    for player in (agent, "uniform"):
        recorder = ParallelRecorder(env)
        score = lspi.evaluate(player, recorder, maximisers=seat, **options)
        assert score.returns.sum() == approx(recorder.dataset.agent_rewards[:, 1].sum())
    table = lspi.tournament({"agent": agent, "random": "uniform"}, env, episodes=4, seed=0)
    assert table["random", "random"].returns == approx(score.returns)
    with pytest.raises(ValueError, match="pass maximisers"):
        lspi.evaluate("uniform", env, **options)
    with pytest.raises(ValueError, match="fitted with the maximisers"):
        lspi.evaluate(agent, env, maximisers="adversary_0", **options)


def test_a_constant_sum_log_is_a_game():
    data = lspi.collect(Repeated(PENNIES, bonus=5), steps=200, seed=0)
    assert data.metadata["maximisers"] == ["row"]
    agent = MinimaxLSPI(gamma=0.0).fit(data)
    assert agent.strategy(data.observations[0]) == approx([1 / 3, 2 / 3])


class Ending(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, terminations, truncations, infos = super().step(actions)
        return observations, rewards, truncations, terminations, infos


@pytest.mark.parametrize("side", ["max", "min"])
def test_a_constant_sum_game_has_the_winners_of_the_zero_sum_one(side):
    plain, shifted = (
        lspi.evaluate("uniform", env, episodes=40, opponent="uniform", side=side, seed=0)
        for env in map(Ending, [Repeated(PENNIES), Repeated(np.add(PENNIES, 2), bonus=4)])
    )
    assert plain.wins.any() and plain.losses.any()
    assert (plain.wins == shifted.wins).all() and (plain.losses == shifted.losses).all()


class GivesState(BaseParallelWrapper):
    def state(self):
        return np.array([self.unwrapped.age, 7])


def failing(error):
    def state(self):
        raise error

    return type("Failing", (Repeated,), {"state": state})(PENNIES)


def test_a_state_from_a_wrapper_or_one_that_raises():
    data = lspi.collect(GivesState(Repeated(PENNIES)), steps=2, seed=0)
    assert data.observations.tolist() == [[0, 7], [1, 7]]
    plain = lspi.collect(Repeated(PENNIES), steps=5, seed=0).observations
    for error in (NotImplementedError, RuntimeError):
        assert np.array_equal(lspi.collect(failing(error), steps=5, seed=0).observations, plain)


def test_a_step_limit_for_an_env_without_max_cycles():
    pettingzoo.register("parallel", "test/Pennies-v0", lambda: Repeated(PENNIES))
    try:
        data = lspi.collect("test/Pennies-v0", episodes=3, max_episode_steps=2, seed=0)
    finally:
        del pettingzoo.parallel_registry["test/Pennies-v0"]
    assert data.truncated.tolist() == [False, True] * 3


TWO_STATES = Dataset([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 2, 0], [0, 1, 0, 1], [0] * 4)


def test_fqi_refits_a_forest_with_warm_start():
    forest = RandomForestRegressor(1, bootstrap=False, warm_start=True)
    agent = FQI(forest, gamma=0.5, max_iterations=30).fit(TWO_STATES)
    assert agent.q_values([0, 1]) == approx(np.array([[4, 8], [10, 5]]) / 3, rel=1e-3)


@pytest.mark.parametrize(
    "regressor",
    [
        make_pipeline(StandardScaler(), DecisionTreeRegressor()),
        KNeighborsRegressor(1000),  # It takes no weights.
    ],
)
def test_fqi_weighs_rows_for_any_regressor(regressor):
    data = Dataset([0, 0], [0, 0], [0, 4], [0, 0], [1, 1], weights=[3, 1])
    assert FQI(regressor, gamma=0.5).fit(data).q_values(0) == approx([1])


WITHOUT_JIT = """
import lspi
from lspi.agents import LSPI
from lspi.features import RBFGrid
from lspi.solvers.lanes import WIDE
data = lspi.collect("LSPI/InvertedPendulum-v0", steps=150, seed=0)
weights = LSPI(RBFGrid(3), gamma=0.9, ridge=1e-3).fit(data).weights_
table = LSPI().fit(lspi.collect("LSPI/ChainWalk-v0", steps=200, seed=0)).weights_
lines = lspi.collect("LSPI/Tetris-v0", steps=30, seed=0).next_observations
print(WIDE, weights.sum(), table.sum(), lines.sum())
"""


def test_numba_switched_off_and_told_to_be_generic(capsys):
    """The lanes' width is frozen into cached kernels, so it must not follow the real processor."""
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CPU_NAME": "generic"}
    printed = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", WITHOUT_JIT], env=settings
    )
    exec(WITHOUT_JIT)
    width, *found = map(float, printed.split())
    assert width == 8 and found == approx(list(map(float, capsys.readouterr().out.split()[1:])))
