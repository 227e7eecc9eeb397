"""Tasks whose actions are amounts, logged by a mediocre controller with noise on its actions."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy.ndimage import map_coordinates

from benchmarks.logs.control import Lander, MountainCar, SwingUp
from benchmarks.logs.task import Rule, Task
from lspi._utils.arrays import all_settings
from lspi.policies.base import Policy
from lspi.policies.uniform import Uniform

_GRID, _CHOICES, _SWEEPS = 201, 9, 150


@dataclass
class Noisy(Policy):
    """Follows `rule`, plus Gaussian noise of that share of half the box, clipped to the box."""

    rule: Rule
    action_space: Box
    noise: float = 0.0

    def plain(self, seen):
        space = self.action_space
        return np.clip(np.reshape(self.rule(seen), (len(seen), -1)), space.low, space.high)

    def choose(self, observations, masks, rng):
        actions, low, high = self.plain(observations), self.action_space.low, self.action_space.high
        return np.clip(
            actions + self.noise * (high - low) / 2 * rng.normal(size=actions.shape), low, high
        )


class BoxTask(Task):
    """The ε of its logger is the size of the noise."""

    rows, episodes, space = 50_000, 2000, Box(-1, 1, (1,))

    @property
    def action_space(self) -> Box:
        return self.space

    def logger(self, epsilon):
        return Noisy(self.rule, self.space, epsilon)

    def acted(self, policy, seen, rng):
        return (
            policy.choose(seen, None, rng)
            if isinstance(policy, Policy)
            else policy.predict(seen)[0]
        )

    def pool(self) -> dict[str, Any]:
        rivals = self.rivals()

        def halfway(seen):
            return (Noisy(rivals["tuned"], self.space).plain(seen) + self.logger(0).plain(seen)) / 2

        return {
            "uniform": Uniform(self.space),
            "rule": self.logger(0.0),
            "rule, more noise": self.logger(0.6),
            "halfway to tuned": Noisy(halfway, self.space),
        } | {name: Noisy(rule, self.space) for name, rule in rivals.items()}

    def shifted(self, by) -> Rule:
        """The logger's rule, off by that much."""
        return lambda seen: self.logger(0).plain(seen) + by

    def planned(self, low: Any, high: Any, state_of: Rule) -> Rule:
        """For a state of two numbers and one action: value iteration on a grid, with the rules."""
        corner, cell = np.array(low), (np.array(high) - low) / (_GRID - 1)
        choices = np.linspace(self.space.low, self.space.high, _CHOICES)

        def outcomes(states):
            steps = [self.step(states, np.tile(each, (len(states), 1)), None) for each in choices]
            reached = np.concatenate([state_of(self.observe(step[0], None)) for step in steps])
            going = [1.0 - np.broadcast_to(step[2], len(states)) for step in steps]
            return ((reached - corner) / cell).T, np.array([step[1] for step in steps]), going

        def backup(values, places, rewards, going):
            later = map_coordinates(values, places, order=1, mode="nearest")
            return rewards + self.gamma * (going * later.reshape(rewards.shape))

        @cache
        def solved():
            values, grid = np.zeros((_GRID, _GRID)), all_settings([_GRID, _GRID])
            moves = outcomes(corner + cell * grid)
            for _ in range(_SWEEPS):
                values = backup(values, *moves).max(axis=0).reshape(values.shape)
            return values

        return lambda seen: choices[backup(solved(), *outcomes(state_of(seen))).argmax(axis=0)]


class Pendulum(BoxTask, SwingUp):
    """Pendulum-v1."""

    name, gamma, space = "Pendulum-v1", 0.98, Box(-2, 2, (1,))

    def step(self, states, actions, rng):
        return super().step(states, actions[:, 0] / 2 + 1, rng)

    @staticmethod
    def catching(near, stiffness, damping, pumping, energy) -> Rule:
        def rule(seen):
            cos, sin, spin = seen.T
            pump = pumping * np.clip(spin * (energy - spin**2 / 2 - 15 * cos), -1, 1)
            return np.where(cos > near, -stiffness * np.arctan2(sin, cos) - damping * spin, pump)

        return rule

    def rule(self, seen):
        """It pumps too gently, and holds the top too loosely."""
        return self.catching(0.9, 6, 0.5, 0.6, 16)(seen)

    def rivals(self):
        return {
            "tuned": self.catching(0.75, 14, 3, 2, 15),
            "planned": self.planned(
                [-np.pi, -8], [np.pi, 8], lambda s: np.c_[np.arctan2(s[:, 1], s[:, 0]), s[:, 2]]
            ),
            "no torque": lambda seen: 0 * seen[:, 0],
            "brakes": lambda seen: -seen[:, 2],
            "biased": self.shifted(-0.8),
            "weaker": lambda seen: 0.4 * self.shifted(0)(seen),
        }


