"""The strongest plain-NumPy LSPI, as a yardstick for speed and an oracle for Q-values."""

import numpy as np

from lspi.arrays import Array, FloatArray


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
