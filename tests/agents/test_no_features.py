"""Games and teams that are given no features."""

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from pytest import approx

import lspi
from benchmarks.agreement import Agreement
from lspi.agents import MinimaxLSPI, TeamLSPI, TeamMinimaxLSPI, lstdq_mg
from lspi.features import Tabular, sysadmin_basis
from lspi.planning import policy_values
from tests.games import Nim, openspiel, tictactoe


def reloaded(agent, folder):
    agent.save(folder / "agent.lspi")
    return lspi.load(folder / "agent.lspi")


def one_step(observations, actions, rewards, **metadata):
    ends = np.ones(len(rewards), bool)
    return lspi.Dataset(observations, actions, rewards, observations, ends, metadata=metadata)


def edges(agent):
    return [[int(str(name).split("_")[-1]) for name in pair] for pair in agent.coordination_graph()]


@pytest.mark.parametrize("features", [None, Tabular()])
def test_a_turn_based_game_is_solved_for_both_sides(features, tmp_path):
    data = lspi.collect(Nim(limits=(3, 2)), episodes=300, seed=0)
    agent = reloaded(MinimaxLSPI(features).fit(data), tmp_path)
    best = lspi.solve(Nim(limits=(3, 2)), gamma=0.99)
    for side in ("max", "min"):
        assert lspi.exploitability(agent, best, side=side) == approx(0, abs=1e-9)
    assert agent.player("min").predict(2)[0] == 1 and agent.player("max").predict(3)[0] == 2
    assert agent.q_values(np.array([[1, 2]]))[0, :2] == approx([0.99, -1])
    assert "whose move it is" in str(agent.report_)


def test_one_policy_of_a_turn_based_game_is_valued():
    data, first = lspi.collect(Nim(6), episodes=300, seed=0), lambda stones: 0
    agent = MinimaxLSPI(Tabular(), gamma=0.9).fit(data)
    agent.weights_ = lstdq_mg(data, Tabular(), {"max": first, "min": "uniform"}, gamma=0.9)
    model = lspi.Model.of(Nim(6))
    own = model.states[:, 0] == 0
    truth = policy_values(first, model, gamma=0.9, opponent="uniform")
    assert agent.q_values(model.states[own])[:, 0] == approx(truth[own])


def test_teams_may_take_turns():
    env, sides = Nim(9, limits=(2, 2, 2)), ["p1", "p2"]
    agent = lspi.fit(lspi.collect(env, episodes=300, seed=0, maximisers=sides))
    assert type(agent) is TeamMinimaxLSPI and agent.coordination_graph() == []
    assert lspi.exploitability(agent, env) == approx(0, abs=1e-9)


def test_a_network_learns_a_board_game_from_few_games(tmp_path):
    agent = lspi.fit(lspi.collect(tictactoe(), episodes=500, seed=0), seed=0)
    assert "network" in agent.report_.reason
    agent = reloaded(agent, tmp_path)
    score = lspi.evaluate(agent, tictactoe(), episodes=150, seed=0, opponent="uniform")
    assert score.wins.mean() > 0.8  # A random first player wins 58%.
    (env := tictactoe()).reset()
    observation = env.last()[0]
    assert observation["action_mask"][agent.predict(observation)[0]]


def test_learned_rules_stand_in_for_untried_moves(tmp_path):
    env = openspiel("oshi_zumo", coins=6, size=1)
    data, best = lspi.collect(env, steps=3000, seed=0), lspi.solve(env)
    agent = reloaded(lspi.fit(data, seed=0), tmp_path)
    assert "untried moves" in agent.report_.reason
    table = MinimaxLSPI(Tabular(nearest=True)).fit(data)
    assert lspi.exploitability(agent, best) < 0.05 < lspi.exploitability(table, best)


def test_a_network_mixes_where_a_game_needs_it():
    rng = np.random.default_rng(0)
    states, actions = rng.random((3000, 2)), rng.integers(2, size=(3000, 2))
    stakes = np.where(actions[:, 0], 1, 1 + 2 * states[:, 0])
    rewards = stakes * (actions[:, 0] == actions[:, 1])
    agent = MinimaxLSPI(seed=0).fit(one_step(states, actions, rewards))
    assert agent.strategy([[0.1, 0.5], [0.9, 0.5]])[:, 0] == approx([1 / 2.2, 1 / 3.8], abs=0.03)


