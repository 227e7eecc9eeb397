import os
from collections.abc import Iterator
from functools import partial

import gymnasium as gym

import lspi
from benchmarks.timing import Row, best_times, duration, in_cartpoles, stepper
from lspi.recipes.tetris import player


def tetris_and_rcpi() -> Iterator[Row]:
    """Tetris and RCPI.

    Tetris rows are times per piece. RCPI is the whole fit, validation included.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # `evaluate` takes a thread for each core that it has.
    try:
        for height, options in ((10, {}), (20, {"max_episode_steps": 5000})):
            env = gym.make("LSPI/Tetris-v0", height=height)
            play = partial(
                lspi.evaluate, player("Dellacherie", env), env, episodes=50, seed=0, **options
            )
            yield in_cartpoles(
                f"Dellacherie on 10×{height}, `evaluate`", play, play().lengths.sum()
            )
    finally:
        os.sched_setaffinity(0, cores)
    yield in_cartpoles("LSPI/Tetris-v0, `step`", stepper(gym.make("LSPI/Tetris-v0")), 20_000)
    experiment = lspi.recipe("LSPI/InvertedPendulum-v0", "rcpi")
    for classifier in ("svm", "network"):
        agent = experiment.agent(classifier=classifier, seed=0, max_iterations=2, patience=None)
        yield Row(
            f"Pendulum RCPI, {classifier}, two iterations", duration(best_times(agent.fit)[0])
        )
