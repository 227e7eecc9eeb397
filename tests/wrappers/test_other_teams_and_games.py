"""Recording and playing multi-agent envs that are not ours."""

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from pytest import approx

import lspi
from lspi.wrappers import AECRecorder, ParallelRecorder
from tests.games import Nim, Shifts, openspiel, tictactoe


def legal_move(observation):
    return np.flatnonzero(observation["action_mask"])[0]


def test_a_users_loop_is_recorded_move_by_move(tmp_path):
    env, rng, moves, prizes = AECRecorder(tictactoe()), np.random.default_rng(0), [], []
    for game in range(30):
        env.reset(seed=game)
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, _ = env.last()
            if terminated or truncated:
                prizes += [reward] * (agent == "player_1")
                env.step(None)
                continue
            action = rng.choice(np.flatnonzero(observation["action_mask"]))
            seen = spaces.flatten(env.observation_space(agent), observation)
            moves.append([env.possible_agents.index(agent), *seen, action])
            env.step(action)
    env.dataset.save(tmp_path / "games.lspi")
    data = lspi.load(tmp_path / "games.lspi")
    assert np.column_stack([data.observations, data.actions]).tolist() == moves
    assert data.rewards[data.terminated].tolist() == prizes and not data.truncated.any()
    assert (data.next_observations[:-1] == data.observations[1:])[~data.terminated[:-1]].all()
    assert data.action_masks[np.arange(len(data)), data.actions].all()
    schema = (data + data).schema
    assert schema.takes_turns and schema.roles.maximisers == ["player_1"]
    assert schema.roles.movers(data.observations[:3]).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="take turns: use MinimaxLSPI"):
        lspi.agents.LSPI(gamma=0.9).fit(data)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:The old environment creation")
def test_the_recorder_is_still_an_aec_env(tmp_path):
    from pettingzoo.test import api_test  # It warns of PettingZoo's own game and imports.

    env = AECRecorder(tictactoe(), folder=tmp_path, chunk_rows=10)
    api_test(env, num_cycles=20)
    assert env.dataset.schema.takes_turns
    with pytest.raises(TypeError, match="ParallelRecorder"):
        AECRecorder(Shifts())


def test_an_illegal_move_loses_the_game():
    lost = lspi.evaluate(legal_move, tictactoe(), episodes=2, opponent=lambda observation: 0)
    assert lost.wins.all() and lost.lengths.tolist() == [2, 2]


def test_random_play_wins_as_often_as_is_known():
    score = lspi.evaluate(None, "classic/tictactoe-v3", episodes=1500, seed=0, opponent="uniform")
    assert (score.wins.mean(), score.losses.mean()) == approx((0.585, 0.288), abs=0.035)


def test_each_side_gets_its_own_policy_observations_and_actions():
    def perfect(stones):
        return max(stones % 4 - 1, 0)

    table = lspi.tournament({"perfect": perfect, "random": None}, Nim(), episodes=40, seed=0)
    assert table["perfect", "random"].wins.all() and table["perfect", "perfect"].wins.all()
    assert lspi.evaluate(perfect, Nim(8), episodes=9, opponent=perfect, side="min").wins.all()
    data = lspi.collect(Nim(limits=(2, 4)), episodes=40, seed=0, policy={"max": lambda _: 1})
    first = data.observations[:, 0] == 0
    assert set(data.actions[first]) == {1} and set(data.actions[~first]) == {0, 1, 2, 3}
    three = lspi.collect(Nim(limits=(2, 2, 2)), episodes=9, seed=0, maximisers=["p2"])
    assert (three.rewards == three.agent_rewards[:, 2]).all() and three.rewards.any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: openspiel("goofspiel", num_cards=4),
        lambda: openspiel("matrix_rps"),
        lambda: pettingzoo.make("aec", "classic/rps-v2"),
    ],
)
def test_simultaneous_moves_of_an_aec_env_make_one_row(make):
    data = lspi.collect(env := AECRecorder(make()), episodes=20, seed=0)
    assert data.actions.shape[1] == 2 and data.schema.is_game and not data.schema.takes_turns
    assert set(data.rewards) == {-1, 0, 1}
    for name, values in data.columns.items():
        assert (values == getattr(env.dataset, name)).all()


def test_both_forms_of_an_env_give_the_same_data():
    first, second = (
        lspi.collect(make(N=2), episodes=2, seed=0)
        for make in (simple_spread_v4.env, simple_spread_v4.parallel_env)
    )
    for name, values in first.columns.items():
        assert values == approx(getattr(second, name))
    assert first.metadata["own_columns"] == [list(range(12)), list(range(12, 24))]


def test_agents_that_leave_are_recorded_as_idle():
    data = lspi.collect(env := ParallelRecorder(Shifts()), episodes=20, seed=0)
    assert len(data) == 60 and data.terminated.tolist() == [False, False, True] * 20
    assert data.action_masks[:3].tolist() == [[1] * 6, [1, 0, 1, 1, 1, 1], [1, 0, 1, 0, 1, 1]]
    assert not data.actions[2::3, :2].any() and not data.agent_rewards[2::3, :2].any()
    assert (env.dataset.actions == data.actions).all()
    team = lspi.agents.TeamLSPI(gamma=0.9).fit(data)
    assert lspi.evaluate(team, Shifts(), episodes=2).returns == approx([2, 2])
    assert team.player().act({"b": 2, "c": 2}) == {"b": 0, "c": 0}


@pytest.mark.filterwarnings("ignore:.*(must be a float|not within the observation space)")
def test_a_gymnasium_env_of_listed_agents_is_a_team():
    data = lspi.collect("lbforaging:Foraging-5x5-2p-1f-v3", episodes=20, seed=0)
    assert data.actions.shape[1] == 2 and not data.schema.is_game and data.rewards.any()
