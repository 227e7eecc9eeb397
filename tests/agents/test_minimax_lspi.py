import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import MultiDiscrete
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from pytest import approx
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import lspi
from lspi import Dataset
from lspi.agents import LSPI, MinimaxLSPI, lstdq_mg
from lspi.features import SoccerBasis, Tabular
from lspi.planning import project
from lspi.wrappers import FixedOpponent, ParallelRecorder
from tests.helpers import Repeated, seeds

SOCCER = "LSPI/Soccer-v0"
SKEWED = [[0, -1, 2], [1, 0, -1], [-2, 1, 0]]
every_table = pytest.mark.parametrize("table", [Tabular(), lambda states: np.eye(4)[states]])


@pytest.fixture(scope="module")
def striker():
    experiment = lspi.recipe(SOCCER)
    return experiment.agent(seed=0).fit(experiment.collect(seed=0))


@every_table
@given(seeds)
def test_a_table_on_the_exact_model_finds_the_games_values(table, seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 3, 2)), rng.normal(size=(4, 3, 2))
    s, a, o, t = np.nonzero(transitions)
    data = Dataset(s, np.c_[a, o], rewards[s, a, o], t, 0 * s, weights=transitions.ravel())
    plan = lspi.solve((transitions, rewards), gamma=0.8)
    agent = MinimaxLSPI(table, gamma=0.8).fit(data)
    assert agent.q_values(range(4)) == approx(plan.q_values(range(4)), abs=1e-7)
    swapped = data.replace(
        actions=np.c_[o, a], metadata={"agents": ["b", "a"], "maximisers": ["a"]}
    )
    other = MinimaxLSPI(table, gamma=0.8).fit(swapped)
    for side in ("max", "min"):
        assert other.strategy(range(4), side) == approx(plan.strategy(range(4), side), abs=1e-5)
    found = lstdq_mg(data, table, {"max": plan, "min": lambda state: 1}, gamma=0.8)
    assert found == approx(project(plan, plan, Tabular(), gamma=0.8, opponent=[1] * 4))


def test_tabular_soccer_is_unexploitable():
    agent = MinimaxLSPI(Tabular()).fit(lspi.exact_transitions(SOCCER))
    assert max(lspi.exploitability(agent, SOCCER, side=side) for side in ("max", "min")) < 1e-6


def test_learned_soccer_players(striker):
    assert striker.weights_.shape == (900,)
    assert lspi.exploitability(striker, SOCCER) < 0.35
    local = MinimaxLSPI(SoccerBasis(local=True)).fit(lspi.exact_transitions(SOCCER))
    assert lspi.exploitability(local, SOCCER) < 1e-6  # On 4×4 it can tell every state apart.
    table = lspi.tournament({"ours": striker, "random": None}, SOCCER, episodes=300, seed=0)
    assert table["ours", "random"].wins.mean() > 0.9 < table["random", "ours"].losses.mean()
    assert "win rate" in str(table) and len(table.to_json()) == 4


def test_the_soccer_basis_sees_both_players_alike_and_uses_every_feature():
    pitch = pettingzoo.make("parallel", SOCCER, rows=8, columns=8).simulator
    states = pitch.all_states()
    basis = SoccerBasis(extended=True, rows=8, columns=8)
    features = basis(states)
    assert basis.ties(25).max() + 1 == 1400 and abs(features).sum(axis=0).min() > 0
    other = states[:, [2, 3, 0, 1, 4]] * [1, -1, 1, -1, -1] + [0, 7, 0, 7, 1]
    assert (basis(other).toarray() == -np.roll(features.toarray(), 56, axis=1)).all()


def test_a_player_moves_to_another_pitch(tmp_path):
    experiment = lspi.recipe(SOCCER, rows=8, columns=8)
    striker = experiment.agent().fit(experiment.collect(seed=0))
    large = pettingzoo.make("parallel", SOCCER, rows=40, columns=40)
    score = lspi.evaluate(striker, large, episodes=100, seed=0, opponent="uniform", side="min")
    # It scores in the half of the games where it starts with the ball. In the rest it guards its
    # goal, and a random walker on so large a pitch seldom comes near.
    assert score.wins.mean() > 0.4 and score.losses.mean() < 0.05
    with_ball = {"options": {"state": [20, 0, 20, 39, 1]}, "opponent": "uniform", "side": "min"}
    assert lspi.evaluate(striker, large, episodes=30, seed=0, **with_ball).wins.mean() > 0.9
    observations, _ = large.reset(seed=0)
    with pytest.raises(ValueError, match="transfer"):
        striker.player().act(observations)
    striker.transfer(large).save(tmp_path / "agent")
    assert list(lspi.load(tmp_path / "agent").player("min").act(observations)) == ["player_1"]


