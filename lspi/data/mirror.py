"""A domain's left-right symmetry, which turns each sample into a second one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, integers, numbers
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class Mirror:
    """The mirror image of an observation is `offsets + signs * observation`.

    `actions[i]` is the image of the i-th action, both counted from 0. Rewards stay as they are.
    """

    signs: Any
    actions: Any
    offsets: Any = 0

    def __post_init__(self) -> None:
        self.signs = integers("signs", self.signs)
        self.actions = integers("actions", self.actions)
        self.offsets = numbers("offsets", self.offsets)
        if np.any(np.abs(self.signs) != 1):
            raise ValueError(f"signs must each be 1 or -1, not {self.signs}")
        order = np.arange(self.actions.size)
        if not np.array_equal(np.sort(self.actions), order) or np.any(
            self.actions[self.actions] != order
        ):
            raise ValueError(f"actions must swap actions in pairs or fix them, not {self.actions}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mirror) and all(
            np.array_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def reflect(self, observations: Array) -> Array:
        for name, values in (("signs", self.signs), ("offsets", self.offsets)):
            if values.size > 1 and values.shape != observations.shape[1:]:
                raise ValueError(
                    f"the mirror's {name} have shape {values.shape}, "
                    f"but an observation has shape {observations.shape[1:]}"
                )
        return self.offsets + self.signs * observations
