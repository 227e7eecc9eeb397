"""Randløv and Alstrøm's bicycle (thesis §9.3).

The published equations turn the heading into an angle and back. Here it stays a unit vector that
is rotated, which gives the same motion for a third of the trigonometry.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, floats
from lspi._utils.checks import check_choice, check_number
from lspi._utils.compiled import inlined, kernel
from lspi.data.mirror import Mirror
from lspi.envs.domain import Domain
from lspi.envs.single import DomainEnv
from lspi.envs.vector import DomainVectorEnv

TIME_STEP = 0.01
SPEED = 10 / 3.6
GRAVITY = 9.82
RIDER_HEIGHT = 0.3  # Of the rider's centre of mass above the bicycle's.
FRONT_TO_CENTRE = 0.66
HEIGHT = 0.94
WHEELBASE = 1.11
WHEEL_RADIUS = 0.34
FRAME_MASS, WHEEL_MASS, RIDER_MASS = 15.0, 1.7, 60.0
MASS = FRAME_MASS + RIDER_MASS
WHEEL_SPIN = SPEED / WHEEL_RADIUS
INERTIA = 13 / 3 * FRAME_MASS * HEIGHT**2 + RIDER_MASS * (HEIGHT + RIDER_HEIGHT) ** 2
WHEEL_INERTIA = WHEEL_MASS * WHEEL_RADIUS**2
STRIDE = SPEED * TIME_STEP
MAX_STEER = 1.3963
MAX_TILT = math.pi / 15
MAX_TORQUE, MAX_LEAN = 2.0, 0.02
GOAL_X, GOAL_RADIUS = 1000.0, 10.0

# (torque, displacement) by action.
CONTROLS = np.array(
    [(0, -0.02), (0, 0), (0, 0.02), (2, 0), (-2, 0), (2, -0.02), (2, 0.02), (-2, -0.02), (-2, 0.02)]
)
STEER, STEER_RATE, TILT, TILT_RATE, TILT_PUSH, BACK_X, BACK_Y, FRONT_X, FRONT_Y, ARRIVED = range(10)
NOISE, STOPS_AT_GOAL, RCPI_REWARD, STEP_BONUS, SHAPING_GAMMA = range(5)
# Reward name: (γ, bonus for each upright step).
REWARDS = {"lspi": (0.8, 0.0), "rcpi_svm": (0.95, 0.0), "rcpi_network": (0.99, 1.0)}


@inlined
def _balance(state: FloatArray, torque: float, shift: float) -> tuple[float, float]:
    """Advance tilt and steering. Returns the front and back tyres' curvatures before the step."""
    steer, steer_rate = state[STEER], state[STEER_RATE]
    tilt, tilt_rate = state[TILT], state[TILT_RATE]
    sin_steer = abs(math.sin(steer))
    tan_steer = sin_steer / abs(math.cos(steer))
    front, back = sin_steer / WHEELBASE, tan_steer / WHEELBASE
    centre = tan_steer / math.sqrt(((WHEELBASE - FRONT_TO_CENTRE) * tan_steer) ** 2 + WHEELBASE**2)

    # The lean of the centre of mass is tilt + arctan(shift / HEIGHT).
    sin_tilt, cos_tilt = math.sin(tilt), math.cos(tilt)
    scale = 1 / math.sqrt(HEIGHT**2 + shift**2)
    sin_lean = (sin_tilt * HEIGHT + cos_tilt * shift) * scale
    cos_lean = (cos_tilt * HEIGHT - sin_tilt * shift) * scale
    turning = SPEED**2 * (WHEEL_MASS * WHEEL_RADIUS * (front + back) + MASS * HEIGHT * centre)
    righting = WHEEL_INERTIA * WHEEL_SPIN * steer_rate + math.copysign(turning, steer)
    tilt_push = (MASS * HEIGHT * GRAVITY * sin_lean - cos_lean * righting) / INERTIA
    steer_push = (torque - 1.5 * WHEEL_INERTIA * WHEEL_SPIN * tilt_rate) / (0.5 * WHEEL_INERTIA)

    state[TILT_PUSH] = tilt_push
    state[TILT_RATE] = tilt_rate + TIME_STEP * tilt_push
    state[TILT] = tilt + TIME_STEP * state[TILT_RATE]
    state[STEER_RATE] = steer_rate + TIME_STEP * steer_push
    state[STEER] = min(max(steer + TIME_STEP * state[STEER_RATE], -MAX_STEER), MAX_STEER)
    return front, back


@inlined
def _sign(value: float) -> float:
    return math.copysign(1.0, value) if value != 0 else 0.0


@inlined
def _stride(x: float, y: float, curvature: float) -> tuple[float, float]:
    """The chord that a tyre pointing along (x, y) covers in one step, bending left if positive."""
    sin = STRIDE * curvature / 2
    cos = math.sqrt(1 - sin * sin)
    return STRIDE * (x * cos - y * sin), STRIDE * (x * sin + y * cos)