def test_flow_control_is_nearly_optimal():
    experiment = lspi.recipe("LSPI/FlowControl-v0")
    agent = experiment.agent().fit(experiment.collect(seed=0))
    assert agent.weights_.shape == (16,)
    for side in ("max", "min"):
        assert lspi.exploitability(agent, experiment.env_id, side=side) < 0.001 * 28.173


def test_a_third_party_game_with_masks_in_a_plain_loop():
    env = ParallelRecorder(Repeated(SKEWED))
    lspi.collect(env, episodes=60, seed=0)
    assert env.dataset.metadata["maximisers"] == ["row"]
    agent = MinimaxLSPI(gamma=0.5, seed=0).fit(env.dataset)
    players, counts = [agent.player(side) for side in ("max", "min")], np.zeros((2, 3))
    for _ in range(150):
        observations, _ = env.reset()
        while env.agents:
            actions = players[0].act(observations) | players[1].act(observations)
            counts[observations["row"]["observation"], actions["row"]] += 1
            observations, *_ = env.step(actions)
    assert counts / 750 == approx(np.array([[0.25, 0.5, 0.25], [0.25, 0.75, 0]]), abs=0.06)
    scores = [
        lspi.evaluate(
            agent, Repeated(SKEWED), episodes=9, seed=1, opponent=agent, side=side
        ).returns
        for side in ("max", "min")
    ]
    assert (scores[0] == -scores[1]).all()


def test_predict_draws_even_when_asked_to_be_deterministic():
    data = Dataset([0] * 4, [[0, 0], [0, 1], [1, 0], [1, 1]], [2, -1, -1, 0], [0] * 4, [1] * 4)
    agent = MinimaxLSPI(gamma=0.9, seed=0).fit(data)
    assert agent.predict([0] * 4000, deterministic=True)[0].mean() == approx(0.75, abs=0.03)
    assert agent.predict(0, action_masks=[1, 0])[0] == 0


@every_table
@pytest.mark.parametrize("sign", [1, -1])
def test_unseen_pairs_tempt_neither_side(table, sign):
    # Every reward seen is bad for one side, so a Q of 0 for want of data would attract it.
    pairs, space = [[0, 0], [0, 1], [1, 0]], MultiDiscrete([3, 3])
    data = Dataset([0] * 3, pairs, [sign * 2.0] * 3, [0] * 3, [0] * 3, action_space=space)
    agent = MinimaxLSPI(table, gamma=0.5).fit(data)
    assert agent.q_values(0)[0, 0] == approx(4 * sign)
    for side in ("max", "min"):
        assert agent.strategy(0, side) == approx([1, 0, 0])


def test_data_of_the_wrong_kind_is_refused():
    data = lspi.collect(Repeated(SKEWED), episodes=3, seed=0)
    general = data.replace(agent_rewards=data.agent_rewards + np.eye(len(data), 2, -4))
    with pytest.raises(ValueError, match=r"row 4.*not zero-sum"):
        MinimaxLSPI(gamma=0.9).fit(general)
    with pytest.raises(ValueError, match="use MinimaxLSPI"):
        LSPI(gamma=0.9).fit(lspi.collect(Repeated(SKEWED), episodes=3, seed=0))
    with pytest.raises(ValueError, match="two action columns"):
        MinimaxLSPI().fit(lspi.collect("LSPI/ChainWalk-v0", steps=9))
    with pytest.raises(ValueError, match="needs an opponent"):
        lspi.evaluate(None, SOCCER, episodes=1)


def test_the_recorder_takes_the_users_word_on_rewards():
    for options, column in (({"maximisers": "column"}, 1), ({"reward": lambda r: r["row"]}, 0)):
        env = ParallelRecorder(Repeated(SKEWED, bonus=1), **options)
        lspi.collect(env, episodes=2, seed=0)
        assert (env.dataset.rewards == env.dataset.agent_rewards[:, column]).all()
    with pytest.raises(ValueError, match="maximisers must be"):
        ParallelRecorder(Repeated(SKEWED), "referee")


def test_a_private_state_must_be_passed_to_act():
    class Watched(Repeated):
        def state(self):
            return np.array([self.age % 2])

    env = Watched(SKEWED)
    player = MinimaxLSPI(gamma=0.5).fit(lspi.collect(env, episodes=30, seed=0)).player()
    observations, _ = env.reset()
    with pytest.raises(ValueError, match="global_state"):
        player.act(observations)
    assert player.act(observations, global_state=env.state())["row"] in (0, 1, 2)


def test_a_fixed_opponent_makes_a_gymnasium_env(striker):
    env = FixedOpponent(pettingzoo.make("parallel", SOCCER), striker, side="min")
    check_env(env, skip_render_check=True)
    sb3_check_env(env)
    assert lspi.evaluate(None, env, episodes=40, seed=0).returns.mean() < -0.7
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    assert lspi.exploitability(model, SOCCER, side="min") > 0.1
    masked = FixedOpponent(Repeated(SKEWED))
    assert not lspi.collect(masked, episodes=3, seed=0).action_masks[1::2, 2].any()
