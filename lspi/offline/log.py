"""A dataset read as episodes: where they start, how long they may last, and what they earned."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi.data.dataset import Dataset
from lspi.features.basis import as_points
from lspi.values.support import Tally

FEWEST_EPISODES = 5
_UNSEEN_SHARE = 0.05
"""The most of the discounted future that may lie beyond the longest episode."""


def discounted_steps(gamma: float, steps: Any) -> Any:
    """1 + γ + γ² + ..., to that many terms."""
    return steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)


@kernel
def summed_backward(rewards: FloatArray, discounts: FloatArray, rest: FloatArray) -> FloatArray:
    """`rest` is what follows a row at which an episode's record stops, and otherwise NaN."""
    returns, ahead = np.empty(len(rewards)), 0.0
    for i in range(len(rewards) - 1, -1, -1):
        ahead = returns[i] = rewards[i] + discounts[i] * (ahead if np.isnan(rest[i]) else rest[i])
    return returns


class Log:
    """One agent's transitions, in the order of their episodes.

    `horizon` is the number of steps whose rewards count. If it is not given it is the log's time
    limit, and unlimited if the log shows none.
    """

    def __init__(self, dataset: Dataset, gamma: float, horizon: float | None = None) -> None:
        dataset = dataset.weighted_rows
        episode = dataset.episode_numbers()
        if (np.diff(episode) < 0).any():
            dataset, episode = dataset[np.argsort(episode, kind="stable")], np.sort(episode)
        self.data, self.schema, self.gamma, self.episode = dataset, dataset.schema, gamma, episode
        self.actions: Array = self.listed(dataset.actions)
        self.weights = dataset.row_weights
        self.tally = Tally.of(dataset, self.schema)
        self.has_one_reward = not np.ptp(dataset.rewards)
        self.starts = np.flatnonzero(np.diff(episode, prepend=-1))
        self.ages = np.arange(len(dataset)) - self.starts[episode]

        # An episode's return is known only as far as each row leads to the next.
        self.breaks = dataset.terminated | (np.diff(episode, append=-1) != 0)
        jumps = dataset.next_observations[:-1] != dataset.observations[1:]
        self.breaks[:-1] |= jumps.any(axis=tuple(range(1, jumps.ndim)))
        stops = np.flatnonzero(self.breaks)
        lasts = stops[np.searchsorted(stops, self.starts)]
        self.lengths, self.ended = lasts - self.starts + 1, dataset.terminated[lasts]

        longest = int(self.lengths.max())
        # The last episode may have been cut only because the logging stopped.
        cut = (self.lengths == longest) & ~self.ended & (np.diff(episode, append=-1) != 0)[lasts]
        is_flagged = (cut & dataset.truncated[lasts])[:-1].any() and len(cut) >= FEWEST_EPISODES
        is_limit = longest > 1 and (is_flagged or cut.sum() > max(np.sum(~self.ended) / 2, 1))
        self.horizon: float = horizon or (longest if is_limit else math.inf)
        if dataset.terminated.all():
            self.horizon = 1
        elif gamma == 1 and self.horizon == math.inf:
            self.horizon = longest if longest > 1 else len(dataset)
        self.possible_limit = 0
        """If every episode ended before any time limit could show, the least that one could be."""
        if (
            horizon is None
            and self.horizon == math.inf
            and self.ended.sum() >= max(len(cut) - 1, FEWEST_EPISODES)
        ):
            self.possible_limit = longest
        self.counted = self.ages < np.minimum(self.lengths[episode], self.horizon)
        """The rows that make up the episodes' returns."""

    def __len__(self) -> int:
        return len(self.data)

    def listed(self, actions: Array) -> Array:
        """Discrete actions counted from 0, or a row of numbers for each continuous one."""
        return (
            as_points(actions) if self.schema.is_continuous else self.schema.action_indices(actions)
        )

    @cached_property
    def points(self) -> FloatArray:
        return as_points(self.data.observations)

    @cached_property
    def next_points(self) -> FloatArray:
        return as_points(self.data.next_observations)

    @cached_property
    def start_weights(self) -> FloatArray:
        """They add up to 1."""
        return self.weights[self.starts] / self.weights[self.starts].sum()

    @cached_property
    def _running_weights(self) -> FloatArray:
        return self.weights.cumsum()

    def drawn_rows(self, count: int, rng: np.random.Generator) -> IntArray:
        """Row numbers, in proportion to the rows' weights."""
        if self.data.weights is None:
            return rng.integers(len(self), size=count)
        running = self._running_weights
        return np.searchsorted(running[:-1], rng.random(count) * running[-1], "right")

    def steps_until(self, discount: float, most: int) -> int:
        """How many steps pass before γᵗ falls to `discount`, or the horizon is reached."""
        fading = math.log(discount) / math.log(self.gamma) if 0 < self.gamma < 1 else math.inf
        return math.ceil(min(self.horizon, fading if self.gamma else 1, most))

    def steps_left(self, age: Any = 0) -> Any:
        """The discounted number of steps from that age to the horizon."""
        return discounted_steps(self.gamma, np.maximum(self.horizon - age, 0.0))

    def allowed(self, age: Any = 0) -> tuple[Any, Any]:
        """The worst and the best return that the rewards allow, from that age on.

        An episode might end at any step, even if none in the log does.
        """
        going, ending, left = self.tally.going, self.tally.ending, self.steps_left(age)
        before_last = self.steps_left(age + 1)

        def most(each: float, last: float) -> Any:
            each, last = each if going.rows else 0.0, last if ending.rows else each
            ends_late = each * before_last + last * (left - before_last)
            return np.maximum(np.maximum(each * left, ends_late), last) * (left > 0)

        worst, best = -most(-going.low, -ending.low), most(going.high, ending.high)
        if self.has_one_reward and not going.rows:
            # One reward alone does not show how much another could differ.
            return np.minimum(worst, 0.0), np.maximum(best, 0.0)
        return worst, best

    @cached_property
    def typical(self) -> float:
        """The return of a walk that draws every step from all the rows alike."""
        going, ending = self.tally.going, self.tally.ending
        steps = discounted_steps(self.gamma * going.weight / self.tally.weight, self.horizon)
        return float((going.total + ending.total) / self.tally.weight * steps)

    @cached_property
    def unfinished(self) -> FloatArray:
        """For each episode, the share of the discounted future that was cut off."""
        cut_off = self.gamma**self.lengths * self.steps_left(self.lengths) / self.steps_left()
        return np.where(self.ended, 0.0, cut_off)

    def returns_to_go(self, gamma: float) -> FloatArray:
        """From each row on. Where the record stops short of an ending, a typical return follows."""
        rest = self.typical * discounted_steps(gamma, self.horizon) / self.steps_left()
        data = self.data
        return summed_backward(
            data.rewards, data.discounts(gamma), np.where(self.breaks, rest, np.nan)
        )

    def episode_sums(self, values: Array) -> Array:
        """Σ γᵗ · value, over each episode's counted rows."""
        return np.bincount(self.episode, self.counted * self.gamma**self.ages * values)

    @cached_property
    def returns(self) -> FloatArray | None:
        """Each episode's discounted return, or None if they are too few or too short to tell.

        One that was cut early is completed with what the others earned from that age on.
        """
        if len(self.starts) < FEWEST_EPISODES:
            return None
        rows, data = self.counted, self.data
        ages, weights = self.ages[rows], self.start_weights[self.episode[rows]]
        running = np.bincount(ages, weights)
        rewards = np.bincount(ages, weights * data.rewards[rows]) / running
        staying = self.gamma * np.bincount(ages, weights * ~data.terminated[rows]) / running
        left = self.steps_left(len(running)) / self.steps_left()
        if staying.prod() * left > _UNSEEN_SHARE:
            return None
        ahead = np.full(len(running) + 1, self.typical * left)
        for age in reversed(range(len(running))):
            ahead[age] = rewards[age] + staying[age] * ahead[age + 1]
        rest = self.gamma**self.lengths * ahead[np.minimum(self.lengths, len(running))]
        return self.episode_sums(data.rewards) + ~self.ended * rest

    def start_variance(self, values: FloatArray) -> float:
        """The variance of a mean over the log's episodes, of a value for each."""
        if len(values) < 2:
            return 0.0
        shares, count = self.start_weights, len(values)
        deviations = shares * (values - shares @ values)
        return float(deviations @ deviations * count / (count - 1))
