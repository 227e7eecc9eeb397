"""The inverted pendulum on a cart (thesis §9.2).

θ̈ = (g sin θ − α m l θ̇² sin θ cos θ − α u cos θ) / (4l/3 − α m l cos² θ),  α = 1/(m + M)
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import FloatArray
from lspi._utils.checks import check_number
from lspi._utils.compiled import inlined
from lspi.data.mirror import Mirror
from lspi.envs.domain import Domain
from lspi.envs.single import DomainEnv
from lspi.envs.vector import DomainVectorEnv

GRAVITY = 9.8
POLE_MASS = 2.0
CART_MASS = 8.0
LENGTH = 0.5
ALPHA = 1 / (POLE_MASS + CART_MASS)
FORCE = 50.0
TIME_STEP = 0.1


@inlined
def _acceleration(angle: float, speed: float, force: float) -> float:
    sin, cos = math.sin(angle), math.cos(angle)
    swing = ALPHA * POLE_MASS * LENGTH * cos
    return (GRAVITY * sin - swing * speed * speed * sin - ALPHA * cos * force) / (
        4 * LENGTH / 3 - swing * cos
    )


@inlined
def _push(
    parameters: FloatArray, state: FloatArray, share: float, noise: FloatArray
) -> tuple[float, bool, bool]:
    force = FORCE * share + parameters[0] * (2 * noise[0] - 1)
    angle, speed1, half = state[0], state[1], TIME_STEP / 2
    # One Runge-Kutta step. Euler's is too coarse for 0.1 s.
    push1 = _acceleration(angle, speed1, force)
    speed2 = speed1 + half * push1
    push2 = _acceleration(angle + half * speed1, speed2, force)
    speed3 = speed1 + half * push2
    push3 = _acceleration(angle + half * speed2, speed3, force)
    speed4 = speed1 + TIME_STEP * push3
    push4 = _acceleration(angle + TIME_STEP * speed3, speed4, force)
    state[0] = angle + TIME_STEP / 6 * (speed1 + 2 * speed2 + 2 * speed3 + speed4)
    state[1] = speed1 + TIME_STEP / 6 * (push1 + 2 * push2 + 2 * push3 + push4)
    fallen = abs(state[0]) > math.pi / 2
    return (-1.0 if fallen else 0.0), fallen, not fallen


@inlined
def _advance(
    parameters: FloatArray, state: FloatArray, action: int, noise: FloatArray
) -> tuple[float, bool, bool]:
    return _push(parameters, state, action - 1, noise)


@inlined
def _advance_by_amount(
    parameters: FloatArray, state: FloatArray, action: FloatArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    return _push(parameters, state, action[0], noise)


class Pendulum(Domain):
    """Keep a pole above the horizontal by pushing its cart ten times a second.

    - Observation and state: (θ, θ̇). Both start uniform in ±0.2.
    - Actions 0, 1, 2: −50, 0, +50 N, plus uniform noise within ±`noise` N, held for the step.
    - Reward: −1 when |θ| passes π/2, which terminates, and 0 before. γ = 0.95.
    - Success: still standing at the step limit.
    """

    advance: Any = staticmethod(_advance)
    drawing = "pendulum"
    action_meanings = ("−50 N", "0 N", "+50 N")
    gamma = 0.95
    has_success = True
    render_fps = 10
    mirror = Mirror(signs=[-1, -1], actions=[2, 1, 0])
    state_high = np.array([math.pi, 15.0])
    state_low = -state_high

    def __init__(self, noise: float = 10.0) -> None:
        self.parameters = np.array([check_number("noise", noise, 0, 2 * FORCE)])
        reach = np.array([2 * math.pi, 30.0])  # Room for the step that ends an episode.
        self.observation_space = spaces.Box(-reach, reach, dtype=np.float64)
        self.action_space = spaces.Discrete(3)

    def start(self, count: int, rng: np.random.Generator) -> FloatArray:
        return 0.4 * rng.random((count, 2)) - 0.2


class ContinuousPendulum(Pendulum):
    """The inverted pendulum, with any force between −50 and +50 N.

    - Action: one number in [−1, 1], the force as a share of 50 N. The noise is added to that.
    - All else is as in `LSPI/InvertedPendulum-v0`.
    """

    advance = staticmethod(_advance_by_amount)
    mirror = Mirror(signs=[-1, -1], actions=[-1])

    def __init__(self, noise: float = 10.0) -> None:
        super().__init__(noise)
        self.action_space = spaces.Box(-1, 1, (1,))


class PendulumEnv(DomainEnv):
    __doc__ = Pendulum.__doc__
    rules = Pendulum


class PendulumVectorEnv(DomainVectorEnv):
    rules = Pendulum


class ContinuousPendulumEnv(DomainEnv):
    __doc__ = ContinuousPendulum.__doc__
    rules = ContinuousPendulum


class ContinuousPendulumVectorEnv(DomainVectorEnv):
    rules = ContinuousPendulum
