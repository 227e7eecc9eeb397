"""What a careful user would write in plain NumPy, as yardsticks for speed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import lfilter

from lspi import Dataset
from lspi._utils.arrays import Array, FloatArray


def block_grouped_lspi(
    features: FloatArray,
    actions: Array,
    rewards: FloatArray,
    next_features: FloatArray,
    discounts: FloatArray,
    n_actions: int,
    iterations: int,
) -> FloatArray:
    """Rows grouped by action once, ΦᵀΦ and b once, then one product per pair of actions."""
    width = features.shape[1]
    spans = [slice(a * width, (a + 1) * width) for a in range(n_actions)]
    gram = np.zeros((n_actions * width, n_actions * width))
    target = np.zeros(n_actions * width)
    groups = []
    for action, span in enumerate(spans):
        rows = np.flatnonzero(actions == action)
        own = features[rows]
        gram[span, span] = own.T @ own
        target[span] = rewards[rows] @ own
        groups.append((own * discounts[rows, None], next_features[rows]))
    weights = np.zeros(n_actions * width)
    for _ in range(iterations):
        matrix = gram.copy()
        for span, (own, after) in zip(spans, groups, strict=True):
            greedy = (after @ weights.reshape(n_actions, width).T).argmax(axis=1)
            for action, other in enumerate(spans):
                rows = np.flatnonzero(greedy == action)
                matrix[span, other] -= own.take(rows, axis=0).T @ after.take(rows, axis=0)
        try:
            weights = np.linalg.solve(matrix, target)
        except np.linalg.LinAlgError:
            weights = np.linalg.lstsq(matrix, target)[0]
    return weights


def q_learning(data: Dataset, basis: Callable[[Array], FloatArray]) -> FloatArray:
    before, after = basis(data.observations), basis(data.next_observations)
    weights = np.zeros((data.actions.max() + 1, before.shape[1]))
    steps = zip(
        before, data.actions.tolist(), data.rewards, after, data.discounts(0.95), strict=True
    )
    for features, action, reward, ahead, discount in steps:
        error = reward + discount * (weights @ ahead).max() - weights[action] @ features
        weights[action] += 0.01 * error * features
    return weights


def _traces(data: Dataset, features: FloatArray) -> FloatArray:
    """One filter call for each episode."""
    episodes = np.split(features, np.flatnonzero(data.terminated | data.truncated)[:-1] + 1)
    return np.vstack([lfilter([1.0], [1.0, -0.95 * 0.7], each, axis=0) for each in episodes])


def td(data: Dataset, basis: Callable[[Array], FloatArray]) -> FloatArray:
    before = basis(data.observations)
    gaps = data.discounts(0.95)[:, None] * basis(data.next_observations) - before
    weights = np.zeros(before.shape[1])
    for trace, reward, gap in zip(_traces(data, before), data.rewards, gaps, strict=True):
        weights += 0.01 * (reward + gap @ weights) * trace
    return weights


def lstd(data: Dataset, basis: Callable[[Array], FloatArray]) -> FloatArray:
    before = basis(data.observations)
    gaps = before - data.discounts(0.95)[:, None] * basis(data.next_observations)
    traces = _traces(data, before)
    return np.linalg.solve(traces.T @ gaps, data.rewards @ traces)


def collect(env: Any, steps: int) -> list[Array]:
    rows, observation = [], env.reset(seed=0)[0]
    for _ in range(steps):
        action = env.action_space.sample()
        reached, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, reward, reached, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else reached
    return [np.array(column) for column in zip(*rows, strict=True)]
