import numpy as np
import pettingzoo
import pytest
from hypothesis import given
from pytest import approx

import lspi
from lspi.envs.power_grid import GRIDS, PowerGrid
from lspi.envs.sysadmin import SysAdmin
from lspi.envs.team_flow_control import TeamFlowControl
from tests.helpers import seeds


def test_sysadmins_reference_values():
    assert lspi.solve(SysAdmin(1)).start_value == approx(4.6678, abs=1e-4)
    plan = lspi.solve(SysAdmin(3))
    losses = [lspi.exploitability(policy, plan) for policy in (plan, None, lambda s: [0, 0, 0])]
    assert (plan.start_value - np.array(losses)) / 3 == approx([4.3827, 1.5477, 0.9942], abs=1e-4)


@pytest.mark.parametrize(
    ("topology", "n", "edges"),
    [
        ("chain", 3, "01 12"),
        ("ring", 3, "01 12 20"),
        ("star", 4, "01 02 03"),
        ("ring_and_star", 4, "01 02 03 12 23 31"),
        ("ring of rings", 6, "01 12 20 34 45 53 03 30"),
        ([(2, 0), (2, 0), (1, 1)], None, "20"),
    ],
)
def test_topologies(topology, n, edges):
    for two_way, expected in ((False, edges), (True, f"{edges} {edges[::-1]}")):
        found = SysAdmin(n, topology, two_way).edges
        assert {f"{a}{b}" for a, b in found} == set(expected.split())


def test_each_machine_is_told_its_own_part():
    data = lspi.collect(SysAdmin(4), steps=300, seed=0, max_episode_steps=30)
    assert data.rewards.any() and (data.local_rewards.sum(axis=1) == data.rewards).all()
    assert not data.local_rewards[data.actions == 1].any()


@pytest.mark.parametrize("name", GRIDS)
@given(seeds)
def test_voltages_obey_kirchhoff(name, seed):
    grid, rng = PowerGrid(name), np.random.default_rng(seed)
    levels, votes = grid.start(1, rng)[0], rng.integers(3, size=len(grid.agents))
    step = grid.step([levels], [votes], [[]])
    system, given = np.zeros((len(grid.nodes),) * 2), np.zeros(len(grid.nodes))
    for link, level, after in zip(grid.links, levels, step.states[0], strict=True):
        own = [
            v - 1 for a, v in zip(grid.agents, votes, strict=True) if set(a.split("-")) == set(link)
        ]
        assert after == np.clip(level + np.sign(sum(own)), 0, 5)
        ends = [grid.nodes.index(node) for node in link]
        system[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / 2**after
    for i, node in enumerate(grid.nodes):
        system[i, i] += 1 / grid.customers[node][0] if node in grid.customers else 0
        if node in grid.providers:
            system[i], given[i] = np.eye(len(given))[i], grid.providers[node]
    volts = dict(zip(grid.nodes, np.linalg.solve(system, given), strict=True))
    shortfall = sum(max(want - volts[c], 0) for c, (_, want) in grid.customers.items())
    assert -step.rewards[0] == approx(shortfall, abs=1e-10)


def test_the_grids_are_as_designed():
    best = {name: PowerGrid(name).best_setting()[1] for name in GRIDS}
    for name, layout in GRIDS.items():
        assert PowerGrid(name).costs([[0] * len(layout["links"])])[0] > best[name] + 1
    extremes = 5 * np.indices([2] * 7).reshape(7, -1).T
    assert best["C"] > 3 and PowerGrid("D").costs(extremes).min() > best["D"] + 0.5
    with pytest.raises(ValueError, match="'x' has no path"):
        PowerGrid(GRIDS["A"] | {"links": [*GRIDS["A"]["links"], ("x", "y")]})


@pytest.mark.parametrize(("start", "score"), [("empty", 2.9), ("half", 0.76), ("full", 7.7)])
def test_random_teams_score_the_reference(start, score):
    env = pettingzoo.make("parallel", "LSPI/TeamFlowControl-v0", start=start)
    result = lspi.evaluate(None, env, episodes=4000, seed=0, opponent="uniform")
    assert result.discounted_returns.mean() == approx(score, rel=0.07)


def test_a_job_for_a_full_buffer_goes_to_the_first_with_room():
    network = TeamFlowControl([[2, 0, 1]], capacity=2)
    states = [[0, 2, 0], [0, 2, 2], [2, 2, 2]]
    step = network.step(states, [[2, 0, 0, 0]] * 3, [[0, 0.9, 0.9, 0.9]] * 3)
    assert step.states.tolist() == [[0, 2, 1], [1, 2, 2], [2, 2, 2]]
