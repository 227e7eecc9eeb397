"""A shop's stock and a machine's upkeep, each observed among columns of noise."""

import numpy as np
from scipy.special import expit, ndtr

from benchmarks.logs.task import Rule, Task, always

_DEMAND = np.array([3, 3, 3, 4, 6, 9, 7])
RUN, SERVICE, REPLACE = range(3)


class Stock(Task):
    """A state is the units on hand, yesterday's order, the weekday and whether a promotion runs."""

    name, gamma, actions, limit = "Stock", 0.95, 13, 100
    units = 1.0
    """How many units make one of those in the rules and the prices."""

    def start(self, count, rng):
        return rng.integers([round(12 * self.units), round(8 * self.units), 7, 1], size=(count, 4))

    def demand(self, means, rng):
        return rng.poisson(means)

    def step(self, states, actions, rng):
        held, coming, day, promotion = states.T
        sold = np.minimum(held, self.demand(_DEMAND[day] * (1 + 0.6 * promotion), rng))
        paid = 4 * sold - 2 * actions - 3 * self.units * (actions > 0) - 0.3 * (held - sold)
        rewards = paid / self.units
        promotion = rng.random(len(states)) < np.where(promotion, 0.7, 0.05)
        return np.c_[held - sold + coming, actions, (day + 1) % 7, promotion], rewards, False

    def observe(self, states, rng):
        return np.c_[states, rng.normal(size=(len(states), 12))]

    def up_to(self, level: int) -> Rule:
        most = round(level * self.units)
        return lambda seen: np.clip(most - seen[:, 0] - seen[:, 1], 0, self.actions - 1)

    def forecasting(self, cover: float, spare: float, least: float) -> Rule:
        """Orders for the next three days' demand, but never a small amount."""

        def rule(seen):
            demand = _DEMAND[(seen[:, 2:3].astype(int) + np.arange(3)) % 7].sum(axis=1)
            short = np.rint((cover * demand + spare) * self.units - seen[:, 0] - seen[:, 1])
            return np.where(short >= least * self.units, np.minimum(short, self.actions - 1), 0)

        return rule

    def rule(self, seen):
        return self.up_to(10)(seen)

    def rivals(self):
        return {
            "tuned": self.forecasting(1.0, 6, 9),
            "never orders": always(0),
            "always orders 12": always(self.actions - 1),
            "up to 16": self.up_to(16),
        }


class FineStock(Stock):
    """The same shop, with each unit divided so that there are that many order sizes."""

    def __init__(self, sizes: int) -> None:
        self.name, self.actions, self.units = f"Stock, {sizes} sizes", sizes, (sizes - 1) / 12

    def demand(self, means, rng):
        """As variable as before, relative to its mean, which a Poisson count would not be."""
        return np.rint(self.units * rng.gamma(means)).astype(int)


class Maintenance(Task):
    """A state is the age, the hidden wear, the load and the days since a service."""

    name, gamma, actions, limit = "Maintenance", 0.97, 3, 200

    def start(self, count, rng):
        return rng.uniform([0, 0, 0.5, 0], [0, 0.3, 1.5, 0], (count, 4))

    def step(self, states, actions, rng):
        (age, wear, load, since), count = states.T, len(states)
        runs, served = actions == RUN, actions == SERVICE
        rewards = np.select([runs, served], [10 * load * (1 - 0.3 * wear), -12], -60)
        grown = wear + rng.gamma(2, 0.01, count) * load * (1 + age / 100)
        broken = runs & (rng.random(count) < expit(20 * (grown - 1)))
        kept = ~broken & (actions != REPLACE)
        wear, load = np.where(served, 0.6 * wear, grown), rng.uniform(0.5, 1.5, count)
        states = np.c_[kept * (age + 1), kept * wear, load, kept * runs * (since + 1)]
        return states, np.where(broken, -300, rewards), False

    def observe(self, states, rng):
        (age, wear, load, since), noise = states.T, rng.normal(size=(len(states), 17))
        heat = 60 + 20 * wear + 10 * load + 2 * noise[:, 1]
        return np.c_[age, wear + 0.03 * noise[:, 0], heat, load, since, noise[:, 2:]]

    def rule(self, seen):
        keeps = ndtr((28 - seen[:, 0]) / 5) * ndtr((0.8 - seen[:, 1]) / 0.05)
        return np.c_[0.92 * keeps, 0.08 * keeps, 1 - keeps]

    @staticmethod
    def servicing(reading: float, thrift: float) -> Rule:
        """Services past that reading, and sooner on a day of light load."""
        return lambda seen: 1 * (seen[:, 1] > reading + thrift * (seen[:, 3] - 1))

    def rivals(self):
        return {
            "tuned": self.servicing(0.6, 0.3),
            "never maintains": always(RUN),
            "replaces at 10": lambda seen: REPLACE * (seen[:, 0] >= 10),
            "replaces at 0.95": lambda seen: REPLACE * (seen[:, 1] > 0.95),
        }


TASKS = [Stock(), Maintenance()]
