"""Three tasks on which no default of the library was tuned."""

import numpy as np
from scipy.special import expit

from benchmarks.logs.task import Rule, Task, always


class Dosing(Task):
    """A drug passes from gut to blood, where it eases a symptom. Too much ends the treatment.

    A state is the amounts in the gut and the blood, the symptom, and the patient's clearance,
    which is observed only through a noisy test.
    """

    name, gamma, actions, limit = "Dosing", 0.95, 4, 60

    def start(self, count, rng):
        return rng.uniform([0, 0, 0.6, 0.15], [0, 0, 1, 0.35], (count, 4))

    def step(self, states, actions, rng):
        (gut, blood, symptom, clearance), count = states.T, len(states)
        gut = gut + 0.5 * actions
        blood = (1 - clearance) * blood + 0.5 * gut * rng.lognormal(0, 0.15, count)
        symptom = 0.7 * symptom + 0.3 / (1 + (blood / 2) ** 2) + rng.normal(0, 0.03, count)
        poisoned = rng.random(count) < expit(3 * (blood - 5.5))
        rewards = np.where(poisoned, -10, 1 - symptom - 0.03 * actions)
        return np.c_[0.5 * gut, blood, symptom, clearance], rewards, poisoned

    def observe(self, states, rng):
        return states + rng.normal(size=states.shape) * [0, 0.1, 0, 0.02]

    def rule(self, seen):
        return np.digitize(seen[:, 2], [0.55, 0.75])

    @staticmethod
    def aiming(level: float) -> Rule:
        return lambda seen: np.clip(np.rint(2 * (level - seen[:, 0] - 0.7 * seen[:, 1])), 0, 3)

    def rivals(self):
        return {
            "tuned": self.aiming(3.6),
            "no drug": always(0),
            "full dose": always(3),
            "aims high": self.aiming(5.5),
        }


class Heating(Task):
    """A house, heated by the hour at a price that peaks in the evening.

    A state is the temperatures of the room, the radiator and the street, and the hour.
    """

    name, gamma, actions, limit = "Heating", 0.97, 3, 168

    def start(self, count, rng):
        return np.c_[
            rng.uniform([16, 20, 0], [22, 30, 10], (count, 3)), rng.integers(24, size=count)
        ]

    def step(self, states, actions, rng):
        (room, radiator, street, hour), noise = states.T, rng.normal(size=(2, len(states)))
        price, at_home = np.where((hour >= 16) & (hour < 21), 1.5, 0.5), (hour >= 6) & (hour < 23)
        rewards = -price * actions - 0.3 * at_home * (room - 21) ** 2
        states = np.c_[
            room + 0.08 * (radiator - room) + 0.07 * (street - room) + 0.15 * noise[0],
            radiator + 0.4 * (room - radiator) + 5 * actions,
            street + 0.1 * (5 - 6 * np.cos(np.pi * (hour - 1) / 12) - street) + 0.5 * noise[1],
            (hour + 1) % 24,
        ]
        return states, rewards, False

    def rule(self, seen):
        return 2 * (seen[:, 0] < 19.5)

    @staticmethod
    def anticipating(target: float, lag: float, saving: float) -> Rule:
        def rule(seen):
            room, radiator, street, hour = seen.T
            coming = room + lag * (radiator - room + 0.9 * (street - room))
            dear = (hour >= 16) | (hour < 1)
            return np.clip(np.rint(1 + target - saving * dear - coming), 0, 2)

        return rule

    def rivals(self):
        return {
            "tuned": self.anticipating(21, 0.1, 1.0),
            "off": always(0),
            "always low": always(1),
            "thermostat at 18": lambda seen: 2 * (seen[:, 0] < 18),
        }


class Retention(Task):
    """Each month a subscriber gets nothing, a message, a discount or a call, and may leave.

    A state is one of three segments, observed one-hot, then engagement, recent contacts and tenure.
    """

    name, gamma, actions, limit = "Retention", 0.95, 4, 24
    _LIFT = np.array([[0, 0.5, 0.2, 0.3], [0, 0.0, 0.9, 0.2], [0, -0.2, 0.1, 1.2]])
    _COST = np.array([0, 0.2, 3, 4])

    def start(self, count, rng):
        segment = rng.choice(3, count, p=[0.5, 0.3, 0.2])
        return np.c_[segment, rng.normal(size=count), np.zeros(count), rng.integers(36, size=count)]

    def step(self, states, actions, rng):
        (segment, engagement, contacts, tenure), count = states.T, len(states)
        lift = self._LIFT[segment.astype(int), actions] / (1 + 0.5 * contacts)
        engagement = 0.85 * engagement - 0.1 + lift + rng.normal(0, 0.3, count)
        left = rng.random(count) < expit(-2.6 - 1.2 * engagement - 0.01 * tenure)
        contacts = np.clip(contacts + np.where(actions > 0, 1, -1), 0, 4)
        rewards = ~left * (8 + 2 * segment) - self._COST[actions]
        return np.c_[segment, engagement, contacts, tenure + 1], rewards, left

    def observe(self, states, rng):
        segments = np.eye(3)[states[:, 0].astype(int)]
        return np.c_[segments, states[:, 1:], rng.normal(size=(len(states), 4))]

    def rule(self, seen):
        return 2 * (seen[:, 3] < -0.5)

    @staticmethod
    def targeting(below: float, most: int) -> Rule:
        """Gives each segment what it answers to."""
        return lambda s: (s[:, :3] @ [1, 2, 3]) * ((s[:, 3] < below) & (s[:, 4] <= most))

    def rivals(self):
        return {
            "tuned": self.targeting(2.0, 0),
            "does nothing": always(0),
            "always calls": always(3),
            "always writes": always(1),
        }


TASKS = [Dosing(), Heating(), Retention()]
