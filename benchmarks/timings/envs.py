from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.timing import Row, in_cartpoles, stepper


def _vector_row(env_id: str) -> Row:
    env = gym.make_vec(env_id, 1024)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=(300, 1024))  # type: ignore[attr-defined]

    def run() -> None:
        for batch in actions:
            env.step(batch)

    return in_cartpoles(f"{env_id}, 1,024 copies", run, actions.size)


def stepping() -> Iterator[Row]:
    """Envs.

    Time per step under random actions, through `gym.make`, `gym.make_vec` and `lspi.collect`.
    """
    for env_id in ("LSPI/ChainWalk50-v0", "LSPI/InvertedPendulum-v0", "LSPI/Bicycle-v0"):
        yield in_cartpoles(f"{env_id}, `step`", stepper(gym.make(env_id)), 20_000)
        yield _vector_row(env_id)
        collect = partial(lspi.collect, env_id, steps=200_000, seed=0)
        yield in_cartpoles(f"{env_id}, `collect`", collect, 200_000)
    yield _vector_row("CartPole-v1")
    collect = partial(lspi.collect, "CartPole-v1", steps=20_000, seed=0)
    yield in_cartpoles("CartPole-v1, `collect`", collect, 20_000)
