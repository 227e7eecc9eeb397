"""LSPI and FQI on actions in a box."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov
from scipy.optimize import minimize
from sklearn.kernel_approximation import RBFSampler

import lspi
from lspi import Dataset
from lspi.agents import FQI, LSPI, QLearning
from lspi.features import RBF, Fourier, Polynomial, TileCoding, TimesActions
from lspi.solvers.boxes import best_of_quadratics, peaks

GAMMA = 0.95


def linear_system(states, actions, seed, rows=400, space=None, noise=0.0):
    """An unstable plant with a quadratic cost, and its best gain."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(states, states)), rng.normal(size=(states, actions))
    a *= 1.1 / abs(np.linalg.eigvals(a)).max()
    q, r = np.diag(rng.uniform(0.5, 2, states)), np.diag(rng.uniform(0.5, 2, actions))
    x, u = rng.normal(size=(rows, states)), rng.normal(size=(rows, actions))
    rewards = -((x @ q) * x).sum(axis=1) - ((u @ r) * u).sum(axis=1)
    reached = x @ a.T + u @ b.T + noise * rng.normal(size=x.shape)
    p = solve_discrete_are(GAMMA**0.5 * a, GAMMA**0.5 * b, q, r)
    gain = GAMMA * np.linalg.solve(r + GAMMA * b.T @ p @ b, b.T @ p @ a)
    data = Dataset(x, u, rewards, reached, np.zeros(rows), action_space=space)
    return data, gain, (a, b, q, r)


def gain_of(agent, states):
    return -agent.predict(0.1 * np.eye(states))[0].T / 0.1


