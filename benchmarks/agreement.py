"""A team task whose coordination graph is known."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Agreement(ParallelEnv):
    """Each agent sees the colour that it likes at this step, and names one.

    The team earns 1 for each two neighbours who name the same colour, and 0.6 for each agent who
    names its own, plus noise. The neighbours are a ring in a shuffled order, with some chords.
    """

    metadata = {"name": "agreement"}  # noqa: RUF012

    def __init__(
        self, agents: int, seed: int, chords: int = 2, colours: int = 3, noise: float = 1.0
    ) -> None:
        self.possible_agents = [f"agent_{i}" for i in range(agents)]
        self._space, self._noise = spaces.Discrete(colours), noise
        self._rng = rng = np.random.default_rng(seed)
        order = rng.permutation(agents)
        pairs = [*zip(order, np.roll(order, 1), strict=True)]
        pairs += [rng.choice(agents, 2, replace=False) for _ in range(chords)]
        self.edges = np.unique(np.sort(pairs), axis=0)

    def observation_space(self, agent: str) -> spaces.Discrete:
        return self._space

    def action_space(self, agent: str) -> spaces.Discrete:
        return self._space

    def _each(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)

    def _observe(self) -> dict[str, int]:
        self._liked = self._rng.integers(self._space.n, size=len(self.possible_agents))
        return dict(zip(self.possible_agents, self._liked.tolist(), strict=True))

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._rng = self._rng if seed is None else np.random.default_rng([seed, 1])
        self.agents, self._age = list(self.possible_agents), 0
        return self._observe(), self._each({})

    def step(self, actions: dict[str, int]) -> Any:
        named = np.array([actions[agent] for agent in self.agents])
        reward = np.equal(*named[self.edges.T]).sum() + 0.6 * (named == self._liked).sum()
        self._age += 1
        self.agents = self.agents if self._age < 20 else []
        reward += self._noise * self._rng.normal()
        flags = self._each(False), self._each(not self.agents)
        return self._observe(), self._each(reward), *flags, self._each({})