@pytest.mark.parametrize(("agents", "noise"), [(4, 0.0), (12, 1.0)])
def test_the_learned_graph_is_the_true_one(agents, noise, tmp_path):
    env = Agreement(agents, seed=0, chords=agents // 6, noise=noise)
    team = reloaded(lspi.fit(lspi.collect(env, steps=3000, seed=0), seed=0), tmp_path)
    assert edges(team) == env.edges.tolist()
    assert "It joins agent_0+" in team.report_.reason and not team.report_.diagnosis
    assert lspi.evaluate(team, env, episodes=5, seed=1).returns.mean() / 20 > len(env.edges)


@pytest.mark.parametrize("seed", range(3))
def test_agents_that_matter_to_each_other_only_in_context_are_joined(seed):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(2, size=(2, 4000, 8))
    wanted = [(1, 4, states[:, 7]), (2, 3, states[:, 2] ^ states[:, 3])]
    rewards = sum(1.0 * (actions[:, a] ^ actions[:, b] == bit) for a, b, bit in wanted)
    own = {"own_columns": [[i] for i in range(8)]}
    team = TeamLSPI().fit(one_step(states, actions, rewards + rng.normal(size=4000), **own))
    assert edges(team) == [[1, 4], [2, 3]]
    chosen = team.predict(states)[0]
    assert all((chosen[:, a] ^ chosen[:, b] == bit).all() for a, b, bit in wanted)


def test_a_graph_too_dense_to_eliminate_is_cut_and_reported():
    actions = np.random.default_rng(0).integers(2, size=(20_000, 16))
    team = TeamLSPI().fit(one_step(np.zeros(20_000), actions, (actions.sum(axis=1) - 8.0) ** 2))
    assert 60 < len(team.coordination_graph()) < 120 and "too slow" in str(team.report_)
    assert np.ptp(team.predict(0.0)[0]) == 0


def test_a_ring_of_machines_needs_no_features():
    env = pettingzoo.make("parallel", "LSPI/SysAdmin-v0", n_machines=12)
    data, seen = lspi.collect(env, steps=7200, max_episode_steps=15, seed=0), []
    team = TeamLSPI().fit(data, callback=lambda iteration, held: seen.append(held.weights_))
    scores = [
        lspi.evaluate(each, env, episodes=100, seed=1).discounted_returns.mean()
        for each in (team, TeamLSPI(sysadmin_basis(env)).fit(data))
    ]
    assert scores[0] > 0.98 * scores[1] and len(seen) == team.report_.iterations


def test_agents_share_a_network_on_their_own_observations(tmp_path):
    env = simple_spread_v4.parallel_env(N=2)
    team = reloaded(lspi.fit(lspi.collect(env, steps=4000, seed=0), seed=0), tmp_path)
    assert "each agent's own observation" in team.report_.reason
    assert lspi.evaluate(team, env, episodes=40, seed=1).returns.mean() > -17  # Random: −22.
    observations, _ = env.reset(seed=0)
    assert team.player().act(observations).keys() == observations.keys()


@pytest.mark.filterwarnings("ignore::UserWarning")  # Gymnasium's, on listed rewards.
def test_foragers_share_their_rare_rewards_and_never_get_stuck(tmp_path):
    env = "lbforaging:Foraging-5x5-3p-1f-v3"
    data = lspi.collect(env, steps=6000, seed=0)
    team = reloaded(lspi.fit(data, seed=0), tmp_path)
    assert "that the agents share" in team.report_.reason and "at random" in team.report_.reason
    logged = data.rewards.sum() / data.n_episodes
    assert lspi.evaluate(team, env, episodes=40, seed=1).returns.mean() > 1.2 * logged

    masks, row = np.arange(18) % 6 < 2, data.observations[0]
    drawn = team.predict(np.tile(row, (8000, 1)), action_masks=masks)[0]
    shares = np.bincount(drawn @ [36, 6, 1], minlength=216) / len(drawn)
    assert shares == approx(team.probabilities(row, masks), abs=0.02)
    assert np.sort(shares)[-9:] == approx([0, *[1 / 24] * 7, 17 / 24], abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_side_whose_actions_earn_nothing_is_told_so(seed):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(2, size=(2, 2000, 10))
    rewards = rng.normal(size=2000) + (actions[:, 0] == states[:, 0])
    sides = {"maximisers": [0, 1, 2, 3, 4]}
    report = str(lspi.fit(one_step(states, actions, rewards, **sides)).report_)
    assert "learned nothing for the minimisers" in report and "for the maximisers" not in report
    noise = one_step(states, actions, rng.normal(size=2000))
    assert "learned nothing for the team" in str(TeamLSPI().fit(noise).report_)


def test_opposed_teams_mix_against_those_that_they_face():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(4000, 12))
    rewards = ((actions[:, :6] == actions[:, 6:]) * (1.0 + actions[:, :6])).sum(axis=1)
    agent = lspi.fit(one_step(np.zeros(4000), actions, rewards, maximisers=list(range(6))))
    assert edges(agent) == [[i, i + 6] for i in range(6)]
    for local in agent.strategy(0.0).values():
        assert local == approx([2 / 3, 1 / 3])


def test_the_diagnosis_names_what_the_data_lacks():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(3, size=(3000, 2)), rng.integers(2, size=(3000, 2))
    rare = one_step(states, actions, 1.0 * (np.arange(3000) < 9))
    steered = one_step(states, np.column_stack([states[:, 0] > 0, actions[:, 1]]), states[:, 1])
    narrow = rare.replace(action_space=spaces.MultiDiscrete([2, 3]), rewards=-actions[:, 1] - 1.0)
    cancelling = lspi.collect(Nim(limits=(2, 2, 2)), episodes=20, seed=0)
    for kind, data, finding in [
        (TeamLSPI, rare, "Only 9 of 3,000 rewards differ from 0"),
        (MinimaxLSPI, rare, "too rare to learn from"),
        (TeamLSPI, rare[9:], "Every reward is 0"),
        (TeamLSPI, steered, "did not act uniformly at random: 0."),
        (TeamLSPI, narrow, "1 never takes [2]"),
        (MinimaxLSPI, lspi.collect(openspiel("kuhn_poker"), steps=300, seed=0), "hidden inform"),
    ]:
        assert finding in str(kind().fit(data).report_)
    assert not TeamLSPI().fit(narrow).predict(states)[0][:, 1].any()
    with pytest.raises(ValueError, match="rewards cancel"):
        lspi.fit(cancelling)
