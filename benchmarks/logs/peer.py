"""d3rlpy's fitted Q evaluation of a policy that d3rlpy did not learn."""

import time
from types import SimpleNamespace

import numpy as np

from benchmarks.logs import TASKS
from benchmarks.logs.truths import Source, remembered

STEPS = 10_000


@remembered
def d3rlpy_fqe(source: Source, seed: int, label: str) -> tuple[float, float]:
    """The value of a deterministic policy of the pool, and the processor seconds that it took."""
    import d3rlpy
    import torch

    task, data = TASKS[source.task], source.log(seed)
    policy, started = task.pool()[label], time.process_time()
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    seen = data.observations.astype(np.float32)
    mean, spread = seen.mean(axis=0), seen.std(axis=0) + 1e-6
    scale = float(abs(data.rewards).mean())

    def actions(standardised):
        # Rounding gives whole-number columns back exactly.
        observations = np.round(np.asarray(standardised) * spread + mean, 5)
        return torch.as_tensor(policy.probabilities(observations).argmax(axis=1))

    cut = data.truncated.copy()
    cut[-1] = not data.terminated[-1]
    episodes = d3rlpy.dataset.MDPDataset(
        (seen - mean) / spread, data.actions, data.rewards / scale, data.terminated, cut,
        action_space=d3rlpy.ActionSpace.DISCRETE, action_size=task.actions,
    )  # fmt: skip
    config = d3rlpy.ope.FQEConfig(
        learning_rate=5e-4, batch_size=128, gamma=task.gamma, target_update_interval=25
    )
    fqe = d3rlpy.ope.DiscreteFQE(
        SimpleNamespace(impl=SimpleNamespace(predict_best_action=actions)), config
    )
    fqe.fit(
        episodes, STEPS, STEPS, show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    )  # fmt: skip
    starts = (seen[np.unique(data.episode_numbers(), return_index=True)[1]] - mean) / spread
    value = scale * float(fqe.predict_value(starts, actions(starts).numpy()).mean())
    return value, time.process_time() - started


def subset(name: str) -> list[str]:
    """The logger's rule, the tuned policy, and the task's first rival after that."""
    return ["rule", *list(TASKS[name].rivals())[:2]]
