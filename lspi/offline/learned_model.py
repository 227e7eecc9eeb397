"""Playing policies on a model learned from the data, so that no env is touched."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.features.basis import as_points
from lspi.policies.base import Policy

_NEGLIGIBLE = 1e-4
_REFUSED = (
    "the policy refuses an observation that was made up by the model of the log, so it cannot be "
    "judged on that model: evaluate it on its env, or pass features to estimate_value."
)


class Step(NamedTuple):
    """One step of the paths that are still going. An ending is a probability, and is not drawn."""

    age: int
    paths: IntArray
    observations: Array
    masks: BoolArray | None
    actions: Array
    """Counted from 0, or a row of numbers for each continuous one."""
    rewards: FloatArray
    lost: BoolArray
    """Where the model cannot say what happens. Such a path stops."""
    alive: FloatArray
    """The probability that the episode lasts until this step."""
    surviving: FloatArray
    """The probability that it lasts beyond it."""


class LearnedModel(ABC):
    noise_size = 1
    """How many uniform numbers a step takes."""

    def __init__(self, data: Dataset) -> None:
        schema, self.masks_at = data.schema, recorded_masks(data)
        self._first_action = 0 if schema.is_continuous else schema.first_actions[0]
        self._no_action = np.zeros(schema.action_size) if schema.is_continuous else np.int64(0)

    @abstractmethod
    def step(
        self, observations: Array, actions: Array, noise: FloatArray, paths: IntArray
    ) -> tuple[Array, FloatArray, FloatArray, BoolArray]:
        """Next observations, rewards, the chance of an ending, and where the data cannot say."""

    def rollouts(
        self,
        policies: Sequence[Policy],
        starts: Array,
        steps: int,
        chance: Generator,
        acting: Generator,
    ) -> Iterator[Step]:
        """Each policy plays from each start, under common noise. Paths are in that order."""
        each, observations = len(starts), np.concatenate([starts] * len(policies))
        alive = np.ones(len(observations))
        actions = np.full((len(observations), *self._no_action.shape), self._no_action)
        for age in range(steps):
            if not len(live := np.flatnonzero(alive > _NEGLIGIBLE)):
                return
            masks = self.masks_at(observations)
            for number in np.unique(live // each):
                own = slice(number * each, (number + 1) * each)
                legal = None if masks is None else masks[own]
                try:
                    chosen = policies[number].choose(observations[own], legal, acting)
                except ValueError as error:
                    if not age:  # Those are the log's own.
                        raise
                    raise ValueError(f"{_REFUSED} It says: {error}") from error
                actions[own] = np.reshape(chosen, actions[own].shape)
            seen, taken, before = (
                observations[live],
                actions[live] - self._first_action,
                alive[live],
            )
            noise = chance.random((each, self.noise_size))[live % each]
            reached, rewards, ending, unknown = self.step(seen, taken, noise, live)
            # An ending that the model is sure of stands, even just past the edge of the data.
            lost = unknown & (ending < 0.5)
            alive[live] = after = before * np.where(lost, 0.0, 1 - ending)
            legal = None if masks is None else masks[live]
            yield Step(age, live, seen, legal, taken, rewards, lost, before, after)
            observations = observations.astype(reached.dtype, copy=False)
            observations[live] = reached


def recorded_masks(data: Dataset) -> Callable[[Array], BoolArray | None]:
    """The function that gives each observation the mask of the nearest recorded one."""
    pairs = (
        (data.observations, data.action_masks),
        (data.next_observations, data.next_action_masks),
    )
    known = [(as_points(seen), masks) for seen, masks in pairs if masks is not None]
    if all(masks.all() for _, masks in known):
        return lambda observations: None
    points, masks = map(np.vstack, zip(*known, strict=True))
    playable = np.flatnonzero(masks.any(axis=1))
    rows = playable[RowIndex(points[playable]).groups()[0]]
    spread = points.std(axis=0)
    scale = 1 / np.where(spread > 0, spread, 1)
    tree = KDTree(points[rows] * scale)
    return lambda observations: masks[rows[tree.query(as_points(observations) * scale)[1]]]
