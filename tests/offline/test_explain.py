"""`lspi.explain` must find rules that are known, and its rules must say what it does."""

import re
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import lspi
from benchmarks.logs import TASKS
from lspi.agents import LSPI, BehaviourCloning
from lspi.data.encoding import Column
from lspi.learning.trees import Loss, TreeLearner, cheapest, mean
from lspi.policies.variables import NumberVariable, roundest
from tests.deployment import (
    STOP,
    awkward_log,
    awkward_table,
    best_decisions,
    dosing,
    fan_and_vent,
)


def one_step(x, actions, rewards, **options):
    return lspi.Dataset(x, actions, rewards, x, np.ones(len(x), bool), **options)


def test_it_recovers_a_rule_in_the_logs_own_names_and_units(tmp_path):
    log, fresh = awkward_log(), awkward_table(1, 500)
    agent = lspi.agents.FQI("trees", seed=0).fit(log)
    rules = lspi.explain(agent, log, max_leaves=4)
    text = str(rules)
    assert f"If At is 00:00 to 05:59: {STOP}" in text and "Line is East" in text
    assert re.search(r"Heat > 6[45](\.\d+)?\b", text) and len(rules.rules_) == 4
    assert sum(rule.share for rule in rules.rules_) == pytest.approx(1)
    assert np.mean(rules.predict(fresh)[0] == best_decisions(fresh)) > 0.97
    assert set(list(rules.importances_)[:3]) == {"At", "Heat", "Line"}
    assert rules.importances_["Load"] < 0.05 and "Ticket" not in rules.importances_
    seen = log.observations
    assert rules.agreement_ == pytest.approx(
        np.mean(rules.predict(seen)[0] == agent.predict(seen)[0])
    )
    assert rules.assessment_.gain == lspi.assess(rules, log, seed=0).gain
    assert rules.assessment_.verdict == "better"
    rules.save(tmp_path / "rules.lspi")
    again = lspi.load(tmp_path / "rules.lspi")
    assert str(again) == text and (again.predict(fresh)[0] == rules.predict(fresh)[0]).all()


def test_its_one_split_goes_where_a_wrong_choice_costs_most():
    """Action 1 leads by 0.01 in half of the rows, and action 2 by 10 in a tenth."""
    rng = np.random.default_rng(0)
    x, actions = rng.integers(10, size=3000), rng.integers(3, size=3000)
    values = np.c_[0 * x, np.where(x < 5, 0.01, -0.01), np.where(x == 9, 10, -10)]
    log = one_step(x, actions, values[np.arange(3000), actions])
    rules = lspi.explain(LSPI(gamma=0).fit(log), log, max_leaves=2)
    assert [rule.when for rule in rules.rules_] == [["obs ≤ 8"], ["obs > 8"]]
    assert rules.predict([0, 9])[0].tolist() == [1, 2] and 0.5 < rules.agreement_ < 0.7


def test_it_finds_the_one_place_where_a_policy_departs():
    x = np.random.default_rng(0).uniform(0, 10, (2000, 2))
    log = one_step(x, 1 * (x[:, 0] > 5), x[:, 1])
    same = lspi.explain(lspi.Batched(lambda seen: 1 * (seen[:, 0] > 5)), log)
    assert not same.departures_ and "nowhere" in str(same)
    other = lspi.explain(lspi.Batched(lambda seen: 1 * (seen[:, 0] > 7)), log)
    (found,) = other.departures_
    low, high = map(float, re.fullmatch(r"(.*) < obs\[0\] ≤ (.*)", *found.when).groups())
    assert (low, high) == pytest.approx((5, 7), abs=0.1)
    assert (found.then[:8], found.logged[:8]) == ("action 0", "action 1")
    assert other.actions_["action 1"] == pytest.approx((0.5, 0.3), abs=0.03)


def test_rules_draw_if_the_policy_does_and_obey_masks():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=2000)
    log = one_step(x, 1 * (rng.random(2000) < 0.3 + 0.4 * x), 0.0 * x)
    rules = lspi.explain(BehaviourCloning().fit(log), log)
    assert rules.probabilities([0, 1])[:, 1] == pytest.approx([0.3, 0.7], abs=0.04)
    assert "%), action" in rules.rules_[0].then
    assert rules.predict([0, 1] * 20, action_masks=[False, True])[0].all()


