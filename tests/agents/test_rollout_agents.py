import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import lspi
from lspi.agents import CBMPI, RCPI, PolicySearch, lstdq
from lspi.episodes.rollouts import Rollouts
from lspi.features import Polynomial, Tabular, TetrisBasis, TetrisBoardBasis
from lspi.learning import classifiers, examples
from lspi.learning.states import discounted
from lspi.policies.uniform import Uniform
from lspi.wrappers import FixedOpponent, JointAction

PENDULUM, CHAIN, FLOW = "LSPI/InvertedPendulum-v0", "LSPI/ChainWalk20-v0", "LSPI/FlowControl-v0"


def test_rollouts_estimate_q_and_share_their_noise():
    chain, rng = gym.make(CHAIN).unwrapped.simulator, np.random.default_rng(0)
    truth = lstdq(lspi.exact_transitions(CHAIN), Tabular(), "uniform").reshape(2, 20).T
    returns = Rollouts(chain, 80, 0.9).returns(
        chain.all_states(), Uniform(chain.action_space), 1500, rng
    )
    assert returns.mean(axis=2) == approx(truth, abs=0.15)
    assert np.corrcoef(returns[3])[0, 1] > 0.5
    per_step = lspi.RolloutPolicy(CHAIN, lambda state: 0, horizon=300, average_reward=True, seed=0)
    assert per_step.q_values([0]) == approx(8 / 9, abs=0.03)


def test_the_rollout_policy_improves_on_a_random_one():
    policy = lspi.RolloutPolicy(PENDULUM, horizon=15)
    assert (
        lspi.evaluate(policy, PENDULUM, episodes=5, seed=0, max_episode_steps=60).lengths.mean()
        > 40
    )
    assert policy.predict([0.5, 1.0])[0] == 2


def test_examples_follow_the_paired_test():
    returns = np.random.default_rng(0).normal(size=(300, 2, 6)) + np.array([[0], [0.8]])
    differ = stats.ttest_rel(returns[:, 0], returns[:, 1], axis=1).pvalue < 0.05
    found = examples.tested(returns, 0.95)
    assert (found.positive.any(axis=1) == differ).all() and (
        found.negative.any(axis=1) == differ
    ).all()
    fixed = np.array([[1.0, 1, 0], [1, 0, np.nan], [1, 1, 1]])[:, :, None].repeat(3, axis=2)
    positive, negative = examples.tested(fixed, 0.95)
    assert (np.argwhere(positive).tolist(), np.argwhere(negative).tolist()) == (
        [[1, 0]],
        [[0, 2], [1, 1]],
    )


@pytest.mark.parametrize("coarse", [False, True])
def test_early_stopping_keeps_its_error_rate_and_saves_rollouts(coarse):
    rng, spent, legal = np.random.default_rng(0), [], np.ones((4000, 2), bool)

    def roll(wanted, repeats, lead=0.0):
        spent.append(wanted.sum() * repeats)
        noise = rng.normal(size=(*wanted.shape, repeats))
        return np.where(
            wanted[:, :, None], (noise > 0 if coarse else noise) + np.array([[0], [lead]]), np.nan
        )

    assert examples.raced(roll, legal, 20, 0.95).negative.any(axis=1).mean() <= 0.05
    assert sum(spent) < legal.size * 20 / 5
    assert (
        examples.raced(lambda *a: roll(*a, lead=9.0), legal, 20, 0.95).positive[:, 1].mean() > 0.95
    )


@pytest.mark.parametrize("actions", [2, 3])
def test_read_out_classifiers_score_as_scikit_learn_does(actions):
    inputs = np.random.default_rng(0).normal(size=(80, 3))
    positive = np.eye(4, dtype=bool)[1 + inputs[:, :actions].argmax(axis=1)]
    labelled = examples.Examples(positive, ~positive)
    for machine in (SVC(gamma=0.4), SVC(kernel="poly", coef0=1), SVC(kernel="linear")):
        scorer = classifiers.train(machine, inputs, labelled, None, 0)
        expected = machine.fit(inputs, positive[:, 1]).decision_function(3 * inputs)
        assert isinstance(scorer, classifiers.NetworkScores)
        assert scorer.scores(3 * inputs)[:, 1] == approx(expected)
    network = MLPClassifier((4, 4), solver="lbfgs", random_state=0, max_iter=2000)
    scores = classifiers.train(network, inputs, labelled, None, 0).scores(inputs)
    assert (
        scores.argmax(axis=1) == network.fit(inputs, positive.argmax(axis=1)).predict(inputs)
    ).all()


@pytest.mark.parametrize("per_action", [None, True])
def test_the_built_in_network_learns_a_curved_boundary(per_action):
    inputs, fresh = np.random.default_rng(0).normal(size=(2, 600, 2))
    best, truth = (np.where((x**2).sum(axis=1) < 1, 0, 1 + (x[:, 0] > 0)) for x in (inputs, fresh))
    positive = np.eye(3, dtype=bool)[best]
    labelled = examples.Examples(positive, ~positive)
    scorer = classifiers.train("network", inputs, labelled, per_action, 0)
    assert (scorer.scores(fresh).argmax(axis=1) == truth).mean() > 0.95


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"classifier": "network"},
        {"classifier": LogisticRegression(), "per_action": False},
        {"early_stopping": True},
        {"distribution": "current"},
        {"distribution": "improved", "rollouts": 10},
        {"alpha": 0.9},
    ],
)
def test_rcpi_balances_the_pendulum_and_saves(settings, tmp_path):
    experiment = lspi.recipe(PENDULUM, "rcpi")
    experiment.agent(seed=0, validation_steps=300, **settings).fit().save(tmp_path / "agent")
    agent = lspi.load(tmp_path / "agent")
    assert (
        lspi.evaluate(agent, PENDULUM, episodes=10, seed=1, max_episode_steps=300).successes.mean()
        > 0.8
    )
    assert agent.predict([0.3, 0.5], action_masks=[1, 0, 0])[0] == 0


