"""`collect` and `evaluate`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pytest import approx
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

import lspi
from lspi._utils.intervals import mean_interval, rate_interval
from lspi.envs.domain import Domain
from lspi.envs.registry import MULTI_AGENT, SINGLE_AGENT
from lspi.episodes import source
from lspi.wrappers import Recorder
from tests.helpers import assert_counter_data, assert_same_dataset, counter

PENDULUM = "LSPI/InvertedPendulum-v0"
SOURCES = {
    "simulated": lambda: PENDULUM,
    "live": lambda: Recorder(gym.make(PENDULUM)),
    "third party": lambda: "CartPole-v1",
    **{
        mode.value: lambda mode=mode: gym.make_vec(
            PENDULUM, 7, "sync", vector_kwargs={"autoreset_mode": mode}
        )
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_counts_are_exact_and_evaluation_sees_the_same_episodes(make):
    assert len(data := lspi.collect(make(), steps=333, seed=0)) == 333
    assert (data.terminated | data.truncated).sum() == data.n_episodes
    data = lspi.collect(make(), episodes=20, seed=0)
    assert_same_dataset(data, lspi.collect(make(), episodes=20, seed=0))
    assert data.rewards.tolist() != lspi.collect(make(), episodes=20, seed=1).rewards.tolist()
    assert data.terminated.sum() == data.n_episodes == 20
    score = lspi.evaluate(None, make(), episodes=20, seed=0, gamma=0.9)
    for i, episode in enumerate(data.episodes()):
        assert (episode.observations[1:] == episode.next_observations[:-1]).all()
        assert (score.lengths[i], score.returns[i]) == (len(episode), episode.rewards.sum())
        discounted = episode.rewards @ 0.9 ** np.arange(len(episode))
        assert score.discounted_returns[i] == approx(discounted)


def test_a_wide_vector_env_does_not_favour_short_episodes():
    score = lspi.evaluate(None, gym.make_vec("CartPole-v1", 2000), episodes=500, seed=0)
    assert score.lengths.mean() == approx(22.2, abs=1.5)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_the_default_policy_is_uniform_over_legal_actions(mode):
    env = SyncVectorEnv([counter] * 3, autoreset_mode=mode) if mode else counter()
    data = lspi.collect(env, episodes=600, seed=0)
    assert_counter_data(data)
    free = data.action_masks[:, 1]
    assert np.bincount(data.actions[free]) / free.sum() == approx([1 / 3] * 3, abs=0.05)
    assert set(data.actions[~free]) == {0, 2}


def test_wrappers_and_subclasses_are_never_bypassed():
    wrapped = gym.wrappers.TransformReward(gym.make(PENDULUM), lambda reward: 5 * reward)

    class Generous(type(wrapped.unwrapped)):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, 5 * reward, *rest

    for env in (wrapped, Generous()):
        assert (lspi.evaluate(None, env, episodes=3).returns == -5).all()


@pytest.mark.parametrize("make", [SOURCES["simulated"], SOURCES["live"]])
def test_every_kind_of_policy_with_options_and_a_limit(make):
    points = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    rule = lspi.Batched(lambda x: 2 * (3 * x[:, 0] + x[:, 1] > 0))
    tree = DecisionTreeClassifier(random_state=0).fit(points, rule.function(points))
    options = {"episodes": 4, "seed": 0, "options": {"state": [0.1, 0]}, "max_episode_steps": 50}
    for policy in (rule, tree, lambda x: 2 * (3 * x[0] + x[1] > 0)):
        score = lspi.evaluate(policy, make(), **options)
        assert score.successes.all() and (score.lengths == 50).all()
        data = lspi.collect(make(), policy=policy, **options)
        assert (data.observations[::50] == [0.1, 0]).all() and data.truncated.sum() == 4
    explored = lspi.collect(make(), steps=3000, policy=rule, epsilon=0.3, seed=0)
    assert (explored.actions == 1).mean() == approx(0.1, abs=0.02)


def test_a_users_simulator_needs_only_start_and_step():
    class Countdown(lspi.Simulator):
        observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(1)

        def start(self, count, rng):
            return np.arange(count) + 1

        def step(self, states, actions, noise):
            return lspi.Step(states - 1, np.ones(len(states)), states == 1)

    assert lspi.collect(Countdown(), episodes=3).observations.tolist() == [1, 2, 1, 3, 2, 1]
    assert lspi.evaluate(None, Countdown(), episodes=3).returns.tolist() == [1, 2, 3]


def test_misuse_is_named(monkeypatch):
    for options, message in [
        ({}, "episodes or steps"),
        ({"episodes": 0}, "episodes"),
        ({"steps": 1.5}, "steps"),
        ({"episodes": 2, "seed": -1}, "seed"),
        ({"episodes": 2, "policy": lambda x: [0, 1]}, "one observation at a time"),
        ({"episodes": 2, "policy": lambda x: [0.5, 0.1, 0.1]}, "probability"),
    ]:
        with pytest.raises(ValueError, match=message):
            lspi.collect(PENDULUM, **options)
    monkeypatch.setattr(source, "ENDLESS", 500)
    with pytest.raises(ValueError, match="no step limit"):
        lspi.evaluate(lambda state: 0, "CliffWalking-v1", episodes=1)


def test_intervals_match_scipy():
    values = np.random.default_rng(0).normal(size=9)
    assert mean_interval(values)[1:] == approx(stats.ttest_1samp(values, 0).confidence_interval())
    wilson = stats.binomtest(8, 9).proportion_ci(method="wilson")
    assert rate_interval(np.arange(9) > 0)[1:] == approx(tuple(wilson))
    assert "[" not in str(lspi.evaluate(None, PENDULUM, episodes=1)).splitlines()[1]


@pytest.mark.parametrize("env_id", SINGLE_AGENT | MULTI_AGENT)
@pytest.mark.parametrize("amount", [{"episodes": 7, "max_episode_steps": 300}, {"steps": 1234}])
def test_the_compiled_random_walk_is_the_one_in_lock_step(env_id, amount, monkeypatch):
    compiled = lspi.collect(env_id, seed=3, **amount)
    monkeypatch.setattr(Domain, "random_steps", lspi.Simulator.random_steps)
    stepped = lspi.collect(env_id, seed=3, **amount)
    assert compiled.columns.keys() == stepped.columns.keys()
    for name, values in stepped.columns.items():
        np.testing.assert_array_equal(compiled.columns[name], values, err_msg=name, strict=True)


def test_a_tournament_names_the_seats_of_either_side():
    players = {"still": lambda seen: 4, "random": None}
    for side, first in (("max", "maximiser"), ("min", "minimiser")):
        table = lspi.tournament(
            players, "LSPI/Soccer-v0", episodes=2, seed=0, side=side, max_episode_steps=3
        )
        assert repr(table).startswith(first)
        assert [match[first] for match in table.to_json()] == ["still"] * 2 + ["random"] * 2
