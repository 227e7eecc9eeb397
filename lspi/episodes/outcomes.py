"""A model's transitions as a weighted dataset (thesis Fig. 6.5).

LSTDQ with a model sums over next states where the plain form samples one. That sum is what plain
LSTDQ computes from one row for each outcome, weighted by its probability.
"""

import numpy as np

from lspi._utils.arrays import Array, IntArray
from lspi.data.dataset import Dataset
from lspi.data.spaces import choices, joint_actions, joint_masks
from lspi.envs.inspection import EnvLike, describe, require_simulator
from lspi.envs.simulator import Simulator


def exact_transitions(env: EnvLike, pairs: Dataset | None = None) -> Dataset:
    """Every outcome of state-action pairs, as rows weighted by their probability.

    Parameters
    ----------
    env
        An id, one of our envs, or a `Simulator` that lists its noise cases.
    pairs
        A dataset whose states and actions to take. By default every legal pair.
    """
    simulator, env = require_simulator(env)
    probabilities, noise = simulator.noise_cases()
    if pairs is None:
        states, actions = _all_pairs(simulator)
        weights = np.ones(len(states))
    else:
        states = simulator.as_states(pairs.observations if pairs.states is None else pairs.states)
        actions = pairs.actions
        weights = pairs.row_weights
    pair, case = np.nonzero(np.outer(weights, probabilities))
    states = states[pair]
    step = simulator.step(states, actions[pair], noise[case])
    return Dataset(
        simulator.observe(states),
        actions[pair],
        step.rewards,
        simulator.observe(step.states),
        step.terminated,
        weights=weights[pair] * probabilities[case],
        action_space=simulator.action_space,
        observation_space=simulator.observation_space,
        action_masks=simulator.action_masks(states),
        next_action_masks=simulator.action_masks(step.states),
        episode_ids=pair,
        states=states,
        metadata=describe(env) | (pairs.metadata if pairs else {}),
        copy=False,
    )


def _all_pairs(simulator: Simulator) -> tuple[Array, IntArray]:
    states = simulator.all_states()
    joint = joint_actions(simulator.action_space)
    legal = np.ones((len(states), len(joint)), np.bool_)
    if (masks := simulator.action_masks(states)) is not None:
        legal = joint_masks(masks, choices(simulator.action_space)[1])
    state, action = np.nonzero(legal)
    return states[state], joint[action]
