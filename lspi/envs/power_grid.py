"""Distributors set resistors so that customers get their voltage (thesis §9.6).

The thesis's four grids could not be obtained. These grids, and the rules' details, are ours.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.checks import check_choice, check_number
from lspi._utils.compiled import inlined, kernel
from lspi.envs.domain import Domain
from lspi.envs.parallel import DomainParallelEnv

LEVELS = 6
_SEARCHED_LINKS = 10

# Providers have a voltage; customers a load in ohms and the voltage that they want. Any other
# node in a link is a distributor.
GRIDS: dict[str, dict[str, Any]] = {
    "A": {
        "providers": {"p0": 12, "p1": 5},
        "customers": {"c0": (20, 10), "c1": (20, 4)},
        "links": [("p0", "d0"), ("p1", "d1"), ("d0", "d1"), ("d0", "c0"), ("d1", "c1")],
    },
    "B": {
        "providers": {"p0": 14, "p1": 4},
        "customers": {"c0": (30, 11), "c1": (30, 10), "c2": (30, 3)},
        "links": [
            ("p0", "d0"), ("p1", "d2"), ("d0", "d1"), ("d1", "d2"),
            ("d0", "c0"), ("d1", "c1"), ("d2", "c2"),
        ],
    },
    "C": {
        "providers": {"p0": 12, "p1": 6},
        "customers": {"c0": (10, 11), "c1": (10, 10), "c2": (20, 5)},
        "links": [
            ("p0", "d0"), ("p1", "d1"), ("d0", "d1"), ("d0", "d2"), ("d1", "d2"),
            ("d0", "c0"), ("d2", "c1"), ("d1", "c2"),
        ],
    },
    "D": {
        "providers": {"p0": 16, "p1": 2},
        "customers": {"c0": (20, 13), "c1": (8, 6), "c2": (8, 3)},
        "links": [
            ("p0", "d0"), ("p1", "d2"), ("d0", "d1"), ("d1", "d2"),
            ("d0", "c0"), ("d1", "c1"), ("d2", "c2"),
        ],
    },
}  # fmt: skip


@inlined
def _voltages(parameters: Any, state: Array) -> FloatArray:
    """Kirchhoff's current law at each node that is not a provider. Providers come last."""
    ends, _, fixed, loads, _, _ = parameters
    free = len(loads)
    system = np.zeros((free + 1, len(fixed) + 1))
    volts = system[free]
    for node in range(free):
        system[node, node] = loads[node]
    for link in range(len(ends)):
        conductance = 1.0 / (1 << state[link])
        for side in range(2):
            node, other = ends[link, side], ends[link, 1 - side]
            if node < free:
                system[node, node] += conductance
                system[node, other] -= conductance
    for node in range(free):  # Diagonally dominant, so no pivoting.
        for below in range(node + 1, free):
            ratio = system[below, node] / system[node, node]
            if ratio != 0:
                for j in range(node, len(fixed)):
                    system[below, j] -= ratio * system[node, j]
    for node in range(len(fixed) - 1, -1, -1):
        volts[node] = fixed[node]
        if node < free:
            for j in range(node + 1, len(fixed)):
                volts[node] -= system[node, j] * volts[j] / system[node, node]
    return volts


@inlined
def _shortfall(demands: FloatArray, volts: FloatArray, node: int) -> float:
    return max(demands[node] - volts[node], 0.0)


