import numpy as np
import pettingzoo
import pytest
from pytest import approx

import lspi
from lspi import plots
from lspi.agents import LSPI, BehaviourCloning
from lspi.animation import save_gif
from lspi.comparison import Comparison, Point
from lspi.envs.drawing.canvas import Canvas
from lspi.features import Polynomial, Tabular


def test_a_learning_curve_shows_means_and_keeps_labels_as_text(tmp_path):
    name = r"_cost in $\nonsense$"
    figure = plots.learning_curve([1, 2], {name: [[1, 3], [4, 6]]}, path=tmp_path / "curve.svg")
    assert figure.axes[0].lines[0].get_ydata() == approx([2, 5])
    assert figure.legends[0].get_texts()[0].get_text() == name
    assert (tmp_path / "curve.svg").read_text().startswith("<?xml")


def test_maps_put_the_first_dimension_across():
    points = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    actions = np.arange(50) % 2
    data = lspi.Dataset(points, actions, points[:, 2] * actions, points, [1] * 50)
    agent = LSPI(Polynomial(1), gamma=0.5).fit(data)
    for plot in (plots.value_map, plots.policy_map):
        shown = plot(agent, [-1, -1], [1, 1], dimensions=(2, 0)).axes[0].collections[0].get_array()
        assert np.asarray(shown)[[0, -1]][:, [0, -1]] == approx(np.array([[0, 1], [0, 1]]))
        with pytest.raises(ValueError, match="low and high"):
            plot(agent)


def test_discrete_observations_need_no_range():
    agent = LSPI().fit(lspi.exact_transitions("LSPI/ChainWalk-v0"))
    assert plots.policy_map(agent).axes[0].collections[0].get_array()[0].tolist() == [1, 1, 0, 0]


def test_maps_of_a_continuous_action():
    rng = np.random.default_rng(0)
    x, taken = rng.uniform(-1, 1, (2, 300, 2))
    rewards = x[:, 0] - ((taken - x * [0.5, -0.5]) ** 2).sum(axis=1)
    data = lspi.Dataset(x, taken, rewards, x, np.ones(300))
    agent = LSPI(lspi.features.Polynomial(2), gamma=0).fit(data)
    across, up = np.meshgrid(*[np.linspace(-1, 1, 200)] * 2)
    shown = (
        plots.value_map(agent, [-1, -1], [1, 1]),
        plots.policy_map(agent, [-1, -1], [1, 1], column=1),
    )
    for figure, expected in zip(shown, (across, -0.5 * up), strict=True):
        np.testing.assert_allclose(figure.axes[0].collections[0].get_array(), expected, atol=1e-6)


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_maps_step_through_whole_numbers_and_name_the_actions():
    agent = LSPI().fit(lspi.exact_transitions("LSPI/ChainWalk20-v0"))
    axes = plots.value_map(agent, 2.5, 6).axes[0]
    assert axes.lines[1].get_ydata() == approx(agent.q_values([3, 4, 5, 6])[:, 1])
    assert texts(axes.get_legend()) == ["left", "right"]
    cells = np.indices((4, 3)).reshape(2, -1).T.repeat(20, axis=0)
    actions = np.arange(len(cells)) % 2
    data = lspi.Dataset(cells, actions, (cells[:, 0] - 1.5) * actions, cells, 1 + 0 * actions)
    for fitted in (LSPI(Tabular(), gamma=0.5).fit(data), lspi.fit(data, gamma=0.5, seed=0)):
        shown = plots.value_map(fitted, [0, 0], [3, 2]).axes[0].collections[0].get_array()
        assert np.asarray(shown) == approx(np.tile([0, 0, 0.5, 1.5], (3, 1)), abs=1e-6)


@pytest.mark.parametrize("exact", ["optimal", "evaluated"])
def test_q_by_iteration_is_drawn_beside_the_exact_q(exact):
    env_id = "LSPI/ChainWalk20-v0"
    agent = LSPI(Tabular()).fit(lspi.exact_transitions(env_id))
    figure = plots.q_iterations(agent, exact=exact, most=30)
    assert len(figure.axes) == agent.report_.iterations > 2
    gaps = [
        abs(axes.lines[0].get_ydata() - axes.lines[1].get_ydata()).max() for axes in figure.axes
    ]
    assert gaps[-1] < 1e-6 and (max(gaps) < 1e-6) == (exact == "evaluated")
    assert texts(figure.legends[0])[:2] == ["left, learned", "left, exact"]


