import copy
import pickle
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from threadpoolctl import threadpool_limits

import lspi
from lspi import Dataset
from lspi.agents import LSPI, ConvergenceWarning, NotFittedError, RecursiveLSTDQ, lstdq
from lspi.features import Polynomial, StateActionFeatures, Tabular
from lspi.lstd import reference
from lspi.solvers import running
from tests.helpers import (
    chain_model,
    identity,
    mdp_dataset,
    naive_lstdq,
    optimal_q,
    random_data,
    random_mdp,
    seeds,
)


def as_pairs(rows):
    return np.einsum("ab,nd->nabd", np.eye(3), rows).reshape(len(rows), 3, -1)


every_storage = pytest.mark.parametrize(
    "features", [identity, lambda rows: sparse.csr_array(rows), StateActionFeatures(as_pairs)]
)
TABLES = [Tabular(), lambda states: np.eye(8)[states]]
every_table = pytest.mark.parametrize("table", TABLES)


@every_storage
@given(seeds, st.sampled_from([2, 7, 26]), st.sampled_from([0.0, 0.3]))
def test_lstdq_is_the_textbook_system(features, seed, width, ridge):
    rng = np.random.default_rng(seed)
    masks = (rng.random((300, 3)) < 0.7) | np.eye(3, dtype=bool)[rng.integers(3, size=300)]
    data = random_data(rng, width=width, weights=rng.random(300), next_action_masks=masks)
    weights = rng.normal(size=3 * width)
    values = np.where(masks, data.next_observations @ weights.reshape(3, -1).T, -np.inf)
    policies = [
        (weights, np.eye(3)[values.argmax(axis=1)]),
        ("uniform", masks / masks.sum(axis=1, keepdims=True)),
        (lambda x: int(x[0] > 0), np.eye(3)[(data.next_observations[:, 0] > 0) * 1]),
        (lambda x: [0.2, 0.0, 0.8], np.tile([0.2, 0, 0.8], (300, 1))),
    ]
    for policy, chances in policies:
        found = lstdq(data, features, policy, gamma=0.7, ridge=ridge)
        assert found == approx(naive_lstdq(data, chances, 0.7, ridge), rel=1e-7, abs=1e-9)


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@every_storage
def test_every_iteration_is_the_textbook_one_whatever_the_threads(features):
    data = random_data(np.random.default_rng(0), rows=70_000, width=6)
    fits = []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            fits.append(LSPI(features, gamma=0.9, max_iterations=7, threads=threads).fit(data))
    assert all((fit.weights_ == fits[0].weights_).all() for fit in fits)
    weights = np.zeros(18)
    for iteration in fits[0].report_.history:
        greedy = (data.next_observations @ weights.reshape(3, -1).T).argmax(axis=1)
        weights = naive_lstdq(data, np.eye(3)[greedy], 0.9)
        assert iteration.weights == approx(weights, abs=1e-12)


@pytest.mark.parametrize("name", ["ChainWalk20", "ChainWalk50", "InvertedPendulum"])
def test_a_whole_fit_is_the_reference_one(name):
    experiment = lspi.recipe(f"LSPI/{name}-v0")
    agent = experiment.agent().fit(data := experiment.collect(seed=1))
    before, after = (
        reference.per_action(agent.features_(rows), data.action_space.n)
        for rows in (data.observations, data.next_observations)
    )
    weights = reference.lspi(data, before, after, agent.gamma_, agent.report_.iterations)
    assert agent.report_.history[-1].weights == approx(weights, rel=1e-6, abs=1e-8)


@every_table
@given(seeds)
def test_a_table_on_the_exact_model_gives_the_optimal_values(table, seed):
    model = random_mdp(np.random.default_rng(seed))
    agent = LSPI(table, gamma=0.9).fit(mdp_dataset(*model))
    assert agent.report_.status == "converged"
    assert agent.q_values(range(6)) == approx(optimal_q(*model, 0.9), abs=1e-10)


