"""`lspi.fit` and `assess` on continuous and ordered actions."""

import time
from typing import Any

import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment, Rows, task_of
from benchmarks.experiments.logs import MEASURES, verdict_rows
from benchmarks.logs import CONTINUOUS, ORDERED, TASKS, hopper, summaries
from benchmarks.logs.peer import BOX_LEARNERS, d3rlpy_box_policy
from benchmarks.logs.truths import Source, pool_returns, remembered
from benchmarks.markdown import markdown_table
from lspi._utils.intervals import mean_interval, rate_interval

_NOISE, _OURS = 0.2, "lspi.fit"


def _fitted(data: lspi.Dataset, gamma: float, seed: int) -> tuple[Any, float]:
    started = time.process_time()
    return lspi.fit(data, gamma=gamma, seed=seed), time.process_time() - started


def fit_and_verdicts(seed: int, source: Source) -> dict[str, dict[str, Any]]:
    task, data = TASKS[source.task], source.log(seed)
    agent, seconds = _fitted(data, task.gamma, seed)
    assessor = lspi.Assessor(data, gamma=task.gamma, seed=seed)
    found = {label: assessor.assess(policy) for label, policy in task.pool().items()}
    found["fitted"] = agent.assessment_
    truths = pool_returns(task.name) | {"fitted": task.true_return(agent)}
    rows = verdict_rows(source, found, truths, [each.score for each in found.values()], task.name)
    return {label: row | {"seconds": seconds} for label, row in rows.items()}


def gains_and_verdicts(rows: Rows) -> str:
    lines: list[list[object]] = []
    pooled = []
    for log in dict.fromkeys(map(task_of, rows)):
        best = max(float(row["truth"]) for row in rows if task_of(row) == log)
        truth, logger, span, low, seconds = (
            rows.values(f"{log}: fitted", name)
            for name in ("truth", "logger", "span", "gain low", "seconds")
        )
        way, harmful = (
            (truth - logger) / (best - logger),
            truth - logger < -summaries.HARMFUL * span,
        )
        pooled.append((way, harmful, low > 0))
        lines.append([
            log, f"{logger[0]:.1f}", f"{best:.1f}", f"{mean_interval(truth):.1f}",
            f"{mean_interval(way):.0%}", f"{harmful.sum()} of {len(way)}", np.sum(low > 0),
            f"{seconds.mean():.1f}",
        ])  # fmt: skip
    way, harmful, better = map(np.concatenate, zip(*pooled, strict=True))
    harm = f"{harmful.sum()} of {len(way)}, {rate_interval(harmful):.1%}"
    lines.append(["**All logs**", "", "", "", f"{mean_interval(way):.0%}", harm, better.sum(), ""])
    headers = ["Log", "Logger", "Best known", _OURS, "Of the way", "Harmful", "Called better"]
    return f"{markdown_table(lines, [*headers, 'Seconds'])}\n\n{summaries.verdicts(rows)}"


@remembered
def peer_result(source: Source, seed: int, name: str) -> tuple[float, float]:
    """Its true return, and its processor seconds."""
    task = TASKS[source.task]
    policy, seconds = d3rlpy_box_policy(source.log(seed), task.gamma, seed, name)
    return task.true_return(policy), seconds


def beside_d3rlpy(seed: int, source: Source) -> dict[str, float]:
    task = TASKS[source.task]
    agent, seconds = _fitted(source.log(seed), task.gamma, seed)
    found = {"logger": source.logged, _OURS: task.true_return(agent), "our seconds": seconds}
    for name in BOX_LEARNERS:
        found[name], found[f"{name}'s seconds"] = peer_result(source, seed, name)
    return found


def with_order_sizes(seed: int, source: Source) -> dict[str, float]:
    task = TASKS[source.task]
    agent, seconds = _fitted(source.log(seed), task.gamma, seed)
    return {
        "logger": source.logged,
        "gain": task.true_return(agent, 1000) - source.logged,
        "called better": agent.assessment_.verdict == "better",
        "seconds": seconds,
    }


def _hops(policy: Any, seed: int) -> dict[str, float]:
    played = lspi.evaluate(
        policy, hopper.copies(), episodes=40, gamma=hopper.GAMMA, seed=seed + SCORING
    )
    return {"return": played.returns.mean(), "discounted": played.discounted_returns.mean()}


