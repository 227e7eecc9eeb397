"""Real SB3 training, on tiny budgets."""

import json

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from PIL import Image
from pytest import approx
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import lspi
from lspi.cli import main
from lspi.comparison import tuning
from lspi.comparison.arena import Arena
from lspi.comparison.online import Learner
from lspi.recipes.tetris import player
from lspi.wrappers import FixedOpponent, JointAction

PENDULUM = "LSPI/InvertedPendulum-v0"


def test_the_command_trains_records_and_plots(tmp_path, capsys):
    line = f"compare LSPI/Soccer-v0 --steps 512 --runs 2 --eval-episodes 5 -o {tmp_path}"
    assert main(line.split()) == 0
    assert "MinimaxLSPI on DQN's samples" in capsys.readouterr().out
    points = json.loads((tmp_path / "comparison.json").read_text())["points"]
    assert {"MinimaxLSPI", "DQN", "PPO", "A2C"} < {point["agent"] for point in points}
    assert all(0 < point["exploitability"] < 1 and point["seconds"] > 0 for point in points)
    with Image.open(tmp_path / "comparison.png") as picture:
        assert picture.width > 1200


@pytest.mark.parametrize(
    ("env_id", "algorithms"),
    [
        ("LSPI/Tetris-v0", {"MaskablePPO"}),
        ("LSPI/SysAdmin-v0", {"PPO", "A2C"}),
        ("Taxi-v4", {"MaskablePPO"}),
        ("Blackjack-v1", {"DQN", "PPO", "A2C"}),
    ],
)
def test_each_env_gets_the_algorithms_that_apply(env_id, algorithms):
    arena = Arena(env_id)
    assert set(arena.algorithms) == algorithms
    for name in algorithms:
        learner = Learner(arena, name, tuning.candidates(arena, name, 2)[1], 0)
        learner.train([128], lambda *spent: None)
        data = learner.dataset
        assert len(data) == learner.model.num_timesteps == 128
        assert len(arena.evaluate(learner, 2, 0).returns) == 2
        if name == "MaskablePPO":
            assert data.action_masks[np.arange(128), data.actions].all()


def test_sac_and_td3_meet_us_on_continuous_actions():
    options = {"steps": 110, "runs": 1, "episodes": 1, "algorithms": ["SAC", "TD3"], "trials": 1}
    found = lspi.compare("LSPI/InvertedPendulumContinuous-v0", **options)
    names = {"LSPI", "SAC", "TD3", "LSPI on SAC's samples", "LSPI on TD3's samples"}
    assert set(found.curves()) == names
    assert all(np.isfinite(point.score) for point in found.points)


def test_the_tuned_dqn_balances_and_we_fit_exactly_what_it_saw():
    arena = Arena(PENDULUM)
    learner = Learner(arena, "DQN", tuning.stored()[PENDULUM]["settings"]["DQN"], 0)
    lengths = []
    learner.train(
        [1200, 1600, 2000], lambda *_: lengths.append(arena.evaluate(learner, 3, 0).lengths.mean())
    )
    assert max(lengths) == 3000
    buffer, seen = lspi.Dataset.from_sb3(learner.model), learner.dataset
    assert seen.observations == approx(buffer.observations)
    assert (seen.actions == buffer.actions).all() and (seen.terminated == buffer.terminated).all()


def test_tuning_keeps_the_better_candidate(monkeypatch):
    learning, frozen = ({"learning_rate": rate, "n_steps": 64} for rate in (3e-3, 0.0))
    monkeypatch.setattr(tuning, "candidates", lambda *_: [frozen, learning])
    assert tuning.tune(Arena("LSPI/ChainWalk-v0"), "PPO", 1024, 2, 0) == learning


def test_mistakes_are_named_before_any_training():
    with pytest.raises(ValueError, match="'SAC', 'TD3', 'PPO', 'A2C', not 'DQN'"):
        lspi.compare("Pendulum-v1", algorithms=["DQN"])
    with pytest.raises(ValueError, match="'PPO', 'A2C', not 'DQN'"):
        lspi.compare("LSPI/SysAdmin-v0", algorithms=["DQN"])


@pytest.mark.parametrize("vector", [DummyVecEnv, SubprocVecEnv])
def test_our_agents_play_in_sb3s_vector_envs(vector):
    recipe = lspi.recipe(PENDULUM)
    agent = recipe.agent().fit(recipe.collect(seed=0))
    env = make_vec_env(
        f"lspi:{PENDULUM}", 2, 0, vec_env_cls=vector, env_kwargs={"max_episode_steps": 200}
    )
    assert evaluate_policy(agent, env, 4, return_episode_rewards=True) == ([0] * 4, [200] * 4)
    env.close()


def test_teams_games_and_masks_work_in_evaluate_policy():
    soccer, network = lspi.recipe("LSPI/Soccer-v0"), lspi.recipe("LSPI/SysAdmin-v0", n_machines=3)
    striker, team = (r.agent(seed=0).fit(r.collect(seed=0)) for r in (soccer, network))
    sides = [
        lambda side=side: Monitor(FixedOpponent(soccer.make_env(), side=side))
        for side in ("max", "min")
    ]
    for policy, make in zip((striker, striker.player("min")), sides, strict=True):
        (env := DummyVecEnv([make] * 2)).seed(0)
        assert evaluate_policy(policy, env, 40)[0] > 0.5
    joint = Monitor(JointAction(pettingzoo.make("parallel", network.env_id, n_machines=3)))
    assert evaluate_policy(team, joint, 3)[0] > 100  # A random team earns about 45.
    tetris = Monitor(gym.make("LSPI/Tetris-v0", max_episode_steps=100))
    assert evaluate_masked(player("DT-10"), tetris, 2)[0] > 30
