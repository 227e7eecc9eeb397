"""The chain walk (thesis §9.1)."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.checks import MOST_ROWS, check_int, check_number
from lspi._utils.compiled import inlined
from lspi.data.mirror import Mirror
from lspi.envs.domain import Domain, require_within
from lspi.envs.single import DomainEnv
from lspi.envs.vector import DomainVectorEnv


@inlined
def _advance(
    parameters: FloatArray, state: IntArray, action: int, noise: FloatArray
) -> tuple[float, bool, bool]:
    slip, rewards = parameters[0], parameters[1:]
    here = state[0]
    goes_right = (action == 1) != (noise[0] < slip)
    state[0] = min(here + 1, len(rewards) - 1) if goes_right else max(here - 1, 0)
    return rewards[here], False, False


class ChainWalk(Domain):
    """A walk on `n_states` states in a row, counted from 0.

    - Observation and state: the position, `Discrete(n_states)`. The start is uniform.
    - Actions: 0 is left and 1 is right. With probability `slip` the move goes the other way.
      A move past an end stays there.
    - Reward: 1 for leaving a state listed in `rewarded`. The walk never terminates. γ = 0.9.
    """

    advance = staticmethod(_advance)
    drawing = "chain"
    action_meanings = ("left", "right")
    gamma = 0.9

    def __init__(
        self, n_states: int = 4, rewarded: Sequence[int] = (1, 2), slip: float = 0.1
    ) -> None:
        self.n_states = check_int("n_states", n_states, 2, MOST_ROWS)
        self.slip = check_number("slip", slip, 0, 1)
        self.state_low, self.state_high = np.array([0]), np.array([self.n_states - 1])
        paying = integers("rewarded", rewarded).reshape(-1, 1)
        require_within("rewarded", paying, self.state_low, self.state_high)
        self.rewards = np.zeros(self.n_states)
        self.rewards[paying] = 1.0
        self.parameters = np.append(self.slip, self.rewards)
        self.observation_space = spaces.Discrete(self.n_states)
        self.action_space = spaces.Discrete(2)
        if np.array_equal(self.rewards, self.rewards[::-1]):
            self.mirror = Mirror(signs=-1, actions=[1, 0], offsets=self.n_states - 1)

    def start(self, count: int, rng: np.random.Generator) -> IntArray:
        return rng.integers(self.n_states, size=(count, 1))

    def observe(self, states: Array) -> IntArray:
        return states[:, 0]

    def observe_one(self, state: Array) -> int:
        return state.item()

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return self.cases_between([self.slip])

    def all_states(self) -> IntArray:
        return self.state_grid()

    def start_chances(self, states: Array) -> FloatArray:
        return np.full(len(states), 1 / len(states))


class ChainWalkEnv(DomainEnv):
    __doc__ = ChainWalk.__doc__
    rules = ChainWalk


class ChainWalkVectorEnv(DomainVectorEnv):
    rules = ChainWalk
