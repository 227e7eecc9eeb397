"""A few rows that stand in for a dataset too large to hold, when a basis is fitted."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.values.support import Tally

ROWS = 100_000


class Summary(NamedTuple):
    sample: Dataset
    """Rows spread evenly, and those with the extremes of every column and of the reward."""
    tally: Tally


def summary_of(data: Dataset, rows: int, every_state: bool) -> Summary:
    """With `every_state` it also has each distinct observation, as a table needs."""
    picks = [np.arange(0, len(data), max(len(data) // rows, 1))]
    for values in (data.observations, data.next_observations, data.actions, data.rewards):
        flat = values.reshape(len(data), -1)
        picks += [np.array([column.argmin(), column.argmax()]) for column in flat.T]
    if every_state:
        picks += [
            RowIndex(each).groups()[0] for each in (data.observations, data.next_observations)
        ]
    picks.append(np.flatnonzero(data.terminated)[:1])
    sample = data[np.unique(np.concatenate(picks))]
    sample = sample.replace(states=None, agent_rewards=None, local_rewards=None)
    return Summary(sample, Tally.of(data, data.schema))


def merged(summaries: list[Summary]) -> Summary:
    samples, tallies = zip(*summaries, strict=True)
    return Summary(Dataset.concatenate(samples), reduce(Tally.joined, tallies))
