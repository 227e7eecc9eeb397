import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pytest import approx
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env

import lspi
from lspi import Dataset
from lspi.agents import LSPI, MinimaxLSPI, TeamLSPI, TeamMinimaxLSPI, lstdq_tmdp, lstdq_tmg
from lspi.features import (
    Factor,
    StateActionFeatures,
    Tabular,
    power_grid_basis,
    sysadmin_basis,
    team_flow_basis,
)
from lspi.lstd import shards
from lspi.wrappers import JointAction, ParallelRecorder
from tests.helpers import Repeated, identity

SYSADMIN = "LSPI/SysAdmin-v0"


def constant(observations):
    return np.ones(len(observations))


class Neighbours(pettingzoo.ParallelEnv):
    """Each two neighbours in a row earn 1 if they agree when a coin says so, and differ if not."""

    metadata = {"name": "neighbours"}  # noqa: RUF012
    possible_agents = tuple("abcde")

    def observation_space(self, agent):
        return spaces.MultiBinary(4)

    def action_space(self, agent):
        return spaces.Discrete(2, start=7)

    def _deal(self):
        self.coins = self.rng.integers(2, size=4)
        return dict.fromkeys(self.possible_agents, self.coins)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.agents, self.age = list(self.possible_agents), 0
        return self._deal(), {agent: {} for agent in self.agents}

    def step(self, actions):
        reward = np.sum((np.diff([actions[agent] for agent in self.agents]) == 0) == self.coins)
        self.age += 1
        self.agents = self.agents if self.age < 10 else []
        each = lambda value: dict.fromkeys(self.possible_agents, value)  # noqa: E731
        return self._deal(), each(reward), each(False), each(not self.agents), each({})


def test_only_coupled_factors_let_neighbours_agree(tmp_path):
    env = ParallelRecorder(Neighbours())
    data = lspi.collect(env, episodes=200, seed=0)
    pairs = [Factor(list("abcde"[i : i + 2]), Tabular(), [i]) for i in range(4)]
    TeamLSPI(pairs, gamma=0.5).fit(data).save(tmp_path / "team")
    team = lspi.load(tmp_path / "team")
    observations, _ = env.reset(seed=1)
    while env.agents:
        observations, rewards, *_ = env.step(team.player().act(observations))
        assert rewards["a"] == 4
    assert team.communication()["c"] == ["b", "d"]
    loners = TeamLSPI([Factor(agent, Tabular(), range(4)) for agent in "abcde"], gamma=0.5).fit(
        data
    )
    assert lspi.evaluate(loners, Neighbours(), episodes=30, seed=1).returns.mean() < 28
    assert loners.communication()["c"] == []


def random_team_data(rng, rows=9000):
    actions = rng.integers([2, 3, 2], size=(rows, 3))
    before, after = rng.normal(size=(2, rows, 2))
    rewards = before[:, 0] * (actions[:, 0] == actions[:, 1]) + before[:, 1] * actions[:, 2]
    return Dataset(
        before, actions, rewards, after, rng.random(rows) < 0.1, weights=rng.random(rows)
    )


@pytest.mark.parametrize("direct_weights", [2500, 0])
def test_a_team_equals_plain_lspi_on_its_listed_joint_actions(direct_weights, monkeypatch):
    monkeypatch.setattr(shards, "DIRECT_WEIGHTS", direct_weights)
    rng = np.random.default_rng(0)
    masks = np.ones((9000, 7), bool)
    masks[:, 3] = rng.random(9000) < 0.5
    data = random_team_data(rng).replace(next_action_masks=masks)
    joint = np.indices([2, 3, 2]).reshape(3, -1).T
    cells = np.hstack(
        [np.eye(6)[2 * joint[:, 1] + joint[:, 0]], np.eye(6)[2 * joint[:, 1] + joint[:, 2]]]
    )
    listed = StateActionFeatures(
        lambda x: np.einsum("ac,nd->nacd", cells, x).reshape(len(x), 12, -1)
    )
    flat = data.replace(
        actions=np.ravel_multi_index(data.actions.T, [2, 3, 2]),
        next_action_masks=masks[:, 2 + joint[:, 1]],
    )
    factors = [Factor([1, 0], identity), Factor([1, 2], identity)]
    team, other = (TeamLSPI(factors, gamma=0.8, threads=t).fit(data) for t in (1, 2))
    assert (team.weights_ == other.weights_).all()
    truth, seen = LSPI(listed, gamma=0.8).fit(flat), data.observations[:50]
    assert team.q_values(seen).reshape(50, 12) == approx(truth.q_values(seen), abs=1e-7)
    assert team.q_values(seen, team.predict(seen)[0]) == approx(
        truth.q_values(seen).max(axis=1), abs=1e-7
    )
    assert lstdq_tmdp(data, factors, team, gamma=0.8) == approx(team.weights_, abs=1e-6)
    uniform = lstdq_tmdp(data, factors, "uniform", gamma=0.8).reshape(12, 2)
    expected = lspi.agents.lstdq(flat, listed, "uniform", gamma=0.8).reshape(12, 2)
    assert cells @ uniform == approx(cells @ expected, abs=1e-7)


