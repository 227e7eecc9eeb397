"""d3rlpy's learners, and its fitted Q evaluation of a policy that it did not learn."""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.logs import TASKS
from benchmarks.logs.task import Controller
from benchmarks.logs.truths import Source, remembered

STEPS = 10_000
LEARNERS: dict[str, tuple[str, dict[str, float]]] = {
    "CQL, α 1": ("DiscreteCQLConfig", {"alpha": 1.0}),
    "CQL, α 0.1": ("DiscreteCQLConfig", {"alpha": 0.1}),
    "BCQ": ("DiscreteBCQConfig", {}),
}


class _Scaled:
    """A log with standardised observations, and rewards of mean size 1."""

    def __init__(self, source: Source, seed: int) -> None:
        self.task, self.data, self._seed = TASKS[source.task], source.log(seed), seed
        seen = self.data.observations.astype(np.float32)
        self.mean, self.spread = seen.mean(axis=0), seen.std(axis=0) + 1e-6
        self.seen, self.scale = (seen - self.mean) / self.spread, abs(self.data.rewards).mean()
        self.settings = {"learning_rate": 5e-4, "batch_size": 128, "gamma": self.task.gamma}

    def train(self, learner: Any) -> float:
        """The processor seconds that it took, on one thread."""
        import d3rlpy
        import torch

        data, started = self.data, time.process_time()
        torch.set_num_threads(1)
        d3rlpy.seed(self._seed)
        cut = data.truncated.copy()
        cut[-1] = not data.terminated[-1]
        episodes = d3rlpy.dataset.MDPDataset(
            self.seen, data.actions, data.rewards / self.scale, data.terminated, cut,
            action_space=d3rlpy.ActionSpace.DISCRETE, action_size=self.task.actions,
        )  # fmt: skip
        silent = d3rlpy.logging.NoopAdapterFactory()
        learner.fit(episodes, STEPS, STEPS, show_progress=False, logger_adapter=silent)
        return time.process_time() - started


def d3rlpy_policy(source: Source, seed: int, name: str) -> tuple[Controller, float]:
    """What one of `LEARNERS` finds, and its processor seconds."""
    import d3rlpy

    log, (kind, own) = _Scaled(source, seed), LEARNERS[name]
    config = getattr(d3rlpy.algos, kind)(target_update_interval=100, **log.settings, **own)
    seconds = log.train(learner := config.create())

    def rule(seen):
        return learner.predict(((seen - log.mean) / log.spread).astype(np.float32))

    return Controller(rule, log.task.actions), seconds


@remembered
def d3rlpy_fqe(source: Source, seed: int, label: str) -> tuple[float, float]:
    """The value of a deterministic policy of the pool, and the processor seconds that it took."""
    import d3rlpy
    import torch

    log = _Scaled(source, seed)
    policy = log.task.pool()[label]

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
