"""Gymnasium's control tasks. All but the lander are stepped as arrays, by the same equations."""

from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv

from benchmarks.logs.task import Rule, Task, always


def _wrapped(angles: Any) -> Any:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def _right_if(*weights: float) -> Rule:
    return lambda seen: seen @ np.array(weights) > 0


class CartPole(Task):
    gamma, actions, limit = 0.99, 2, 500

    def __init__(self, name: str, damping: float) -> None:
        self.name, self._damping = name, damping

    def start(self, count, rng):
        return rng.uniform(-0.05, 0.05, (count, 4))

    def step(self, states, actions, rng):
        _, speed, angle, spin = states.T
        sin, cos = np.sin(angle), np.cos(angle)
        push = (20.0 * actions - 10 + 0.05 * spin**2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        states = states + 0.02 * np.c_[speed, push - 0.05 * turn * cos / 1.1, spin, turn]
        return states, 1.0, (abs(states[:, 0]) > 2.4) | (abs(states[:, 2]) > np.radians(12))

    def rule(self, seen):
        return _right_if(0, 0, 1, self._damping)(seen)

    def rivals(self):
        return {
            "tuned": _right_if(0.03, 0.1, 1, 0.3),
            "always left": always(0),
            "spin only": _right_if(0, 0, 0, 1),
            "barely damped": _right_if(0, 0, 1, 0.015),
        }


class MountainCar(Task):
    name, gamma, actions, limit = "MountainCar", 0.99, 3, 200

    def start(self, count, rng):
        return np.c_[rng.uniform(-0.6, -0.4, count), np.zeros(count)]

    def step(self, states, actions, rng):
        place, speed = states.T
        speed = np.clip(speed + 0.001 * (actions - 1) - 0.0025 * np.cos(3 * place), -0.07, 0.07)
        place = np.clip(place + speed, -1.2, 0.6)
        speed = np.where((place == -1.2) & (speed < 0), 0.0, speed)
        return np.c_[place, speed], -1.0, (place >= 0.5) & (speed >= 0)

    def rule(self, seen):
        return 2 * (seen[:, 1] > 0)

    @staticmethod
    def swinging(tilt: float, centre: float, turn: float) -> Rule:
        return lambda s: 2 * ((s[:, 1] > tilt * (s[:, 0] - centre)) | (s[:, 0] < turn))

    def rivals(self):
        return {
            "tuned": self.swinging(0.01, -0.48, -0.9),
            "always right": always(2),
            "brakes": lambda seen: 2 - self.rule(seen),
            "coasts left": lambda seen: 1 + (seen[:, 1] > 0),
        }


class Acrobot(Task):
    name, gamma, actions, limit, episodes = "Acrobot", 0.99, 3, 500, 4000

    def start(self, count, rng):
        return rng.uniform(-0.1, 0.1, (count, 4))

    def step(self, states, actions, rng):
        def slope(at):
            return np.array(AcrobotEnv._dsdt(AcrobotEnv, [*at.T, actions - 1.0])[:4]).T

        k1 = slope(states)
        k2 = slope(states + 0.1 * k1)
        k3 = slope(states + 0.1 * k2)
        states = states + 0.2 / 6 * (k1 + 2 * k2 + 2 * k3 + slope(states + 0.2 * k3))
        angles, fastest = _wrapped(states[:, :2]), np.pi * np.array([4, 9])
        ended = -np.cos(angles[:, 0]) - np.cos(angles.sum(axis=1)) > 1
        return np.c_[angles, np.clip(states[:, 2:], -fastest, fastest)], ended - 1.0, ended

    def observe(self, states, rng):
        one, two = states[:, 0], states[:, 1]
        return np.c_[np.cos(one), np.sin(one), np.cos(two), np.sin(two), states[:, 2:]]

    def rule(self, seen):
        return 2 * (seen[:, 4] <= 0)

    @staticmethod
    def pumping(*weights: float) -> Rule:
        return lambda seen: 2 * (seen[:, [1, 3, 4, 5]] @ np.array(weights) > 0)

    def rivals(self):
        return {
            "tuned": self.pumping(0, 0, -0.3, 1),
            "no torque": always(1),
            "brakes": lambda seen: 2 - self.rule(seen),
            "one way only": lambda seen: 1 + (seen[:, 4] <= 0),
        }


class SwingUp(Task):
    name, gamma, actions, limit = "Swing-up", 0.97, 3, 200

    def start(self, count, rng):
        return rng.uniform([-np.pi, -1], [np.pi, 1], (count, 2))

    def step(self, states, actions, rng):
        (angle, spin), torque = states.T, 2.0 * (actions - 1)
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = np.clip(spin + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        return np.c_[angle + 0.05 * spin, spin], -cost, False

    def observe(self, states, rng):
        return np.c_[np.cos(states[:, 0]), np.sin(states[:, 0]), states[:, 1]]

    @staticmethod
    def catching(near: float, damping: float, energy: float) -> Rule:
        """Pumps up to that energy, and near the top pushes against the fall."""

        def rule(seen):
            cos, sin, spin = seen.T
            pump = spin * np.sign(energy - spin**2 / 2 - 15 * cos)
            return 2 * (np.where(cos > near, -np.arctan2(sin, cos) - damping * spin, pump) > 0)

        return rule

    def rule(self, seen):
        return self.catching(0.9, 0.1, np.inf)(seen)

    def rivals(self):
        return {
            "tuned": self.catching(0.7, 0.3, 15),
            "no torque": always(1),
            "brakes": lambda seen: 2 * (seen[:, 2] < 0),
            "too little energy": self.catching(0.9, 0.2, 8),
        }


class Lander(Task):
    """Needs Box2D. A state is an env, with its last observation."""

    name, gamma, actions, limit, rows, episodes = "Lander", 0.99, 4, 1000, 50_000, 400
    env_id = "LunarLander-v3"

    def start(self, count, rng):
        envs = [gym.make(self.env_id).unwrapped for _ in range(count)]
        seeds = rng.integers(2**31, size=count).tolist()
        return np.array(
            [
                SimpleNamespace(env=env, seen=env.reset(seed=seed)[0])
                for env, seed in zip(envs, seeds, strict=True)
            ]
        )

    def step(self, states, actions, rng):
        rewards, ended = np.zeros(len(states)), np.zeros(len(states), bool)
        for i, (state, action) in enumerate(zip(states, actions.tolist(), strict=True)):
            state.seen, rewards[i], ended[i], _, _ = state.env.step(action)
        return states, rewards, ended

    def observe(self, states, rng):
        return np.array([state.seen for state in states])

    @staticmethod
    def wishes(seen: Any, braking: float, steering: float) -> tuple[Any, Any]:
        """How much to lift, and how much to turn."""
        x, y, across, up, angle, spin = seen.T[:6]
        down = seen[:, 6:].any(axis=1)
        turn = ~down * (steering * (np.clip(0.5 * x + across, -0.4, 0.4) - angle) - spin)
        return ~down * 0.5 * (0.55 * abs(x) - y) - braking * up, turn

    @staticmethod
    def hovering(braking: float, steering: float) -> Rule:
        """Gymnasium's heuristic has 0.5 for both."""

        def rule(seen):
            lift, turn = Lander.wishes(seen, braking, steering)
            fires = [(lift > abs(turn)) & (lift > 0.05), turn < -0.05, turn > 0.05]
            return np.select(fires, [2, 3, 1])

        return rule

    def rule(self, seen):
        return self.hovering(0.5, 0.5)(seen)

    def rivals(self):
        return {
            "tuned": self.hovering(0.5, 1.0),
            "no engines": always(0),
            "brakes late": self.hovering(0.2, 0.5),
            "brakes early": self.hovering(2.0, 0.5),
        }


TASKS = [
    CartPole("CartPole, good", 0.05),
    CartPole("CartPole, poor", 0.0),
    MountainCar(),
    Acrobot(),
    Lander(),
    SwingUp(),
]