def test_one_table_over_everyone_is_exact():
    env = pettingzoo.make("parallel", SYSADMIN, n_machines=2)
    team, plan = TeamLSPI(Tabular()).fit(lspi.exact_transitions(env)), lspi.solve(env)
    assert team.q_values(plan.states) == approx(plan.q_values(plan.states), abs=1e-8)
    assert list(plan.player().act(env.reset()[0])) == env.agents


def test_a_team_avoids_what_was_never_tried():
    space = spaces.MultiDiscrete([3, 2, 2])
    data = Dataset([0, 0], [[1, 0, 0], [2, 1, 0]], [-1, -2], [0, 0], [0, 0], action_space=space)
    team = TeamLSPI([Factor([0, 1], constant)], gamma=0.5).fit(data)
    assert team.predict(0)[0].tolist() == [1, 0, 0]
    assert team.predict(0, action_masks=[1, 0, 1, 1, 1, 0, 1])[0].tolist() == [2, 1, 1]


def test_the_thesis_bases_have_their_sizes_and_learn():
    ring = lspi.recipe(SYSADMIN, n_machines=4)
    data = ring.collect(seed=0)
    assert len(data) == 2400
    for kind, size in (("single", 4 * 18), ("pair", 4 * 99)):
        team = ring.agent(features=sysadmin_basis(ring.make_env(), kind)).fit(data)
        assert team.weights_.size == size
        assert ring.evaluate(team, 200, 0).discounted_returns.mean() / 4 > 4
    grid = lspi.recipe("LSPI/PowerGrid-v0")
    for kind, size in (("PairComm", 4 * 9 + 27), ("circuit", 2 + 3 * (4 * 3 + 9))):
        team = grid.agent(features=power_grid_basis(grid.make_env(), kind)).fit(
            grid.collect(seed=0)
        )
        assert team.weights_.size == size
        assert (
            lspi.collect(grid.make_env(), episodes=20, policy=team, seed=0).rewards[99::100].mean()
            > -0.2
        )


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "size"), [("BFL", 241), ("BFR", 1105), ("grouped", 576)])
def test_either_flow_team_plays_in_a_plain_loop(kind, size, tmp_path):
    flow = lspi.recipe("LSPI/TeamFlowControl-v0", start="empty")
    env = flow.make_env(max_episode_steps=5)
    flow.agent(features=team_flow_basis(env, kind), max_iterations=2).fit(flow.collect(20, 0)).save(
        tmp_path / "t"
    )
    agent = lspi.load(tmp_path / "t")
    assert agent.weights_.size == size
    observations, _ = env.reset(seed=0)
    while env.agents:
        routers, servers = (agent.player(side).act(observations) for side in ("max", "min"))
        assert list(routers | servers) == env.agents
        observations, *_ = env.step(routers | servers)
    assert bool(agent.communication()["router_0"]) == (kind == "grouped")
    assert bool(agent.communication("min")["server_0"]) == (kind == "BFR")


def test_teams_of_one_equal_minimax_lspi():
    flow = lspi.recipe("LSPI/FlowControl-v0", constants="contested")
    data = flow.collect(seed=0)
    pair, teams = (kind(flow.features).fit(data) for kind in (MinimaxLSPI, TeamMinimaxLSPI))
    assert teams.q_values(data.observations) == approx(pair.q_values(data.observations))
    assert lspi.exploitability(teams, flow.make_env()) == approx(
        lspi.exploitability(pair, flow.make_env())
    )
    assert lstdq_tmg(data, flow.features, teams) == approx(pair.weights_, rel=1e-5, abs=1e-6)


def test_teammates_mix_in_step_and_respect_masks():
    # Two maximisers win only by agreeing on what the minimiser did not guess.
    joint = np.indices([2, 2, 2]).reshape(3, -1).T
    wins = (joint[:, 0] == joint[:, 1]) & (joint[:, 0] != joint[:, 2])
    data = Dataset([0] * 8, joint, wins, [0] * 8, [1] * 8, metadata={"maximisers": [0, 1]})
    agent = TeamMinimaxLSPI([Factor([0, 1, 2], constant)], gamma=0.9, seed=0).fit(data)
    draws = agent.predict([0] * 2000, deterministic=True)[0]
    assert (draws[:, 0] == draws[:, 1]).all() and draws.mean() == approx(0.5, abs=0.04)
    assert agent.strategy(0)[1, 0] == approx(np.eye(2) / 2)
    assert agent.strategy(0, action_masks=[1, 1, 1, 1, 1, 0])[1, 0][1, 1] == approx(1)


