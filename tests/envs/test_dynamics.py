"""Each domain against its published equations, written out plainly."""

import math
from math import asin, atan, atan2, cos, sin, tan

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from scipy.integrate import solve_ivp

import lspi
from lspi.envs.bicycle import Bicycle
from lspi.envs.pendulum import Pendulum
from tests.helpers import chain_model, seeds

CHAINS = {"": (4, [1, 2]), "20": (20, [0, 19]), "50": (50, [9, 40])}


@pytest.mark.parametrize("name", CHAINS)
def test_the_chain_its_model_and_its_description_agree(name):
    transitions, rewards = chain_model(*CHAINS[name])
    exact = lspi.exact_transitions(f"LSPI/ChainWalk{name}-v0")
    sampled = lspi.collect(f"LSPI/ChainWalk{name}-v0", steps=200_000, seed=0)
    for data, tolerance in ((exact, 1e-12), (sampled, 0.03)):
        counts = np.zeros_like(transitions)
        cells = (data.observations, data.actions, data.next_observations)
        np.add.at(counts, cells, 1 if data.weights is None else data.weights)
        assert counts / counts.sum(axis=2, keepdims=True) == approx(transitions, abs=tolerance)
        assert (data.rewards == rewards[data.observations, 0]).all()


@given(seeds)
def test_the_pendulum_matches_a_fine_integration(seed):
    rng = np.random.default_rng(seed)
    state, action, noise = rng.uniform(-1, 1, 2), rng.integers(3), rng.random()
    force = 50 * (action - 1) + 20 * noise - 10

    def slope(_, x):
        top = 9.8 * sin(x[0]) - 0.1 * x[1] ** 2 * sin(2 * x[0]) / 2 - 0.1 * cos(x[0]) * force
        return x[1], top / (2 / 3 - 0.1 * cos(x[0]) ** 2)

    truth = solve_ivp(slope, (0, 0.1), state, rtol=1e-10).y[:, -1]
    assert Pendulum().step([state], [action], [noise]).states[0] == approx(truth, abs=2e-3)


def test_a_random_pendulum_falls_after_eight_and_a_half_steps():
    result = lspi.evaluate(None, "LSPI/InvertedPendulum-v0", episodes=5000, seed=0)
    assert result.lengths.mean() == approx(8.5, abs=0.2)
    assert (result.returns == -1).all() and not result.successes.any()


def published_bicycle_step(state, torque, d):
    theta, theta_d, omega, omega_d, _, xb, yb, xf, yf, _ = state
    dt, v, h, length, r, sgn = 0.01, 10 / 3.6, 0.94, 1.11, 0.34, np.sign
    inertia, wheel = 13 / 3 * 15 * h**2 + 60 * (h + 0.3) ** 2, 1.7 * r**2
    kf, kb = abs(sin(theta)) / length, abs(tan(theta)) / length
    kc = abs(tan(theta)) / math.sqrt((length - 0.66) ** 2 * tan(theta) ** 2 + length**2)
    phi = omega + atan(d / h)
    turn = wheel * v / r * theta_d + sgn(theta) * v**2 * (1.7 * r * (kf + kb) + 75 * h * kc)
    omega_dd = (75 * h * 9.82 * sin(phi) - cos(phi) * turn) / inertia
    theta_d += dt * (torque - 1.5 * wheel * v / r * omega_d) / (0.5 * wheel)
    omega_d += dt * omega_dd
    omega += dt * omega_d
    theta = np.clip(theta + dt * theta_d, -1.3963, 1.3963)
    chi = atan2(xb - xf, yf - yb)
    a = chi + theta + sgn(chi + theta) * asin(v * dt * kf / 2)
    b = chi + sgn(chi) * asin(v * dt * kb / 2)
    front = np.array([xf, yf]) + v * dt * np.array([-sin(a), cos(a)])
    back = np.array([xb, yb]) + v * dt * np.array([-sin(b), cos(b)])
    if abs((span := math.dist(front, back)) - length) > 0.001:
        back += (back - front) * (length - span) / span
    return np.array([theta, theta_d, omega, omega_d, omega_dd, *back, *front, 0])


