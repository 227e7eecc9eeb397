"""d3rlpy's learners, and its fitted Q evaluation of a policy that it did not learn."""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.logs import TASKS
from benchmarks.logs.continuous import Noisy
from benchmarks.logs.task import Controller
from benchmarks.logs.truths import Source, remembered
from lspi import Dataset
from lspi._utils.arrays import Array

STEPS = 10_000
LEARNERS: dict[str, tuple[str, dict[str, float]]] = {
    "CQL, α 1": ("DiscreteCQLConfig", {"alpha": 1.0}),
    "CQL, α 0.1": ("DiscreteCQLConfig", {"alpha": 0.1}),
    "BCQ": ("DiscreteBCQConfig", {}),
}
BOX_LEARNERS = {"IQL": "IQLConfig", "TD3+BC": "TD3PlusBCConfig"}
_BOX_SETTINGS = {"actor_learning_rate": 1e-3, "critic_learning_rate": 1e-3, "tau": 0.02}
"""Faster than d3rlpy's own, which are meant for much longer runs."""


class _Scaled:
    """A log with standardised observations, and rewards of mean size 1."""

    def __init__(self, data: Dataset, gamma: float, seed: int) -> None:
        self.data, self._seed = data, seed
        seen = self.data.observations.astype(np.float32)
        self.mean, self.spread = seen.mean(axis=0), seen.std(axis=0) + 1e-6
        self.seen, self.scale = (seen - self.mean) / self.spread, abs(self.data.rewards).mean()
        self.settings = {"learning_rate": 5e-4, "batch_size": 128, "gamma": gamma}

    def inputs(self, seen: Array) -> Array:
        return ((seen - self.mean) / self.spread).astype(np.float32)

    def train(self, learner: Any, steps: int = STEPS, threads: int = 1) -> float:
        """The processor seconds that it took."""
        import d3rlpy
        import torch

        data, started = self.data, time.process_time()
        torch.set_num_threads(threads)
        d3rlpy.seed(self._seed)
        cut = data.truncated.copy()
        cut[-1] = not data.terminated[-1]
        if data.schema.is_continuous:
            kind, size = d3rlpy.ActionSpace.CONTINUOUS, data.schema.action_size
        else:
            kind, size = d3rlpy.ActionSpace.DISCRETE, data.schema.joint_count
        episodes = d3rlpy.dataset.MDPDataset(
            self.seen, data.actions, data.rewards / self.scale, data.terminated, cut,
            action_space=kind, action_size=size,
        )  # fmt: skip
        silent = d3rlpy.logging.NoopAdapterFactory()
        learner.fit(episodes, steps, steps, show_progress=False, logger_adapter=silent)
        return time.process_time() - started


def d3rlpy_policy(
    source: Source, seed: int, name: str, threads: int = 1
) -> tuple[Controller, float]:
    """What one of `LEARNERS` finds, and its processor seconds."""
    import d3rlpy

    task, (kind, own) = TASKS[source.task], LEARNERS[name]
    log = _Scaled(source.log(seed), task.gamma, seed)
    config = getattr(d3rlpy.algos, kind)(target_update_interval=100, **log.settings, **own)
    seconds = log.train(learner := config.create(), threads=threads)
    return Controller(lambda seen: learner.predict(log.inputs(seen)), task.actions), seconds


def d3rlpy_box_policy(
    data: Dataset, gamma: float, seed: int, name: str, steps: int = STEPS
) -> tuple[Noisy, float]:
    """What one of `BOX_LEARNERS` finds, and its processor seconds."""
    import d3rlpy

    log, space = _Scaled(data, gamma, seed), data.action_space
    config = getattr(d3rlpy.algos, BOX_LEARNERS[name])(
        gamma=gamma,
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(space.low, space.high),
        **_BOX_SETTINGS,
    )
    seconds = log.train(learner := config.create(), steps)
    return Noisy(lambda seen: learner.predict(log.inputs(seen)), space), seconds


@remembered
def d3rlpy_fqe(source: Source, seed: int, label: str) -> tuple[float, float]:
    """The value of a deterministic policy of the pool, and the processor seconds that it took."""
    import d3rlpy
    import torch

    task = TASKS[source.task]
    log, policy = _Scaled(source.log(seed), task.gamma, seed), task.pool()[label]

    def actions(standardised):
        # Rounding gives whole-number columns back exactly.
        observations = np.round(np.asarray(standardised) * log.spread + log.mean, 5)
        return torch.as_tensor(policy.probabilities(observations).argmax(axis=1))

    config = d3rlpy.ope.FQEConfig(target_update_interval=25, **log.settings)
    fqe = d3rlpy.ope.DiscreteFQE(
        SimpleNamespace(impl=SimpleNamespace(predict_best_action=actions)), config
    )
    seconds = log.train(fqe)
    starts = log.seen[np.unique(log.data.episode_numbers(), return_index=True)[1]]
    return float(log.scale * fqe.predict_value(starts, actions(starts).numpy()).mean()), seconds


def subset(name: str) -> list[str]:
    """The logger's rule, the tuned policy, and the task's first rival after that."""
    return ["rule", *list(TASKS[name].rivals())[:2]]
