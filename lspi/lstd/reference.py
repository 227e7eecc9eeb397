"""LSTDQ and LSPI as the thesis states them (Figs. 6.3 and 6.6), written to be read.

The agents compute the same weights without building these matrices, and are tested against them.
`features` is (samples, actions, k): φ(s, a) for every action in each sample's state.
"""

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset


def lstdq(
    data: Dataset,
    features: FloatArray,
    next_features: FloatArray,
    policy: FloatArray,
    gamma: float,
    ridge: float = 0.0,
) -> FloatArray:
    """Solve A w = b, with A = Φᵀ(Φ − γΦ′) and b = Φᵀr.

    Parameters
    ----------
    data
        The samples, with actions counted from 0.
    features, next_features
        Of each sample's state, and of its next state.
    policy
        (samples, actions): the probability of each action in the next state.
    gamma
        The discount factor.
    ridge
        Added to the diagonal of A.
    """
    phi = features[np.arange(len(data)), data.actions]
    next_phi = (policy[:, :, None] * next_features).sum(axis=1)
    next_phi[data.terminated] = 0.0
    weighted = phi if data.weights is None else data.weights[:, None] * phi
    a = weighted.T @ (phi - gamma * next_phi) + ridge * np.eye(phi.shape[1])
    b = weighted.T @ data.rewards
    return np.linalg.solve(a, b)


def lspi(
    data: Dataset,
    features: FloatArray,
    next_features: FloatArray,
    gamma: float,
    max_iterations: int = 100,
) -> FloatArray:
    """From zero weights, value the greedy policy again and again until it stays the same.

    Parameters
    ----------
    data
        The samples, with actions counted from 0.
    features, next_features
        Of each sample's state, and of its next state.
    gamma
        The discount factor.
    max_iterations
        The weights of this iteration are returned if the policy is still changing.
    """
    _, actions, k = features.shape
    legal = True if data.next_action_masks is None else data.next_action_masks
    weights = np.zeros(k)
    for _ in range(max_iterations):
        greedy = np.where(legal, next_features @ weights, -np.inf).argmax(axis=1)
        before, weights = (
            weights,
            lstdq(data, features, next_features, np.eye(actions)[greedy], gamma),
        )
        if np.array_equal(weights, before):
            break
    return weights


def per_action(state_features: FloatArray, actions: int) -> FloatArray:
    """φ(s, a): the state's features in the action's own block, and zeros in the others.

    Parameters
    ----------
    state_features
        (samples, d), as a basis gives them.
    actions
        The number of actions.
    """
    return np.stack([np.kron(block, state_features) for block in np.eye(actions)], axis=1)