@pytest.mark.parametrize(
    ("name", "n", "rewarded"), [("", 4, [1, 2]), ("20", 20, [0, 19]), ("50", 50, [9, 40])]
)
def test_the_chains_exactly(name, n, rewarded):
    env_id, (transitions, rewards) = f"LSPI/ChainWalk{name}-v0", chain_model(n, rewarded)
    truth = optimal_q(transitions, rewards, 0.9)
    data = lspi.exact_transitions(env_id)
    assert LSPI(Tabular()).fit(data).q_values(range(n)) == approx(truth, abs=1e-10)
    sampled = lspi.collect(env_id, steps=5000, seed=0)
    assert LSPI(Tabular()).fit(sampled, model=env_id).q_values(range(n)) == approx(truth, abs=1e-10)

    lazy = 0.5 * transitions + 0.5 * np.eye(n)[:, None]  # Same gain, and no periodicity.
    values = np.zeros(n)
    for _ in range(20_000):
        values, before = (rewards + lazy @ values).max(axis=1), values
    gain = LSPI(Tabular(), average_reward=True).fit(data).gain_
    assert gain == approx((values - before).max(), abs=1e-8)


@every_table
@given(seeds)
def test_average_reward_solves_its_optimality_equation(table, seed):
    transitions, rewards = random_mdp(np.random.default_rng(seed))
    agent = LSPI(table, average_reward=True).fit(mdp_dataset(transitions, rewards))
    q = agent.q_values(range(6))
    assert q + agent.gain_ == approx(rewards + transitions @ q.max(axis=1), abs=1e-9)


@pytest.mark.parametrize(("terminated", "truncated", "q"), [(1, 0, -1), (1, 1, -1), (0, 1, -20)])
def test_only_a_true_ending_stops_the_bootstrap(terminated, truncated, q):
    data = Dataset([0], [0], [-1.0], [0], [terminated], [truncated])
    assert LSPI(Tabular(), gamma=0.95).fit(data).q_values([0]) == approx(q)


@given(seeds, st.sampled_from([12, 300]))
def test_rescaling_repeating_or_adding_dead_features_changes_nothing(seed, rows):
    rng = np.random.default_rng(seed)
    data = random_data(rng, rows, width=6)  # With 12 rows, the weights are underdetermined.
    scales = 10.0 ** rng.uniform(-9, 9, 6)

    def disguised(x):
        return np.column_stack([x * scales, 3 * x[:, 1], 0 * x[:, 0]])

    plain, other = (lstdq(data, f, "uniform", gamma=0.5) for f in (identity, disguised))
    points = rng.normal(size=(20, 6))
    assert disguised(points) @ other.reshape(3, -1).T == approx(points @ plain.reshape(3, -1).T)


def test_a_cycle_is_reported_and_its_best_member_kept():
    data = Dataset([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0], [0, 0, 0, 1], [0] * 4)
    features = StateActionFeatures(lambda s: np.tile([[1.0], [2.0]], (len(s), 1, 1)))
    for start in ([1.0], [-1.0]):
        agent = LSPI(features, gamma=0.9).fit(data, initial_policy=start)
        assert agent.report_.status == "cycle"
        assert sorted(it.weights[0] for it in agent.report_.history[-2:]) == approx(
            [-3.75, 3 / 4.6]
        )
        assert agent.weights_ == approx([3 / 4.6])


@every_table
def test_an_action_without_data_is_not_preferred(table):
    # Action 0 is never taken; action 1 only in state 0, and action 2 only in state 1.
    data = Dataset([0, 1], [1, 2], [-1, -1], [1, 0], [0, 0], action_space=Discrete(3))
    agent = LSPI(table, gamma=0.9).fit(data)
    assert agent.q_values([0, 1])[[0, 1], [1, 2]] == approx([-10, -10])
    assert agent.predict([0, 1, 5])[0].tolist() == [1, 2, 1]
    assert agent.predict(0, action_masks=[1, 0, 0])[0] == 0


@every_table
def test_undiscounted_problems(table):
    # Action 0 stays put for ever, and the first policy takes it.
    data = Dataset([0, 0, 1, 1], [0, 1, 0, 1], [-1] * 4, [0, 1, 1, 2], [0, 0, 0, 1])
    agent = LSPI(table, gamma=1).fit(data)
    assert agent.q_values([0, 1]) == approx(np.array([[-3, -2], [-2, -1]]))
    with pytest.warns(ConvergenceWarning, match="unbounded"):
        assert LSPI(table, gamma=1).fit(data[:1]).report_.status == "diverged"
    with pytest.raises(ValueError, match="unbounded"):
        lstdq(data, table, lambda state: 0, gamma=1)


