"""`lspi.fit` and the guarded defaults, judged by true returns."""

import json
from copy import copy

import numpy as np
import pytest
from gymnasium import spaces

import lspi
from benchmarks.logs import TASKS
from benchmarks.logs.spibb import soft_spibb
from lspi._utils.intervals import Estimate
from lspi.agents import FQI, LSPI, BehaviourCloning, MinimaxLSPI, Portfolio
from lspi.cli import main
from lspi.features import Tabular
from lspi.offline.cautious_table import cautious_table
from lspi.offline.log import Log
from lspi.offline.portfolio import _favouring_the_steady
from lspi.offline.randomness import acts_at_random
from tests.helpers import optimal_q, random_mdp

pytestmark = pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")

RIVER, POLE = TASKS["Wet Chicken"], TASKS["CartPole, good"]


@pytest.fixture(scope="module")
def poor_pole():
    data = TASKS["CartPole, poor"].log(2000, 0.2, 8000)
    return data, lspi.fit(data, gamma=0.99, seed=0)


def test_it_improves_on_a_poor_controller(poor_pole):
    task, (_, agent) = TASKS["CartPole, poor"], poor_pole
    assert task.true_return(agent, 50) > 1.5 * task.true_return(task.logger(0.2), 500)
    assert agent.assessment_.gain.mean > 0 and agent.search_.best is agent.policy_.acting


def test_every_candidate_survives_a_file(poor_pole, tmp_path):
    data, agent = poor_pole[0], copy(poor_pole[1])
    seen = data.observations[:200]
    for candidate in agent.search_.candidates:
        agent.policy_ = candidate
        agent.save(tmp_path / "agent")
        twin = lspi.load(tmp_path / "agent")
        assert np.array_equal(twin.probabilities(seen), agent.probabilities(seen))
    assert twin.assessment_.to_json() == agent.assessment_.to_json()
    assert str(twin.report_) == str(agent.report_) and str(twin.search_) == str(agent.search_)


def test_the_same_seed_gives_the_same_agent(poor_pole):
    data, agent = poor_pole
    again = lspi.fit(data, gamma=0.99, seed=0)
    assert np.array_equal(again.search_.scores, agent.search_.scores)
    assert np.array_equal(*(each.probabilities(data.observations) for each in (agent, again)))


@pytest.mark.parametrize("kind", [Portfolio, LSPI, FQI])
def test_a_controller_that_never_explored_is_not_made_worse(kind):
    agent = kind(gamma=0.99, seed=0).fit(POLE.log(2000, 0.0, 4000))
    assert POLE.true_return(agent, 20) > 0.95 * POLE.true_return(POLE.logger(0.0), 20)
    assert agent.assessment_.verdict == "unclear"
    assert "clone" in str(agent.report_) or "not cleared" in str(agent.report_)


def test_a_gain_that_lies_outside_the_log_is_not_chased():
    """In the log more of the drug always helps. Beyond it, more is poison."""
    task = TASKS["Dosing"]
    agent = lspi.fit(task.log(0, 0.2), gamma=task.gamma, seed=0)
    assert task.true_return(agent, 2000) > task.true_return(task.logger(0.2), 2000) - 0.2


def test_of_candidates_that_tie_the_steady_one_wins():
    gains = [Estimate(0, -1, 1), Estimate(10, 4, 16), Estimate(9, 3, 15), Estimate(5, 5, 5)]
    for leaving, winner in (([0, 0.9, 0.3, 0], 2), ([0, 0.4, 0.3, 0], 1)):
        scores = _favouring_the_steady(np.array([0, 8.0, 7, 5]), gains, leaving.__getitem__)
        assert scores.argmax() == winner


@pytest.mark.parametrize("kind", [Portfolio, LSPI, FQI])
def test_a_table_gains_where_a_plain_one_is_misled_by_luck(kind):
    logs = [RIVER.log(seed, 0.1, 1000) for seed in range(2000, 2012)]
    returns = [RIVER.true_return(kind(gamma=0.95, seed=0).fit(data)) for data in logs]
    plain = [RIVER.true_return(LSPI(Tabular(), gamma=0.95).fit(data)) for data in logs]
    logger = RIVER.true_return(RIVER.logger(0.1))
    assert min(plain) < logger - 3 and min(returns) > logger - 1 and np.mean(returns) > logger + 2


def walks(moves, rewards, chances, episodes, steps, rng):
    """Episodes that a time limit cuts, in which the logger ignores the state."""
    states, parts = rng.integers(len(moves), size=episodes), []
    for step in range(steps):
        actions = rng.choice(len(chances), episodes, p=chances)
        reached = (moves[states, actions].cumsum(axis=1) < rng.random((episodes, 1))).sum(axis=1)
        cut = np.full(episodes, step == steps - 1)
        parts.append((states, actions, rewards[states, actions], reached, cut & False, cut))
        states = reached
    columns = (np.stack(each, axis=1).ravel() for each in zip(*parts, strict=True))
    return lspi.Dataset(*columns, observation_space=spaces.Discrete(len(moves)))


