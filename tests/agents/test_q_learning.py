import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from hypothesis import given
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import (
    LSPI,
    SARSA,
    ConvergenceWarning,
    DistributedReward,
    DistributedValue,
    MinimaxLSPI,
    MinimaxQ,
    QLearning,
    TeamQLearning,
)
from lspi.features import Factor, SoccerBasis, StateActionFeatures, Tabular, sysadmin_basis
from tests.helpers import identity, mdp_dataset, optimal_q, random_data, random_mdp, seeds

PLAIN = {"learning_rate": 0.05, "final_learning_rate": 0.05, "scaling": "none", "shuffle": False}


def deterministic(rng, states, sizes, **fields):
    """Every state and joint action once, each with a random reward and next state."""
    state, *actions = np.indices((states, *sizes)).reshape(len(sizes) + 1, -1)
    rewards, reached = rng.normal(size=len(state)), rng.integers(states, size=len(state))
    return Dataset(state, np.column_stack(actions), rewards, reached, 0 * state, **fields)


@given(seeds)
def test_the_steps_are_those_of_the_figure(seed):
    rng = np.random.default_rng(seed)
    masks = (rng.random((60, 3)) < 0.5) | np.eye(3, dtype=bool)[rng.integers(3, size=60)]
    data, weights = random_data(rng, 60, next_action_masks=masks), np.zeros((3, 4))
    for t in [*range(60)] * 2:
        ahead = data.discounts(0.9)[t] * (weights @ data.next_observations[t])[masks[t]].max()
        error = data.rewards[t] + ahead - weights[data.actions[t]] @ data.observations[t]
        weights[data.actions[t]] += 0.05 * error * data.observations[t]
    blocks = StateActionFeatures(lambda rows: np.array([np.kron(np.eye(3), row) for row in rows]))
    for features in (identity, blocks):
        agent = QLearning(features, gamma=0.9, passes=2, **PLAIN).fit(data)
        assert agent.weights_ == approx(weights.ravel())


@pytest.mark.parametrize("kind", [QLearning, SARSA])
def test_a_table_reaches_the_optimal_values(kind):
    model = random_mdp(np.random.default_rng(0))
    agent = kind(Tabular(), gamma=0.7, passes=4000, final_learning_rate=2e-3, seed=0).fit(
        mdp_dataset(*model)
    )
    assert agent.q_values(np.arange(6)) == approx(optimal_q(*model, 0.7), abs=0.02)


def test_sarsa_values_the_policy_that_explores():
    transitions, rewards = random_mdp(np.random.default_rng(0))
    q = np.zeros(rewards.shape)
    for _ in range(200):
        q = rewards + 0.7 * transitions @ (0.5 * q.max(axis=1) + 0.5 * q.mean(axis=1))
    agent = SARSA(
        Tabular(),
        gamma=0.7,
        epsilon=0.5,
        final_epsilon=0.5,
        passes=20_000,
        final_learning_rate=1e-3,
        seed=0,
    )
    assert agent.fit(mdp_dataset(transitions, rewards)).q_values(range(6)) == approx(q, abs=0.03)


def test_the_units_of_features_do_not_matter():
    data = random_data(np.random.default_rng(0))
    first, second = (
        QLearning(features, gamma=0.5, seed=0).fit(data).q_values(data.observations)
        for features in (identity, lambda rows: rows * [1e-6, 1, 1e3, 1e9])
    )
    assert first == approx(second)


def test_an_action_without_data_is_neither_taken_nor_bootstrapped_from():
    data = Dataset([0] * 20, [1] * 20, [-1.0] * 20, [0] * 20, [0] * 20)
    agent = QLearning(Tabular(), gamma=0.5).fit(data)
    assert agent.predict(0)[0] == 1 and agent.q_values(0)[1] == approx(-2, abs=1e-3)


@pytest.mark.parametrize("rate", [3.0, 1e6])
@pytest.mark.parametrize(
    "kind", [QLearning, SARSA, MinimaxQ, TeamQLearning, DistributedReward, DistributedValue]
)
def test_divergence_is_reported_and_leaves_finite_values(kind, rate):
    data = deterministic(np.random.default_rng(0), 4, [3] if kind in (QLearning, SARSA) else [2, 2])
    with pytest.warns(ConvergenceWarning, match="diverged"):
        agent = kind(Tabular(), gamma=0.9, learning_rate=rate, final_learning_rate=rate).fit(data)
    assert np.isfinite(agent.q_values(range(4))).all() and agent.predict(0)[0] is not None


def test_replay_balances_the_pendulum_and_one_pass_does_not():
    replayed, once = (
        lspi.recipe("LSPI/InvertedPendulum-v0", name) for name in ("q-replay", "q-learning")
    )
    data = once.collect(seed=0)
    with pytest.warns(ConvergenceWarning, match="diverged"):  # The thesis's rate is too high.
        agents = [replayed.agent().fit(data), replayed.agent(learning_rate=0.3).fit(data)]
    assert [agent.report_.status for agent in agents] == ["diverged", "max_iterations"]
    assert all(replayed.evaluate(agent, 10, 0).successes.all() for agent in agents)
    assert once.evaluate(once.agent().fit(data), 10, 0).lengths.mean() < 500


