import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from hypothesis import given
from pytest import approx
from scipy import sparse

import lspi
from lspi.agents import lstdq
from lspi.features import Polynomial, Tabular
from lspi.planning import Model, policy_values, project
from lspi.solvers import solve_matrix_games
from lspi.solvers.planners import GAME_METHODS, METHODS
from tests.helpers import chain_model, optimal_q, random_mdp, seeds

SOCCER, FLOW = "LSPI/Soccer-v0", "LSPI/FlowControl-v0"


@pytest.mark.parametrize("method", METHODS)
@given(seeds)
def test_every_method_is_within_its_own_bound(method, seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = random_mdp(rng)
    transitions[:, 2], rewards[:, 2] = transitions[:, 1], rewards[:, 1]  # Exact ties.
    transitions *= 1 if seed % 2 else 0.9
    legal = np.column_stack([rng.random(6) < 0.5, np.ones((6, 2))])
    truth = optimal_q(transitions, np.where(legal, rewards, -1e3), 0.9)
    given = sparse.csr_array(transitions.reshape(18, 6)) if seed % 3 else transitions
    model = Model.from_arrays(given, rewards, gamma=0.9, action_masks=legal, episodic=True)
    for tol in (1e-2, 1e-12):
        plan = lspi.solve(model, method=method, tol=tol)
        assert abs(plan.values - truth.max(axis=1)).max() <= plan.error_bound < 50 * tol
    assert truth[range(6), plan.predict(range(6))[0]] == approx(truth.max(axis=1))


@pytest.mark.parametrize("method", GAME_METHODS)
@given(seeds)
def test_a_games_values_solve_shapleys_equation(method, seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.full(4, 0.3), (4, 3, 2)), rng.normal(size=(4, 3, 2))
    plan = lspi.solve((transitions, rewards), gamma=0.8, method=method)
    assert solve_matrix_games(rewards + 0.8 * transitions @ plan.values).values == approx(
        plan.values
    )
    assert lspi.exploitability(plan, plan, side="min") < 1e-8


@pytest.mark.parametrize("method", GAME_METHODS)
def test_the_reference_values(method):
    plan = lspi.solve(SOCCER, method=method)
    with_ball = 2 * plan.model.start * (plan.states[:, 4] == 0)
    assert (len(plan.states), plan.start_value) == (480, approx(0, abs=1e-9))
    assert with_ball @ plan.values == approx(0.198526, abs=1e-6)
    assert with_ball @ lspi.solve(plan, gamma=0.8).values == approx(0.113996, abs=1e-6)
    assert lspi.exploitability("uniform", plan, side="min") == approx(0.5285, abs=1e-4)

    plan = lspi.solve(FLOW, method=method)
    assert -plan.values[[0, 50, 100]] == approx([22.226856, 26.790740, 39.562794], abs=1e-6)
    assert plan.strategy(plan.states)[:, 1].tolist() == [1] * 28 + [0] * 73
    assert plan.strategy(plan.states, "min")[:, 1].all()
    assert lspi.exploitability(None, FLOW) / -plan.start_value == approx(0.0205, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_long_chain_in_order_and_shuffled(method):
    transitions, rewards = chain_model(200, [30, 150])
    truth = optimal_q(transitions, rewards, 0.9).max(axis=1)
    for order in (np.arange(200), np.random.default_rng(0).permutation(200)):
        model = transitions[order][:, :, order], rewards[order]
        assert lspi.solve(model, gamma=0.9, method=method).values == approx(truth[order], abs=1e-10)


def test_the_contested_server_has_a_real_choice():
    plan = lspi.solve(pettingzoo.make("parallel", FLOW, constants="contested"))
    assert min(lspi.exploitability([a] * 101, plan, side="min") for a in (0, 1)) > 0.05


def test_play_agrees_with_the_model():
    plan = lspi.solve(SOCCER)
    exact = plan.model.start @ policy_values(plan, SOCCER, opponent="uniform", side="min")
    score = lspi.evaluate(plan, SOCCER, episodes=5000, seed=0, opponent="uniform", side="min")
    assert score.discounted_returns.mean() == approx(-exact, abs=0.015)
    assert lspi.collect(SOCCER, episodes=5000, seed=0).rewards.size / 5000 == approx(77, abs=3)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4"])
def test_toy_text_plans_earn_their_value(env_id):
    plans = [lspi.solve(env_id, gamma=0.95, method=method) for method in METHODS]
    assert all(plan.values == approx(plans[0].values, abs=1e-9) for plan in plans)
    earned = lspi.evaluate(plans[0], env_id, episodes=400, seed=0).estimates()["discounted_return"]
    assert abs(earned.mean - plans[0].start_value) < earned.high - earned.low


def test_the_two_projections():
    rng = np.random.default_rng(0)
    transitions, rewards = model = random_mdp(rng)
    phi, weights, policy = rng.normal(size=(18, 4)), rng.random(18), rng.dirichlet([1] * 3, 6)
    after = 0.9 * transitions.reshape(18, 6) @ np.einsum("sa,sak->sk", policy, phi.reshape(6, 3, 4))
    for method, left in (("fixed_point", phi), ("bellman_residual", phi - after)):
        w = project(policy, model, phi, method=method, weights=weights, gamma=0.9)
        assert left.T @ (weights * ((phi - after) @ w - rewards.ravel())) == approx(0, abs=1e-10)
        exact = project(policy, model, Tabular(), method=method, gamma=0.9).reshape(3, 6).T
        assert (exact * policy).sum(axis=1) == approx(policy_values(policy, model, gamma=0.9))
    chain = "LSPI/ChainWalk20-v0"
    sampled = lstdq(lspi.exact_transitions(chain), Polynomial(4), "uniform")
    assert project("uniform", chain, Polynomial(4)) == approx(sampled, abs=1e-8)


@pytest.mark.parametrize("env_id", [SOCCER, "LSPI/ChainWalk20-v0"])
def test_a_plan_can_be_saved(env_id, tmp_path):
    (plan := lspi.solve(env_id)).save(tmp_path / "plan")
    loaded = lspi.load(tmp_path / "plan")
    assert (loaded.q_values(plan.states) == plan.q_values(plan.states)).all()
    assert lspi.exploitability(loaded, env_id) < 1e-9


def test_misuse_is_named():
    transitions, rewards = random_mdp(np.random.default_rng(0))
    leaky = transitions.copy()
    leaky[4, 1] *= 0.5
    rescaled = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs)
    for env, options, message in [
        ((leaky, rewards), {"gamma": 0.9}, "state 4 under action 1"),
        ((transitions[:3], rewards), {"gamma": 0.9}, "transitions has shape"),
        ((transitions, rewards), {}, "pass gamma"),
        ((transitions, rewards), {"gamma": 1}, "below 1"),
        (SOCCER, {"method": "linear_program"}, "method"),
        ("LSPI/Bicycle-v0", {}, "not finite"),
        (rescaled, {"gamma": 0.9}, "no exact model"),
        (pettingzoo.make("parallel", SOCCER, rows=500, columns=500), {}, "over the limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            lspi.solve(env, **options)


def test_a_shuffled_chain_is_renumbered_and_solved():
    size, rng = 2000, np.random.default_rng(0)
    tables = lspi.Model.of(gym.make("LSPI/ChainWalk-v0", n_states=size)).tables
    rewards, order = rng.random((size, 2)), rng.permutation(size)
    rewards[rng.random(size) < 0.2, 0] = -np.inf
    shuffled = tables.transitions[(2 * order[:, None] + [0, 1]).ravel()][:, order]
    plain, found = (
        lspi.solve(lspi.Model.from_arrays(*arrays, gamma=0.99))
        for arrays in ((tables.transitions, rewards), (shuffled, rewards[order]))
    )
    assert found.values == approx(plain.values[order]) and found.iterations == plain.iterations