@inlined
def _roll(state: FloatArray, front_curvature: float, back_curvature: float) -> None:
    x, y = state[FRONT_X] - state[BACK_X], state[FRONT_Y] - state[BACK_Y]
    scale = 1 / math.sqrt(x * x + y * y)
    x, y = x * scale, y * scale
    sin, cos = math.sin(state[STEER]), math.cos(state[STEER])
    front_x, front_y = x * cos - y * sin, x * sin + y * cos
    # The signs of the heading χ, counted from the y axis, and of χ + θ.
    back_side = 1.0 if x == 0 and y < 0 else -_sign(x)
    front_side = -_sign(front_x) if y > 0 else back_side

    dx, dy = _stride(front_x, front_y, front_side * front_curvature)
    state[FRONT_X] += dx
    state[FRONT_Y] += dy
    dx, dy = _stride(x, y, back_side * back_curvature)
    state[BACK_X] += dx
    state[BACK_Y] += dy

    x, y = state[BACK_X] - state[FRONT_X], state[BACK_Y] - state[FRONT_Y]
    length = math.sqrt(x * x + y * y)
    if abs(length - WHEELBASE) > 0.001:
        state[BACK_X] += x * (WHEELBASE - length) / length
        state[BACK_Y] += y * (WHEELBASE - length) / length


@inlined
def _gap(state: FloatArray) -> float:
    squared = (GOAL_X - state[FRONT_X]) ** 2 + state[FRONT_Y] ** 2
    return math.sqrt(max(0.0, squared - GOAL_RADIUS**2))


@inlined
def _back_distance(state: FloatArray) -> float:
    return math.sqrt((GOAL_X - state[BACK_X]) ** 2 + state[BACK_Y] ** 2)


@inlined
def _ride(
    parameters: FloatArray, state: FloatArray, torque: float, lean: float, noise: FloatArray
) -> tuple[float, bool, bool]:
    old_tilt, old_gap, old_distance = state[TILT], _gap(state), _back_distance(state)
    shift = lean + parameters[NOISE] * (2 * noise[0] - 1)
    front_curvature, back_curvature = _balance(state, torque, shift)
    _roll(state, front_curvature, back_curvature)

    fallen, gap = abs(state[TILT]) > MAX_TILT, _gap(state)
    if gap == 0 and not fallen:
        state[ARRIVED] = 1.0
    if parameters[RCPI_REWARD]:
        shaping = old_distance - parameters[SHAPING_GAMMA] * _back_distance(state)
        reward = 0.0 if fallen else parameters[STEP_BONUS] + shaping
    else:
        progress = 0.0 if fallen else 0.01 * (old_gap - gap)
        reward = (old_tilt**2 - state[TILT] ** 2) / MAX_TILT**2 + progress
    return reward, fallen or (gap == 0 and parameters[STOPS_AT_GOAL] > 0), state[ARRIVED] > 0


@inlined
def _advance(
    parameters: FloatArray, state: FloatArray, action: int, noise: FloatArray
) -> tuple[float, bool, bool]:
    return _ride(parameters, state, CONTROLS[action, 0], CONTROLS[action, 1], noise)


