"""Solving and judging games that are not ours."""

import numpy as np
import pettingzoo
import pytest
from pytest import approx

import lspi
from lspi.solvers import solve_matrix_games
from tests.games import Nim, Shifts, openspiel


def perfect(stones):
    return max(stones % 4 - 1, 0)


def test_a_turn_based_env_is_listed_by_playing_it(tmp_path):
    lspi.solve(Nim()).save(tmp_path / "plan.lspi")
    plan = lspi.load(tmp_path / "plan.lspi")
    movers, stones = plan.states.T
    assert plan.gamma == 1 and (plan.values == np.where(stones % 4, 1, -1) * (1 - 2 * movers)).all()
    loss = lspi.exploitability(perfect, Nim())
    assert loss == 0 and loss.kind == "exact"
    # It must find the one right move of three, three times running.
    assert lspi.exploitability("uniform", Nim(9)) == approx(2 * (1 - 1 / 27))
    assert lspi.evaluate(plan, Nim(), episodes=20, opponent="uniform", seed=0).wins.all()


def test_openspiels_chance_is_listed_exactly():
    import pyspiel

    def value(state):
        if state.is_terminal():
            return state.returns()[0]
        if state.is_chance_node():
            return sum(p * value(state.child(each)) for each, p in state.chance_outcomes())
        rows = state.legal_actions(0)  # The first player is uniform, and the second replies.
        return min(np.mean([after(state, a, b) for a in rows]) for b in state.legal_actions(1))

    def after(state, *actions):
        (state := state.clone()).apply_actions(actions)
        return value(state)

    truth = -value(pyspiel.load_game("goofspiel", {"num_cards": 3}).new_initial_state())
    loss = lspi.exploitability("uniform", openspiel("goofspiel", num_cards=3))
    assert loss.kind == "exact" and loss == approx(truth) and truth > 0.3


def test_a_dataset_stands_for_an_env_that_cannot_be_listed():
    with pytest.raises(ValueError, match=r"left to chance.*pass a large dataset"):
        lspi.solve(Nim(slip=0.2))
    with pytest.raises(ValueError, match="hidden information"):
        lspi.exploitability("uniform", openspiel("kuhn_poker"))
    exact = lspi.exploitability("uniform", lspi.collect(Nim(9), episodes=400, seed=0))
    assert exact.kind == "exact" and exact == approx(2 * (1 - 1 / 27))
    rough = lspi.exploitability("uniform", lspi.collect(Nim(slip=0.2), episodes=400, seed=0))
    assert "estimate" in repr(rough)


def test_a_learned_reply_gives_a_lower_bound_near_the_truth():
    env = Nim(slip=0.2)
    best = lspi.solve(lspi.collect(env, episodes=3000, seed=0), gamma=0.99)
    truth = lspi.exploitability("uniform", best)
    bound = lspi.exploitability("uniform", env, value=best.start_value, steps=6000)
    assert bound.kind == "lower bound" and truth - 0.25 < bound <= truth
    assert lspi.exploitability(best, env, steps=3000) < 0.02


def test_a_reply_is_learned_to_simultaneous_moves():
    pitch = pettingzoo.make("parallel", "LSPI/Soccer-v0", rows=2, columns=3)
    truth = lspi.exploitability("uniform", pitch)
    hidden = pettingzoo.utils.BaseParallelWrapper(pitch)
    bound = lspi.exploitability("uniform", hidden, value=0, gamma=0.9, steps=6000)
    assert bound.kind == "lower bound" and truth - 0.2 < bound <= truth


def test_a_small_team_game_is_solved_over_its_joint_actions(tmp_path):
    env = pettingzoo.make(
        "parallel", "LSPI/TeamFlowControl-v0", wiring=[[0, 1], [1, 0]], capacity=3, spread=0
    )
    lspi.solve(env, gamma=0.8).save(tmp_path / "plan.lspi")
    plan = lspi.load(tmp_path / "plan.lspi")
    games = plan.q_values(plan.states).reshape(-1, 4, 4)
    assert solve_matrix_games(games)[0] == approx(plan.values)
    for side in ("max", "min"):
        assert lspi.exploitability(plan, plan, side=side) == approx(0, abs=1e-7)
        assert lspi.exploitability("uniform", plan, side=side) > 0.1
    played = lspi.evaluate(plan, env, episodes=500, opponent=plan, gamma=0.8, seed=0)
    assert played.discounted_returns.mean() == approx(plan.start_value, abs=0.1)
    with pytest.raises(ValueError, match="over the limit"):
        lspi.solve("LSPI/TeamFlowControl-v0")


def test_someone_elses_team_is_solved():
    assert lspi.solve(Shifts()).start_value == approx(2)