def doses(best, logger, rows=1500, seed=0, **options):
    """One-step decisions whose reward peaks at `best(x)`."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    taken = logger(x, rng)
    rewards = -((taken - best(x)) ** 2) + 0.02 * rng.normal(size=rows)
    return Dataset(x, taken, rewards, x, np.ones(rows), metadata={"gamma": 0}, **options)


def anywhere(x, rng):
    return rng.uniform(-1, 1, len(x))


@pytest.mark.parametrize(("states", "actions"), [(1, 1), (2, 1), (4, 2), (3, 6)])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_lspi_on_quadratic_features_gives_the_riccati_gain(states, actions, is_bounded):
    space = None if is_bounded else Box(-np.inf, np.inf, (actions,), np.float64)
    data, gain, _ = linear_system(states, actions, seed=states, space=space)
    agent = LSPI(Polynomial(2), gamma=GAMMA).fit(data)
    assert agent.report_.status == "converged"
    assert abs(gain_of(agent, states) - gain).max() < 1e-6


@pytest.mark.parametrize(
    "agent",
    [
        LSPI(gamma=GAMMA),
        LSPI(TimesActions(Polynomial(2)), gamma=GAMMA),
        LSPI(lambda z: (z[:, :, None] * z[:, None]).reshape(len(z), -1), gamma=GAMMA),
        FQI(features=Polynomial(2), gamma=GAMMA, tol=1e-10),
    ],
)
def test_so_do_the_other_ways_to_such_features(agent):
    data, gain, _ = linear_system(2, 1, seed=2)
    assert abs(gain_of(agent.fit(data), 2) - gain).max() < 1e-6


def test_with_noise_in_the_dynamics_it_comes_close():
    data, gain, _ = linear_system(2, 1, seed=2, rows=5000, noise=0.1)
    assert abs(gain_of(LSPI(Polynomial(2), gamma=GAMMA).fit(data), 2) - gain).max() < 0.05


def test_a_given_policy_gets_its_lyapunov_values():
    data, gain, (a, b, q, r) = linear_system(2, 1, seed=2)
    own = 0.9 * gain
    p = solve_discrete_lyapunov(GAMMA**0.5 * (a - b @ own).T, q + own.T @ r @ own)
    agent = LSPI(Polynomial(2), gamma=GAMMA).fit(data)
    agent.weights_ = agent.evaluate_policy(data, lambda x: -own @ x)
    later = data.next_observations
    wanted = data.rewards - GAMMA * ((later @ p) * later).sum(axis=1)
    np.testing.assert_allclose(agent.q_values(data.observations, data.actions), wanted, atol=1e-7)


@pytest.mark.parametrize(
    ("agent", "error"),
    [
        (LSPI(Polynomial(4)), 0.02),
        (LSPI(Fourier(4)), 0.08),
        (LSPI(RBF(np.linspace(-1, 1, 7), 0.4)), 0.02),
        (LSPI(TimesActions(TileCoding(4, 8))), 0.08),
        (FQI("kernel"), 0.03),
        (FQI("trees"), 0.12),
        (FQI(), 0.12),
        (LSPI(), 0.02),
    ],
)
def test_each_kind_of_q_function_finds_the_best_dose_and_can_be_saved(agent, error, tmp_path):
    agent.fit(doses(lambda x: x * x - 0.5, anywhere))
    x = np.linspace(-0.9, 0.9, 50)
    assert abs(agent.predict(x)[0][:, 0] - (x * x - 0.5)).mean() < error
    assert agent.predict(0.3)[0].shape == (1,)
    agent.save(tmp_path / "agent.lspi")
    np.testing.assert_array_equal(
        lspi.load(tmp_path / "agent.lspi").predict(x)[0], agent.predict(x)[0]
    )


@pytest.mark.parametrize("agent", [LSPI(Polynomial(2)), FQI("linear", features=Polynomial(3))])
def test_it_goes_to_the_edge_of_what_was_tried_in_that_state_and_no_further(agent):
    data = doses(
        lambda x: 5,
        lambda x, rng: x + rng.uniform(-0.2, 0.2, len(x)),
        action_space=Box(-9, 9, (1,)),
    )
    x = np.linspace(-0.8, 0.8, 20)
    taken = agent.fit(data).predict(x)[0]
    assert taken.dtype == np.float32
    assert (abs(taken[:, 0] - x - 0.2) < 0.05).all()


def test_what_cannot_be_learned_is_refused_with_the_cause():
    with pytest.raises(ValueError, match="7 dimensions, over the limit of 6"):
        lspi.fit(linear_system(2, 7, seed=0)[0], gamma=GAMMA)
    sent = lspi.collect("Pendulum-v1", policy=lambda _: [2.5], steps=5)
    for learn in (lspi.fit, lambda d, gamma: LSPI(Polynomial(2), gamma=gamma).fit(d)):
        with pytest.raises(ValueError, match=r"row 0: 2\.5 is outside the action space"):
            learn(sent, gamma=GAMMA)
    data = linear_system(2, 1, seed=0)[0]
    with pytest.raises(ValueError, match="average_reward is for discrete actions"):
        LSPI(Polynomial(2), average_reward=True).fit(data)
    with pytest.raises(ValueError, match=r"must be discrete here.*LSPI, FQI or lspi\.fit"):
        QLearning(gamma=GAMMA).fit(data)
    agent = LSPI(Polynomial(2), gamma=GAMMA).fit(data)
    with pytest.raises(ValueError, match="no probabilities"):
        agent.probabilities([0, 0])
    with pytest.raises(ValueError, match="masks are for discrete actions"):
        agent.predict([0, 0], action_masks=[1])


@pytest.mark.parametrize("size", [1, 2, 6])
def test_the_closed_form_matches_a_general_optimiser(size):
    rng = np.random.default_rng(size)
    roots, slopes = rng.normal(size=(20, size, size)), 2 * rng.normal(size=(20, size))
    curvatures = -roots @ roots.transpose(0, 2, 1)
    low, high = -rng.random((20, size)), rng.random((20, size))
    for x, g, h, *ends in zip(
        best_of_quadratics(slopes, curvatures, low, high),
        slopes,
        curvatures,
        low,
        high,
        strict=True,
    ):
        rival = minimize(
            lambda x, g=g, h=h: -g @ x - x @ h @ x / 2, 0 * x, bounds=np.transpose(ends)
        )
        assert ((ends[0] <= x) & (x <= ends[1])).all()
        assert g @ x + x @ h @ x / 2 >= -rival.fun - 1e-9
    corners = best_of_quadratics(slopes, -curvatures, low, high)
    assert ((corners == low) | (corners == high)).all()


@pytest.mark.parametrize("size", range(1, 7))
@pytest.mark.parametrize("reach", [1, 10, 1e6])
def test_no_direction_within_the_box_leads_higher(size, reach):
    rng = np.random.default_rng(size)
    roots, slopes = rng.normal(size=(5000, size, size)), 2 * rng.normal(size=(5000, size))
    curvatures = -roots @ roots.transpose(0, 2, 1) - 1e-3 * np.eye(size)
    low, high = -reach * rng.random((5000, size)), reach * rng.random((5000, size))
    best = best_of_quadratics(slopes, curvatures, low, high)
    rise = slopes + np.einsum("nij,nj->ni", curvatures, best)
    assert abs((best + rise).clip(low, high) - best).max() < 1e-7


def test_a_parabola_refines_the_grid():
    tops = np.array([-0.2, 0.02, 0.437, 0.99, 3.0])
    values = -((np.linspace(0, 1, 11) - tops[:, None]) ** 2)
    np.testing.assert_allclose(peaks(values), tops.clip(0, 1), atol=1e-12)
    assert peaks(np.zeros((1, 11))) == 0.5


def test_a_recorders_folder_is_loaded_unless_it_is_too_large(tmp_path, monkeypatch):
    data, gain, _ = linear_system(2, 1, seed=2)
    chunks = lspi.Chunks.write(tmp_path, [data[:3], data[3:]])
    assert abs(gain_of(LSPI(Polynomial(2), gamma=GAMMA).fit(chunks), 2) - gain).max() < 1e-6
    monkeypatch.setattr("lspi.agents.amounts._MOST_LOADED", 1000)
    monkeypatch.setattr("lspi.agents.portfolio._MOST_CHUNK_BYTES", 100)
    with pytest.raises(ValueError, match=r"over the limit.*chunks\.load"):
        lspi.fit(chunks, gamma=GAMMA)


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
def test_the_seed_reaches_a_transformer_within_times_actions():
    x, u, reached = np.random.default_rng(0).normal(size=(3, 100, 1))
    data = Dataset(x, u, -(u[:, 0] ** 2), reached, np.zeros(100))
    agent = LSPI(TimesActions(RBFSampler(n_components=3)), gamma=0.5, seed=0, max_iterations=2)
    assert agent.fit(data).weights_.tolist() == agent.fit(data).weights_.tolist()
