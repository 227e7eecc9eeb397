"""Verdicts, intervals and choices on logs made by controllers."""

import time
import warnings
from typing import Any

import numpy as np

import lspi
from benchmarks.experiment import Experiment
from benchmarks.logs import HELD_OUT, TASKS, TUNED_ON, summaries
from benchmarks.logs.peer import d3rlpy_fqe, subset
from benchmarks.logs.task import Controller, Task
from benchmarks.logs.truths import Source, pool_returns
from lspi.agents import LSPI, ConvergenceWarning
from lspi.features import Kernel, Tabular
from lspi.offline.search import is_fragmented

_SHARE_PLAYED, _FEWEST_PLAYED = 10, 80
"""A policy that depends on the log plays a tenth as many episodes as a fixed one."""


def _fitted(task: Task, data: lspi.Dataset, seed: int) -> LSPI:
    """With no caution at all, so that it exploits whatever luck the log holds."""
    is_table = task.observation_space is not None
    features, ridge = (Tabular(), 0.0) if is_table else (Kernel(60, 1.5, seed), 1e-4 * len(data))
    agent = LSPI(
        features, gamma=task.gamma, ridge=ridge, method="value_iteration", max_iterations=50
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return agent.fit(data)


def verdicts(seed: int, source: Source) -> dict[str, dict[str, Any]]:
    task, data = TASKS[source.task], source.log(seed)
    assessor, agent = lspi.Assessor(data, gamma=task.gamma, seed=seed), _fitted(task, data, seed)
    clone, truths = assessor.logger, dict(pool_returns(task.name))
    policies = {"clone": clone, "fitted": agent}
    policies |= {label: lspi.Batched(each.probabilities) for label, each in task.pool().items()}
    played = max(task.episodes // _SHARE_PLAYED, _FEWEST_PLAYED)
    truths["clone"] = task.true_return(
        Controller(lambda seen: clone.probabilities(seen, None), task.actions), played
    )
    truths["fitted"] = task.true_return(agent, played)
    found = {label: assessor.assess(policy) for label, policy in policies.items()}
    scores = [each.score for each in found.values()]
    if is_fragmented(assessor.estimators.log):  # Otherwise `select` would find these same scores.
        scores = lspi.select(list(policies.values()), data, gamma=task.gamma, seed=seed).scores
    return {
        f"{source.label}: {label}": {
            "truth": truths[label],
            "logger": source.logged,
            "span": source.span,
            **dict(zip(("value", "low", "high"), each.value, strict=True)),
            "gain low": each.gain.low,
            "gain high": each.gain.high,
            "picked": place == np.argmax(scores),
        }
        for place, (label, each) in enumerate(found.items())
    }


def beside_d3rlpy(seed: int, source: Source) -> dict[str, dict[str, Any]]:
    task, data, rows = TASKS[source.task], source.log(seed), {}
    for label in subset(task.name):
        started = time.process_time()
        assessor = lspi.Assessor(data, gamma=task.gamma, seed=seed)
        ours = assessor.assess(lspi.Batched(task.pool()[label].probabilities)).value.mean
        seconds, (theirs, their_seconds) = (
            time.process_time() - started,
            d3rlpy_fqe(source, seed, label),
        )
        rows[f"{source.label}: {label}"] = {
            "truth": pool_returns(task.name)[label],
            "span": source.span,
            "ours": ours,
            "d3rlpy": np.clip(theirs, *assessor.estimators.log.allowed()),
            "our seconds": seconds,
            "its seconds": their_seconds,
        }
    return rows


def _settings(tasks: list[Any], *more: Source) -> dict[str, dict[str, Any]]:
    sources = [Source(task.name, epsilon) for epsilon in (0.2, 0.0) for task in tasks]
    return {source.label: {"source": source} for source in (*sources, *more)}


_MEASURES = ["truth", "logger", "span", "value", "low", "high", "gain low", "gain high", "picked"]

EXPERIMENTS = [
    Experiment(
        "logs",
        "Verdicts",
        """METHOD""",
        verdicts,
        _settings(
            TUNED_ON,
            *(Source("ICU-Sepsis", 0.0, episodes) for episodes in (1000, 10_000, 100_000)),
            *(Source("Wet Chicken", 0.1, steps) for steps in (1000, 10_000)),
        ),
        10,
        dict.fromkeys(_MEASURES, ".4g"),
        quick_runs=1,
        summary=summaries.verdicts,
    ),
    Experiment(
        "logs_held_out",
        "Verdicts on three tasks that nothing was tuned on",
        """METHOD""",
        verdicts,
        _settings(HELD_OUT),
        10,
        dict.fromkeys(_MEASURES, ".4g"),
        quick_runs=1,
        summary=summaries.verdicts,
    ),
    Experiment(
        "logs_d3rlpy",
        "Beside d3rlpy's fitted Q evaluation",
        """METHOD""",
        beside_d3rlpy,
        _settings(TUNED_ON),
        1,
        dict.fromkeys(["truth", "span", "ours", "d3rlpy", "our seconds", "its seconds"], ".4g"),
        summary=summaries.beside_d3rlpy,
    ),
]
