"""What has no data is never worth 0 by accident: in learning, in acting or in estimating."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

import lspi
from lspi import CoverageWarning, Dataset, agents
from lspi.agents import FQI, LSPI, LSTD, RecursiveLSTDQ, lstdq
from lspi.cli import main
from lspi.features import RBF, Factor, Kernel, StateActionFeatures, Tabular, TileCoding
from lspi.planning import policy_values
from lspi.policies.classifiers import Mixture
from tests.helpers import seeds

QUEUE = Path(__file__).parents[1] / "data" / "queue.csv"
CHAIN, PENDULUM = "LSPI/ChainWalk20-v0", "LSPI/InvertedPendulum-v0"


def shifted(data, constant):
    return data.replace(rewards=data.rewards + constant)


def test_the_queue_is_served_from_the_command_line(tmp_path):
    assert main(["fit", str(QUEUE), "-o", str(tmp_path / "q"), "--gamma", "0.95"]) == 0
    assert lspi.load(tmp_path / "q").predict(range(10))[0].tolist() == [1] * 10


@pytest.mark.parametrize("kind", [LSPI, FQI])
@pytest.mark.parametrize("constant", [0, 20, -1000])
def test_the_queue_is_served_whatever_is_added_to_its_rewards(kind, constant):
    data = shifted(Dataset.from_table(QUEUE, gamma=0.95), constant)
    assert kind().fit(data).predict(range(10))[0].tolist() == [1] * 10


def trap(actions, reward):
    """Staying in state 0 pays a little more than moving to state 1, which is never left."""
    return Dataset([0, 0] * 10, actions * 10, [reward, reward - 1] * 10, [0, 1] * 10, [0] * 20)


@pytest.mark.parametrize(
    "features",
    [
        None,
        Tabular(),
        Tabular([0]),
        TileCoding(4, 2),
        lambda s: np.eye(2)[s],
        lambda s: sparse.csr_array(np.eye(2)[s]),
        StateActionFeatures(lambda s: np.eye(4).reshape(2, 2, 4)[s]),
    ],
)
@pytest.mark.parametrize("name", ["LSPI", "QLearning", "SARSA", "FQI"])
def test_a_state_that_is_never_left_does_not_tempt(name, features):
    agent = getattr(agents, name)(features=features, gamma=0.9, seed=0).fit(trap([1, 0], -10))
    assert agent.predict(0)[0] == 1
    assert agent.q_values(0) == approx([-11 - 0.9 * 110, -100], rel=0.02)


@pytest.mark.parametrize("features", [None, [Factor(0, Tabular()), Factor(1, Tabular())]])
@pytest.mark.parametrize("name", ["TeamLSPI", "TeamQLearning"])
@pytest.mark.parametrize("reward", [-10, 10])
def test_nor_does_it_tempt_a_team(name, features, reward):
    data = trap([[1, 1], [0, 0]], reward)
    agent = getattr(agents, name)(features, gamma=0.9, seed=0).fit(data)
    assert agent.predict(0)[0].tolist() == [1, 1]


@pytest.mark.parametrize("name", ["MinimaxLSPI", "TeamMinimaxLSPI", "MinimaxQ"])
@pytest.mark.parametrize("constant", [-10, 0, 10])
def test_in_a_game_it_is_worth_the_typical_return(name, constant):
    pairs, rewards = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, np.array([1, -1, -1, 1] * 10)
    data = Dataset([0] * 40, pairs, rewards + constant, [1, 0, 0, 0] * 10, [0] * 40)
    agent = getattr(agents, name)(gamma=0.5, seed=0).fit(data)
    assert agent.q_values(0).ravel() == approx(rewards[:4] + 2 * constant, abs=0.02)


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@pytest.mark.parametrize("name", ["LSPI", "FQI", "QLearning", "TeamLSPI", "MinimaxLSPI"])
@settings(max_examples=10)
@given(seeds, st.sampled_from([-300.0, 7.0]))
def test_a_constant_in_the_rewards_only_shifts_a_sparse_table(name, seed, constant):
    rng = np.random.default_rng(seed)
    space = MultiDiscrete([2, 2]) if name in ("TeamLSPI", "MinimaxLSPI") else Discrete(3)
    actions = rng.integers(2, size=(25, *space.shape))
    states, after = rng.integers(8, size=25), rng.integers(10, size=25)
    data = Dataset(
        states,
        actions,
        rng.normal(size=25),
        after,
        0 * states,
        action_space=space,
        observation_space=Discrete(10),
    )
    plain, moved = (
        getattr(agents, name)(gamma=0.8, seed=0).fit(shifted(data, c)) for c in (0, constant)
    )
    shortened = re.search(r"as far ahead as gamma = ([\d.]+)", str(plain.report_))
    shift = constant / (1 - (float(shortened[1]) if shortened else 0.8))
    # A team's small tables depend on each other, so rounding reaches its untried joint actions.
    expected, share = plain.q_values(range(10)) + shift, 1e-6 * (name == "TeamLSPI")
    assert moved.q_values(range(10)) == approx(expected, abs=1e-5, rel=share)


@pytest.mark.parametrize("agent", [LSPI(), LSPI(ridge=1.0), FQI("kernel"), FQI("linear"), FQI()])
def test_and_changes_no_policy_on_default_features_of_continuous_data(agent):
    rng = np.random.default_rng(0)
    x, push = rng.normal(size=600), rng.integers(2, size=600)
    data = Dataset(x, push, -abs(x) - 0.1 * push, 0.9 * x + push - 0.5, 0 * push)
    agent.set_params(gamma=0.9, seed=0)
    plain, moved = (agent.fit(shifted(data, c)).predict(x)[0] for c in (0, 50))
    # Trees settle ties between cuts by rounding.
    assert np.mean(plain == moved) >= (
        0.98 if agent.get_params().get("regressor", 0) is None else 1
    )
    clear = (abs(x) > 0.5) & (abs(x) < 1.5)  # Neither at the switch nor in the thin tails.
    assert (plain == (x < 0))[clear].all()


def test_every_way_of_valuing_a_policy_agrees_on_what_has_no_data():
    data = trap([0, 0], -10)
    expected = (-10.5 + 0.45 * -105) / 0.55  # State 1 is worth the typical return.
    for table in (Tabular([0, 1]), Tabular([0])):
        assert lstdq(data, table, "uniform", gamma=0.9)[0] == approx(expected)
        assert LSTD(table, gamma=0.9).fit(data).values([0, 1]) == approx([expected, -105])
        assert RecursiveLSTDQ(table, "uniform", gamma=0.9).update(data).weights_[0] == approx(
            expected
        )


def test_the_interval_holds_what_the_missing_pairs_may_be_worth():
    states = np.append(np.arange(10), [0, 1]).repeat(5)
    data = Dataset(states, np.arange(60) >= 50, np.ones(60), states, np.ones(60))
    with pytest.warns(CoverageWarning, match="wide because"):
        estimate = lspi.estimate_value(lambda state: 1, data, gamma=0.9, seed=0)
    assert estimate.low < 0.5 and estimate.high >= 1 and estimate.mean == approx(1)
    places = np.tile(np.arange(6), 20)
    corridor = Dataset(places, 0 * places + 1, 0 * places - 1, places + 1, places == 5)
    with pytest.warns(CoverageWarning, match="100%"):
        estimate = lspi.estimate_value(lambda state: 0, corridor, gamma=0.95, seed=0)
    assert -20.001 < estimate.low <= -20 < estimate.mean < estimate.high < 0


def test_the_loggers_own_policy_is_worth_its_mean_in_a_thin_log():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(100, size=(2, 1000)), rng.integers(10, size=(2, 1000))
    survived = rng.random(1000) < 0.78
    data = Dataset(
        states.T.ravel(), actions.T.ravel(), np.c_[0 * survived, survived].ravel(),
        states[[1, 1]].T.ravel(), [0, 1] * 1000, observation_space=Discrete(100),
    )  # fmt: skip
    with pytest.warns(CoverageWarning):
        estimate = lspi.estimate_value("uniform", data, gamma=1, resamples=20, seed=0)
    assert (
        estimate.mean == approx(survived.mean(), abs=0.02) and estimate.low < 0.78 < estimate.high
    )


def drawing_policies():
    rng, (states, actions) = np.random.default_rng(0), (Discrete(20), Discrete(2))
    even = make_pipeline(DummyClassifier(strategy="prior")).fit([[0], [1]], [0, 1])
    return {
        "coin": lambda state: rng.integers(2),
        "batched coin": lspi.Batched(lambda seen: rng.integers(2, size=len(seen))),
        "mixture": Mixture([lambda s: 0, lambda s: 1], [0.5, 0.5], states, actions),
        "predict_proba": even.predict_proba,
        "drawing classifier": DummyClassifier(strategy="uniform").fit([[0], [1]], [0, 1]),
    }


@pytest.mark.parametrize("name", drawing_policies())
def test_a_policy_that_draws_is_valued_by_its_probabilities(name):
    policy, data = drawing_policies()[name], lspi.collect(CHAIN, episodes=100, seed=0)
    estimate, even = (
        lspi.estimate_value(p, data, resamples=30, seed=0) for p in (policy, "uniform")
    )
    assert estimate.low < 1 < estimate.high and estimate.mean == approx(even.mean, abs=0.05)
    assert policy_values(policy, CHAIN).mean() == approx(1, abs=0.08)
    exact = lspi.exact_transitions(CHAIN)
    assert lstdq(exact, Tabular(), policy).mean() == approx(1, abs=0.08)


@pytest.mark.parametrize("regressor", [None, "trees"])
def test_fqi_keeps_two_states_apart(regressor):
    data = Dataset([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 2, 0], [0, 1, 0, 1], [0] * 4)
    expected = np.array([[13.263, 14.737], [15.263, 13.737]])
    assert FQI(regressor, gamma=0.9).fit(data).q_values([0, 1]) == approx(
        expected, abs=0.01 if regressor else 1e-3
    )


@pytest.mark.parametrize(
    ("episodes", "repeats", "read"),
    [
        (50, 5, lambda x: x),
        (1000, 1, lambda x: np.round(x, 1)),
        (1000, 1, lambda x: np.round(10 * x)),
    ],
)
def test_repeated_or_rounded_readings_are_not_taken_for_a_table(episodes, repeats, read):
    data = Dataset.concatenate([lspi.collect(PENDULUM, episodes=episodes, seed=0)] * repeats)
    seen = {name: read(getattr(data, name)) for name in ("observations", "next_observations")}
    agent = LSPI().fit(data.replace(**seen, observation_space=None))
    policy = lspi.Batched(lambda x: agent.predict(read(x))[0])
    score = lspi.evaluate(policy, PENDULUM, episodes=10, seed=0, max_episode_steps=500)
    assert isinstance(agent.features_, Kernel) and score.successes.all()


def test_states_that_recur_but_lead_to_none_of_each_other_are_not_a_table():
    x = np.random.default_rng(0).normal(size=300).repeat(2)
    push = np.tile([0, 1], 300)
    for ended in (0, 1):
        data = Dataset(x, push, -abs(x + push - 0.5), 0.9 * x + push - 0.5, 0 * push + ended)
        assert isinstance(LSPI(gamma=0.9).fit(data).features_, Kernel)


def test_whole_numbers_that_seldom_recur_are_a_table_only_if_their_order_means_nothing():
    rng = np.random.default_rng(0)
    x, push = rng.integers(-1000, 1000, 2000), rng.integers(2, size=2000)
    data = Dataset(x, push, -abs(x), x + 200 * push - 100, 0 * x, metadata={"gamma": 0.9})
    assert LSPI().fit(data).predict([-801, -333, 334, 802])[0].tolist() == [1, 1, 0, 0]
    ids = rng.permutation(3000)
    coded = data.replace(observations=ids[x], next_observations=ids[data.next_observations])
    assert isinstance(LSPI().fit(coded).features_, Tabular)


def test_a_new_state_gets_its_neighbours_action_or_else_the_commonest():
    x, push = np.repeat(np.arange(-50, 60, 10), 2), np.tile([0, 1], 11)
    data = Dataset(x, push, -abs(x + 20 * push - 10), x, 0 * x + 1)
    assert LSPI(gamma=0.9).fit(data).predict([-77, -24, 24, 77])[0].tolist() == [1, 1, 0, 0]
    labels = Dataset(
        [0, 0, 0], [0, 2, 2], [1, 0, 0], [0] * 3, [1] * 3, observation_space=Discrete(4)
    )
    assert LSPI(gamma=0.9).fit(labels).predict([0, 3])[0].tolist() == [0, 2]


@pytest.mark.parametrize("features", [None, Tabular()])
def test_a_table_knows_its_float32_values_as_text_gives_them(features):
    values = np.float32(np.arange(1, 9) / 10)
    x, actions = values.repeat(8), np.tile(np.arange(8), 8)
    data = Dataset(x, actions, actions == np.arange(8).repeat(8), x, np.ones(64))
    agent = LSPI(features, gamma=0.9).fit(data)
    assert agent.predict([float(str(value)) for value in values])[0].tolist() == [*range(8)]
    assert Tabular([2**24, 2**24 + 2])([2**24 + 1]).nnz == 0


def test_gaussians_far_from_the_data_are_named_as_dead():
    x = np.linspace(-1, 1, 200)
    data = Dataset(x, np.arange(200) % 2, -abs(x), x, np.ones(200))
    diagnosis = LSPI(RBF([0, 50, 60, 8]), gamma=0.9).fit(data).report_.diagnosis
    assert any("Features [2, 3, 4]" in each and "dead" in each for each in diagnosis)


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
def test_a_fit_that_diverged_fails_and_saves_nothing(tmp_path, capsys):
    Dataset([0], [0], [-1.0], [0], [0]).save(tmp_path / "loop")
    options = ["--gamma", "1", "--features", "tabular", "--json"]
    status = main(["fit", str(tmp_path / "loop"), "-o", str(tmp_path / "a"), *options])
    assert status == 1 and not (tmp_path / "a").exists()
    assert json.loads(capsys.readouterr().out)["status"] == "diverged"
