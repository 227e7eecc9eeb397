"""A task: how to play many episodes at once, the rule that logs it, and policies to judge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

import lspi
from lspi._utils.arrays import Array, FloatArray, IntArray

Rule = Callable[[Array], Array]
"""From a batch of observations to an action for each, or to a row of probabilities for each."""


@dataclass(frozen=True)
class Controller:
    """Follows `rule`, and with probability `epsilon` acts uniformly instead."""

    rule: Rule
    actions: int
    epsilon: float = 0.0

    def probabilities(self, observations: Array) -> FloatArray:
        answers = self.rule(observations)
        if answers.ndim == 1:
            answers = np.eye(self.actions)[answers.astype(int)]
        return (1 - self.epsilon) * answers + self.epsilon / self.actions


def always(action: int) -> Rule:
    return lambda observations: np.full(len(observations), action)


def draw(probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
    below = probabilities.cumsum(axis=1)[:, :-1] <= rng.random((len(probabilities), 1))
    return below.sum(axis=1)


class Task(ABC):
    name: str
    gamma: float
    actions: int
    limit: int
    """The step at which an episode is cut."""
    rows = 20_000
    episodes = 10_000
    """How many are played to find a fixed policy's true return."""
    observation_space: Any = None

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Array:
        """A state for each of `count` episodes."""

    @abstractmethod
    def step(self, states: Array, actions: IntArray, rng: np.random.Generator) -> tuple[Any, ...]:
        """Next states, rewards and endings."""

    def observe(self, states: Array, rng: np.random.Generator) -> Array:
        return states

    @abstractmethod
    def rule(self, observations: Array) -> Array:
        """What the logger does when it does not act at random."""

    @abstractmethod
    def rivals(self) -> dict[str, Rule]:
        """Other rules. The one named "tuned" is the best that a search with the simulator found."""

    def logger(self, epsilon: float) -> Controller:
        return Controller(self.rule, self.actions, epsilon)

    def pool(self) -> dict[str, Controller]:
        """The policies that do not depend on a log."""
        rivals = self.rivals()
        return {
            "uniform": self.logger(1.0),
            "rule": self.logger(0.0),
            "rule, ε 0.5": self.logger(0.5),
            "tuned, ε 0.2": Controller(rivals["tuned"], self.actions, 0.2),
        } | {name: Controller(rule, self.actions) for name, rule in rivals.items()}

    @property
    def action_space(self) -> Any:
        return spaces.Discrete(self.actions)

    def acted(self, policy: Any, seen: Array, rng: np.random.Generator) -> Array:
        return draw(policy.probabilities(seen), rng)

    def play(self, policy: Any, count: int, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
        """For each step: the episodes still going, and their transitions."""
        states, going = self.start(count, rng), np.arange(count)
        seen = self.observe(states, rng)
        for _ in range(self.limit):
            actions = self.acted(policy, seen, rng)
            states, rewards, ended = self.step(states, actions, rng)
            reached, ended = self.observe(states, rng), np.broadcast_to(ended, len(going))
            yield going, seen, actions, np.broadcast_to(rewards, len(going)), reached, ended
            going, states, seen = going[~ended], states[~ended], reached[~ended]
            if not len(going):
                return

    def true_return(self, policy: Any, episodes: int | None = None) -> float:
        """The mean discounted return, on starts that no log shares."""
        count = episodes or self.episodes
        steps = enumerate(self.play(policy, count, np.random.default_rng(10**6)))
        return sum(self.gamma**age * step[3].sum() for age, step in steps) / count

    def logged_episodes(self, policy: Any, count: int, rng: np.random.Generator) -> lspi.Dataset:
        episode, *columns = map(np.concatenate, zip(*self.play(policy, count, rng), strict=True))
        order = np.argsort(episode, kind="stable")
        last = np.diff(episode[order], append=-1) != 0
        return lspi.Dataset(
            *(column[order] for column in columns),
            last & ~columns[-1][order],
            action_space=self.action_space,
            observation_space=self.observation_space,
        )

    def log(self, seed: int, epsilon: float, size: int | None = None) -> lspi.Dataset:
        """`size` rows. The last episode stops where they run out."""
        rows, rng, parts = size or self.rows, np.random.default_rng(seed), []
        while sum(map(len, parts)) < rows:
            parts.append(self.logged_episodes(self.logger(epsilon), rows // 400 + 1, rng))
        return lspi.Dataset.concatenate(parts)[:rows]
