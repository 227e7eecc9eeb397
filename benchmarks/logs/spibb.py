"""Lower-Approx-Soft-SPIBB (Scholl et al., 2022), given only a log's rows."""

import numpy as np

import lspi
from lspi._utils.arrays import FloatArray

_ITERATIONS = 20


def soft_spibb(data: lspi.Dataset, gamma: float, budget: float) -> FloatArray:
    """Each state's action probabilities. The logger is estimated by counting, and δ is 1.

    In each state, the probability added to each action, times that pair's Hoeffding error, may add
    up to `budget`.
    """
    states, actions = data.observation_space.n, data.action_space.n
    moves, paid = np.zeros((states, actions, states)), np.zeros((states, actions))
    np.add.at(moves, (data.observations, data.actions, data.next_observations), 1)
    np.add.at(paid, (data.observations, data.actions), data.rewards)
    counts = moves.sum(axis=2)
    rows = np.maximum(counts, 1e-12)
    moves, paid = moves / rows[:, :, None], paid / rows
    errors = np.sqrt(2 * np.log(2 * states * actions) / rows)
    policy = logger = rows / rows.sum(axis=1, keepdims=True)
    for _ in range(_ITERATIONS):
        chain = np.eye(states) - gamma * np.einsum("sa,sat->st", policy, moves)
        q = paid + gamma * moves @ np.linalg.solve(chain, (policy * paid).sum(axis=1))
        moved = _moved(logger, q, errors, budget)
        improves = ((moved - policy) * q).sum(axis=1) > 1e-9
        if not improves.any():
            break
        policy = np.where(improves[:, None], moved, policy)
    return policy


def _moved(logger: FloatArray, q: FloatArray, errors: FloatArray, budget: float) -> FloatArray:
    """From the worst action up, probability goes where it gains most for its error."""
    policy, states, left = logger.copy(), np.arange(len(q)), np.full(len(q), budget)
    for source in q.argsort(axis=1).T:
        target = ((q - q[states, source, None]) / errors).argmax(axis=1)
        mass = np.minimum(policy[states, source], left / errors[states, target])
        mass *= q[states, target] > q[states, source]
        policy[states, source] -= mass
        policy[states, target] += mass
        left = np.maximum(left - mass * errors[states, target], 0)
    return policy