@pytest.mark.parametrize("sign", [1, -1])
def test_unseen_cells_tempt_neither_team(sign):
    space = spaces.MultiDiscrete([3, 3])
    data = Dataset(
        [0] * 3, [[0, 0], [0, 1], [1, 0]], [sign * 2] * 3, [0] * 3, [0] * 3, action_space=space
    )
    agent = TeamMinimaxLSPI(Tabular(), gamma=0.5).fit(data)
    assert agent.q_values(0)[0, 0] == approx(4 * sign)
    for column, side in enumerate(("max", "min")):
        assert agent.strategy(0, side)[column,] == approx([1, 0, 0])


def test_misuse_is_named():
    data = lspi.recipe(SYSADMIN, n_machines=40).collect(2, seed=0)
    everyone = [Factor([i, j], constant) for i in range(40) for j in range(i)]
    for agent, message in [
        (TeamLSPI(Tabular()), "Factor"),
        (TeamLSPI(everyone), "induced width 39"),
        (TeamLSPI([Factor(range(40), constant)]), "induced width 39"),
        (TeamLSPI([Factor("machine_99", constant)]), "machine_99"),
        (TeamLSPI([Factor(0, constant, [99])]), "columns"),
        (TeamMinimaxLSPI([Factor(0, constant)]), "not zero-sum"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.fit(data)
    with pytest.raises(ValueError, match="opposed sides"):
        TeamLSPI(gamma=0.5).fit(lspi.collect(Repeated([[1, 0], [0, 1]]), episodes=2, seed=0))


def test_a_team_is_one_gymnasium_env():
    env = JointAction(pettingzoo.make("parallel", SYSADMIN, n_machines=3))
    check_env(env)
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    assert (lspi.evaluate(model, env, episodes=2, seed=0).lengths == 200).all()


def test_shared_weights_are_those_of_the_summed_features(tmp_path):
    data = lspi.recipe(SYSADMIN, n_machines=3).collect(30, seed=0)
    # The first machine is never dead here, yet its table must match the others'.
    data = data[(data.observations[:, 0] < 2) & (data.next_observations[:, 0] < 2)]
    factors = [Factor(i, Tabular(), [2 * i, 2 * i + 1], shared="machine") for i in range(3)]
    team = TeamLSPI(factors).fit(data)
    table, joint = team.features_.factors[0].features, np.array([*np.ndindex(2, 2, 2)])
    assert team.weights_.size == 2 * len(table.cells)

    def summed(states):
        own = table(states.reshape(-1, 2)).toarray().reshape(len(states), 3, -1)
        return np.einsum("nmk,jma->njak", own, np.eye(2)[joint]).reshape(len(states), 8, -1)

    flat = lspi.Dataset(
        data.observations, data.actions @ [4, 2, 1], data.rewards, data.next_observations,
        data.terminated,
    )  # fmt: skip
    truth = lspi.agents.LSPI(StateActionFeatures(summed), gamma=0.95).fit(flat)
    team.save(tmp_path / "team.lspi")
    found = lspi.load(tmp_path / "team.lspi").q_values(data.observations).reshape(-1, 8)
    assert found == approx(truth.q_values(data.observations))
    learner = lspi.agents.TeamQLearning(factors, seed=0).fit(data)
    assert learner.weights_.size == team.weights_.size and learner.weights_.any()
    with pytest.raises(ValueError, match="not alike"):
        TeamLSPI([*factors, Factor([0, 1], Tabular(), [0, 1], shared="machine")]).fit(data)
    for kind in (lspi.agents.DistributedValue, lspi.agents.ApproximateLP):
        with pytest.raises(ValueError, match="share"):
            kind(factors).fit(data)


def test_routers_that_share_weights_are_hard_to_exploit(tmp_path):
    recipe = lspi.recipe("LSPI/TeamFlowControl-v0", "shared", wiring=[[0, 1], [1, 2]], capacity=3)
    data = recipe.collect(steps=20_001, seed=0)
    recipe.agent(gamma=0.9).fit(data).save(tmp_path / "team.lspi")
    best = lspi.solve(recipe.make_env(), gamma=0.9)
    loss = lspi.exploitability(lspi.load(tmp_path / "team.lspi"), best)
    assert len(data) == 20_001 and loss < lspi.exploitability("uniform", best) / 5