@remembered
def iql_on_hopper(seed: int, training: int, rows: int, steps: int) -> dict[str, float]:
    data = hopper.hopper_log(seed, training, rows)
    policy, seconds = d3rlpy_box_policy(data, hopper.GAMMA, seed, "IQL", steps)
    return _hops(policy, seed) | {"seconds": seconds}


def on_hopper(seed: int, training: int, rows: int, steps: int) -> dict[str, dict[str, float]]:
    data = hopper.hopper_log(seed, training, rows)
    whole = [each.rewards for each in data.episodes() if (each.terminated | each.truncated)[-1]]
    agent, seconds = _fitted(data, hopper.GAMMA, seed)
    return {
        "The log's own episodes": {
            "return": np.mean([rewards.sum() for rewards in whole]),
            "discounted": np.mean([each @ hopper.GAMMA ** np.arange(len(each)) for each in whole]),
            "seconds": np.nan,
        },
        _OURS: _hops(agent, seed) | {"seconds": seconds},
        "IQL": iql_on_hopper(seed, training, rows, steps),
    }


_LOGS = {task.name: {"source": Source(task.name, _NOISE)} for task in CONTINUOUS}

EXPERIMENTS = [
    Experiment(
        "continuous",
        "lspi.fit and verdicts on continuous actions",
        """
Each of 10 seeds draws 50,000 rows from a mediocre controller, with Gaussian noise on its actions of
a tenth of their range. The thermostat is ours, and has two heaters. Returns are discounted, at
γ = 0.98, 0.99, 0.99 and 0.95, and are means of 2,000 episodes, or 300 of the lander. The best known
return is the highest of any policy in these rows. For the pendulum and the car that is value
iteration on the true rules. The learners' settings were chosen on these tasks, with other seeds.
Seconds are processor time, verdict included.

The second table assesses the agent, and 9 or 10 fixed policies that run from ruinous to the best.
Its terms are those of [Verdicts](#verdicts). Most fixed policies leave the logger's narrow band of
actions, so their intervals are very wide. On the lander the model understates the agent's gain.
""",
        fit_and_verdicts,
        _LOGS,
        10,
        dict.fromkeys([*MEASURES, "seconds"], ".4g"),
        quick_runs=1,
        summary=gains_and_verdicts,
    ),
    Experiment(
        "continuous_d3rlpy",
        "Beside d3rlpy's IQL and TD3+BC",
        """
These are discounted returns, on the first log of each task.
d3rlpy 2.8.1 takes 10,000 steps of 256 rows, with
its default networks and scaled observations, actions and rewards. Its rates are 1e-3 and τ is 0.02,
which were chosen over its defaults on another pendulum log. Nothing else was tuned,
and longer runs may do better. Seconds are processor time.
""",
        beside_d3rlpy,
        _LOGS,
        1,
        dict.fromkeys(["logger", _OURS, *BOX_LEARNERS, "our seconds"], ".1f")
        | {f"{name}'s seconds": ".0f" for name in BOX_LEARNERS},
    ),
    Experiment(
        "order_sizes",
        "Stock with more order sizes",
        """
The Stock task has 13 order sizes. With 200, each unit is divided, and demand keeps its mean
and its variance in the old units, in which rewards are also counted. A log has 20,000 rows, a fifth
of them with random orders. The gain is in discounted return, over 1,000 episodes. With 13 sizes
each is learned on its own, and with 200 they share what they learn.
""",
        with_order_sizes,
        {
            f"{task.actions} sizes": {"source": Source(task.name, 0.2)}
            for task in (TASKS["Stock"], *ORDERED)
        },
        10,
        {"logger": ".1f", "gain": ".1f", "called better": ".0%", "seconds": ".1f"},
        quick_runs=1,
    ),
    Experiment(
        "hopper",
        "Hopper",
        """
Hopper-v5 has 11 observed numbers and 3 actions, and needs `pip install mujoco imageio`. SB3's PPO
trains for 100,000 steps, and then logs 50,000 rows with its own noise. IQL has the settings and
the steps given above. Each policy plays 40 episodes, and γ is 0.99. This is one log, and
nothing was tuned on it.
""",
        on_hopper,
        {"Hopper": {"training": 100_000, "rows": 50_000, "steps": 10_000}},
        1,
        {"return": ",.0f", "discounted": ".1f", "seconds": ".0f"},
        quick={"training": 2048, "rows": 2000, "steps": 100},
    ),
]
