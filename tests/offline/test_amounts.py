"""`lspi.fit` and `assess` on continuous, ordered and several-column actions."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import lspi
from lspi import Dataset
from lspi.agents import LSPI, BehaviourCloning
from lspi.offline.action_forms import form_of
from lspi.solvers.losses import CLIPPED, WEIGHTS, Head, head_losses


class Tank(gym.Env):
    """A level that leaks, and should be 1. The inflow costs a little."""

    observation_space, action_space = Box(-9, 9, (1,), np.float64), Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.age = self.np_random.uniform(0, 1, 1), 0
        return self.level, {}

    def step(self, action):
        reward = -float((self.level[0] - 1) ** 2 + 0.1 * action[0] ** 2)
        self.level = 0.8 * self.level + 0.5 * action + 0.02 * self.np_random.normal()
        self.age += 1
        return self.level, reward, False, self.age == 25, {}


def holding(level):
    return lambda seen: np.clip(0.4 * level + 0.5 * (level - seen), -1, 1)


def worth(policy):
    return lspi.evaluate(policy, Tank(), episodes=100, gamma=0.9, seed=0).discounted_returns.mean()


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    noisy = lambda seen: np.clip(holding(0.6)(seen) + 0.2 * rng.normal(), -1, 1)  # noqa: E731
    return lspi.collect(Tank(), policy=noisy, steps=4000, seed=0)


def one_step(actions, rewards, x, **options):
    return Dataset(x, actions, rewards, x, np.ones(len(x)), metadata={"gamma": 0}, **options)


def test_fit_improves_on_a_controller_and_knows_it(log, tmp_path):
    agent = lspi.fit(log, gamma=0.9, seed=0)
    found, truth = agent.assessment_, worth(agent)
    assert found.verdict == "better"
    assert found.value.low < truth < found.value.high
    assert truth > worth(holding(1.0)) - 0.1 * (worth(holding(1.0)) - found.logged.mean)
    assert agent.predict([0.5])[0] in Tank.action_space
    assert agent.q_values([0.5], [0.6]) > agent.q_values([0.5], [0.0])
    assert list(agent.supported([[0.5], [50.0]])) == [True, False]
    agent.save(tmp_path / "agent.lspi")
    seen = np.array([[0.2], [0.9], [50.0]])
    both = (
        each.predict(seen, deterministic=True)[0]
        for each in (agent, lspi.load(tmp_path / "agent.lspi"))
    )
    np.testing.assert_array_equal(*both)


def test_assess_tells_better_from_worse_from_untried(log):
    assessor = lspi.Assessor(log, gamma=0.9, seed=0)
    for level, verdict in ((0.8, "better"), (0.4, "worse")):
        found = assessor.assess(holding(level))
        assert found.verdict == verdict
        assert found.value.low < worth(holding(level)) < found.value.high
    drains = assessor.assess(lambda seen: [-1.0])
    assert drains.outside > 0.9
    assert "a lower value of the action" in " ".join(drains.reasons)
    assert abs(assessor.assess(assessor.logger).gain.mean) < 0.1
    with pytest.raises(ValueError, match=r"policy's actions, row 0: 1\.5 is outside"):
        assessor.assess(lambda seen: [1.5])


def test_a_logger_that_never_varies_is_not_second_guessed():
    log = lspi.collect(Tank(), policy=holding(0.6), steps=2000, seed=0)
    seen = log.observations[::50]
    assert abs(lspi.fit(log, gamma=0.9, seed=0).predict(seen)[0] - holding(0.6)(seen)).max() < 0.05


@pytest.mark.parametrize("habit", ["two doses", "tied columns"])
def test_what_lies_between_the_logged_actions_is_not_taken_for_tried(habit):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=3000), rng.normal(size=(3000, 2))
    if habit == "two doses":
        taken, untried = np.sign(noise[:, :1]) + 0.1 * noise[:, 1:], [0.0]
    else:
        taken, untried = noise[:, :1] + 0.03 * noise, [1.0, -1.0]
    assessor = lspi.Assessor(one_step(taken, x - (taken**2).sum(axis=1), x), seed=0)
    assert assessor.assess(lambda _: untried).outside > 0.9
    assert assessor.assess(lambda _: np.abs(untried).clip(1)).outside < 0.05


def test_the_clone_has_the_loggers_clipping_and_random_moves():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 6000)
    taken = np.where(
        rng.random(6000) < 0.2, rng.uniform(0, 1, 6000), x + 0.5 + 0.1 * rng.normal(size=6000)
    )
    clone = BehaviourCloning(seed=0).fit(one_step(taken.clip(0, 1), x, x))
    assert clone.policy_.logger.exploration == pytest.approx(0.2, abs=0.03)
    at_the_limit = clone.predict(np.full(4000, 0.5))[0]
    assert np.mean(at_the_limit == 1) == pytest.approx(0.4, abs=0.08)
    assert clone.predict(0.0, deterministic=True)[0] == pytest.approx(0.5, abs=0.03)


def prices(sizes, shuffled=False):
    rng = np.random.default_rng(0)
    x, taken = rng.uniform(0.2, 0.8, 3000), rng.integers(sizes, size=3000)
    rewards = -abs(taken / sizes - x) + 0.1 * rng.normal(size=3000)
    taken = rng.permutation(sizes)[taken] if shuffled else taken
    return one_step(taken, rewards, x, action_space=Discrete(sizes))


def test_two_hundred_sizes_share_what_fifteen_rows_each_show(tmp_path):
    agent, x = lspi.fit(data := prices(200), seed=0), np.linspace(0.25, 0.75, 30)
    taken = agent.predict(x)[0]
    assert taken.dtype == np.int64
    assert abs(taken / 200 - x).mean() < 0.04
    assert lspi.assess(agent, data, seed=0).verdict == "better"
    np.testing.assert_array_equal(agent.probabilities(x).argmax(axis=1), taken)
    assert agent.q_values(x).shape == (30, 200)
    small = np.arange(200) < 40
    assert agent.predict(0.7, action_masks=small)[0] == 39
    assert agent.probabilities(0.7, small)[39] == 1
    agent.save(tmp_path / "agent.lspi")
    np.testing.assert_array_equal(lspi.load(tmp_path / "agent.lspi").predict(x)[0], taken)
    assert abs(LSPI().fit(data).predict(x)[0] / 200 - x).mean() < 0.06


def test_an_ordered_clones_probabilities_are_those_of_its_draws():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 3000)
    taken = 5 * np.rint(40 * x + 3 * rng.normal(size=3000)).clip(0, 40)
    clone = BehaviourCloning(seed=0).fit(one_step(taken, taken, x))
    drawn = np.bincount(clone.predict(np.full(20_000, 0.05))[0] // 5, minlength=41) / 20_000
    np.testing.assert_allclose(clone.probabilities(0.05), drawn, atol=0.01)


def test_numbers_that_are_only_names_are_learned_one_by_one():
    assert form_of("fit", prices(200)).data.schema.is_continuous
    assert form_of("fit", prices(200, shuffled=True)).recoding is None
    assert form_of("fit", prices(13)).recoding is None
    stated = prices(200).replace(metadata={"action_kind": "unordered"})
    assert form_of("fit", stated).recoding is None


def test_one_agents_columns_are_fitted_and_judged_together(tmp_path):
    rng = np.random.default_rng(0)
    room, fan, vent = (
        rng.choice(["cold", "hot"], 2000),
        rng.choice([0, 50, 100], 2000),
        rng.choice(["open", "shut"], 2000),
    )
    rewards = np.where(
        room == "hot", (fan == 100) & (vent == "open"), (fan == 0) & (vent == "shut")
    )
    table = {"room": room, "fan": fan, "vent": vent, "reward": 1.0 * rewards}
    data = Dataset.from_table(table, observations="room", action=["fan", "vent"], terminated=True)
    assert data.action_space == MultiDiscrete([3, 2])
    lspi.fit(data, seed=0).save(tmp_path / "agent.lspi")
    agent = lspi.load(tmp_path / "agent.lspi")
    assert agent.assessment_.verdict == "better"
    assert agent.predict({"room": ["hot", "cold"]})[0].tolist() == [[100, "open"], [0, "shut"]]
    assert agent.q_values({"room": "hot"}).shape == (3, 2)
    assert lspi.assess(lambda _: np.array([50, "open"], object), data).verdict == "worse"


def test_a_switch_beside_a_dose_stays_a_switch():
    rng = np.random.default_rng(0)
    x, dose, on = rng.uniform(-1, 1, 2000), rng.uniform(0, 10, 2000), rng.integers(2, size=2000)
    table = {"x": x, "dose": dose, "on": on, "reward": on * x - (dose - 5 - 3 * x) ** 2 / 20}
    data = Dataset.from_table(table, observations="x", action=["dose", "on"], terminated=True)
    taken = lspi.fit(data, seed=0).predict({"x": [-0.7, 0.7]})[0]
    assert taken[:, 1].tolist() == [0, 1]
    np.testing.assert_allclose(taken[:, 0], [2.9, 7.1], atol=0.6)


def test_the_new_heads_slopes_are_those_of_their_losses():
    rng = np.random.default_rng(0)
    heads = np.array([Head(CLIPPED, 1, 0.1), Head(WEIGHTS, 3)], float)
    outputs = (0.5 * rng.normal(size=(200, 5))).astype(np.float32)
    targets = np.c_[rng.normal(size=200).clip(-1, 1), rng.normal(size=(200, 4))].astype(np.float32)
    head_losses(heads, outputs, targets, slopes := np.empty_like(outputs))
    slopes[:, :2] /= np.exp(outputs[:, 1:2])  # Rows count in proportion to their spread.
    for column, step in enumerate(np.eye(5, dtype=np.float32) / 100):
        up, down = (
            head_losses(heads, outputs + s, targets, 0 * outputs).sum(1) for s in (step, -step)
        )
        np.testing.assert_allclose(slopes[:, column], (up - down) * 50, atol=0.02)


def test_one_mistyped_dose_does_not_hide_the_gain():
    rng = np.random.default_rng(0)
    x, dose = rng.uniform(-1, 1, (2, 800))
    rewards, dose[5] = -((dose - 0.5 * x) ** 2), 9999
    agent = LSPI().fit(one_step(dose, rewards, x))
    assert agent.assessment_.verdict == "better"
    np.testing.assert_allclose(agent.predict([-0.8, 0.8])[0][:, 0], [-0.4, 0.4], atol=0.05)


def test_a_callback_does_not_lift_the_guard():
    log = lspi.collect(Tank(), policy=holding(1.0), steps=500, seed=0)
    agent, seen = LSPI(gamma=0.9).fit(log, callback=lambda *_: None), log.observations[::25]
    assert agent.assessment_.verdict == "unclear"
    assert abs(agent.predict(seen, deterministic=True)[0] - holding(1.0)(seen)).max() < 0.05
