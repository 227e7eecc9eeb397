"""Which of a table's columns the rewards depend on, at once or through the next observation."""

from collections.abc import Sequence

import numpy as np

from lspi._utils.arrays import Array, IntArray
from lspi.data.dataset import Dataset
from lspi.data.encoding import Column, Labels
from lspi.data.oddities import LEAST_ROWS, crossed, evenly, size_classes, varies_between

_PARTNERS = 12
"""How many other columns each is tried together with."""


def _classes(column: Column, rows: Array) -> IntArray:
    if column.kind == "time":
        return crossed(*(size_classes(rows[:, place], 3) for place in column.positions))
    if isinstance(cells := column.cells(rows), Labels):
        return cells.codes
    return np.where(np.isnan(cells), 0, 1 + size_classes(rows[:, column.start], 6))


def idle_columns(dataset: Dataset, columns: Sequence[Column]) -> list[Column]:
    """Those with no sign of bearing on a reward, an ending, or another column that does."""
    if len(dataset) < LEAST_ROWS:
        return []
    seen, reached = (
        evenly(each.reshape(len(dataset), -1)) * 1.0
        for each in (dataset.observations, dataset.next_observations)
    )
    actions = crossed(*evenly(dataset.actions.reshape(len(dataset), -1)).T)
    classes = {column: _classes(column, seen) for column in columns}
    outcomes = [evenly(dataset.rewards), evenly(dataset.terminated)]
    relevant = [c for c in columns if varies_between(outcomes, classes[c], actions)]
    idle = [column for column in columns if column not in relevant]

    def promote(outcomes: list[Array], beside: Column) -> None:
        given = crossed(actions, classes[beside])
        found = [c for c in idle if varies_between(outcomes, classes[c], given)]
        relevant.extend(found)
        idle[:] = [column for column in idle if column not in found]

    for partner in [*relevant, *idle][:_PARTNERS]:
        promote(outcomes, partner)
    for column in relevant:  # The list grows as their causes are found.
        promote(list((reached - seen)[:, column.positions[:_PARTNERS]].T), column)
    return idle
