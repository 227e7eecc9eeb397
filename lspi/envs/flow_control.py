"""A router against a server that may be hostile (thesis §9.8)."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, floats
from lspi._utils.checks import check_choice, check_int
from lspi._utils.compiled import inlined
from lspi.envs.domain import Domain
from lspi.envs.parallel import DomainParallelEnv

ARRIVAL, DEPARTURE, CAPACITY, HOLDING_COST, ARRIVAL_COST, SERVICE_COST = 0, 2, 4, 5, 6, 7
SERVICE_COSTS = {"thesis": 1.5, "contested": 0.15}


@inlined
def _advance(
    parameters: FloatArray, state: IntArray, actions: IntArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    arrival, departure = parameters[ARRIVAL + actions[0]], parameters[DEPARTURE + actions[1]]
    cost = parameters[HOLDING_COST] * state[0] ** 2
    cost += parameters[ARRIVAL_COST] * arrival + parameters[SERVICE_COST] * departure
    length = state[0] + int(noise[0] < arrival) - int(noise[1] < departure)
    state[0] = min(max(length, 0), int(parameters[CAPACITY]))
    return -cost, False, False


class FlowControl(Domain):
    """`router_0` maximises and is paid minus the cost; `server_0` is paid the cost.

    - State: the buffer's length, from 0 to `capacity`. The start is uniform.
    - Actions: 0 is low and 1 is high. They pick the chance of an `arrival` and of a `departure`.
      The two are independent, and their net effect is clamped to the buffer.
    - Cost: `holding_cost` · length² + `arrival_cost` · arrival + `service_cost` · departure.
      It never terminates. γ = 0.95.
    - `constants`: with the thesis's service cost of 1.5 the server always plays high. "contested"
      makes it 0.15, so that its choice depends on the length.
    """

    advance = staticmethod(_advance)
    drawing = "flow_control"
    action_meanings = ("low", "high")
    agents = ("router_0", "server_0")
    maximisers = ("router_0",)
    noise_size = 2
    gamma = 0.95

    def __init__(
        self,
        constants: str = "thesis",
        capacity: int = 100,
        arrival: Sequence[float] = (0.2, 0.9),
        departure: Sequence[float] = (0.1, 0.8),
        holding_cost: float = 1e-4,
        arrival_cost: float = -0.1,
        service_cost: float | None = None,
    ) -> None:
        self.capacity = check_int("capacity", capacity)
        probabilities = self.probability_pair("arrival", arrival)
        probabilities += self.probability_pair("departure", departure)
        usual = SERVICE_COSTS[check_choice("constants", constants, SERVICE_COSTS)]
        costs = [holding_cost, arrival_cost, usual if service_cost is None else service_cost]
        self.parameters = np.array([*probabilities, self.capacity, *floats("the costs", costs)])
        self.set_whole_states(np.array([self.capacity]))
        self.action_space = spaces.MultiDiscrete([2, 2])

    def start(self, count: int, rng: np.random.Generator) -> IntArray:
        return rng.integers(self.capacity + 1, size=(count, 1))

    def start_chances(self, states: Array) -> FloatArray:
        return np.full(len(states), 1 / len(states))

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return self.cases_between(self.parameters[:DEPARTURE], self.parameters[DEPARTURE:CAPACITY])

    def all_states(self) -> IntArray:
        return self.state_grid()


class FlowControlEnv(DomainParallelEnv):
    __doc__ = FlowControl.__doc__
    rules = FlowControl
    env_id = "LSPI/FlowControl-v0"