@pytest.mark.parametrize("shift", [0.0, -100.0, 100.0])
@pytest.mark.parametrize("seed", range(3))
def test_with_much_evidence_a_cautious_table_is_optimal(seed, shift):
    rng = np.random.default_rng(seed)
    moves, rewards = random_mdp(rng)
    data = walks(moves, rewards + shift, [0.7, 0.2, 0.1], 20_000, 10, rng)
    best = optimal_q(moves, rewards, 0.9)
    chances = cautious_table(Log(data, 0.9), 0.0, 0).probabilities(np.arange(len(moves)), None)
    assert (chances * best).sum(axis=1) == pytest.approx(best.max(axis=1), abs=0.03)


def test_a_state_never_left_does_not_tempt_under_a_time_limit():
    """Its value must be the worst over all time, like the others', and not over five steps."""
    rng = np.random.default_rng(0)
    data = walks(np.ones((1, 2, 1)), np.full((1, 2), -10.0), [0.5, 0.5], 100, 5, rng)
    leaves = data.truncated & (data.actions == 1)
    data = data.replace(
        next_observations=1 * leaves,
        rewards=data.rewards - leaves,
        observation_space=spaces.Discrete(2),
    )
    assert cautious_table(Log(data, 0.95), 0.0, 0).probabilities(np.array([0]), None)[0, 0] > 0.99


@pytest.mark.parametrize("name", ["CartPole, good", "Wet Chicken", "Stock"])
def test_random_logs_are_told_from_controllers(name):
    for seed in range(5):
        assert acts_at_random(TASKS[name].log(seed, 1.0, 2000), name == RIVER.name)
        assert not acts_at_random(TASKS[name].log(seed, 0.5, 2000), name == RIVER.name)


def test_on_random_data_the_defaults_act_by_their_own_q():
    agent = LSPI(gamma=0.95).fit(RIVER.log(0, 1.0, 3000))
    assert agent.assessment_ is None
    values = agent.q_values(range(25))
    assert values[range(25), agent.predict(range(25))[0]] == pytest.approx(values.max(axis=1))


def test_a_clone_draws_as_the_logger_did():
    data = POLE.log(2000, 0.2, 5000)
    seen, truth = data.observations, POLE.logger(0.2).probabilities(data.observations)
    assert abs(BehaviourCloning(seed=0).fit(data).probabilities(seen) - truth).mean() < 0.04
    likeliest = BehaviourCloning(draws=False, seed=0).fit(data).predict(seen)[0]
    assert np.mean(likeliest == truth.argmax(axis=1)) > 0.97


def test_one_step_decisions_with_a_column_of_noise():
    rng = np.random.default_rng(0)
    seen, actions = rng.normal(size=(3000, 2)), rng.choice(2, 3000, p=[0.8, 0.2])
    paid = np.where(actions == 1, seen[:, 0], 0) + rng.normal(0, 0.3, 3000)
    agent = lspi.fit(lspi.Dataset(seen, actions, paid, seen, np.ones(3000, bool)), seed=0)
    assert np.mean(agent.predict(seen)[0] * seen[:, 0]) > 0.95 * np.maximum(seen[:, 0], 0).mean()
    assert agent.assessment_.verdict == "better" and "Columns [1] " in str(agent.report_)


def test_games_and_chunks_get_the_agent_that_suits_them(tmp_path, monkeypatch):
    game = lspi.collect("LSPI/FlowControl-v0", steps=300, seed=0)
    assert type(lspi.fit(game, seed=0)) is MinimaxLSPI
    data = RIVER.log(2000, 0.1, 2000)
    chunks = lspi.Chunks.write(tmp_path, [data[:900], data[900:]])
    agent = lspi.fit(chunks, gamma=0.95, seed=0)
    assert type(agent) is Portfolio and RIVER.true_return(agent) > 30
    monkeypatch.setattr("lspi.agents.portfolio._MOST_CHUNK_BYTES", 0)
    agent = lspi.fit(chunks, gamma=0.95, seed=0)
    assert type(agent) is LSPI and RIVER.true_return(agent) > 30 and agent.assessment_.gain.mean > 0


def test_a_random_warm_up_does_not_hide_the_controller_in_later_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("lspi.lstd.sources.ROWS", 1000)
    logs = [RIVER.log(seed, 0.1 if seed else 1.0, 1000) for seed in range(4)]
    assert LSPI(gamma=0.95).fit(logs[0]).assessment_ is None
    assert LSPI(gamma=0.95).fit(lspi.Chunks.write(tmp_path, logs)).assessment_ is not None


def test_the_command_gives_the_verdict(tmp_path, capsys):
    RIVER.log(2000, 0.1, 10_000).save(log := tmp_path / "log.lspi")
    main(["fit", str(log), "-o", str(tmp_path / "agent.lspi"), "--gamma", "0.95", "--json"])
    assert json.loads(capsys.readouterr().out)["assessment"]["gain"]["mean"] > 0
    assert RIVER.true_return(lspi.load(tmp_path / "agent.lspi")) > 33


def test_soft_spibb_runs_from_the_logger_to_the_plain_table():
    rng = np.random.default_rng(0)
    moves, rewards = random_mdp(rng)
    data = walks(moves, rewards, [0.7, 0.2, 0.1], 1000, 10, rng)
    assert soft_spibb(data, 0.9, 0.0) == pytest.approx(np.tile([0.7, 0.2, 0.1], (6, 1)), abs=0.05)
    plain = LSPI(Tabular(), gamma=0.9).fit(data).probabilities(range(6))
    assert soft_spibb(data, 0.9, 1e6) == pytest.approx(plain, abs=1e-6)
