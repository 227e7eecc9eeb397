"""Multi-agent envs as other people write them."""

import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


def tictactoe():
    return pettingzoo.make("aec", "classic/tictactoe-v3")


def openspiel(name, **config):
    from shimmy import OpenSpielCompatibilityV0

    return OpenSpielCompatibilityV0(game_name=name, config=config or None)


class Nim(AECEnv):
    """Take stones, and win with the last. The observation does not tell whose move it is.

    Each player may take up to its own limit. With `slip`, a move sometimes takes only one.
    """

    metadata = {"name": "nim"}  # noqa: RUF012

    def __init__(self, stones=10, limits=(3, 3), slip=0.0):
        self.possible_agents = [f"p{i}" for i in range(len(limits))]
        self.start, self.limits, self.slip = stones, limits, slip
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return spaces.Discrete(self.start + 1)

    def action_space(self, agent):
        return spaces.Discrete(self.limits[self.possible_agents.index(agent)])

    def observe(self, agent):
        return self.stones

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.stones = list(self.possible_agents), self.start
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        assert action in self.action_space(mover)
        self.stones = max(self.stones - 1 - action * (self.rng.random() >= self.slip), 0)
        if not self.stones:
            others = len(self.agents) - 1
            self.rewards = {agent: 1 if agent == mover else -1 / others for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]


class Shifts(ParallelEnv):
    """Worker i leaves after i + 1 steps, and is paid for naming the step's parity until then."""

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return spaces.Discrete(4, start=1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.age = list(self.possible_agents), 1
        return dict.fromkeys(self.agents, 1), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        present, self.agents, self.age = self.agents, self.agents[1:], self.age + 1
        return (
            dict.fromkeys(present, self.age),
            {agent: 1.0 * (actions[agent] != self.age % 2) for agent in present},
            {agent: agent == present[0] for agent in present},
            dict.fromkeys(present, False),
            {agent: {} for agent in present},
        )
