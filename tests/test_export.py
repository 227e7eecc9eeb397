"""ONNX Runtime must act as the agent does."""

import json
import sys
import tempfile
from copy import copy
from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import lspi
from lspi import features
from lspi.agents import FQI, LSPI, LSTD, BehaviourCloning, NotFittedError
from lspi.offline.conservative_q import MeanQ
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Greedy
from lspi.values.region import Neighbourhood
from tests.deployment import awkward_log, awkward_table, dosing, fan_and_vent, feed, opened

pytestmark = pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")


def assert_acts_alike(agent, seen, path, masks=None):
    agent.export(path / "policy.onnx", deterministic=True)
    session = opened(path / "policy.onnx")
    actions, probabilities, supported = session.run(None, feed(session, seen, masks))
    assert probabilities == pytest.approx(agent.probabilities(seen, masks), abs=1e-4)
    expected = agent.predict(seen, deterministic=True, action_masks=masks)[0]
    assert actions.tolist() == expected.astype(actions.dtype if expected.ndim < 2 else str).tolist()
    assert len(np.unique(actions)) > 1 and supported.tolist() == agent.supported(seen).tolist()
    return session


@cache
def pendulum():
    log = lspi.collect("LSPI/InvertedPendulum-v0", steps=600, seed=0)
    rng = np.random.default_rng(0)
    near = log.observations + rng.normal(0, 0.1, log.observations.shape)
    return log, np.vstack([near, 4 * near[:50]]).astype(np.float32)


SETTINGS = {"gamma": 0.9, "seed": 0, "max_iterations": 3}
BASES = [
    features.Polynomial(3),
    features.Polynomial(2, constant=False),
    features.Fourier(3),
    features.RBF([[0, 0], [1, 2], [-1, 0.5]], [1, 2]),
    features.RBFGrid(3),
    features.Kernel(20),
    features.TileCoding([4, 6], 4),
    features.Bins([-1, -0.2, 0, 0.2, 1]),
    features.Tabular(nearest=True),
]
AGENTS = [LSPI(basis, **SETTINGS) for basis in BASES]
AGENTS += [FQI(name, **SETTINGS) for name in ("trees", "linear", "kernel", "network")]


@pytest.mark.parametrize(
    "agent", AGENTS, ids=lambda a: str(getattr(a, "regressor", 0) or type(a.features))
)
def test_each_basis_and_regressor(agent, tmp_path):
    log, seen = pendulum()
    session = assert_acts_alike(agent.fit(log), seen, tmp_path)
    assert [(each.type, each.shape) for each in session.get_inputs()] == [
        ("tensor(float)", ["rows", 2])
    ]


@pytest.mark.parametrize("raw_angle", [False, True])
def test_the_bicycle_basis(raw_angle, tmp_path):
    log = lspi.collect("LSPI/Bicycle-v0", steps=500, seed=0)
    agent = LSPI(features.BicycleBasis(raw_angle), **SETTINGS).fit(log)
    assert_acts_alike(agent, (log.observations * [1, 1, 1, 1, 1, -2]).astype(np.float32), tmp_path)


@pytest.mark.parametrize(
    "agent", [LSPI(features.Tabular()), FQI("trees"), FQI("network"), BehaviourCloning()]
)
def test_masks_unseen_states_and_untried_actions(agent, tmp_path):
    rng = np.random.default_rng(0)
    states = rng.choice([-0.0, 0.1, 0.3, 2.0], (200, 2)).astype(np.float32)
    actions = rng.integers(3, size=200)
    masks = (rng.random((200, 4)) < 0.6) | np.eye(4, dtype=bool)[actions]
    log = lspi.Dataset(
        states, actions - 1, rng.normal(size=200), states[::-1], np.ones(200, bool),
        action_masks=masks, action_space=gym.spaces.Discrete(4, start=-1), metadata={"gamma": 0.5},
    )  # fmt: skip
    seen = np.vstack([states[:100], states[100:] + np.float32(0.2)])
    session = assert_acts_alike(agent.fit(log), seen, tmp_path, masks[::-1])
    with pytest.raises(Exception, match="action_masks allows no action"):
        session.run(None, feed(session, seen[:2], np.array([[1, 0, 0, 0], [0] * 4], bool)))
    facts = agent.export(tmp_path / "free.onnx", masks=False, deterministic=True)
    assert list(facts["inputs"]) == ["observations"]


def test_a_clone_knows_its_states_as_float32_too(tmp_path):
    states = np.array([[0.1], [0.7]] * 20)
    clone = BehaviourCloning().fit(lspi.Dataset(states, [0, 1] * 20, [0] * 40, states, [1] * 40))
    assert_acts_alike(clone, states.astype(np.float32), tmp_path)


