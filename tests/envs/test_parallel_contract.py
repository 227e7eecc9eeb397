"""What every registered multi-agent env must do."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pytest import approx

import lspi
from lspi.envs.registry import MULTI_AGENT
from lspi.wrappers import ParallelRecorder

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from pettingzoo import test as checks  # It imports example envs in a way that it deprecates.

pytestmark = pytest.mark.parametrize("env_id", MULTI_AGENT)


@pytest.mark.filterwarnings(
    "ignore:State is a single number", "ignore:State numpy array is all zeros"
)
def test_pettingzoos_checks_pass(env_id):
    checks.parallel_api_test(pettingzoo.make("parallel", env_id), 200)
    checks.parallel_seed_test(lambda: pettingzoo.make("parallel", env_id), 50)
    checks.seed_test(lambda: pettingzoo.make("aec", env_id), 50)
    checks.state_test(pettingzoo.make("aec", env_id), pettingzoo.make("parallel", env_id))


def test_the_env_follows_the_batched_rules_and_keeps_its_own_time(env_id):
    env = pettingzoo.make("parallel", env_id, max_cycles=30)
    env.reset(seed=0)
    simulator, steps = env.simulator, 0
    simulator.action_space.seed(0)
    while env.agents:
        joint = simulator.action_space.sample()
        noise = copy.deepcopy(env.np_random).random((1, simulator.noise_size))
        step = simulator.step(env.state()[None], joint[None], noise)
        seen, rewards, ended, cut, _ = env.step(dict(zip(env.agents, joint, strict=True)))
        steps += 1
        for agent in env.possible_agents:
            assert (seen[agent] == step.states[0]).all() and (env.state() == seen[agent]).all()
            assert rewards[agent] == step.rewards[0] * (1 if agent in env.maximisers else -1)
            assert (ended[agent], cut[agent]) == (step.terminated[0], steps == 30)
    with pytest.raises(gym.error.ResetNeeded):
        env.step({})


def test_recorded_and_simulated_data_have_the_same_form(env_id):
    options = {"steps": 300, "seed": 0, "max_episode_steps": 20}
    simulated = lspi.collect(env_id, **options)
    recorded = lspi.collect(ParallelRecorder(pettingzoo.make("parallel", env_id)), **options)
    assert recorded.metadata == simulated.metadata
    shapes = [{k: v.shape for k, v in data.columns.items()} for data in (recorded, simulated)]
    assert shapes[0] == shapes[1]
    for data in (recorded, simulated):
        assert data.agent_rewards[:, 0] == approx(data.rewards)
        assert max(map(len, data.episodes())) == 20


@pytest.mark.parametrize("mode", ["rgb_array", "human"])
def test_a_given_state_is_resumed_drawn_and_copied(env_id, mode):
    env, frames = pettingzoo.make("parallel", env_id, render_mode=mode), []
    for state in np.unique(lspi.collect(env_id, steps=50, seed=0).states, axis=0)[[0, -1]]:
        env.reset(options={"state": state})
        assert (pickle.loads(pickle.dumps(env)).state() == state).all()
        frames.append(env.render())
    env.close()
    assert frames == [None, None] if mode == "human" else (frames[0] != frames[1]).any()


def test_misuse_is_refused(env_id):
    env = pettingzoo.make("parallel", env_id)
    env.reset()
    with pytest.raises(ValueError, match=env.agents[-1]):
        env.step(dict.fromkeys(env.agents[:-1], 0))
    for wrong in (99, -1, 0.5, 2**64, None):
        with pytest.raises(ValueError, match="actions"):
            env.step(dict.fromkeys(env.agents, wrong))
    with pytest.raises(ValueError, match="state"):
        env.reset(options={"state": env.state().astype(int) + 256})


def test_what_a_step_returns_is_the_users_to_keep_and_to_change(env_id):
    for options in [{}] + [{"n_machines": n} for n in (1, 60) if "SysAdmin" in env_id]:
        env = pettingzoo.make("parallel", env_id, **options)
        env.reset(seed=0)
        twin, joint = pickle.loads(pickle.dumps(env)), dict.fromkeys(env.agents, 0)
        kept, truths = [], []
        for _ in range(20):
            seen, *dicts = env.step(joint)
            truths.append(copy.deepcopy(twin.step({a: np.array([0]) for a in joint})))
            np.testing.assert_equal((seen, *dicts), truths[-1])
            first, *others = joint
            seen[first] += 1
            dicts[-1][first]["mine"] = True
            kept.append([(seen[agent], dicts[-1][agent]) for agent in others])
            for each in (seen, *dicts):
                each.clear()
        np.testing.assert_equal(kept, [[(t[0][a], t[-1][a]) for a in others] for t in truths])