def test_rcpi_from_a_datasets_states_with_any_classifier():
    data = lspi.collect(CHAIN, steps=500, seed=0)
    agents = [
        RCPI(CHAIN, DecisionTreeClassifier(), seed=0, patience=None).fit(data) for _ in range(2)
    ]
    assert lspi.exploitability(agents[0], CHAIN) < 0.02
    assert vars(agents[0].report_.history[-1]) == vars(agents[1].report_.history[-1])


@pytest.mark.parametrize("classifier", ["svm", "network"])
def test_no_example_or_one_class(classifier):
    nothing = RCPI(gym.make(CHAIN, rewarded=[]), classifier, seed=0).fit()
    assert "nothing was learned" in nothing.report_.reason and nothing.predict(3)[0] in (0, 1)
    rightward = RCPI(gym.make(CHAIN, rewarded=[19]), classifier, seed=0).fit()
    assert rightward.predict(range(20))[0].all()


def test_the_best_iteration_is_kept():
    seen = []
    agent = RCPI(
        PENDULUM, states=6, rollouts=3, patience=None, tol=0.0, seed=3, validation_steps=200
    )
    agent.fit(callback=lambda step, policy: seen.append((step.success_rate, step.score)))
    assert len(set(seen)) > 1 and seen[agent.report_.chosen - 1] == max(seen)


def test_small_teams_and_games():
    team = pettingzoo.make("parallel", "LSPI/SysAdmin-v0", n_machines=2)
    agent = RCPI(JointAction(team), states=160, horizon=20, rollouts=40, seed=0).fit()
    assert lspi.exploitability(agent, team) < 0.1 * lspi.solve(team).start_value
    soccer = FixedOpponent(
        pettingzoo.make("parallel", "LSPI/Soccer-v0", max_cycles=100), side="min"
    )
    striker = RCPI(soccer, states=480, rollouts=10, horizon=20, max_iterations=3, seed=0).fit()
    assert lspi.evaluate(striker, soccer, episodes=200, seed=1).returns.mean() > 0.7
    router = RCPI(FLOW, states=101, horizon=60, max_iterations=3, seed=0).fit()
    assert lspi.exploitability(router, FLOW) < 0.2 * lspi.exploitability(None, FLOW)


def test_gymnasiums_cartpole():
    box = ([-1, -1, -0.15, -1], [1, 1, 0.15, 1])
    agent = RCPI(
        "CartPole-v1",
        gamma=0.99,
        distribution=box,
        rollouts=5,
        max_iterations=2,
        validation_episodes=5,
        seed=0,
    )
    assert lspi.evaluate(agent.fit(), "CartPole-v1", episodes=5, seed=1).returns.mean() > 300
    with pytest.raises(ValueError, match="Simulator"):
        RCPI("Acrobot-v1", gamma=0.9).fit()


def test_cbmpi_and_search_learn_small_tetris(tmp_path):
    env, basis = gym.make("LSPI/Tetris-v0", height=6), TetrisBasis(height=6)
    states = lspi.recipe("LSPI/Tetris-v0", "cbmpi", height=6).collect(2000, seed=0)
    for agent in (
        CBMPI(env, basis, TetrisBoardBasis(height=6), max_iterations=4, seed=0).fit(states),
        PolicySearch(env, basis, generations=15, episodes=20, seed=0).fit(),
    ):
        agent.save(tmp_path / "agent")
        loaded = lspi.load(tmp_path / "agent")
        assert type(loaded) is type(agent) and str(loaded.report_) == str(agent.report_)
        assert lspi.evaluate(loaded, env, episodes=300, seed=1).returns.mean() > 25


def test_a_search_keeps_the_stage_that_suits_its_own_env():
    own, other = (gym.make(CHAIN, rewarded=[end]) for end in (0, 19))
    settings = {"generations": 3, "population": 8, "episodes": 8, "seed": 0}
    search = PolicySearch(own, Polynomial(0), practice=[own, other], **settings).fit()
    assert "stage 1 of 2" in search.report_.reason and search.predict(10)[0] == 0


def test_cbmpi_with_blocks_of_weights():
    agent = CBMPI(CHAIN, Polynomial(1), Tabular(), states=200, rollouts=5, seed=0).fit()
    assert lspi.exploitability(agent, CHAIN) < 0.1


def test_the_rollout_policy_keeps_to_the_masks_that_it_is_given():
    policy = lspi.RolloutPolicy("LSPI/ChainWalk-v0", horizon=3, seed=0)
    assert policy.predict([0, 0])[0].tolist() == [1, 1]
    assert policy.predict([0, 0], action_masks=[[1, 0], [1, 1]])[0].tolist() == [0, 1]
    assert policy.predict(0, action_masks=[1, 0])[0] == 0


def test_short_episodes_are_walked_many_at_a_time():
    game, widths = gym.make("LSPI/Tetris-v0", height=4).unwrapped.simulator, []

    def act(boards):
        widths.append(len(boards))
        return np.zeros(len(boards), int)

    assert len(discounted(game, act, 1 - 1e-6, 20_000, np.random.default_rng(0))) == 20_000
    assert len(widths) < 100 and sum(widths) < 30_000
