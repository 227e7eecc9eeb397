"""Each part of an assessment, against an answer that is known exactly."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import lspi
from benchmarks.logs import TASKS
from lspi import Assessor, Batched, Dataset
from lspi.offline.dynamics import MEMBERS
from lspi.offline.estimators import Estimators
from lspi.offline.importance import Reweighted
from lspi.offline.log import Log
from tests.helpers import seeds


def random_episodes(rng, count, limit, ending=0.2):
    """Three states and two actions, with any outcome possible."""
    rows = []
    for _ in range(count):
        state = rng.integers(3)
        for age in range(limit):
            reached, ended = rng.integers(3), rng.random() < ending
            rows.append(
                (
                    state,
                    rng.integers(2),
                    rng.normal(),
                    reached,
                    ended,
                    age == limit - 1 and not ended,
                )
            )
            state = reached
            if ended:
                break
    return Dataset(*map(np.array, zip(*rows, strict=True)), observation_space=Discrete(3))


@given(seeds, st.sampled_from([0.0, 0.6, 1.0]), st.integers(1, 5))
def test_fitted_q_in_a_table_is_the_value_of_the_counted_model(seed, gamma, horizon):
    rng = np.random.default_rng(seed)
    data, probabilities = random_episodes(rng, 40, 6), rng.dirichlet([1, 1], 3)
    values = np.zeros(3)
    for _ in range(horizon):
        targets = data.rewards + data.discounts(gamma) * values[data.next_observations]
        pairs = 2 * data.observations + data.actions
        values = (
            probabilities * (np.bincount(pairs, targets) / np.bincount(pairs)).reshape(3, 2)
        ).sum(axis=1)
    found = lspi.assess(Batched(lambda s: probabilities[s]), data, gamma=gamma, horizon=horizon)
    assert found.estimates["fqe"] == approx(
        np.mean([values[e.observations[0]] for e in data.episodes()])
    )


@given(seeds)
def test_importance_sampling_is_the_textbook_sum(seed):
    rng = np.random.default_rng(seed)
    data = random_episodes(rng, 30, 4)
    probabilities, propensities = (
        rng.random(len(data)) * (rng.random(len(data)) > 0.05),
        rng.uniform(0.2, 1, len(data)),
    )
    log = Log(data, 0.9, 4)
    ratios, rewards = np.ones((30, 4)), np.zeros((30, 4))
    ratios[log.episode, log.ages], rewards[log.episode, log.ages] = (
        probabilities / propensities,
        data.rewards,
    )
    weights = ratios.cumprod(axis=1)
    expected = (weights * rewards).sum(axis=0) / weights.sum(axis=0) @ 0.9 ** np.arange(4)
    assert Reweighted(log, probabilities, propensities).plain().value == approx(expected)


@given(seeds, st.sampled_from([0.5, 1.0]), st.integers(2, 5))
def test_the_allowed_returns_are_the_extremes_over_all_episodes(seed, gamma, horizon):
    rng = np.random.default_rng(seed)
    data = random_episodes(rng, 10, 3, 0.5)
    data = data.replace(rewards=data.rewards + rng.normal(0, 4, 2)[1 * data.terminated])
    going, last = data.rewards[~data.terminated], data.rewards[data.terminated]
    returns = [
        each * sum(gamma**t for t in range(steps)) + gamma**steps * end
        for each in going
        for steps in range(horizon + 1)
        for end in (last if steps < horizon else [0])
    ]
    assert Log(data, gamma, horizon).allowed() == approx((min(returns), max(returns)))


def test_the_horizon_is_the_time_limit_and_a_cut_episode_is_completed():
    steps = np.tile(np.arange(10), 8)[:-6]
    data = Dataset(steps, 0 * steps, 1.0 * steps, steps + 1, 0 * steps, steps == 9)
    log = Log(data, 1.0)
    assert log.horizon == 10 and log.returns == approx(np.full(8, 45))
    assert Log(data[:10], 0.9).horizon == math.inf and Log(data[:10], 0.9).returns is None
    assert Log(data[np.random.default_rng(0).permutation(len(data))], 0.9).horizon == math.inf


@pytest.mark.parametrize("estimator", ["model", "fqe", "wis", "wdr"])
def test_each_estimator_can_be_asked_for_and_finds_a_known_value(estimator):
    # Two steps. Action 1 pays x, and x is drawn afresh, so "1 if x > 0" earns 1/√(2π) at each.
    rng = np.random.default_rng(0)
    x, actions, second = rng.normal(size=(4001, 1)), rng.integers(2, size=4000), np.arange(4000) % 2
    rewards = actions * x[:-1, 0] + rng.normal(0, 0.3, 4000)
    data = Dataset(x[:-1], actions, rewards, x[1:], 0 * second, second)
    found = lspi.assess(
        Batched(lambda s: s[:, 0] > 0), data, gamma=0.5, seed=0, estimator=estimator
    )
    truth = 1.5 / math.sqrt(2 * math.pi)
    assert list(found.estimates) == [estimator] and found.verdict == "better"
    assert found.value.low < truth < found.value.high and found.value.mean == approx(
        truth, abs=0.06
    )


def test_the_clone_recovers_a_noisy_rule_and_the_model_keeps_each_columns_kind(tmp_path):
    stock = TASKS["Stock"]
    data, assessor = (
        stock.log(1, 0.2, 3000),
        Assessor(stock.log(0, 0.2, 10_000), gamma=0.95, seed=0),
    )
    cloned = assessor.logger.probabilities(data.observations, None)
    assert abs(cloned - stock.logger(0.2).probabilities(data.observations)).sum(axis=1).mean() < 0.1
    model, rng = assessor.estimators.simulation.model, np.random.default_rng(0)
    assert model.encoder.columns.tolist() == [0, 1, 2, 3]
    noise = rng.random((len(data), model.noise_size))
    reached, rewards, *_ = model.step(data.observations, data.actions, noise, np.arange(len(data)))
    real = data.next_observations
    assert (reached[:, 1:3] == real[:, 1:3]).all() and set(reached[:, 3]) == {0, 1}
    assert not (reached[:, 0] % 1).any() and reached[:, 0].min() == 0
    assert reached.std(axis=0) == approx(real.std(axis=0), rel=0.1)
    assert rewards.mean() == approx(data.rewards.mean(), abs=0.5)
    lspi.storage.archive.write(tmp_path / "clone", assessor.logger)
    assert (lspi.load(tmp_path / "clone").probabilities(data.observations, None) == cloned).all()


def test_a_one_hot_category_stays_one_hot():
    rng = np.random.default_rng(0)
    seen = np.c_[np.eye(3)[np.cumsum(rng.integers(2, size=2001)) % 3], rng.normal(size=2001)]
    data = Dataset(seen[:-1], rng.integers(2, size=2000), seen[:-1, 0], seen[1:], np.zeros(2000))
    model = Assessor(data, gamma=0.5, seed=0).estimators.simulation.model
    noise = rng.random((2000, model.noise_size))
    reached = model.step(data.observations, data.actions, noise, np.arange(2000))[0][:, :3]
    assert (np.sort(reached, axis=1) == [0, 0, 1]).all()
    assert (reached == seen[:-1, :3]).all(axis=1).mean() == approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_a_small_logs_clone_heeds_a_category(seed):
    """No one of a category's columns need be significant alone."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(3, 1600, p=[0.7, 0.2, 0.1])
    truth = np.array([[0.9, 0.07, 0.03], [0.65, 0.27, 0.08], [0.2, 0.27, 0.53]])[kinds]
    actions = (truth.cumsum(axis=1) < rng.random((1600, 1))).sum(axis=1)
    seen = np.c_[np.eye(3)[kinds], rng.normal(size=1600)]
    data = Dataset(seen, actions, np.zeros(1600), seen, np.ones(1600))
    clone = Assessor(data, seed=seed).logger
    assert abs(clone.probabilities(seen, None) - truth).mean() < 0.05


