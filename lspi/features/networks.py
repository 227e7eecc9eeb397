"""The factored bases of the three network domains. Each function takes the env."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.checks import check_choice
from lspi.envs.power_grid import LEVELS, PowerGrid
from lspi.features.basis import Basis, as_points
from lspi.features.buffers import shared_flow_factors
from lspi.features.factored import Factor
from lspi.features.indicators import Bins, Tabular
from lspi.features.smooth import Polynomial
from lspi.storage.registry import saved_type


def _table(values: int, columns: int) -> Tabular:
    return Tabular(list(product(range(values), repeat=columns)))


def sysadmin_basis(env: Any, kind: str = "single") -> list[Factor]:
    """The thesis's factors for SysAdmin.

    Parameters
    ----------
    env
        The network.
    kind
        "single" has 18 indicators a machine, of its state and action. "pair" also has 81 an edge.
    """
    network, machine, pair = env.unwrapped.simulator, _table(3, 2), _table(3, 4)
    factors = [Factor(name, machine, [2 * i, 2 * i + 1]) for i, name in enumerate(network.agents)]
    if check_choice("kind", kind, ["single", "pair"]) == "pair":
        edges = np.unique(np.sort(network.edges), axis=0)
        factors += [Factor([], pair, [2 * a, 2 * a + 1, 2 * b, 2 * b + 1]) for a, b in edges]
    return factors


@saved_type
@dataclass(eq=False)
class Shortfall(Basis):
    """Features of how far a power grid's cities are from their voltages.

    Parameters
    ----------
    grid
        The grid's layout, as the env takes it.
    link
        None gives 1 and the shortfall. A link's number gives 1 and the change in the shortfall if
        that resistor is halved, and if it is doubled.
    """

    grid: Any
    link: int | None = None

    def __post_init__(self) -> None:
        self._circuit = PowerGrid(self.grid)

    def transform(self, observations: Array) -> FloatArray:
        levels = self._circuit.as_states(observations)
        now, features = self._circuit.costs(levels), [np.ones(len(levels))]
        if self.link is None:
            return np.column_stack([*features, now])
        for move in (-1, 1):
            moved = levels.copy()
            moved[:, self.link] = np.clip(moved[:, self.link] + move, 0, LEVELS - 1)
            features.append(self._circuit.costs(moved) - now)
        return np.column_stack(features)


def power_grid_basis(env: Any, kind: str = "PairComm") -> list[Factor]:
    """Factors for the power grid.

    Parameters
    ----------
    env
        The grid.
    kind
        In "NoComm" each agent sees whether its resistor is lowest, between or highest. In
        "PairComm" the two ends of a link also share one factor. "circuit" is ours, and uses the
        grid's equations: a link's agents see what moving it alone would do to the shortfall.
        "nodes", for the distributed agents, joins each distributor's agents over all its resistors.
    """
    grid, coarse = env.unwrapped.simulator, Bins([0.5, 4.5])
    links = list(enumerate(grid.voters))
    if check_choice("kind", kind, ["NoComm", "PairComm", "circuit", "nodes"]) == "NoComm":
        return [Factor(agent, coarse, [link]) for link, agents in links for agent in agents]
    if kind == "nodes":
        ends = [
            {
                f"{node}-{b if a == node else a}": i
                for i, (a, b) in enumerate(grid.links)
                if node in (a, b)
            }
            for node in grid.distributors
        ]
        return [Factor(list(own), coarse, list(own.values())) for own in ends]
    if kind == "PairComm":
        return [Factor(agents, coarse, [link]) for link, agents in links]
    return [
        Factor([], Shortfall(grid.layout)),
        *(Factor(agents, Shortfall(grid.layout, link)) for link, agents in links),
    ]


@saved_type
@dataclass(eq=False)
class Imbalance(Basis):
    """1, d and d², where d is how far one buffer is above the mean of all.

    Parameters
    ----------
    server
        That buffer's number.
    """

    server: int

    def transform(self, observations: Array) -> FloatArray:
        lengths = as_points(observations)
        return np.vander(lengths[:, self.server] - lengths.mean(axis=1), 3, increasing=True)


def team_flow_basis(env: Any, kind: str = "BFL") -> list[Factor]:
    """Factors for team flow control.

    Parameters
    ----------
    env
        The network.
    kind
        "BFL" has a factor for each link, and "BFR" one for each router with all its servers. Both
        are quadratic in those servers' loads. "grouped" is ours: a factor for each server with all
        the routers that feed it, in that buffer's distance from the mean. "shared" is ours
        too: all routers share their weights, as do all servers, and all pairs that can meet at a
        buffer.
    """
    network = env.unwrapped.simulator
    routers, servers = network.maximisers, network.agents[len(network.wiring) :]
    wiring = list(zip(routers, network.wiring, strict=True))
    if check_choice("kind", kind, ["BFL", "BFR", "grouped", "shared"]) == "shared":
        return shared_flow_factors(wiring, servers, network.capacity)
    if kind == "grouped":
        return [
            Factor([*(router for router, links in wiring if j in links), server], Imbalance(j))
            for j, server in enumerate(servers)
        ]
    if kind == "BFL":
        wiring = [(router, [j]) for router, links in wiring for j in links]
    loads = Polynomial(2, constant=False, low=0, high=network.capacity)
    return [
        Factor([], Polynomial(0, low=0, high=1), [0]),
        *(Factor([router, *(servers[j] for j in links)], loads, links) for router, links in wiring),
    ]