@inlined
def _advance_by_amounts(
    parameters: FloatArray, state: FloatArray, action: FloatArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    return _ride(parameters, state, MAX_TORQUE * action[0], MAX_LEAN * action[1], noise)


@inlined
def _observe(state: FloatArray, observation: FloatArray) -> None:
    for j in range(5):
        observation[j] = state[j]
    goal_x, goal_y = GOAL_X - state[BACK_X], -state[BACK_Y]
    x, y = state[FRONT_X] - state[BACK_X], state[FRONT_Y] - state[BACK_Y]
    observation[5] = math.atan2(goal_x * y - goal_y * x, goal_x * x + goal_y * y)


@kernel
def _observe_all(states: FloatArray, observations: FloatArray) -> None:
    for i in range(len(states)):
        _observe(states[i], observations[i])


def _at_origin(observations: FloatArray) -> FloatArray:
    """The states with these observations and the back tyre at (0, 0)."""
    states = np.zeros((len(observations), 10))
    states[:, :5] = observations[:, :5]
    # Through the angle from the y axis, so that the default start is exactly (0, WHEELBASE).
    heading = observations[:, 5] - math.pi / 2
    states[:, FRONT_X] = -WHEELBASE * np.sin(heading)
    states[:, FRONT_Y] = WHEELBASE * np.cos(heading)
    return states


class Bicycle(Domain):
    """Balance a bicycle and ride it to a goal 1 km away, at 100 steps a second.

    - Observation: (θ, θ̇, ω, ω̇, ω̈, ψ): handlebar angle, tilt, and the angle from the goal's
      direction to the bicycle's.
    - State: the first five of those, x and y of the back and of the front tyre, and 1 once the goal
      was reached. An observation may stand for a state; it puts the back tyre at (0, 0).
    - Actions 0 to 4: lean −2 cm, nothing, lean +2 cm, torque +2 N·m, torque −2 N·m. `actions=9`
      adds (torque, lean) = (+, −), (+, +), (−, −), (−, +). Uniform noise within ±`noise` metres is
      added to the lean.
    - `start`: "upright" is at rest with ψ = π/2. "training" is uniform in θ ±π/100, θ̇ ±0.1,
      ω ±π/1200, ω̇ ±0.05 and ψ ±π.
    - `reward`: "lspi" is (15/π)² times the fall in ω², plus, while upright, 0.01 per metre gained
      (γ = 0.8). "rcpi_svm" is d − γd′, with d the back tyre's distance to the goal (γ = 0.95);
      "rcpi_network" adds 1 to that (γ = 0.99). Both are 0 on a fall. `gamma` overrides γ.
    - Termination: |ω| passes π/15, or, with `terminate_at_goal`, the front tyre comes within 10 m
      of (1000, 0).
    - Success: the goal was reached upright.
    """

    advance: Any = staticmethod(_advance)
    drawing = "bicycle"
    action_meanings = (
        "lean −", "nothing", "lean +", "torque +", "torque −",
        "torque +, lean −", "torque +, lean +", "torque −, lean −", "torque −, lean +",
    )  # fmt: skip
    has_success = True
    render_fps = 100
    state_high = np.array([MAX_STEER, 100, math.pi / 4, 10, 200, 1e7, 1e7, 1e7, 1e7, 1])
    state_low = np.append(-state_high[:-1], 0)

    def __init__(
        self,
        start: str = "upright",
        noise: float = 0.02,
        actions: int = 5,
        reward: str = "lspi",
        gamma: float | None = None,
        terminate_at_goal: bool = True,
    ) -> None:
        self._training = check_choice("start", start, ["upright", "training"]) == "training"
        usual_gamma, bonus = REWARDS[check_choice("reward", reward, REWARDS)]
        self.gamma = usual_gamma if gamma is None else check_number("gamma", gamma, 0, 1)
        stops = check_choice("terminate_at_goal", terminate_at_goal, [True, False])
        self.parameters = np.array(
            [check_number("noise", noise, 0, 1), stops, reward != "lspi", bonus, self.gamma]
        )
        reach = np.array([MAX_STEER, 200, math.pi / 2, 20, 200, math.pi])
        self.observation_space = spaces.Box(-reach, reach, dtype=np.float64)
        actions = int(check_choice("actions", actions, [5, 9]))
        self.action_space = spaces.Discrete(actions)
        self.mirror = Mirror(signs=[-1] * 6, actions=[2, 1, 0, 4, 3, 8, 7, 6, 5][:actions])

    def start(self, count: int, rng: np.random.Generator) -> FloatArray:
        if not self._training:
            return _at_origin(np.tile([0, 0, 0, 0, 0, math.pi / 2], (count, 1)))
        spread = np.array([math.pi / 100, 0.1, math.pi / 1200, 0.05, 0, math.pi])
        return _at_origin(spread * (2 * rng.random((count, 6)) - 1))

    def as_states(self, values: Any) -> FloatArray:
        states = floats("state", values)
        if states.shape[-1:] == (6,):
            states = _at_origin(states.reshape(-1, 6))
        states = super().as_states(states)
        lengths = np.hypot(*(states[:, FRONT_X:ARRIVED] - states[:, BACK_X:FRONT_X]).T)
        if np.any(np.abs(lengths - WHEELBASE) > 0.01):
            raise ValueError(f"state: the two tyres must be {WHEELBASE} m apart")
        return states

    def observe(self, states: Array) -> FloatArray:
        states = np.ascontiguousarray(states, np.float64).reshape(-1, 10)
        observations = np.empty((len(states), 6))
        _observe_all(states, observations)
        return observations

    def observe_one(self, state: Array) -> FloatArray:
        observation = np.empty(6)
        _observe(state, observation)
        return observation


class ContinuousBicycle(Bicycle):
    """The bicycle, with any torque on the handlebar and any displacement of the rider.

    - Action: two numbers in [−1, 1]: the torque as a share of 2 N·m, and the lean as a share of
      2 cm. The noise is added to the lean.
    - All else is as in `LSPI/Bicycle-v0`, with the same options but for `actions`.
    """

    advance = staticmethod(_advance_by_amounts)

    def __init__(
        self,
        start: str = "upright",
        noise: float = 0.02,
        reward: str = "lspi",
        gamma: float | None = None,
        terminate_at_goal: bool = True,
    ) -> None:
        super().__init__(start, noise, 5, reward, gamma, terminate_at_goal)
        self.action_space = spaces.Box(-1, 1, (2,))
        self.mirror = Mirror(signs=[-1] * 6, actions=[-1, -1])


class BicycleEnv(DomainEnv):
    __doc__ = Bicycle.__doc__
    rules = Bicycle


class BicycleVectorEnv(DomainVectorEnv):
    rules = Bicycle


class ContinuousBicycleEnv(DomainEnv):
    __doc__ = ContinuousBicycle.__doc__
    rules = ContinuousBicycle


class ContinuousBicycleVectorEnv(DomainVectorEnv):
    rules = ContinuousBicycle
