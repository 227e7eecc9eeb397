"""Routers try to keep buffers level, against servers that may be hostile (thesis §9.9)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.compiled import inlined
from lspi.envs.domain import Domain
from lspi.envs.parallel import DomainParallelEnv

WIRING = (
    (0, 1), (0, 1, 2), (2, 3), (2, 3, 4), (4, 5), (4, 5, 6), (6, 7), (7, 8, 9), (8, 9), (9, 0),
)  # fmt: skip
_FILLS = {"random": None, "empty": 0.0, "half": 0.5, "full": 1.0}


@inlined
def _advance(
    parameters: Any, state: IntArray, actions: IntArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    links, slow, fast, arrival, capacity, spread = parameters
    routers = len(links)
    for router in range(routers):
        server, place = links[router, actions[router]], 0
        while state[server] == capacity and place < links.shape[1]:
            server, place = links[router, place], place + 1
        state[server] += (noise[router] < arrival) & (state[server] < capacity)
    fullest, emptiest = 0, capacity
    for server in range(len(state)):
        agent = routers + server
        state[server] -= (noise[agent] < (fast if actions[agent] else slow)) & (state[server] > 0)
        fullest, emptiest = max(fullest, state[server]), min(emptiest, state[server])
    return 1.0 * (fullest - emptiest <= spread), False, False


class TeamFlowControl(Domain):
    """Each `router_i` maximises and each `server_j` minimises. `wiring[i]` lists i's servers.

    - State: each server's buffer length, up to `capacity`. `start` is "random", "empty", "half" or
      "full".
    - Routers act first, in order. With chance `arrival` one gets a job, and sends it down the link
      that its action picks; if that buffer is full, to the first in its list with room.
    - Servers then finish a job with the chance in `service`: action 0 is slow, 1 is fast.
    - Reward: 1 if the fullest and emptiest buffers then differ by at most `spread` jobs. It never
      terminates. γ = 0.99.
    """

    advance = staticmethod(_advance)
    drawing = "team_flow_control"
    gamma = 0.99

    def __init__(
        self,
        wiring: Sequence[Sequence[int]] = WIRING,
        start: str = "random",
        capacity: int = 10,
        arrival: float = 0.75,
        service: Sequence[float] = (0.5, 1.0),
        spread: int = 2,
    ) -> None:
        self.wiring = [[check_int("a server in wiring", j, 0) for j in links] for links in wiring]
        if not self.wiring or not all(0 < len(set(links)) == len(links) for links in self.wiring):
            raise ValueError("wiring must give each router one or more different servers")
        self.capacity = check_int("capacity", capacity)
        self._fill = _FILLS[check_choice("start", start, _FILLS)]
        self.n_servers = max(map(max, self.wiring)) + 1
        most_links = max(map(len, self.wiring))
        self.parameters = (
            np.array([np.resize(links, most_links) for links in self.wiring]),  # Short ones repeat.
            *self.probability_pair("service", service),
            check_number("arrival", arrival, 0, 1),
            self.capacity,
            check_int("spread", spread, 0),
        )
        self.maximisers = [f"router_{i}" for i in range(len(self.wiring))]
        self.agents = [*self.maximisers, *(f"server_{j}" for j in range(self.n_servers))]
        self.noise_size = len(self.agents)
        self.set_whole_states(np.full(self.n_servers, self.capacity))
        self.action_space = spaces.MultiDiscrete([*map(len, self.wiring), *[2] * self.n_servers])

    def start(self, count: int, rng: np.random.Generator) -> Array:
        if self._fill is None:
            return rng.integers(self.capacity + 1, size=(count, self.n_servers))
        return np.full((count, self.n_servers), int(self._fill * self.capacity))

    def start_chances(self, states: Array) -> FloatArray:
        if self._fill is None:
            return np.full(len(states), 1 / len(states))
        return 1.0 * (states == int(self._fill * self.capacity)).all(axis=1)

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        *service, arrival = self.parameters[1:4]
        return self.cases_between(*[[arrival]] * len(self.wiring), *[service] * self.n_servers)

    def all_states(self) -> IntArray:
        return self.state_grid()


class TeamFlowControlEnv(DomainParallelEnv):
    __doc__ = TeamFlowControl.__doc__
    rules = TeamFlowControl
    env_id = "LSPI/TeamFlowControl-v0"
