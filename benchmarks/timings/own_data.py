from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.logs import TASKS
from benchmarks.timing import Row, duration, peak_megabytes, timed
from lspi.agents import FQI, LSPI

PENDULUM = "LSPI/InvertedPendulum-v0"


def _mushroom_trees(data: lspi.Dataset) -> Any:
    """The settings of MushroomRL's own FQI example."""
    from mushroom_rl.algorithms.value import FQI as MushroomFQI
    from mushroom_rl.environments import CartPole
    from mushroom_rl.policy import EpsGreedy
    from sklearn.ensemble import ExtraTreesRegressor

    trees = {"n_estimators": 50, "min_samples_split": 5, "min_samples_leaf": 2}
    agent = MushroomFQI(
        CartPole(l=1.0).info, EpsGreedy(0.0), ExtraTreesRegressor, n_iterations=20, quiet=True,
        approximator_params={"input_shape": (2,), "n_actions": 3, **trees},
    )  # fmt: skip
    columns = (data.observations, data.actions[:, None], data.rewards, data.next_observations)
    agent.fit(list(zip(*columns, data.terminated, data.terminated, strict=True)))
    return lspi.Batched(lambda rows: agent.approximator.predict(rows).argmax(axis=1))


def own_data() -> Iterator[Row]:
    """No-argument fits and tree FQI.

    Each is timed once, after a warm-up on other data. No-argument fits use both cores. Tree rows
    give the share of 20 episodes that last 300 steps.
    """
    env = gym.make_vec("CartPole-v1", 100)
    LSPI(gamma=0.99).fit(lspi.collect(env, steps=500, seed=1))
    for samples in (10_000, 100_000, 300_000):
        seconds = timed(LSPI(gamma=0.99).fit, lspi.collect(env, steps=samples, seed=0))[1]
        yield Row(f"`LSPI().fit`, {samples:,} CartPole samples", duration(seconds))
    FQI(max_iterations=2).fit(lspi.collect(PENDULUM, steps=100, seed=1))
    data, fits = lspi.collect(PENDULUM, steps=7900, seed=0), []
    for fit in (FQI(seed=0).fit, _mushroom_trees):
        policy, seconds = timed(fit, data)
        score = lspi.evaluate(policy, PENDULUM, episodes=20, seed=0, max_episode_steps=300)
        fits.append((seconds, f"{duration(seconds)}, {np.mean(score.lengths == 300):.0%}"))
    ratio = f"{fits[1][0] / fits[0][0]:.3g}×"
    yield Row("Tree FQI, 7,900 pendulum samples", fits[0][1], f"MushroomRL: {fits[1][1]}", ratio)


def assessing() -> Iterator[Row]:
    """Assessing a policy.

    Each log is a [controller's](results.md#logs-made-by-controllers), and each job is timed once on
    both cores, with other work running.
    [Results](results.md#beside-d3rlpys-fitted-q-evaluation) has d3rlpy's times.
    """
    for name in ("CartPole, poor", "Stock", "Wet Chicken"):
        task = TASKS[name]
        tuned, rule = (
            lspi.Batched(task.pool()[label].probabilities) for label in ("tuned", "rule")
        )
        lspi.assess(tuned, task.log(1, 0.2, 1000), gamma=task.gamma)
        for rows in (20_000, 200_000):
            data = task.log(0, 0.2, rows)
            assessor, making = timed(partial(lspi.Assessor, data, gamma=task.gamma, seed=0))
            first, later = (timed(assessor.assess, policy)[1] for policy in (tuned, rule))
            memory = peak_megabytes(partial(lspi.assess, tuned, data, gamma=task.gamma))
            figures = (
                f"{duration(making + first)}, {memory:.0f} MB; then {duration(later)} a policy"
            )
            yield Row(f"{name}, {rows:,} rows", figures)
