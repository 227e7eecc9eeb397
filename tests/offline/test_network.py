import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax

from lspi.solvers.losses import CLASSES, GAUSSIAN, MEAN, Q_VALUES, Head, gaussians
from lspi.solvers.network import Network
from lspi.solvers.training import Split, Trainer, train
from tests.helpers import seeds


def fitted(inputs, targets, heads, steps=1000):
    rng = np.random.default_rng(0)
    untrained = Network.random(inputs.shape[1], heads, rng, 32)
    return train(untrained, inputs, targets, Split.of(np.ones(len(inputs)), rng), steps, rng)


@given(
    seeds,
    st.sampled_from([Head(MEAN), Head(CLASSES, 3, 0.2), Head(Q_VALUES, 3, 0.5)]),
)
def test_the_first_step_goes_against_the_numerical_gradient(seed, head):
    rng = np.random.default_rng(seed)
    network = Network.random(2, [head], rng, 4)
    network.parameters += rng.normal(0, 0.3, len(network.parameters)).astype(np.float32)
    inputs = rng.normal(size=(16, 2))
    targets = np.c_[rng.integers(3, size=16), rng.normal(size=16)][:, : 1 + (head.loss == Q_VALUES)]
    before = network.parameters.copy()

    def loss(parameters):
        return Network(network.sizes, [head], parameters).losses(inputs, targets).mean()

    gradient = (
        np.array([loss(before + d) - loss(before - d) for d in 0.01 * np.eye(len(before))]) / 0.02
    )
    Trainer(network).descend(inputs, targets, np.arange(16)[None], 0.01)
    clear = abs(gradient) > 2e-3
    assert clear.sum() > 10
    assert (network.parameters - before)[clear] == approx(
        -0.01 * np.sign(gradient[clear]), abs=1e-3
    )


def test_heads_learn_a_mean_a_spread_and_probabilities_and_skip_missing_targets():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 20_000)
    noisy = np.sin(x) + (0.5 + 0.2 * x) * rng.normal(size=len(x))
    targets = np.c_[noisy, rng.random(len(x)) < (x + 2) / 4, np.where(x < 0, x * x, np.nan)]
    network = fitted(x[:, None], targets, [Head(GAUSSIAN), Head(CLASSES, 2), Head(MEAN)])
    grid = np.linspace(-1.5, 1.5, 7)
    outputs = network(grid[:, None])
    means, spreads = gaussians(outputs[:, :2])
    assert means[:, 0] == approx(np.sin(grid), abs=0.06)
    assert spreads[:, 0] == approx(0.5 + 0.2 * grid, rel=0.1)
    assert softmax(outputs[:, 2:4], axis=1)[:, 1] == approx((grid + 2) / 4, abs=0.04)
    assert outputs[:3, 4] == approx(grid[:3] ** 2, abs=0.06)


def test_training_on_noise_learns_next_to_nothing():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1000, 10))
    assert abs(fitted(inputs, rng.normal(size=(1000, 1)), [Head(MEAN)])(inputs)).mean() < 0.1


def test_shapes_are_checked_before_any_kernel_runs():
    network, inputs = (
        Network.random(2, [Head(CLASSES, 3)], np.random.default_rng(0)),
        np.zeros((4, 2)),
    )
    with pytest.raises(ValueError, match="2 columns"):
        network(np.zeros((4, 3)))
    with pytest.raises(ValueError, match="below 3"):
        network.losses(inputs, np.full((4, 1), 3))
    with pytest.raises(ValueError, match="below 4"):
        Trainer(network).descend(inputs, np.zeros((4, 1)), np.array([[4]]), 0.1)
    with pytest.raises(ValueError, match="do not fit"):
        Network(network.sizes, network.heads, network.parameters[1:])
