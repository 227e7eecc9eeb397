from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import lspi
from lspi import agents
from lspi.agents import ConvergenceWarning, LambdaPI, PolicyGradient
from lspi.features import Polynomial, Tabular, TetrisBasis
from lspi.planning import policy_values

CHAIN = "LSPI/ChainWalk-v0"


def softmax_policy(weights):
    return PolicyGradient(CHAIN, Tabular(), start=weights, max_iterations=1, seed=0).fit()


def test_the_gradient_is_that_of_the_exact_value():
    weights = np.random.default_rng(0).normal(size=8)

    def value(shift):
        return policy_values(softmax_policy(weights + shift), CHAIN).mean()

    exact = [(value(1e-5 * axis) - value(-1e-5 * axis)) / 2e-5 for axis in np.eye(8)]
    policy = softmax_policy(weights)
    data = lspi.collect(CHAIN, episodes=10_000, policy=policy, seed=0, max_episode_steps=60)
    assert policy.gradient(data) == approx(exact, abs=0.03)
    assert np.abs(exact).max() > 0.3


def test_ascent_finds_the_optimal_policy():
    agent = PolicyGradient(CHAIN, Polynomial(1), seed=0).fit()
    assert agent.predict(range(4), deterministic=True)[0].tolist() == [1, 1, 0, 0]
    assert lspi.exploitability(agent, CHAIN) < 0.05


def test_a_softmax_policy_draws_legal_actions_by_their_chances():
    agent = softmax_policy(np.log([1, 1, 1, 1, 3, 3, 3, 3]))
    assert agent.strategy(0) == approx([0.25, 0.75])
    assert agent.predict([0] * 4000)[0].mean() == approx(0.75, abs=0.03)
    assert not agent.predict([0] * 50, action_masks=[1, 0])[0].any()


def test_a_third_party_env_is_learned():
    agent = PolicyGradient(
        "CartPole-v1", Polynomial(1), gamma=0.97, episodes=10, max_iterations=15, seed=0
    )
    assert lspi.evaluate(agent.fit(), "CartPole-v1", episodes=5, seed=0).returns.mean() > 100


@pytest.mark.parametrize("lam", [0.0, 0.5, 1.0])
def test_lambda_policy_iteration_reaches_the_optimal_values(lam):
    env, seen = gym.make(CHAIN, slip=0.0), []
    agent = LambdaPI(env, Tabular(), gamma=0.5, lam=lam, epsilon=0.3, max_iterations=40, seed=0)
    agent.fit(callback=lambda _, now: seen.append(now.weights_))
    best = lspi.solve(env, gamma=0.5)
    assert seen[-1] == approx(best.q_values(range(4)).T.ravel(), abs=1e-6)
    assert lspi.exploitability(agent, best) < 1e-9
    if lam == 0:  # Value iteration: the first step gives the rewards.
        assert seen[1] == approx([0, 1, 1, 0] * 2)


def test_lambda_policy_iteration_learns_tetris():
    recipe = lspi.recipe("LSPI/Tetris-v0", "lambda-pi", height=10)
    agent = recipe.agent(max_iterations=5, seed=0).fit()
    assert agent.weights_[-1] == 1
    assert recipe.evaluate(agent, 200, 1).returns.mean() > 5 * agent.report_.history[0].score
    with pytest.raises(ValueError, match="not the action's reward"):
        LambdaPI(recipe.make_env(), TetrisBasis("nine", 10, 10), reward_feature=0).fit()


@pytest.mark.parametrize("kind", [LambdaPI, PolicyGradient])
def test_overflow_is_reported(kind):
    env = gym.wrappers.TransformReward(gym.make(CHAIN), lambda reward: 1e307 * reward)
    settings = {"learning_rate": 1e200} if kind is PolicyGradient else {}
    with pytest.warns(ConvergenceWarning, match="diverged"):
        agent = kind(env, Tabular(), episodes=3, seed=0, **settings).fit()
    assert np.isfinite(agent.weights_).all()


@pytest.mark.parametrize(
    ("make", "counts"),
    [
        (partial(agents.FQI, "linear"), {"max_iterations": 2}),
        (partial(agents.QLearning, Tabular()), {"passes": 2}),
        (
            partial(agents.LambdaPI, "LSPI/ChainWalk-v0", Tabular()),
            {"episodes": 3, "max_iterations": 2},
        ),
        (
            partial(agents.RCPI, "LSPI/ChainWalk-v0"),
            {"states": 8, "rollouts": 3, "max_iterations": 2},
        ),
        (
            partial(agents.PolicySearch, "LSPI/ChainWalk-v0", Tabular()),
            {"generations": 2, "population": 4},
        ),
    ],
)
def test_a_count_may_be_written_as_a_whole_float(make, counts):
    data = lspi.collect("LSPI/ChainWalk-v0", steps=200, seed=0)
    floats = {name: float(count) for name, count in counts.items()}
    first, second = (make(seed=0, **own).fit(data) for own in (counts, floats))
    assert (first.probabilities(range(4)) == second.probabilities(range(4))).all()