def test_the_cap_is_not_silent_and_the_callback_sees_each_policy():
    data, seen = lspi.exact_transitions("LSPI/ChainWalk50-v0"), []
    agent = LSPI(Tabular(), max_iterations=2)
    with pytest.warns(ConvergenceWarning, match="max_iterations"):
        agent.fit(data, callback=lambda step, now: seen.append((step.number, now.q_values(7))))
    assert [number for number, _ in seen] == [1, 2]
    assert all((agent.at_iteration(number).q_values(7) == q).all() for number, q in seen)
    best = LSPI(Tabular()).fit(data)
    for start in (best, best.weights_):
        assert LSPI(Tabular()).fit(data, initial_policy=start).report_.iterations == 2


@pytest.mark.parametrize("features", [*TABLES, Polynomial(2, low=0, high=7), lambda s: np.c_[s, s]])
def test_the_recursive_form_equals_the_batch_form_after_every_sample(features, monkeypatch):
    data = lspi.collect(gym.make("LSPI/ChainWalk-v0", n_states=8), steps=150, seed=0)
    features = features.fit(data) if isinstance(features, Tabular) else features
    online = RecursiveLSTDQ(features, "uniform")
    restarts = Mock(side_effect=running.DenseSolver)
    monkeypatch.setattr(running, "DenseSolver", restarts)
    for rows in range(1, 151):
        online.update(data[rows - 1])
        assert online.weights_ == approx(lstdq(data[:rows], features, "uniform"), abs=1e-6)
    assert 0 < restarts.call_count <= 20


def test_offset_spaces_and_every_shape_of_observation():
    spaces = {"action_space": Discrete(2, start=-5), "observation_space": Discrete(2, start=10)}
    data = Dataset([10, 10, 11, 11], [-5, -4] * 2, [0, 1, 1, 0], [10] * 4, [1] * 4, **spaces)
    agent = LSPI(gamma=0.9).fit(data)
    for one in (10, 10.0, np.int8(10), np.array(10)):
        assert np.shape(agent.predict(one)[0]) == () and agent.predict(one) == (-4, None)
    for batch in ([10, 11], [[10], [11]], np.float32([10, 11])):
        assert agent.predict(batch)[0].tolist() == [-4, -5]
    assert lstdq(data.replace(terminated=[0] * 4), Tabular(), agent, gamma=0.5) == approx(
        [1, 2, 2, 1]
    )


def test_misuse_is_named():
    data = random_data(np.random.default_rng(0))
    for settings in ({"gamma": 1.1}, {"gamma": np.nan}, {"tol": -1}, {"max_iterations": 0}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            LSPI(**settings)
    with pytest.raises(ValueError, match="pass gamma"):
        LSPI().fit(data)
    with pytest.raises(ValueError, match="terminated, row"):
        LSPI(average_reward=True).fit(data)
    agent = LSPI(identity, gamma=0.5)
    for use in (lambda: agent.predict([0] * 4), lambda: agent.weights_, lambda: agent.save("x")):
        with pytest.raises(NotFittedError):
            use()
    agent.fit(data)
    for arguments, message in [
        ({"observation": [0] * 3}, "shape"),
        ({"observation": [[0] * 4, [np.nan] * 4]}, "observation, row 1"),
        ({"observation": [0] * 4, "state": 1}, "recurrent"),
        ({"observation": [0] * 4, "action_masks": [0, 0, 0]}, "allows no action"),
        ({"observation": [0] * 4, "action_masks": [1, 1]}, "action_masks has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.predict(**arguments)


def test_an_unfitted_agent_says_so_wherever_it_is_used():
    for kind in (LSPI, lspi.agents.MinimaxLSPI, lspi.agents.TeamLSPI):
        with pytest.raises(NotFittedError, match="not fitted"):
            lspi.evaluate(kind(), "LSPI/ChainWalk-v0", episodes=1)
        with pytest.raises(NotFittedError, match="not fitted"):
            kind().q_values(0)


def test_an_agent_can_be_copied_and_scored_by_sb3():
    experiment = lspi.recipe("LSPI/InvertedPendulum-v0")
    agent = pickle.loads(
        pickle.dumps(copy.deepcopy(experiment.agent().fit(experiment.collect(seed=0))))
    )
    env = Monitor(experiment.make_env(max_episode_steps=200))
    env.reset(seed=0)
    assert evaluate_policy(agent, env, 3) == (0, 0)


def test_mirroring_gives_a_symmetric_policy_from_the_first_iteration():
    data = lspi.collect("LSPI/InvertedPendulum-v0", episodes=200, seed=0)
    agent = LSPI(Polynomial(2), mirror=True).fit(data)
    for each in (agent.at_iteration(1), agent):
        assert each.q_values(-data.observations)[:, ::-1] == approx(
            each.q_values(data.observations)
        )
