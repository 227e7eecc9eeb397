"""A domain's left-right symmetry, which turns each sample into a second one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, integers, numbers
from lspi.data.transitions import Fields, Transitions
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False, init=False)
class Mirror:
    """The mirror image of an observation is `offsets + signs * observation`.

    Rewards stay as they are.

    Parameters
    ----------
    signs
        1 or -1 for each number of an observation, or one sign for all.
    actions
        `actions[i]` is the image of the i-th action, both counted from 0. For continuous actions
        it is 1 or -1 for each column, to keep it or to negate it.
    offsets
        What is added to each number after its sign is applied.
    """

    signs: Array
    actions: Array
    offsets: Array

    def __init__(self, signs: ArrayLike, actions: ArrayLike, offsets: ArrayLike = 0) -> None:
        self.signs = integers("signs", signs)
        self.actions = integers("actions", actions)
        self.offsets = numbers("offsets", offsets)
        if np.any(np.abs(self.signs) != 1):
            raise ValueError(f"signs must each be 1 or -1, not {self.signs}")
        order = np.arange(self.actions.size)
        is_order = np.array_equal(np.sort(self.actions), order)
        if not (self._negates or (is_order and np.all(self.actions[self.actions] == order))):
            raise ValueError(f"actions must swap actions in pairs or fix them, not {self.actions}")

    @property
    def _negates(self) -> bool:
        """Whether `actions` holds signs. An order always holds a 0."""
        return bool(np.all(np.abs(self.actions) == 1))

    def _images(self, actions: Array, space: Space[Any]) -> Array:
        if (
            isinstance(space, spaces.Discrete)
            and not self._negates
            and space.n == self.actions.size
        ):
            return self.actions[actions - space.start] + space.start
        if not (isinstance(space, spaces.Box) and self._negates):
            kind = "signs for its actions" if self._negates else "actions"
            raise ValueError(f"the mirror has {self.actions.size} {kind}, but the data {space}")
        if self.actions.size != space.low.size:
            raise ValueError(f"the mirror needs a sign for each of the columns of {space}")
        signs = self.actions.reshape(space.shape)
        if np.any((signs < 0) & (space.low != -space.high)):
            raise ValueError(f"a mirror needs an action_space that is even about 0, not {space}")
        return signs.astype(actions.dtype) * actions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mirror) and all(
            np.array_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def reflect(self, observations: Array) -> Array:
        """The mirror images of a batch.

        Parameters
        ----------
        observations
            One observation a row.
        """
        for name, values in (("signs", self.signs), ("offsets", self.offsets)):
            if values.size > 1 and values.shape != observations.shape[1:]:
                raise ValueError(
                    f"the mirror's {name} have shape {values.shape}, "
                    f"but an observation has shape {observations.shape[1:]}"
                )
        return self.offsets + self.signs * observations


def with_images(data: Transitions, mirror: Mirror) -> Fields:
    """The columns of the data and then its mirror image. None for those that have no image."""
    dropped = dict.fromkeys(["states", "action_probabilities"])
    own = {name: values for name, values in data.columns.items() if name not in dropped}
    own["episode_ids"] = episodes = data.episode_numbers()
    image = own | {
        "observations": mirror.reflect(data.observations),
        "next_observations": mirror.reflect(data.next_observations),
        "actions": mirror._images(data.actions, data.action_space),
        "episode_ids": episodes + episodes.max() + 1,
    }
    for name in own.keys() & {"action_masks", "next_action_masks"}:
        image[name] = own[name][:, mirror.actions]
    return dropped | {name: np.concatenate([own[name], image[name]]) for name in own}
