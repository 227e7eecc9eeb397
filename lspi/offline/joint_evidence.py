"""What a log's own returns say of the advantages that were learned from it."""

from typing import NamedTuple, Self

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.offline.log import summed_backward

_MOST_CUT_OFF = 0.2
"""With more of the rows at the end of a record, returns miss what an action does later."""


def logged_returns(data: Dataset, gamma: float) -> FloatArray | None:
    """The discounted rewards from each row to its episode's last. None if those are cut short."""
    order = np.argsort(episodes := data.episode_numbers(), kind="stable")
    is_last = np.diff(episodes[order], append=-1) != 0
    if np.mean(is_last & ~data.terminated[order]) > _MOST_CUT_OFF:
        return None
    returns = np.empty(len(data))
    returns[order] = summed_backward(
        data.rewards[order], data.discounts(gamma)[order], np.where(is_last, 0.0, np.nan)
    )
    return returns


class Evidence(NamedTuple):
    """The regression of logged returns on the advantages that were expected of the actions."""

    share: float
    """Its slope. Below a half, returns are predicted better by assuming that actions do nothing."""
    score: float
    """The slope in standard errors."""

    @classmethod
    def of(cls, returns: FloatArray, values: FloatArray, advantages: FloatArray) -> Self:
        """`values` and `advantages` must not have been fitted to their own row."""
        states = np.column_stack([np.ones(len(values)), values - advantages])
        surprises = returns - states @ np.linalg.lstsq(states, returns)[0]
        if not (noise := np.linalg.norm(advantages * surprises)):
            return cls(0.0, 0.0)
        earned = advantages @ surprises
        # Any two rows each help to predict the other, so by chance their product counts twice.
        return cls(earned / (advantages @ advantages), earned / (np.sqrt(2) * noise))