@inlined
def _advance(
    parameters: Any, state: Array, actions: IntArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    _, voter_starts, _, _, demands, _ = parameters
    for link in range(len(state)):
        votes = 0
        for agent in range(voter_starts[link], voter_starts[link + 1]):
            votes += actions[agent] - 1
        state[link] = min(max(state[link] + min(max(votes, -1), 1), 0), LEVELS - 1)
    volts, shortfall = _voltages(parameters, state), 0.0
    for node in range(len(demands)):
        shortfall += _shortfall(demands, volts, node)
    return 0.0 - shortfall, False, False


@inlined
def _share(parameters: Any, state: Array, shares: FloatArray) -> None:
    _, _, _, _, demands, parts = parameters
    volts = _voltages(parameters, state)
    shares[:] = 0.0
    for node in range(len(demands)):
        missing = _shortfall(demands, volts, node)
        for agent in range(len(shares)):
            shares[agent] -= parts[node, agent] * missing


@kernel
def node_voltages(parameters: Any, state: Array) -> FloatArray:
    return _voltages(parameters, state)[:-1]


class PowerGrid(Domain):
    """One agent for each end of a link on a distributor, named `distributor-other end`.

    - `grid`: "A" to "D", or a dict shaped like those in `GRIDS`.
    - State: each link's level, 0 to 5, for 2^level ohms. The start is uniform.
    - Actions 0, 1, 2: halve, keep, double. A link's votes are summed, and clipped to one level.
    - Reward: minus the customers' total shortfall in volts, after the move. Providers are fixed
      voltages and customers fixed loads to ground. It never terminates. γ = 0.95.
      The agents on a customer's links share its part, as their `info["local_reward"]`.
    """

    advance = staticmethod(_advance)
    share = staticmethod(_share)
    drawing = "power_grid"
    action_meanings = ("halve", "keep", "double")
    noise_size = 0
    gamma = 0.95

    def __init__(self, grid: str | Mapping[str, Any] = "A") -> None:
        layout = GRIDS[check_choice("grid", grid.upper(), GRIDS)] if isinstance(grid, str) else grid
        if set(layout) != {"providers", "customers", "links"}:
            raise ValueError("grid must have exactly the keys providers, customers and links")
        self.providers, self.customers = dict(layout["providers"]), dict(layout["customers"])
        self.links = [tuple(link) for link in layout["links"]]
        self.layout = {
            "providers": self.providers,
            "customers": self.customers,
            "links": self.links,
        }
        terminals = [*self.customers, *self.providers]
        named = dict.fromkeys(node for link in self.links for node in link)
        self.distributors = [node for node in named if node not in terminals]
        self.nodes = [*self.customers, *self.distributors, *self.providers]
        self.voters = [
            [f"{a}-{b}" for a, b in (link, link[::-1]) if a in self.distributors]
            for link in self._checked_links()
        ]
        self.agents = self.maximisers = [agent for agents in self.voters for agent in agents]
        loads = [1 / check_number("a load", ohms, 1e-9) for ohms, _ in self.customers.values()]
        volts = [check_number("a provider's voltage", each) for each in self.providers.values()]
        served = [link for link, own in zip(self.links, self.voters, strict=True) for _ in own]
        serves = np.array([[name in link for link in served] for name in self.customers])
        self.parameters = (
            self._ends,
            np.cumsum([0, *map(len, self.voters)]),
            np.array([0.0] * (len(self.nodes) - len(volts)) + volts),
            np.array(loads + [0.0] * len(self.distributors)),
            np.array([check_number("a demand", wanted) for _, wanted in self.customers.values()]),
            serves / serves.sum(axis=1, keepdims=True),  # Each agent's part of each shortfall.
        )
        self.set_whole_states(np.full(len(self.links), LEVELS - 1))
        self.action_space = spaces.MultiDiscrete([3] * len(self.agents))

    def _checked_links(self) -> list[tuple[Any, ...]]:
        if not self.customers or not self.providers or set(self.customers) & set(self.providers):
            raise ValueError("grid needs providers and customers, and no node that is both")
        for number, link in enumerate(self.links):
            repeated = set(link) in map(set, self.links[:number])
            if (
                len(link) != 2
                or len(set(link)) != 2
                or repeated
                or not set(link) & set(self.distributors)
            ):
                raise ValueError(f"link {link} must join a distributor to another node, once")
        ends = [[self.nodes.index(node) for node in link] for link in self.links]
        self._ends = np.array(ends, np.int64).reshape(-1, 2)
        graph = sparse.coo_array((np.ones(len(ends)), self._ends.T), (len(self.nodes),) * 2)
        islands = connected_components(graph, directed=False)[1]
        powered = np.isin(islands, islands[-len(self.providers) :])
        if not powered.all():
            raise ValueError(f"node {self.nodes[powered.argmin()]!r} has no path to a provider")
        return self.links

    def start(self, count: int, rng: np.random.Generator) -> IntArray:
        return rng.integers(LEVELS, size=(count, len(self.links)))

    def start_chances(self, states: Array) -> FloatArray:
        return np.full(len(states), 1 / len(states))

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return np.ones(1), np.zeros((1, 0))

    def all_states(self) -> IntArray:
        return self.state_grid()

    def costs(self, states: Any) -> FloatArray:
        """The shortfall of each setting while it is kept."""
        keep = np.ones((len(states), len(self.agents)), np.int64)
        return 0 - self.step(states, keep, np.zeros((len(states), 0))).rewards

    def best_setting(self) -> tuple[IntArray, float]:
        """The levels with the least shortfall, and that shortfall, by trying every setting."""
        if len(self.links) > _SEARCHED_LINKS:
            raise ValueError(f"an exact search takes at most {_SEARCHED_LINKS} links")
        shape, found = (LEVELS,) * len(self.links), []
        for first in range(0, total := LEVELS ** len(shape), 1 << 16):
            states = np.column_stack(
                np.unravel_index(range(first, min(first + (1 << 16), total)), shape)
            )
            costs = self.costs(states)
            found.append((states[costs.argmin()].copy(), float(costs.min())))
        return min(found, key=lambda pair: pair[1])


class PowerGridEnv(DomainParallelEnv):
    __doc__ = PowerGrid.__doc__
    rules = PowerGrid
    env_id = "LSPI/PowerGrid-v0"
