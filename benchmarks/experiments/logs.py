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
from lspi.offline.selection import is_fragmented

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
    return verdict_rows(source, found, truths, scores, source.label)


def verdict_rows(
    source: Source, found: dict[str, Any], truths: dict[str, float], scores: Any, log: str
) -> dict[str, dict[str, Any]]:
    return {
        f"{log}: {label}": {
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


MEASURES = ["truth", "logger", "span", "value", "low", "high", "gain low", "gain high", "picked"]


def _verdicts(name: str, title: str, method: str, settings: dict[str, Any]) -> Experiment:
    formats = dict.fromkeys(MEASURES, ".4g")
    return Experiment(
        name,
        title,
        method,
        verdicts,
        settings,
        10,
        formats,
        quick_runs=1,
        summary=summaries.verdicts,
    )


EXPERIMENTS = [
    _verdicts(
        "logs",
        "Verdicts",
        """
The logs and the span are [those of `lspi.fit`](#lspifit), with two tabular tasks added. ICU-Sepsis
logs its clinicians for the stated number of episodes, and Wet Chicken is one walk of the stated
number of steps at ε = 0.1. The lander and ICU-Sepsis need `pip install --no-deps box2d icu-sepsis`.

Ten policies are assessed on each log, with the defaults and γ. Eight are the task's fixed ones.
One is the logger's clone, and one is an LSPI agent fitted on that
same log. True returns are exact in the tables. Elsewhere they are means of 10,000 episodes (Acrobot
4,000, the lander 400), and of a tenth as many, but at least 80, for the last two policies.

"Held" counts the intervals that hold the truth. Widths, errors and regrets are shares of the span,
and a policy's gain or loss is **large** if it is over 20% of the span. The last two columns are
for the policy that `select` picks. Intervals are over seeds, or Wilson's if all seeds agree.
""",
        _settings(
            TUNED_ON,
            *(Source("ICU-Sepsis", 0.0, episodes) for episodes in (1000, 10_000, 100_000)),
            *(Source("Wet Chicken", 0.1, steps) for steps in (1000, 10_000)),
        ),
    ),
    _verdicts(
        "logs_held_out",
        "Verdicts on three tasks that nothing was tuned on",
        """
The method is the same. The tasks are a drug's dosing, a house's heating and a subscription's
retention. Nearly all the intervals that miss are those of ruinous policies, which earn less than
any logged reward allows. So are those for always ordering 12 in Stock, above.
""",
        _settings(HELD_OUT),
    ),
    Experiment(
        "logs_d3rlpy",
        "Beside d3rlpy's fitted Q evaluation",
        """
This uses only seed 0 of the eight tasks that are not tables, and three fixed policies on each log:
the logger's rule, the tuned policy and a poor one.

d3rlpy 2.8.1's `DiscreteFQE` takes 10,000 steps of 128 rows at a rate of 5e-4, with its default
network, scaled observations and rewards, and a new target every 25 steps. It was not tuned. It
sometimes diverges, so its values are cut to what the rewards allow, as ours are. Errors are mean
absolute ones, as shares of the span. Seconds are processor time on one thread, for one policy with
nothing fitted beforehand. Install it with `pip install --no-deps d3rlpy==2.8.1 gym gym-notices
structlog colorama dataclasses-json marshmallow typing-inspect`.
""",
        beside_d3rlpy,
        _settings(TUNED_ON),
        1,
        dict.fromkeys(["truth", "span", "ours", "d3rlpy", "our seconds", "its seconds"], ".4g"),
        summary=summaries.beside_d3rlpy,
    ),
]
