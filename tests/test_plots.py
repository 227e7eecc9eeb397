import numpy as np
import pytest
from pytest import approx

import lspi
from lspi import plots
from lspi.agents import LSPI
from lspi.features import Polynomial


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