@pytest.mark.parametrize("maximiser", [0, 1])
def test_minimax_q_reaches_the_games_values(maximiser):
    data = deterministic(np.random.default_rng(1), 5, [3, 4], metadata={"maximisers": [maximiser]})
    for rows in (data, data[data.actions[:, 0] + data.observations % 2 != 1][::-1][3:]):
        expected = MinimaxLSPI(Tabular(), gamma=0.6).fit(rows).weights_
        assert MinimaxQ(Tabular(), gamma=0.6, passes=5000).fit(rows).weights_ == approx(
            expected, abs=1e-6
        )


def test_minimax_q_learns_soccer_with_tied_weights():
    recipe = lspi.recipe("LSPI/Soccer-v0")
    agent = MinimaxQ(SoccerBasis(), passes=100, seed=0).fit(recipe.collect(seed=0))
    assert lspi.exploitability(agent, recipe.make_env()) < 0.35  # The uniform player's is 0.53.


def test_a_team_steps_as_one_agent_with_every_joint_action_would():
    rng, sizes = np.random.default_rng(0), [2, 3, 2]
    data = deterministic(rng, 3, sizes)
    ring = [Factor([i, (i + 1) % 3], Tabular()) for i in range(3)]
    team = TeamQLearning(ring, gamma=0.8, passes=5, **PLAIN).fit(data)

    def listed(states):
        joint = np.indices(sizes).reshape(3, -1)
        cells = [
            np.eye(sizes[i] * sizes[j])[joint[i] * sizes[j] + joint[j]]
            for i, j in ((0, 1), (1, 2), (2, 0))
        ]
        return np.array([np.kron(np.hstack(cells), np.eye(3)[state]) for state in states])

    flat = data.replace(
        actions=np.ravel_multi_index(data.actions.T, sizes), action_space=spaces.Discrete(12)
    )
    single = QLearning(StateActionFeatures(listed), gamma=0.8, passes=5, **PLAIN).fit(flat)
    assert team.weights_ == approx(single.weights_)


def test_coordinated_q_learning_runs_sysadmin_nearly_optimally():
    env = pettingzoo.make("parallel", "LSPI/SysAdmin-v0", n_machines=3)
    data = lspi.collect(env, steps=6000, max_episode_steps=15, seed=0)
    team = TeamQLearning(sysadmin_basis(env), seed=0).fit(data)
    assert lspi.exploitability(team, env) < 0.04 * 3 * 4.3827


def test_a_large_team_does_not_diverge_by_default():
    recipe = lspi.recipe("LSPI/SysAdmin-v0", "q-replay", n_machines=12)
    data = recipe.collect(seed=0)
    assert recipe.evaluate(recipe.agent(seed=0).fit(data), seed=0).discounted_returns.mean() > 49
    with pytest.warns(ConvergenceWarning, match="diverged"):
        recipe.agent(scaling="none", seed=0).fit(data)


def two_nodes():
    """Two independent MDPs side by side, with every combination of their rows."""
    nodes = [deterministic(np.random.default_rng(seed), 3, [2]) for seed in (0, 1)]
    picks = np.indices((6, 6)).reshape(2, -1)

    def both(name):
        return np.column_stack([getattr(n, name)[p] for n, p in zip(nodes, picks, strict=True)])

    own = both("rewards")
    columns = (both("observations"), both("actions"), own.sum(axis=1), both("next_observations"))
    return nodes, Dataset(*columns, np.zeros(36), local_rewards=own)


@pytest.mark.parametrize("kind", [DistributedReward, DistributedValue])
@pytest.mark.parametrize("joined", [False, True])
def test_each_node_reaches_the_fixed_point_of_its_rule(kind, joined):
    nodes, data = two_nodes()
    rewards = np.array([node.rewards for node in nodes])
    values_shared = joined and kind is DistributedValue
    if joined and not values_shared:  # The other node's reward is noise around its mean.
        rewards = (rewards + rewards.mean(axis=1, keepdims=True)[::-1]) / 2
    q = np.zeros((2, 6))
    for _ in range(100):
        ahead = np.array(
            [q[i].reshape(3, 2).max(axis=1)[nodes[i].next_observations] for i in range(2)]
        )
        if values_shared:
            ahead = (ahead + ahead.mean(axis=1, keepdims=True)[::-1]) / 2
        q = rewards + 0.6 * ahead
    factors = [Factor(i, Tabular(), [i]) for i in range(2)]
    team = kind(
        factors,
        gamma=0.6,
        neighbours=[(0, 1)] if joined else None,
        passes=2000,
        final_learning_rate=5e-4,
        seed=0,
    )
    assert team.fit(data).weights_ == approx(q.reshape(2, 3, 2).swapaxes(1, 2).ravel(), abs=0.01)
    if not joined:
        alone = [LSPI(Tabular(), gamma=0.6).fit(node).predict(2)[0] for node in nodes]
        assert team.predict([2, 2])[0].tolist() == alone


def test_nodes_must_not_share_an_agent():
    with pytest.raises(ValueError, match="TeamQLearning"):
        DistributedReward([Factor([0, 1], Tabular()), Factor(1, Tabular())], gamma=0.5).fit(
            two_nodes()[1]
        )


@pytest.mark.parametrize("grid", "ABCD")
def test_the_grids_local_rewards_add_up_to_the_teams(grid):
    data = lspi.recipe("LSPI/PowerGrid-v0", grid=grid).collect(2, 0)
    assert data.local_rewards.sum(axis=1) == approx(data.rewards)
