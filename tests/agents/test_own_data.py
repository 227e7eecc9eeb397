"""FQI, the regularised and residual forms, selection, off-policy values and the diagnosis."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pytest import approx
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeRegressor

import lspi
from lspi import Dataset
from lspi.agents import FQI, LSPI, ConvergenceWarning, lstdq, reg_lstd
from lspi.features import Kernel, Polynomial, Tabular
from lspi.planning import policy_values, project
from lspi.solvers.forests import Forest
from tests.helpers import identity, mdp_dataset, optimal_q, random_data, random_mdp

PENDULUM, CHAIN = "LSPI/InvertedPendulum-v0", "LSPI/ChainWalk20-v0"


def balances(agent):
    return lspi.evaluate(
        agent, PENDULUM, episodes=10, seed=0, max_episode_steps=300
    ).successes.mean()


@pytest.mark.parametrize(
    "settings",
    [
        {"features": Tabular()},
        {"regressor": DecisionTreeRegressor()},
        {"features": lambda s: np.eye(6)[s]},
    ],
)
def test_fqi_with_a_table_is_value_iteration(settings):
    model = random_mdp(np.random.default_rng(0))
    data, agent = mdp_dataset(*model), FQI(gamma=0.6, tol=1e-9, **settings)
    assert agent.fit(data).q_values(range(6)) == approx(optimal_q(*model, 0.6), abs=1e-6)
    assert agent.report_.status == "converged"
    followed = agent.fit(data, policy="uniform").q_values(range(6)).mean(axis=1)
    assert followed == approx(policy_values("uniform", model, gamma=0.6), abs=1e-6)


@pytest.mark.parametrize("preset", [None, "linear", "kernel", "network"])
def test_each_preset_balances_the_pendulum_and_saves(preset, tmp_path):
    data = lspi.collect(PENDULUM, episodes=200, seed=0)
    (agent := FQI(preset, seed=0).fit(data)).save(tmp_path / "agent")
    loaded = lspi.load(tmp_path / "agent")
    assert (loaded.q_values(data.observations) == agent.q_values(data.observations)).all()
    assert balances(loaded) > 0.8


def test_a_forest_predicts_as_scikit_learns_does():
    points = np.random.default_rng(0).normal(size=(200, 3))
    trees = ExtraTreesRegressor(5, min_samples_leaf=3).fit(points[:100], points[:100].sum(axis=1))
    forest = Forest.of(trees)
    forest.values = np.concatenate([tree.tree_.value.ravel() for tree in trees.estimators_])
    assert forest.predict(points) == approx(trees.predict(points))
    with pytest.raises(ValueError, match="not a forest"):
        Forest([0], [[0, 5]], [0], [0.0], [0.0])


@pytest.mark.parametrize("settings", [{"features": identity}, {"regressor": LinearRegression()}])
def test_a_diverging_fqi_is_stopped(settings):
    data = Dataset([1.0, 2.0], [0, 0], [0.0, 1.0], [2.0, 4.0], [0, 0])  # w → 2γw
    with pytest.warns(ConvergenceWarning, match="far beyond"):
        agent = FQI(gamma=0.9, **settings).fit(data)
    assert agent.report_.status == "diverged" and abs(agent.q_values([1.0, 2.0])).max() < 30


def test_fqi_avoids_an_action_without_data():
    data = Dataset([0.0, 1.0], [1, 1], [-1, -1], [1.0, 0.0], [0, 0], action_space=Discrete(2))
    assert FQI(gamma=0.5).fit(data).predict(0.0)[0] == 1


def test_reg_lstd_solves_its_two_nested_problems_in_the_rkhs():
    data, (inner, outer) = random_data(np.random.default_rng(0), 40, 2, 2), (1e-2, 1e-3)
    basis = Kernel(None, width=0.3).fit(data)
    weights = reg_lstd(data, basis, lambda x: 1, (inner, outer), gamma=0.8)
    # The same with kernel matrices: h on the samples, Q on the samples and their successors.
    points = basis.standardiser.apply(np.vstack([data.observations, data.next_observations]))
    actions = np.append(data.actions, np.ones(40))
    kernel = (1 + rbf_kernel(points, gamma=0.5 / 0.3**2)) * (actions[:, None] == actions)
    smooth = kernel[:40, :40] @ np.linalg.inv(kernel[:40, :40] + 40 * inner * np.eye(40))
    misfit = kernel[:40] - smooth @ (data.discounts(0.8)[:, None] * kernel[40:])
    alphas = np.linalg.solve(
        misfit.T @ misfit + 40 * outer * kernel, misfit.T @ smooth @ data.rewards
    )
    ours = (basis(data.observations) @ weights.reshape(2, -1).T)[np.arange(40), data.actions]
    assert ours == approx(kernel[:40] @ alphas, abs=1e-4)


def test_only_double_samples_find_the_true_residual_minimum():
    chain = "LSPI/ChainWalk-v0"
    data, basis = lspi.collect(chain, steps=200_000, seed=0), Tabular()
    truth = project("uniform", chain, basis, method="bellman_residual")
    double = lstdq(data, basis, "uniform", method="bellman_residual", model=chain, seed=0)
    single = lstdq(data, basis, "uniform", method="single_sample_residual")
    assert abs(double - truth).max() < 0.05 < 0.15 < abs(single - truth).max()
    with pytest.raises(ValueError, match="single_sample_residual"):
        LSPI(basis, method="bellman_residual").fit(data)


def test_the_no_argument_fit_ignores_units_and_padding(tmp_path):
    data = lspi.collect(PENDULUM, episodes=50, seed=0)

    def disguise(x):
        return np.c_[1000 * x[:, 0], np.full(len(x), 0.1), x[:, 1], x[:, 0]]

    other = data.replace(
        observations=disguise(data.observations),
        next_observations=disguise(data.next_observations),
        observation_space=None,
    )
    plain, padded = LSPI().fit(data), LSPI().fit(other)
    assert padded.q_values(other.observations) == approx(
        plain.q_values(data.observations), abs=1e-6
    )
    plain.save(tmp_path / "agent")
    assert balances(lspi.load(tmp_path / "agent")) == 1 and plain.features is None


def test_the_no_argument_fit_on_cartpole_and_a_table():
    agent = LSPI(gamma=0.99).fit(lspi.collect("CartPole-v1", steps=10_000, seed=0))
    assert lspi.evaluate(agent, "CartPole-v1", episodes=5, seed=0).returns.mean() > 400
    lake = LSPI(gamma=0.99).fit(lspi.collect("FrozenLake-v1", steps=50_000, seed=0))
    assert isinstance(lake.features_, Tabular)
    assert lspi.exploitability(lake, "FrozenLake-v1", gamma=0.99) < 0.05


def test_select_takes_a_users_candidates():
    data = lspi.collect(PENDULUM, episodes=200, seed=0)
    candidates = [LSPI(Polynomial(1)), lambda x: 0, FQI("kernel")]
    chosen = lspi.select(candidates, data)
    assert chosen.best is chosen.candidates[2] and not hasattr(candidates[2], "policy_")
    walk = lspi.collect(CHAIN, steps=3000, seed=0)
    assert lspi.select([lambda s: 0, lspi.solve(CHAIN), "uniform"], walk).scores.argmax() == 1


def test_an_off_policy_interval_holds_the_exact_value_and_shrinks():
    plan, widths = lspi.solve(CHAIN), []
    for episodes in (50, 800):
        data = lspi.collect(CHAIN, episodes=episodes, seed=0)
        estimate = lspi.estimate_value(plan, data, resamples=60, seed=0)
        assert estimate.low < plan.start_value < estimate.high
        widths.append(estimate.high - estimate.low)
    assert widths[0] / widths[1] == approx(4, rel=0.4)


def test_the_diagnosis_names_each_fault_and_is_silent_otherwise(tmp_path):
    experiment = lspi.recipe(PENDULUM)
    data = experiment.collect(seed=0)
    assert experiment.agent().fit(data).report_.diagnosis == []
    rare = data[(data.actions != 2) | (np.arange(len(data)) % 100 == 0)]
    x = np.linspace(-1, 1, 500)
    one_sided = Dataset(x, x > 0, -abs(x), x, [1] * 500, metadata={"gamma": 0.9})
    exploding = Dataset([1.0, 1.0], [0, 0], [1, 0], [1.1, 1.1], [0, 0], metadata={"gamma": 0.9})
    for changed, features, words in [
        (data[data.actions != 1], Polynomial(2), r"Actions [1] never"),
        (rare, Polynomial(2), "Actions [2] are rare"),
        (data.replace(rewards=0 * data.rewards), Polynomial(2), "Every reward is 0"),
        (data, lambda x: np.c_[x, 0 * x[:, 0]], "Features [2] are zero"),
        (data, lambda x: np.c_[x, x[:, 0] + 3e-6 * np.cos(x[:, 1])], "nearly dependent"),
        (exploding, identity, "far outside"),
        (one_sided, Polynomial(1), "never tried nearby"),
    ]:
        agent = LSPI(features).fit(changed)
        assert words in str(agent.report_)
    agent.save(tmp_path / "agent")
    assert lspi.load(tmp_path / "agent").report_.diagnosis == agent.report_.diagnosis


def test_the_diagnosis_says_when_endings_are_too_few():
    data = lspi.collect("LSPI/ChainWalk-v0", steps=3000, seed=0)
    for endings, expected in ((1, True), (30, False)):
        ended = data.replace(terminated=np.arange(3000) < endings)
        assert ("end an episode" in str(LSPI().fit(ended).report_.diagnosis)) == expected


@pytest.mark.parametrize("kind", [int, float])
def test_selection_keeps_to_the_recorded_masks(kind):
    # Action 0 pays 1 but is legal only in state 0, so the best return from there is 1 / (1 - γ²).
    states, actions = np.tile([0, 1, 0, 1], 50), np.tile([0, 1, 1, 1], 50)
    masks = np.c_[states == 0, states >= 0]
    data = Dataset(
        (states * 1.5 if kind is float else states), actions, 1 - actions,
        ((1 - states) * 1.5 if kind is float else 1 - states), 0 * states, states == 1,
        action_masks=masks, next_action_masks=np.roll(masks, 1, axis=0),
    )  # fmt: skip
    chosen = lspi.select([LSPI(lambda s: np.ones((len(s), 1)), gamma=0.5)], data)
    assert chosen.scores[0] == approx(4 / 3, abs=0.01)