@given(seeds)
def test_the_bicycle_matches_its_published_equations(seed):
    rng = np.random.default_rng(seed)
    bicycle = Bicycle(actions=9)
    controls = [(0, -1), (0, 0), (0, 1), (2, 0), (-2, 0), (2, -1), (2, 1), (-2, -1), (-2, 1)]
    states = bicycle.as_states(rng.uniform(-1, 1, (20, 6)) * [1.39, 3, 0.22, 0.5, 0, math.pi])
    states[0] = bicycle.start(1, rng)
    actions, noise = rng.integers(9, size=20), rng.random(20)
    step = bicycle.step(states, actions, noise)
    for i, old in enumerate(states):
        torque, lean = controls[actions[i]]
        new = published_bicycle_step(old, torque, 0.02 * (lean + 2 * noise[i] - 1))
        assert step.states[i] == approx(new, abs=1e-12)
        fell = abs(new[2]) > math.pi / 15
        gaps = [math.sqrt(math.dist(s[7:9], (1000, 0)) ** 2 - 100) for s in (old, new)]
        reward = (15 / math.pi) ** 2 * (old[2] ** 2 - new[2] ** 2)
        assert step.rewards[i] == approx(
            reward + (not fell) * 0.01 * (gaps[0] - gaps[1]), abs=1e-11
        )
        assert step.terminated[i] == fell


def test_the_bicycle_starts_across_the_way_to_its_goal():
    assert gym.make("LSPI/Bicycle-v0").reset()[0] == approx([0, 0, 0, 0, 0, math.pi / 2])
    bicycle = Bicycle(start="training")
    starts = bicycle.observe(bicycle.start(5000, np.random.default_rng(0)))
    spread = np.array([math.pi / 100, 0.1, math.pi / 1200, 0.05, 0, math.pi])
    assert starts.max(axis=0) == approx(spread, rel=0.01)
    assert starts.min(axis=0) == approx(-spread, rel=0.01)


@pytest.mark.parametrize("stops", [True, False])
def test_reaching_the_goal(stops):
    env = gym.make("LSPI/Bicycle-v0", noise=0.0, terminate_at_goal=stops)
    env.reset(options={"state": [0, 0, 0, 0, 0, 988.88, 0, 989.99, 0, 0]})
    _, _, terminated, _, info = env.step(1)
    assert (terminated, info["is_success"]) == (stops, True)


@pytest.mark.parametrize(("name", "gamma", "bonus"), [("svm", 0.95, 0), ("network", 0.99, 1)])
def test_rcpi_rewards_measure_from_the_back_tyre(name, gamma, bonus):
    env = gym.make("LSPI/Bicycle-v0", noise=0.0, reward=f"rcpi_{name}")
    env.reset(options={"state": [0.0] * 6})
    assert env.step(1)[1] == approx(bonus + 1000 - gamma * (1000 - 0.1 / 3.6))
    env.reset(options={"state": [0, 0, 0.209, 1, 0, 0]})
    assert env.step(1)[1:3] == (0.0, True)


@pytest.mark.parametrize("domain", [Pendulum(noise=0.0), Bicycle("training", 0.0, actions=9)])
def test_the_mirror_image_of_a_step_is_a_step(domain):
    data = lspi.collect(domain, episodes=300, max_episode_steps=1, seed=0)
    image = data.mirrored()[len(data) :]
    step = domain.step(domain.as_states(image.observations), image.actions, np.zeros(300))
    # The bicycle's tyres bend by the heading's sign, which is not quite symmetric.
    assert domain.observe(step.states) == approx(image.next_observations, abs=1e-4)
    assert step.rewards == approx(image.rewards, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        ("InvertedPendulum", [[-1], [0], [1]]),
        ("Bicycle", [[0, -1], [0, 0], [0, 1], [1, 0], [-1, 0]]),
    ],
)
def test_continuous_actions_pass_through_the_discrete_ones(name, amounts):
    few, any_ = (
        gym.make(f"LSPI/{name}{kind}-v0").unwrapped.simulator for kind in ("", "Continuous")
    )
    rng, amounts = np.random.default_rng(0), np.array(amounts, float)
    states = lspi.collect(f"LSPI/{name}-v0", steps=300, seed=0).states
    actions, noise = rng.integers(len(amounts), size=300), rng.random((300, 1))
    np.testing.assert_equal(
        any_.step(states, amounts[actions], noise), few.step(states, actions, noise)
    )
    none, half, whole = (any_.step(states, k * amounts[actions], noise).states for k in (0, 0.5, 1))
    assert abs(half - (none + whole) / 2).max() < 0.05 * abs(whole - none).max()


def test_a_continuous_action_is_mirrored_by_its_sign():
    env = gym.make("LSPI/InvertedPendulumContinuous-v0", noise=0)
    image = lspi.collect(env, steps=100, seed=0).mirrored()[100:]
    step = env.unwrapped.simulator.step(image.observations, image.actions, np.zeros(100))
    np.testing.assert_allclose(step.states, image.next_observations)
    lopsided = image.replace(action_space=gym.spaces.Box(-1, 2, (1,)))
    with pytest.raises(ValueError, match="even about 0"):
        lopsided.mirrored()
    with pytest.raises(ValueError, match="the mirror has 2 actions"):
        image.mirrored(lspi.Mirror(-1, [1, 0]))