def test_rules_keep_most_of_a_controllers_gain():
    task = TASKS["MountainCar"]
    log, policy = task.log(100, 0.2, 4000), task.pool()["tuned"]
    rules = lspi.explain(lspi.Batched(policy.probabilities), log, gamma=task.gamma)
    logged, own, kept = (task.true_return(each, 200) for each in (task.logger(0.2), policy, rules))
    assert kept - logged > 0.7 * (own - logged) > 0


def test_the_parts_of_a_structured_observation_are_named():
    space = spaces.Dict(
        gear=spaces.Discrete(3, start=1),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.Box(0, 10, (2,))]),
        seed=0,
    )
    seen = [space.sample() for _ in range(400)]
    policy = lspi.Batched(lambda flat: 1 * ((flat[:, 2] == 1) & (flat[:, -1] > 5)))
    log = one_step(seen, np.arange(400) % 2, np.zeros(400), observation_space=space)
    (rule,) = (rule for rule in lspi.explain(policy, log).rules_ if rule.then == "action 1")
    gear, rest = sorted(rule.when)
    assert gear == "obs['gear'] is 3" and rest.startswith("obs['rest'][1][1] > ")
    assert float(rest.split()[-1]) == pytest.approx(5, abs=0.2)


def test_several_columns_are_named():
    log = fan_and_vent()
    rules = lspi.explain(lspi.fit(log, seed=0), log)
    assert {rule.then for rule in rules.rules_} == {
        "fan 100 with vent open",
        "fan 0 with vent shut",
    }
    assert rules.predict({"room": "hot"})[0].tolist() == [100, "open"]


@pytest.mark.parametrize(("kind", "unit"), [("ordered", 100), ("continuous", 1)])
def test_amounts(kind, unit, tmp_path):
    log, agent = dosing(kind)
    lspi.explain(agent, log).save(tmp_path / "rules.lspi")
    rules, x = lspi.load(tmp_path / "rules.lspi"), np.linspace(-0.8, 0.8, 50)[:, None]
    doses = rules.predict(x)[0].reshape(50, -1)[:, 0]
    assert abs(doses / unit - 5 - 3 * x[:, 0]).mean() < 0.6
    assert rules.agreement_ > 0.9 and rules.assessment_.verdict == "better"
    written = [float(rule.then.split()[1].replace(",", "")) for rule in rules.rules_]
    assert abs(doses[:, None] - written).min(axis=1).max() < 1e-6
    assert kind == "continuous" or set(doses) <= set(range(0, 1000, 25))


@pytest.mark.parametrize("leaves", [0, 1.5, 257])
def test_a_bad_size_is_refused(leaves):
    with pytest.raises((ValueError, TypeError), match="max_leaves"):
        lspi.explain("uniform", awkward_log(), max_leaves=leaves)


def test_a_game_is_refused():
    game = lspi.collect("LSPI/FlowControl-v0", steps=20, seed=0)
    with pytest.raises(ValueError, match="explain is for one"):
        lspi.explain("uniform", game)


@given(st.integers(0, 1000))
def test_one_split_is_the_best_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    points, targets = 1.0 * rng.integers(5, size=(40, 2)), rng.normal(size=(40, 2))
    variables = [NumberVariable.of(Column(f"x{i}", start=i), points) for i in range(2)]
    smooth = Loss.of(targets, np.ones(40), mean)
    for loss in (smooth, Loss.of(targets, np.ones(40), cheapest)):

        def total(parts, loss=loss):
            return sum(loss.of_sums(loss.statistics[parts == k].sum(axis=0)) for k in (0, 1))

        conditions = TreeLearner(variables, points).fit(loss, smooth, 2, 0.0)
        best = min(total(points[:, i] <= cut) for i, cut in product(range(2), range(5)))
        found = total(conditions.fitting(points))
        assert found == pytest.approx(best)


@given(st.integers(0, 1000))
def test_every_rule_has_some_row(seed):
    rng = np.random.default_rng(seed)
    points, targets = 1.0 * rng.integers(4, size=(60, 3)), rng.normal(size=(60, 3))
    weights = rng.integers(3, size=60) / 60
    variables = [NumberVariable.of(Column(f"x{i}", start=i), points) for i in range(3)]
    losses = (Loss.of(targets, weights, leaf) for leaf in (cheapest, mean))
    conditions = TreeLearner(variables, points).fit(*losses, 8, 0.0)
    assert set(conditions.fitting(points[weights > 0])) == set(range(conditions.count))


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e6))
def test_a_threshold_separates_its_neighbours(low, gap):
    assert low <= roundest(low, low + gap) < low + gap