def test_a_state_between_two_cells_of_a_table(tmp_path):
    cells = np.array([(x, y) for x in range(0, 12, 2) for y in range(0, 12, 2)] * 10)
    rng = np.random.default_rng(0)
    log = lspi.Dataset(
        cells, rng.integers(2, size=360), rng.normal(size=360), cells, np.ones(360, bool)
    )
    assert_acts_alike(LSPI(features.Tabular(nearest=True), gamma=0).fit(log), cells + 1, tmp_path)


@cache
def fitted(kind):
    log = awkward_log()
    if kind == "rules":
        return lspi.explain(fitted("kernel"), log, max_leaves=40)
    if kind == "portfolio":
        return lspi.fit(log, seed=0)
    return FQI(kind, seed=0).fit(log)


@pytest.mark.parametrize("kind", ["portfolio", "kernel", "trees", "rules"])
def test_a_caller_passes_the_logs_own_columns(kind, tmp_path):
    fresh = awkward_table(1, 600)
    fresh.loc[::7, "Line"], fresh.loc[1::7, "Line"] = "a new line", "SÜD"
    fresh.loc[::11, "At"], fresh.loc[::13, "Load"], fresh.loc[::17, "Load"] = None, np.nan, 1e6
    session = assert_acts_alike(fitted(kind), fresh, tmp_path)
    assert not fitted(kind).supported(fresh[::7]).any()
    assert [each.name for each in session.get_inputs()] == ["Line", "Heat", "At", "Load", "action"]
    assert [each.name for each in session.get_outputs()] == [
        "action_",
        "probabilities",
        "supported",
    ]
    notes = session.get_modelmeta().custom_metadata_map
    assert json.loads(notes["actions"]) == ["<b>stop</b>", "run", "slow"]
    assert json.loads(notes["columns"])[0]["categories"] == ["", "East", "North", "Süd"]


def test_every_candidate_of_a_portfolio(tmp_path):
    agent, fresh = fitted("portfolio"), awkward_table(2, 300)
    fresh.loc[::5, "Load"] = 500.0
    assert len(agent.search_.candidates) >= 5 and 0.5 < agent.supported(fresh).mean() <= 0.8
    for policy in agent.search_.candidates:
        agent._holding(policy, 0.0).export(tmp_path / "policy.onnx", deterministic=True)
        session = opened(tmp_path / "policy.onnx")
        actions, found = session.run(None, feed(session, fresh))
        assert actions.tolist() == policy.predict(fresh, deterministic=True)[0].tolist()
        assert found == pytest.approx(policy.probabilities(fresh, None), abs=1e-4)


def test_an_agent_that_draws_is_exported_as_it_was_assessed(tmp_path):
    rng = np.random.default_rng(0)
    states = rng.choice(["a", "b"], 400)
    actions = np.where(rng.random(400) < np.where(states == "a", 0.2, 0.9), 0.5, 10)
    table = {"state": states, "action": actions, "reward": np.zeros(400)}
    agent = lspi.fit(lspi.Dataset.from_table(table, observations="state", terminated=True), seed=0)
    session = assert_acts_alike(
        agent, pd.DataFrame({"state": ["a", "b", "c", " b", "B "]}), tmp_path
    )
    assert agent.export(tmp_path / "policy.onnx", deterministic=True)["assessment"] is None
    facts = agent.export(tmp_path / "policy.onnx")
    assert facts["assessment"]["verdict"] == agent.assessment_.verdict
    session, many = opened(tmp_path / "policy.onnx"), pd.DataFrame({"state": ["a"] * 40_000})
    first, second = (session.run(None, feed(session, many))[0] for _ in range(2))
    share = agent.probabilities({"state": "a"})[0]
    assert 0.1 < share < 0.3 and (first == 0.5).mean() == pytest.approx(share, abs=0.015)
    assert (first != second).any()


def test_the_mean_of_networks(tmp_path):
    agent, fresh = fitted("portfolio"), awkward_table(2, 300)
    named = zip(agent.search_.names, agent.search_.candidates, strict=True)
    mean = MeanQ([each.policy.policy.q for name, each in named if name.startswith("a Q-network")])
    assert len({q.gap for q in mean.members}) > 1
    agent = copy(agent)
    agent.policy_ = QPolicy(mean, Greedy(mean.schema))
    assert_acts_alike(agent, fresh, tmp_path)