def test_mixed_strategies_show_both_sides():
    plan, states = lspi.solve("LSPI/Soccer-v0"), [[1, 1, 1, 2, 0], [1, 2, 2, 3, 0]]
    for axes, side in zip(plots.mixed_strategies(plan, states).axes, ["max", "min"], strict=True):
        heights = np.reshape([bar.get_height() for bar in axes.patches], (5, 2)).T
        assert heights == approx(plan.strategy(states, side))
        assert texts(axes.get_legend())[::-1] == ["up", "down", "left", "right", "stand"]
    assert len(plots.mixed_strategies(lspi.solve("LSPI/FlowControl-v0")).axes[0].patches) == 202
    with pytest.raises(ValueError, match="pass observations"):
        plots.mixed_strategies(plan)


def test_a_curve_by_time_never_runs_backwards():
    costs = {100: 0.5, 200: 0.1, 400: 0.2}
    points = [Point("LSPI", 0, samples, cost, samples, None) for samples, cost in costs.items()]
    by_samples, by_time, _ = Comparison("an env", points, {}).plot().axes
    assert by_samples.lines[0].get_ydata().tolist() == [100, 200, 400]
    assert by_time.lines[0].get_xydata().tolist() == [[0.1, 200], [0.2, 400]]


def test_a_gif_says_who_plays_and_the_score(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(Canvas, "text", lambda self, at, words, *_: written.append(words))
    env = pettingzoo.make("parallel", "LSPI/Soccer-v0", render_mode="rgb_array")
    options = {"opponent": "uniform", "side": "min", "seed": 0}
    steps = save_gif(lspi.solve(env), env, tmp_path / "a.gif", **options)["steps"]
    assert written[-3:] == ["random: -1", "GamePlan: 1", f"score after step {steps}"]


def test_texts_and_dimensions_that_do_not_fit_are_refused():
    agent = LSPI().fit(lspi.exact_transitions("LSPI/ChainWalk-v0"))
    for plot in (plots.value_map, plots.policy_map, plots.mixed_strategies, plots.q_iterations):
        plot(agent, action_names=np.array(["west", "east"]))
        with pytest.raises(ValueError, match="action_names has 1 entries, where 2 are needed"):
            plot(agent, action_names=["west"])
    with pytest.raises(ValueError, match="dimensions must be"):
        plots.value_map(agent, dimensions=[3])
    with pytest.raises(ValueError, match="an amount is repeated"):
        plots.learning_curve([1, 1], [[0], [5]])


def test_data_that_names_its_actions_needs_no_env():
    metadata = {"env_id": "LSPI/ChainWalk-v0", "env_kwargs": {"unknown": 1}}
    data = lspi.Dataset([0, 1], ["in", "out"], [0, 1], [1, 0], [1, 1], metadata=metadata)
    legend = plots.value_map(LSPI(Tabular(), gamma=0).fit(data), 0, 1).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["in", "out"]


def test_an_agent_that_draws_is_mapped_by_its_likeliest_action():
    states = np.arange(400) % 40
    actions = (states < 20) ^ (np.arange(400) < 120)
    clone = BehaviourCloning(seed=0).fit(
        lspi.Dataset(states, 1 * actions, states, states, [1] * 400)
    )
    shown = plots.policy_map(clone, 0, 39).axes[0].collections[0].get_array()[0]
    assert shown.tolist() == [1] * 20 + [0] * 20
    with pytest.raises(ValueError, match="has no values to show"):
        plots.value_map(clone, 0, 39)


def test_a_turn_based_game_shows_the_movers_choice():
    data = lspi.collect(pettingzoo.make("aec", "classic/tictactoe-v3"), episodes=10, seed=0)
    agent = lspi.agents.MinimaxLSPI(Tabular(), gamma=0.9).fit(data)
    (axes,) = plots.mixed_strategies(agent, seen := data.observations[:4]).axes
    heights = [[bar.get_height() for bar in bars] for bars in axes.containers]
    assert np.transpose(heights) == approx(agent.probabilities(seen))
