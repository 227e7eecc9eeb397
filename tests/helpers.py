"""Truths written in a few lines of NumPy, and small envs with awkward habits."""

import gymnasium as gym
import numpy as np
import pettingzoo
from gymnasium import spaces
from hypothesis import strategies as st

from lspi import Dataset
from lspi.lstd import reference

seeds = st.integers(0, 2**31)


def identity(observations):
    return observations


def random_mdp(rng, states=6, actions=3):
    return rng.dirichlet(np.full(states, 0.5), (states, actions)), rng.normal(
        size=(states, actions)
    )


def mdp_dataset(transitions, rewards):
    s, a, t = np.nonzero(transitions)
    return Dataset(s, a, rewards[s, a], t, np.zeros(len(s)), weights=transitions[s, a, t])


def optimal_q(transitions, rewards, gamma):
    q = np.zeros(rewards.shape)
    for _ in range(1000):
        q = rewards + gamma * transitions @ q.max(axis=1)
    return q


def chain_model(n, rewarded):
    transitions = np.zeros((n, 2, n))
    for s in range(n):
        for a, move in enumerate((-1, 1)):
            transitions[s, a, np.clip(s + move, 0, n - 1)] += 0.9
            transitions[s, a, np.clip(s - move, 0, n - 1)] += 0.1
    return transitions, np.isin(np.arange(n), rewarded)[:, None] * np.ones(2)


def random_data(rng, rows=300, width=4, actions=3, **fields):
    return Dataset(
        rng.normal(size=(rows, width)),
        rng.permutation(np.arange(rows) % actions),
        rng.normal(size=rows),
        rng.normal(size=(rows, width)),
        rng.random(rows) < 0.1,
        **fields,
    )


def naive_lstdq(data, probabilities, gamma, ridge=0.0):
    """The reference form, with the observations as features."""
    before, after = (
        reference.per_action(rows, probabilities.shape[1])
        for rows in (data.observations, data.next_observations)
    )
    return reference.lstdq(data, before, after, probabilities, gamma, ridge)


def assert_same_dataset(first, second):
    assert first.columns.keys() == second.columns.keys()
    for name, values in first.columns.items():
        np.testing.assert_array_equal(values, second.columns[name], err_msg=name, strict=True)
    assert first.action_space == second.action_space
    assert first.observation_space == second.observation_space


class Counter(gym.Env):
    """Counts up from 100 × the episode's number, in a reused array. Action 2 ends the episode.

    Action 1 is illegal on odd counts. The reward is the count being left.
    """

    observation_space = spaces.Box(0, 1e9, (1,), np.float64)
    action_space = spaces.Discrete(3)

    def __init__(self):
        self.episode = 0

    def _info(self):
        self.mask[1] = self.state[0] % 2 == 0
        return {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.state, self.mask = np.array([100.0 * self.episode]), np.ones(3, np.int8)
        return self.state, self._info()

    def step(self, action):
        self.state += 1
        return self.state, self.state[0] - 1, bool(action == 2), False, self._info()


def counter(limit=4):
    return gym.wrappers.TimeLimit(Counter(), limit)


def assert_counter_data(data, limit=4):
    counts = data.observations[:, 0]
    np.testing.assert_array_equal(data.next_observations[:, 0], counts + 1)
    np.testing.assert_array_equal(data.rewards, counts)
    np.testing.assert_array_equal(data.states, data.observations)
    np.testing.assert_array_equal(data.terminated, data.actions == 2)
    assert data.truncated[counts % 100 == limit - 1].all()
    np.testing.assert_array_equal(data.action_masks[:, 1], counts % 2 == 0)
    np.testing.assert_array_equal(data.next_action_masks[:, 1], counts % 2 == 1)
    for episode in data.episodes():
        np.testing.assert_array_equal(episode.observations[:, 0] % 100, np.arange(len(episode)))
        assert not (episode.terminated | episode.truncated)[:-1].any()


class Repeated(pettingzoo.ParallelEnv):
    """A third party's repeated matrix game: no `state()`, and masks inside the observations.

    "row" may not take its last action on odd steps. "column" is paid `-payoffs + bonus`.
    """

    metadata = {"name": "repeated"}  # noqa: RUF012
    possible_agents = ("row", "column")
    render_mode = None

    def __init__(self, payoffs, bonus=0.0):
        self.payoffs, self.bonus = np.array(payoffs, float), bonus

    def action_space(self, agent):
        return spaces.Discrete(self.payoffs.shape[agent == "column"])

    def observation_space(self, agent):
        mask = spaces.MultiBinary(int(self.action_space(agent).n))
        return spaces.Dict(observation=spaces.Discrete(2), action_mask=mask)

    def _observations(self):
        masks = {
            agent: np.ones(self.action_space(agent).n, np.int8) for agent in self.possible_agents
        }
        masks["row"][-1] = self.age % 2 == 0
        return {a: {"observation": self.age % 2, "action_mask": mask} for a, mask in masks.items()}

    def reset(self, seed=None, options=None):
        self.agents, self.age = list(self.possible_agents), 0
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert self._observations()["row"]["action_mask"][actions["row"]]
        paid = self.payoffs[actions["row"], actions["column"]]
        self.age += 1
        self.agents = self.agents if self.age < 10 else []
        everyone = self.possible_agents
        return (
            self._observations(),
            {"row": paid, "column": self.bonus - paid},
            dict.fromkeys(everyone, False),
            dict.fromkeys(everyone, not self.agents),
            {agent: {} for agent in everyone},
        )
