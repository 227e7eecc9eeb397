"""Team flow control's factors whose weights all routers, and all servers, share."""

import math
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.checks import check_int
from lspi._utils.compiled import kernel
from lspi.features.basis import Active, SlotBasis, as_points
from lspi.features.factored import Factor
from lspi.features.indicators import Tabular
from lspi.storage.registry import saved_type

_SPREADS = np.array([0, 1, 2, 3, 4, 5, 7])
"""The edges between classes of the gap from the emptiest buffer to the fullest."""
_FEW_PROFILES, _TRAITS = 130, 4


@kernel
def _traits(lengths: FloatArray, servers: IntArray, capacity: int) -> FloatArray:
    traits = np.ones((len(lengths), len(servers), _TRAITS))
    for i in range(len(lengths)):
        row = lengths[i]
        low, high, mean = row.min(), row.max(), row.mean()
        for place, server in enumerate(servers):
            own = traits[i, place]
            if server < 0:
                own[1], own[2], own[3] = row.var(), mean / capacity, (mean / capacity) ** 2
            else:
                own[1], own[2], own[3] = row[server] - mean, row[server] == high, row[server] == low
    return traits


@saved_type
@dataclass(eq=False)
class Standing(SlotBasis):
    """How some buffers stand among all, with separate weights for each class of states.

    A buffer's features are 1, its distance from the mean, and whether it is the fullest and the
    emptiest. Server -1 stands for all, with 1, their variance, their mean and its square. In cell c
    of its factor, the kth server has the weights of role `roles[c, k]`, such as being chosen.

    A state's class is its spread or, in a small network, its sorted lengths.
    """

    servers: Any
    roles: Any
    buffers: int
    capacity: int

    def __post_init__(self) -> None:
        self.servers = integers("servers", self.servers).ravel()
        self.roles = integers("roles", self.roles).reshape(-1, len(self.servers))
        if self.servers.max() >= check_int("buffers", self.buffers) or self.roles.min() < 0:
            raise ValueError("the servers and their roles do not fit the buffers")
        self._profiles, self._classes = None, len(_SPREADS) + 1
        if (
            math.comb(check_int("capacity", self.capacity) + self.buffers, self.buffers)
            <= _FEW_PROFILES
        ):
            profiles = [*combinations_with_replacement(range(self.capacity + 1), self.buffers)]
            self._profiles, self._classes = Tabular(profiles, nearest=True), len(profiles)

    def active(self, observations: Array) -> Active:
        lengths = as_points(observations, self.buffers)
        if self._profiles is None:
            classes = np.searchsorted(_SPREADS, np.ptp(lengths, axis=1))[:, None]
        else:
            classes = self._profiles.active(np.sort(lengths)).columns
        width = self._classes * _TRAITS
        firsts = np.add.outer(width * np.arange(len(self.servers)), np.arange(_TRAITS)).ravel()
        values = _traits(lengths, self.servers, self.capacity).reshape(len(lengths), -1)
        return Active(firsts + classes * _TRAITS, values, width * len(self.servers))

    def ties(self, actions: int) -> IntArray:
        width = self._classes * _TRAITS
        return np.add.outer(width * self.roles, np.arange(width)).reshape(actions, -1)


def shared_flow_factors(
    wiring: list[tuple[str, list[int]]], servers: list[str], capacity: int
) -> list[Factor]:
    """`wiring` has each router with its servers. Two agents are joined if they move one buffer."""

    def factor(name: str, agents: list[str], links: list[int], roles: Any) -> Factor:
        return Factor(agents, Standing(links, roles, len(servers), capacity), shared=name)

    factors = [factor("buffers", [], [-1], [0])]
    for router, links in wiring:
        if len(links) > 1:
            factors.append(factor("router", [router], links, np.eye(len(links))))
    for j, server in enumerate(servers):
        factors.append(factor("server", [server], [j], [0, 1]))
        feeders = [(r, 1 * np.equal(links, j)) for r, links in wiring if j in links and links[1:]]
        for (one, first), (other, second) in combinations(feeders, 2):
            factors.append(factor("two routers", [one, other], [j], np.outer(first, second)))
        for router, sends in feeders:
            factors.append(factor("link", [router, server], [j], np.outer(sends, [0, 1])))
    return factors