def test_several_columns_with_masks(tmp_path):
    log = fan_and_vent()
    rooms = pd.DataFrame({"room": ["hot", "cold", "new"] * 4})
    assert_acts_alike(agent := lspi.fit(log, seed=0), rooms, tmp_path)
    masks = np.tile([[1, 1, 0, 1, 1], [0, 1, 1, 1, 0]], (6, 1)).astype(bool)
    agent.export(tmp_path / "policy.onnx", masks=True, deterministic=True)
    session = opened(tmp_path / "policy.onnx")
    expected = agent.predict(rooms, deterministic=True, action_masks=masks)[0].astype(str)
    assert session.run(None, feed(session, rooms, masks))[0].tolist() == expected.tolist()


@pytest.mark.parametrize("kind", ["ordered", "continuous"])
def test_amounts_by_every_candidate_and_by_rules(kind, tmp_path):
    log, agent = dosing(kind)
    seen = np.random.default_rng(1).uniform(-1.2, 1.2, (400, 1)).astype(np.float32)
    seen[::20] *= 100
    masks = np.random.default_rng(2).random((400, 40)) < 0.3 if kind == "ordered" else None
    policies = [*agent.search_.candidates, lspi.explain(agent, log).policy_]
    for each in [agent, *(agent._holding(policy, 0.0) for policy in policies)]:
        for legal in [None] if masks is None else [None, masks]:
            each.export(tmp_path / "policy.onnx", deterministic=True, masks=legal is not None)
            session = opened(tmp_path / "policy.onnx")
            found = session.run(None, feed(session, seen, legal))[0]
            expected = each.predict(seen, deterministic=True, action_masks=legal)[0]
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            # Two points of the networks' grid may tie within float32's rounding.
            assert np.isclose(found, expected, atol=1e-4).mean() >= 0.995


def several_doses(size):
    """Their effects are tied together, and the best ones often lie beyond what was tried."""
    rng = np.random.default_rng(size)
    x, mix = rng.uniform(-1, 1, (800, 2)), rng.normal(size=(size, size))
    taken = (0.3 * x[:, :1] + 0.3 * rng.normal(size=(800, size))).clip(-1, 1)
    rewards = -x[:, 1] * (((taken - x @ rng.normal(size=(2, size))) @ mix) ** 2).sum(axis=1)
    return lspi.Dataset(x, taken, rewards, x, np.ones(800, bool), metadata={"gamma": 0})


@pytest.mark.parametrize(
    ("agent", "size"),
    [
        *((LSPI(features.TimesActions(features.Polynomial(2))), size) for size in (1, 2, 6)),
        (LSPI(features.Polynomial(2)), 3),
        (LSPI(features.Polynomial(4)), 2),
        (LSPI(features.TimesActions(features.TileCoding(2, 2), 3)), 1),
        (LSPI(), 2),
        *((FQI(name, max_iterations=1), 2) for name in ("trees", "network", "kernel")),
    ],
)
def test_the_best_amount_by_each_kind_of_q_function(agent, size, tmp_path):
    agent.fit(several_doses(size)).export(tmp_path / "policy.onnx", deterministic=True)
    seen = np.random.default_rng(1).uniform(-1.2, 1.2, (300, 2)).astype(np.float32)
    session, expected = opened(tmp_path / "policy.onnx"), agent.predict(seen, deterministic=True)[0]
    assert np.ptp(expected) > 0.5
    assert session.run(None, feed(session, seen))[0] == pytest.approx(expected, abs=1e-4)


def test_a_clone_draws_the_same_amounts(tmp_path):
    agent = dosing("continuous")[1]
    clone, seen = agent._holding(agent.search_.candidates[0], 0.0), np.full((20_000, 1), 0.3)
    clone.export(tmp_path / "policy.onnx", deterministic=False)
    session = opened(tmp_path / "policy.onnx")
    both = session.run(None, feed(session, seen))[0], clone.predict(seen)[0]
    ours, theirs = (np.quantile(each, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0) for each in both)
    assert ours == pytest.approx(theirs, abs=0.1) and np.ptp(theirs[:, 0]) > 2
    assert abs(np.corrcoef(both[0].T)[0, 1]) < 0.05


@cache
def kernel_session():
    with tempfile.TemporaryDirectory() as folder:
        fitted("kernel").export(f"{folder}/policy.onnx")
        return opened(f"{folder}/policy.onnx")


