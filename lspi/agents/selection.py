"""`lspi.select`: choosing among agents from the data alone."""

import warnings
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi._utils.threads import serial_blas
from lspi.agents.base import Agent, Task
from lspi.agents.imagination import judged
from lspi.agents.kinds import require_one_agent
from lspi.agents.report import ConvergenceWarning
from lspi.data.dataset import Dataset
from lspi.policies.base import as_policy


class Selection(NamedTuple):
    best: Any
    candidates: list[Any]
    """All of them, fitted."""
    scores: FloatArray
    """On the learned model. A diverged agent's is minus infinity."""


def select(
    candidates: Sequence[Any], dataset: Dataset, *, gamma: float | None = None, seed: int = 0
) -> Selection:
    """The agent or policy that earns most on a model learned from `dataset`.

    Copies of unfitted agents are fitted first. `gamma` defaults to the first agent's.
    """
    if not len(candidates):
        raise ValueError("there are no candidates to select from")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [
            copy(each).fit(dataset)
            if isinstance(each, Agent) and not hasattr(each, "task_")
            else each
            for each in candidates
        ]
    gamma = getattr(fitted[0], "gamma_", None) if gamma is None else gamma
    task = Task.of(dataset, gamma)
    require_one_agent("select", task)
    policies = [as_policy(each, task.observation_space, task.action_space) for each in fitted]
    with serial_blas:
        scores = judged(policies, dataset, task.gamma, np.random.default_rng(seed))
    statuses = [getattr(getattr(each, "report_", None), "status", None) for each in fitted]
    scores[[status == "diverged" for status in statuses]] = -np.inf
    return Selection(fitted[int(scores.argmax())], fitted, scores)
