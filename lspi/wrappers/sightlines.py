"""Finding which part of an env's state each agent observes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lspi._utils.arrays import Array
from lspi.data.spaces import is_structured
from lspi.wrappers.joint import JointView
from lspi.wrappers.log import keeper


def _same(first: Any, second: Any) -> bool:
    alike = type(first) is type(second) is np.ndarray and first.shape == second.shape
    if alike and first.dtype == second.dtype and first.tobytes() == second.tobytes():
        return True
    return np.array_equal(first, second)


class Sightlines:
    """Keeps, for every number that is observed, a sum of its values with random factors.

    Two numbers whose sums are equal have been equal all along.
    """

    def __init__(self, view: JointView) -> None:
        self._agents, self._is_shared = view.agents, True
        self._spaces = [view.env.observation_space(agent) for agent in view.agents]
        self._sums: Array | None = None
        self._widths: list[int] = []
        self._rng = np.random.default_rng(0)

    def _flat(self, observations: Mapping[Any, Any]) -> list[Array]:
        own = (
            keeper(space)(observations[agent]) if is_structured(space) else observations[agent]
            for agent, space in zip(self._agents, self._spaces, strict=True)
        )
        return [np.ravel(each) for each in own]

    def watch(self, observations: Mapping[Any, Any], state: Any) -> None:
        if self._is_shared and all(_same(each, state) for each in observations.values()):
            return
        self._is_shared = False
        if not all(agent in observations for agent in self._agents):
            return
        try:
            parts = [np.ravel(state), *self._flat(observations)]
            numbers = np.concatenate(parts, dtype=np.float32) * np.float64(self._rng.random())
            self._sums = numbers if self._sums is None else self._sums + numbers
            self._widths = [len(part) for part in parts]
        except (TypeError, ValueError):  # Only the state is recorded, so these may be anything.
            self._widths = []

    @property
    def facts(self) -> dict[str, Any]:
        """For a dataset's metadata."""
        if self._is_shared:
            return {"observed": "shared"}
        columns = self._columns()
        return {"observed": "state"} | ({} if columns is None else {"own_columns": columns})

    def _columns(self) -> list[list[int]] | None:
        if not self._widths or self._sums is None:
            return None
        starts = np.cumsum(self._widths)
        state, *own = np.split(self._sums, starts[:-1])
        if np.array_equal(state, self._sums[len(state) :]):
            return [
                each.tolist() for each in np.split(np.arange(len(state)), starts[1:-1] - len(state))
            ]
        places = {value: place for place, value in enumerate(state.tolist())}
        columns: Any = [[places.get(value) for value in each.tolist()] for each in own]
        return None if any(None in each for each in columns) else columns