@given(
    line=st.sampled_from(["", "North", "north", "Su\u0308d", "?", "\u202e"]),
    numbers=st.lists(st.floats(-300, 300) | st.just(np.nan), min_size=2, max_size=2),
    seconds=st.integers(-(10**9), 4 * 10**9),
)
def test_any_row_of_cells_is_read_alike(line, numbers, seconds):
    cells = {"Line": line, "Heat": numbers[0], "At": pd.Timestamp(seconds, unit="s")}
    row = pd.DataFrame([cells | {"Load": numbers[1], "action": True}])
    action, _, supported = kernel_session().run(None, feed(kernel_session(), row))
    values = np.sort(fitted("kernel").q_values(row)[0])
    assert action[0] == fitted("kernel").predict(row)[0][0] or values[-1] - values[-2] < 1e-9
    assert supported[0] == fitted("kernel").supported(row)[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_reading_that_predict_refuses_is_refused(value, tmp_path):
    log, seen = pendulum()
    session = assert_acts_alike(LSPI(features.Polynomial(2), **SETTINGS).fit(log), seen, tmp_path)
    with pytest.raises(Exception, match="an observation is NaN or infinite"):
        session.run(None, feed(session, np.array([[0, 0], [value, 0]])))


class Contrary(LSPI):
    def predict(self, observation):
        return self.q_values(observation).argmin(axis=-1), None


class Doubled(features.Polynomial):
    def transform(self, observations):
        return super().transform(2 * observations)


@pytest.mark.parametrize(
    ("agent", "env", "reason"),
    [
        (LSPI(lambda seen: seen), None, "your own code. lspi.explain"),
        (LSPI(Doubled(1)), None, "your own code"),
        (FQI(Ridge(), max_iterations=2), None, "its Ridge, which has no ONNX form"),
        (Contrary(features.Polynomial(1)), None, "your class Contrary"),
        (LSTD(features.Polynomial(1)), None, "chooses no actions"),
        (LSPI(features.TetrisBasis()), "LSPI/Tetris-v0", "TetrisBasis"),
        (lspi.agents.MinimaxLSPI(), "LSPI/FlowControl-v0", "a team or a game"),
    ],
)
def test_what_cannot_be_exported_says_why_and_writes_nothing(agent, env, reason, tmp_path):
    with pytest.raises(NotFittedError):
        agent.export(tmp_path / "policy.onnx")
    agent.fit(pendulum()[0] if env is None else lspi.collect(env, steps=50, seed=0))
    with pytest.raises(ValueError, match=f"cannot be exported, because .*{reason}"):
        agent.export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "lspi.export.graph", raising=False)
    with pytest.raises(ImportError, match="the 'onnx' extra"):
        LSPI().export(tmp_path / "policy.onnx")


def test_a_row_near_any_landmark_is_supported(tmp_path):
    agent = LSPI(features.Polynomial(1), gamma=0.9, max_iterations=1).fit(pendulum()[0])
    marks, box = np.column_stack([np.arange(40.0), np.zeros(40)]), np.full(2, 99.0)
    agent.region_ = Neighbourhood(-box, box, np.arange(2), np.ones(2), marks, 0.25)
    agent.export(tmp_path / "policy.onnx")
    session = opened(tmp_path / "policy.onnx")
    for places in ([0], [30], [0.5], [], [30.5, 3, 39, 3.5, 20]):
        seen = np.column_stack([places, np.zeros(len(places))]).astype(np.float32)
        (supported,) = session.run(["supported"], {"observations": seen})
        assert supported.tolist() == [place % 1 == 0 for place in places]


def test_the_clone_of_a_log_whose_observation_never_varies(tmp_path):
    seen, actions = np.full((200, 2), 0.5), np.arange(200) % 4 // 3
    data = lspi.Dataset(seen, actions, actions, seen, np.ones(200))
    clone = BehaviourCloning(seed=0).fit(data)
    clone.export(tmp_path / "policy.onnx")
    session = opened(tmp_path / "policy.onnx")
    found = session.run(["probabilities"], feed(session, seen[:3]))[0]
    assert found == pytest.approx(clone.probabilities(seen[:3]), abs=1e-4)


@pytest.mark.parametrize("logged", ["S\u00fcd", "Su\u0308d"])
def test_an_accent_may_be_composed_either_way(logged, tmp_path):
    table = {"line": [logged, "Nord"] * 20, "action": [0, 0, 1, 1] * 10}
    table["reward"] = [0, 1, 1, 0] * 10
    data = lspi.Dataset.from_table(table, observations="line", terminated=True)
    lines = pd.DataFrame({"line": ["S\u00fcd", "Su\u0308d", "S\u00dcD", "Nord", "West"]})
    assert_acts_alike(LSPI(features.Tabular()).fit(data), lines, tmp_path)
