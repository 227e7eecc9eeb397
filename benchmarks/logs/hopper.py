"""Hopper, logged by a briefly trained SB3 agent. It needs MuJoCo."""

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.logs.truths import remembered

ENV, GAMMA = "Hopper-v5", 0.99
_COPIES = 8


@remembered
def hopper_log(seed: int, training: int, rows: int) -> lspi.Dataset:
    """What PPO does, with its own noise, after `training` steps."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    scaled = VecNormalize(make_vec_env(ENV, _COPIES, seed), gamma=GAMMA)
    model = PPO(
        "MlpPolicy", scaled, 1e-3, n_steps=256, batch_size=256, gamma=GAMMA, seed=seed,
        policy_kwargs={"log_std_init": -1.0},
    ).learn(training)  # fmt: skip
    logger = lspi.Batched(lambda seen: model.predict(scaled.normalize_obs(np.asarray(seen)))[0])
    return lspi.collect(copies(), policy=logger, steps=rows, seed=seed)


def copies() -> gym.vector.VectorEnv:
    return gym.make_vec(ENV, _COPIES, "sync")