class ContinuousCar(BoxTask, MountainCar):
    """MountainCarContinuous-v0."""

    name, gamma, limit = "MountainCarContinuous-v0", 0.99, 999

    def step(self, states, actions, rng):
        (place, speed), force = states.T, actions[:, 0]
        speed = np.clip(speed + 0.0015 * force - 0.0025 * np.cos(3 * place), -0.07, 0.07)
        place = np.clip(place + speed, -1.2, 0.6)
        speed = np.where((place == -1.2) & (speed < 0), 0.0, speed)
        ended = (place >= 0.45) & (speed >= 0)
        return np.c_[place, speed], 100.0 * ended - 0.1 * force**2, ended

    def rule(self, seen):
        """It pushes the way it is moving, but gently."""
        return 0.3 * np.tanh(seen[:, 1] / 0.003)

    def rivals(self):
        return {
            "tuned": lambda seen: self.swinging(0.01, -0.48, -0.9)(seen) - 1.0,
            "planned": self.planned([-1.2, -0.07], [0.6, 0.07], lambda seen: seen),
            "always right": lambda seen: 1 + 0 * seen[:, 0],
            "brakes": lambda seen: -self.rule(seen),
            "twice as hard": lambda seen: 2 * self.rule(seen),
            "weaker": lambda seen: 0.5 * self.rule(seen),
        }


class ContinuousLander(BoxTask, Lander):
    """LunarLanderContinuous-v3."""

    name, gamma, episodes, space = "LunarLanderContinuous-v3", 0.99, 300, Box(-1, 1, (2,))
    env_id = name

    @staticmethod
    def hovering(braking: float, steering: float, gain: float = 20) -> Rule:
        """Gymnasium's heuristic has 0.5, 0.5 and 20."""

        def rule(seen):
            lift, turn = Lander.wishes(seen, braking, steering)
            return np.c_[gain * lift - 1, -gain * turn]

        return rule

    def rule(self, seen):
        """The heuristic, with a third of its gain."""
        return self.hovering(0.5, 0.5, 7)(seen)

    def rivals(self):
        return {
            "tuned": self.hovering(0.5, 1.0),
            "no engines": lambda seen: np.zeros((len(seen), 2)) - [1, 0],
            "brakes late": self.hovering(0.3, 0.5, 7),
            "brakes early": self.hovering(2.0, 0.5),
            "biased": self.shifted([0.3, 0]),
        }


class Thermostat(BoxTask):
    """Two rooms with a heater each, from 0 to 4 kW, under a price that peaks in the evening.

    A state is the temperatures of the living room, the bedroom and the street, and the hour. The
    living room should be at 21° by day, and the bedroom at 19° by night.
    """

    name, gamma, limit, space = "Thermostat", 0.95, 168, Box(0, 4, (2,))

    def start(self, count, rng):
        return np.c_[
            rng.uniform([16, 16, 0], [22, 22, 10], (count, 3)), rng.integers(24, size=count)
        ]

    def step(self, states, actions, rng):
        rooms, (street, hour), noise = (
            states[:, :2],
            states.T[2:],
            rng.normal(size=(len(states), 3)),
        )
        price, by_day = np.where((hour >= 16) & (hour < 21), 0.9, 0.3), (hour >= 7) & (hour < 23)
        discomfort = np.where(by_day, rooms[:, 0] - 21, rooms[:, 1] - 19) ** 2
        rooms = (
            rooms
            + 0.08 * (street[:, None] - rooms)
            + 0.06 * (rooms[:, ::-1] - rooms)
            + 0.7 * actions
        )
        street = street + 0.1 * (5 - 6 * np.cos(np.pi * (hour - 1) / 12) - street)
        reached = np.c_[np.c_[rooms, street] + [0.15, 0.15, 0.5] * noise, (hour + 1) % 24]
        return reached, -price * actions.sum(axis=1) - 0.3 * discomfort, False

    @staticmethod
    def proportional(*set_points: float) -> Rule:
        return lambda seen: 1.0 + 0.5 * (np.array(set_points) - seen[:, :2])

    @staticmethod
    def scheduled(warm, cool, morning, evening, early, saving) -> Rule:
        """Each room is brought to its set-point only for the hours in which it is used."""

        def rule(seen):
            rooms, street, hour = seen[:, :2], seen[:, 2:3], seen[:, 3]
            used = np.c_[(hour >= morning) & (hour < 22), (hour >= evening) | (hour < 6)]
            peak = early * (hour == 15) - saving * ((hour >= 16) & (hour < 21))
            wanted = np.c_[warm + peak, cool + 0 * hour] - rooms
            return used * (wanted + 0.08 * (rooms - street) + 0.06 * (rooms - rooms[:, ::-1])) / 0.7

        return rule

    def rule(self, seen):
        """It holds both rooms near one temperature all day."""
        return self.proportional(21, 20)(seen)

    def rivals(self):
        return {
            "tuned": self.scheduled(20.9, 18.9, 4, 20, 0.8, 0.4),
            "off": lambda seen: np.zeros((len(seen), 2)),
            "too warm": self.proportional(23, 22),
            "too cold": self.proportional(18.5, 18),
            "cooler bedroom": self.proportional(21.8, 18),
        }


TASKS = [Pendulum(), ContinuousCar(), ContinuousLander(), Thermostat()]