@pytest.mark.parametrize("is_steered", [False, True])
def test_a_category_with_no_cause_follows_its_own_counts_even_in_rare_states(is_steered):
    rng = np.random.default_rng(0)
    level, weather = rng.normal(size=4000), rng.random(4000) < 0.3
    actions = 1 * (rng.random(4000) < 0.02)
    follows = rng.random(4000) < np.where(weather | is_steered * actions, 0.8, 0.1)
    after = np.c_[0.8 * level + rng.normal(0, 0.6, 4000), follows]
    data = Dataset(np.c_[level, weather], actions, level + weather, after, np.zeros(4000))
    estimators = Estimators(Log(data, 0.9), 0)
    rare = np.tile([1.0 if is_steered else 3.0, 0.0], (4000, 1)), np.ones(4000, np.int64)
    for model in (estimators.simulation.model, estimators.practice_model):
        noise, paths = rng.random((4000, model.noise_size)), np.arange(4000)
        shares = model.step(*rare, noise, paths)[0][:, 1].reshape(-1, MEMBERS).mean(axis=0)
        assert shares.mean() > 0.5 if is_steered else abs(shares - 0.1).max() < 0.04


def test_policies_learn_on_another_model_than_the_one_that_judges_them():
    data = lspi.collect("LSPI/InvertedPendulum-v0", steps=300, seed=0)
    estimators = Estimators(Log(data, 0.9), 0)
    rows = data.observations, data.actions, np.full((300, 1), 0.5), np.arange(300)
    judged = estimators.simulation.model.step(*rows)[0]
    assert (estimators.practice_model.step(*rows)[0] != judged).any(axis=1).mean() > 0.9
    assert (estimators.simulation.model.step(*rows)[0] == judged).all()
