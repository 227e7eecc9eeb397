"""A network of machines that fail, each with an agent that can reboot it (thesis §9.5)."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, all_settings, integers
from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.compiled import inlined
from lspi.envs.domain import Domain, require_within
from lspi.envs.parallel import DomainParallelEnv
from lspi.envs.simulator import Part

GOOD, FAULTY, DEAD = range(3)
IDLE, LOADED, DONE = range(3)
# The parameters: three probabilities by status, twice; a job's chance of arriving; then the graph.
_WORSEN, _PRESSURE, _FINISH, _ARRIVE, _GRAPH = 0, 3, 6, 9, 10
_MOST_PARENTS = 8
"""For a factored model, whose tables triple with each."""
MOST_MACHINES = 10_000
"""Every agent observes every machine, so a step grows as the square of their number."""


@inlined
def _advance(
    parameters: FloatArray, state: Array, actions: IntArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    done = 0.0
    for i in range(len(actions)):
        first, last = int(parameters[_GRAPH + i]), int(parameters[_GRAPH + i + 1])
        pressure = 0.0
        for at in range(first, last):
            pressure += parameters[_PRESSURE + (state[2 * int(parameters[at])] & 3)]
        status, load, running = state[2 * i], state[2 * i + 1], 1 - actions[i]
        risk = parameters[_WORSEN + status] + pressure / max(last - first, 1)
        chance = parameters[_ARRIVE] if load == IDLE else parameters[_FINISH + status]
        works = running * (status != DEAD) * (load != DONE)
        state[2 * i + 1] = works * (load + (noise[2 * i + 1] < chance))
        done += state[2 * i + 1] == DONE
        # The new status waits in the upper bits until every machine has seen the old one.
        state[2 * i] |= running * min(status + (noise[2 * i] < risk), DEAD) << 2
    for i in range(len(actions)):
        state[2 * i] >>= 2
    return done, False, False


@inlined
def _share(parameters: FloatArray, state: Array, shares: FloatArray) -> None:
    for i in range(len(shares)):
        shares[i] = state[2 * i + 1] == DONE


def _ring(machines: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise([*machines, *machines[:1]]))


def _star(n: int) -> list[tuple[int, int]]:
    return [(0, i) for i in range(1, n)]


TOPOLOGIES: dict[str, Callable[[int], list[tuple[int, int]]]] = {
    "chain": lambda n: list(pairwise(range(n))),
    "ring": lambda n: _ring(range(n)),
    "star": _star,
    "ring_of_rings": lambda n: (
        _ring(range(0, n, 3))
        + [edge for i in range(0, n, 3) for edge in _ring(range(n)[i : i + 3])]
    ),
    "ring_and_star": lambda n: _star(n) + _ring(range(1, n)),
}


class SysAdmin(Domain):
    """`machine_i` keeps its machine running (action 0) or reboots it to (good, idle) (action 1).

    - State: status (good, faulty, dead) and load (idle, loaded, done) of each machine in turn.
      All start good and idle.
    - `topology`: a name in `TOPOLOGIES`, or (parent, child) pairs. `two_way` adds each reverse.
    - Status: good turns faulty, and faulty dead, with the chances in `failure` plus the mean over
      the machine's parents of 0 for a good one and `pressure` for a faulty or dead one.
    - Load, by the current status: a job arrives with chance `arrival`, and is done with the chance
      in `completion` for a good or faulty machine. Done turns idle; a dead machine is idle.
    - Reward: the number of jobs done, for everyone; each agent's own is `info["local_reward"]`.
      It never terminates. γ = 0.95.
    """

    advance = staticmethod(_advance)
    share = staticmethod(_share)
    drawing = "sysadmin"
    action_meanings = ("run", "reboot")
    gamma = 0.95

    def __init__(
        self,
        n_machines: int | None = None,
        topology: Any = "ring",
        two_way: bool = False,
        failure: Sequence[float] = (0.4, 0.1),
        pressure: Sequence[float] = (0.2, 0.5),
        arrival: float = 0.6,
        completion: Sequence[float] = (0.9, 0.6),
    ) -> None:
        if isinstance(topology, str):
            n = check_int("n_machines", 10 if n_machines is None else n_machines, 1, MOST_MACHINES)
            name = topology.lower().replace(" ", "_").replace("-", "_")
            topology = TOPOLOGIES[check_choice("topology", name, TOPOLOGIES)](n)
        else:
            n = np.max(topology) + 1 if n_machines is None else n_machines
            n = check_int("n_machines", n, 1, MOST_MACHINES)
        edges = integers("topology", topology)
        if edges.size and edges.shape[1:] != (2,):
            raise ValueError(f"topology must be (parent, child) pairs, not shape {edges.shape}")
        edges = edges.reshape(-1, 2)
        require_within("topology", edges, np.zeros(2, np.int64), np.full(2, n - 1))
        if check_choice("two_way", two_way, [True, False]):
            edges = np.vstack([edges, edges[:, ::-1]])
        by_child = np.unique(edges[edges[:, 0] != edges[:, 1], ::-1], axis=0)
        self.n_machines, self.edges = n, by_child[:, ::-1]
        starts = _GRAPH + n + 1 + np.searchsorted(by_child[:, 0], np.arange(n + 1))
        self.parameters = np.array(
            [
                *self.probability_pair("failure", failure), 0,
                0, *self.probability_pair("pressure", pressure),
                *self.probability_pair("completion", completion), 0,
                check_number("arrival", arrival, 0, 1), *starts, *by_child[:, 1],
            ]
        )  # fmt: skip
        self.agents = self.maximisers = [f"machine_{i}" for i in range(n)]
        self.noise_size = 2 * n
        self.set_whole_states(np.full(2 * n, 2, np.int8))
        self.action_space = spaces.MultiDiscrete([2] * n)

    def start(self, count: int, rng: np.random.Generator) -> Array:
        return np.zeros((count, 2 * self.n_machines), np.int8)

    def start_chances(self, states: Array) -> FloatArray:
        return np.where(states.any(axis=1), 0.0, 1.0)

    def _parents(self, machine: int) -> IntArray:
        return self.edges[self.edges[:, 1] == machine, 0]

    def _thresholds(self, machine: int) -> list[FloatArray]:
        probabilities, parents = self.parameters, len(self._parents(machine))
        mixes = combinations_with_replacement(probabilities[_PRESSURE:_FINISH], parents)
        means = [sum(mix) / max(parents, 1) for mix in mixes]
        return [np.add.outer(means, probabilities[:DEAD]).ravel(), probabilities[_FINISH:_GRAPH]]

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return self.cases_between(*(t for i in range(self.n_machines) for t in self._thresholds(i)))

    def parts(self) -> list[Part]:
        return [self._part(machine) for machine in range(self.n_machines)]

    def _part(self, machine: int) -> Part:
        """By stepping the rules through every case."""
        own = [2 * machine, 2 * machine + 1]
        reads = [*own, *(2 * self._parents(machine)).tolist()]
        if len(reads) > 2 + _MOST_PARENTS:
            raise ValueError(f"machine {machine} has over {_MOST_PARENTS} parents: use TeamLSPI")
        settings = all_settings([2, *[3] * len(reads)])
        states = self.start(len(settings), np.random.default_rng(0))
        actions, noise = np.zeros((len(states), self.n_machines), np.int64), np.zeros(states.shape)
        actions[:, machine], states[:, reads] = settings[:, 0], settings[:, 1:]
        probabilities, rewards = np.zeros((len(states), 3, 3)), np.zeros(len(states))
        for chance, case in zip(*self.cases_between(*self._thresholds(machine)), strict=True):
            noise[:, own] = case
            reached = self.step(states, actions, noise).states
            probabilities[np.arange(len(states)), *reached[:, own].T] += chance
            rewards += chance * (reached[:, own[1]] == DONE)
        return Part(own, reads, [machine], probabilities.reshape(len(states), -1), rewards)

    def all_states(self) -> Array:
        return self.state_grid()


class SysAdminEnv(DomainParallelEnv):
    __doc__ = SysAdmin.__doc__
    rules = SysAdmin
    env_id = "LSPI/SysAdmin-v0"
