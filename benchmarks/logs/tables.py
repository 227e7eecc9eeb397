"""Two published tabular tasks, whose true returns are exact."""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from gymnasium import spaces
from scipy import sparse

from benchmarks.logs.task import Task, always
from lspi._utils.arrays import FloatArray


class Table(Task):
    final: tuple[int, ...] = ()
    """The states that end an episode."""

    @property
    @abstractmethod
    def arrays(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """P(s′|s, a), the reward for reaching each state, and the probability of starting in it."""

    @cached_property
    def _moves(self):
        return sparse.csr_array(self.arrays[0].reshape(-1, len(self.arrays[1])))

    @cached_property
    def _running(self):
        return self._moves.data.cumsum()

    def start(self, count, rng):
        return rng.choice(len(self.arrays[2]), count, p=self.arrays[2])

    def step(self, states, actions, rng):
        # Each pair's probabilities add 1 to the running total.
        places = states * self.actions + actions + rng.uniform(1e-8, 1 - 1e-8, len(states))
        states = self._moves.indices[np.searchsorted(self._running, places)].astype(np.int64)
        return states, self.arrays[1][states], np.isin(states, self.final)

    def _q(self, value_of) -> FloatArray:
        rewards = self.arrays[1]
        going, values = ~np.isin(np.arange(len(rewards)), self.final), 0.0
        for _ in range(500):
            q = (self._moves @ (rewards + self.gamma * going * values)).reshape(-1, self.actions)
            values = value_of(q)
        return q

    def true_return(self, policy, episodes=None):
        probabilities = policy.probabilities(np.arange(len(self.arrays[1])))
        q = self._q(lambda q: (probabilities * q).sum(axis=1))
        return float(self.arrays[2] @ (probabilities * q).sum(axis=1))

    def rivals(self):
        best = self._q(lambda q: q.max(axis=1)).argmax(axis=1)
        worst = self._q(lambda q: q.min(axis=1)).argmin(axis=1)
        states = np.arange(len(best))
        blend = (self.logger(0).probabilities(states) + np.eye(self.actions)[best]) / 2
        return {
            "tuned": lambda seen: best[seen],
            "worst": lambda seen: worst[seen],
            "always 0": always(0),
            "half tuned": lambda seen: blend[seen],
        }


class Sepsis(Table):
    """Needs the `icu-sepsis` package. A log's size is its number of episodes."""

    name, gamma, actions, limit, final = "ICU-Sepsis", 1.0, 25, 500, (713, 714, 715)
    observation_space = spaces.Discrete(716)

    @cached_property
    def _file(self):
        if (package := find_spec("icu_sepsis")) is None:
            raise ImportError("this task needs `pip install --no-deps icu-sepsis`")
        with np.load(Path(package.origin).parent / "envs/assets/dynamics.npz") as file:
            return {name: file[name] for name in ("tx_mat", "d_0", "expert_policy")}

    @cached_property
    def arrays(self):
        return self._file["tx_mat"], 1.0 * (np.arange(716) == 714), self._file["d_0"]

    def rule(self, seen):
        return self._file["expert_policy"][seen]

    def log(self, seed, epsilon, size=None):
        return self.logged_episodes(self.logger(epsilon), size, np.random.default_rng(seed))


class WetChicken(Table):
    """State 5x + y. A log is one unbroken walk."""

    name, gamma, actions = "Wet Chicken", 0.95, 5
    observation_space = spaces.Discrete(25)

    @cached_property
    def arrays(self):
        moves = np.zeros((25, 5, 25))
        for x, y, action in np.ndindex(5, 5, 5):
            back, aside = [(0, 0), (-1, 0), (-2, 0), (0, -1), (0, 1)][action]
            centre, reach = x + back + 0.6 * y, 3.5 - 0.6 * y
            below = np.clip((np.arange(5) + 0.5 - centre + reach) / (2 * reach), 0, 1)
            moves[5 * x + y, action, np.clip(y + aside, 0, 4) :: 5] = np.diff(below, prepend=0)
            moves[5 * x + y, action, 0] += 1 - below[-1]
        return moves, np.arange(25) // 5 * 1.0, np.eye(25)[0]

    def rule(self, seen):
        x, y = np.divmod(seen, 5)
        return np.select([x > 2, y < 2, y > 2, x == 2, x == 1], [2, 4, 3, 2, 1])

    def log(self, seed, epsilon, size=None):
        walk = copy(self)
        walk.limit = size
        return walk.logged_episodes(self.logger(epsilon), 1, np.random.default_rng(seed))


TASKS = [Sepsis(), WetChicken()]
