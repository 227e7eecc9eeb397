"""What the defaults learn from logs made by controllers, and from random ones."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment, Rows
from benchmarks.experiments.own_data import GAMMAS, RANDOM_TASKS, random_data, score
from benchmarks.logs import HELD_OUT, TASKS, TUNED_ON
from benchmarks.logs.peer import LEARNERS, d3rlpy_policy
from benchmarks.logs.spibb import soft_spibb
from benchmarks.logs.summaries import HARMFUL
from benchmarks.logs.task import Controller, Task
from benchmarks.logs.truths import Source, remembered
from benchmarks.markdown import markdown_table
from benchmarks.pictures.rides import BICYCLE
from lspi._utils.intervals import mean_interval, rate_interval
from lspi.agents import FQI, LSPI

_LEARNERS: dict[str, Callable[..., Any]] = {
    "lspi.fit": lspi.fit,
    "LSPI()": lambda data, **settings: LSPI(**settings).fit(data),
    "FQI()": lambda data, **settings: FQI(**settings).fit(data),
}
_SHARE_PLAYED, _FEWEST_PLAYED = 10, 150
_BUDGETS = {1000: 1.0, 10_000: 0.5}
"""Soft-SPIBB's, by the log's size."""


def _played(task: Task, policy: Any) -> tuple[float, float]:
    """The mean return, discounted and not."""
    count = max(task.episodes // _SHARE_PLAYED, _FEWEST_PLAYED)
    steps = task.play(policy, count, np.random.default_rng(10**6))
    paid = np.array([step[3].sum() for step in steps]) / count
    return paid @ task.gamma ** np.arange(len(paid)), paid.sum()


@remembered
def _logger_plays(source: Source) -> float:
    return _played(TASKS[source.task], TASKS[source.task].logger(source.epsilon))[1]


def improved(seed: int, source: Source, learner: str) -> dict[str, float]:
    task, data, started = TASKS[source.task], source.log(seed), time.process_time()
    agent = _LEARNERS[learner](data, gamma=task.gamma, seed=seed)
    seconds, (value, total) = time.process_time() - started, _played(task, agent)
    gain, covered = value - source.logged, {}
    if learner == "lspi.fit":
        covered["covered"] = agent.assessment_.gain.low <= gain <= agent.assessment_.gain.high
    return covered | {
        "logger": _logger_plays(source),
        "return": total,
        "gain": gain / source.span,
        "better": agent.assessment_ is not None and agent.assessment_.verdict == "better",
        "seconds": seconds,
    }


def gains(rows: Rows) -> str:
    lines: list[list[object]] = []
    for label in rows.labels:
        total, gain, better = (rows.values(label, name) for name in ("return", "gain", "better"))
        lines.append([
            label, f"{rows.values(label, 'logger')[0]:,.1f}",
            f"{mean_interval(total) if len(total) > 1 else total[0]:,.1f}",
            f"{gain.mean():.0%}", f"{np.sum(gain < -HARMFUL)} of {len(gain)}", int(better.sum()),
            f"{rows.values(label, 'seconds').mean():.1f}",
        ])  # fmt: skip
    gain, better = (np.array([float(row[name]) for row in rows]) for name in ("gain", "better"))
    harmful = gain < -HARMFUL
    harm = f"{harmful.sum()} of {len(gain)}, {rate_interval(harmful):.1%}"
    lines.append(["**All logs**", "", "", f"{gain.mean():.0%}", harm, int(better.sum()), ""])
    headers = ["Log", "Logger", "Return", "Gain", "Harmful", "Called better", "Seconds"]
    if "covered" in rows[0]:
        covered = [rows.values(label, "covered") for label in rows.labels]
        for line, own in zip(lines, [*covered, np.concatenate(covered)], strict=True):
            line.insert(-1, f"{own.sum():.0f} of {len(own)}")
        headers.insert(-1, "Interval holds the gain")
    return markdown_table(lines, headers)


def beside_d3rlpy(seed: int, source: Source) -> dict[str, float]:
    ours, task, found = improved(seed, source, "lspi.fit"), TASKS[source.task], {}
    for name in LEARNERS:
        policy = d3rlpy_policy(source, seed, name)[0]
        found[name] = (_played(task, policy)[0] - source.logged) / source.span
    return found | {"lspi.fit": ours["gain"]}


def beside_its_best(rows: Rows) -> str:
    names = ["lspi.fit", *LEARNERS]
    gain = np.array([[rows.values(log, name).mean() for name in names] for log in rows.labels])
    gain = np.column_stack([gain, gain[:, 1:].max(axis=1)])
    lines = zip([*rows.labels, "**All logs**"], [*gain, gain.mean(axis=0)], strict=True)
    body = [[log, *(f"{each:.0%}" for each in own)] for log, own in lines]
    return markdown_table(body, ["Log", *names, "Its best"])


def on_a_table(seed: int, source: Source) -> dict[str, dict[str, float]]:
    task = TASKS[source.task]
    data = task.log(seed, source.epsilon, source.size)
    policies: dict[str, Any] = {"lspi.fit": lspi.fit(data, gamma=task.gamma, seed=seed)}
    if source.task == "Wet Chicken":
        table = soft_spibb(data, task.gamma, _BUDGETS[len(data)])
        policies["Soft-SPIBB"] = Controller(lambda seen: table[seen], task.actions)
    return {
        f"{source.label}: {name}": {"return": task.true_return(policy), "logger": source.logged}
        for name, policy in policies.items()
    }


def tails(rows: Rows) -> str:
    lines = []
    for label in rows.labels:
        found = np.sort(rows.values(label, "return"))
        lines.append([
            label, len(found), f"{rows.values(label, 'logger')[0]:.4g}",
            f"{mean_interval(found):.4g}", f"{found[: max(len(found) // 20, 1)].mean():.4g}",
        ])  # fmt: skip
    return markdown_table(lines, ["Log", "Runs", "Logger", "Return", "Mean of the worst 5%"])


def on_random_data(seed: int, env_id: str, amount: int) -> dict[str, float]:
    if env_id in TASKS:
        task = TASKS[env_id]
        agent = lspi.fit(task.log(seed, 1.0, amount), gamma=task.gamma, seed=seed)
        return {"score": _played(task, agent)[1]}
    agent = lspi.fit(random_data(env_id, amount, seed), gamma=GAMMAS.get(env_id, 0.99), seed=seed)
    return {"score": score(agent, env_id, seed)}


def on_the_bicycle(seed: int, episodes: int) -> dict[str, float]:
    rides = gym.make(BICYCLE, start="training", max_episode_steps=20)
    agent = lspi.fit(lspi.collect(rides, episodes=episodes, seed=seed), seed=seed)
    result = lspi.evaluate(agent, BICYCLE, episodes=20, seed=seed + SCORING)
    return {"success": result.successes.mean(), "steps": result.lengths.mean()}


def _gains_of(
    name: str, title: str, method: str, learner: str, tasks: Any, runs: int
) -> Experiment:
    sources = [Source(task.name, epsilon) for epsilon in (0.2, 0.0) for task in tasks]
    measures = ["logger", "return", "gain", "better", "seconds"]
    return Experiment(
        name, title, method, improved,
        {source.label: {"source": source, "learner": learner} for source in sources}, runs,
        dict.fromkeys(measures + ["covered"] * (learner == "lspi.fit"), ".4g"),
        quick_runs=1, summary=gains,
    )  # fmt: skip


def _tails_of(name: str, method: str, sources: list[Source], runs: int) -> Experiment:
    return Experiment(
        name, f"lspi.fit on {sources[0].task}", method, on_a_table,
        {source.label: {"source": source} for source in sources}, runs,
        dict.fromkeys(["return", "logger"], ".4g"), quick_runs=1, summary=tails,
    )  # fmt: skip


EXPERIMENTS = [
    _gains_of(
        "fit",
        "lspi.fit",
        """
A logger follows a rule, and with probability ε acts uniformly instead. Each of 10 seeds draws a log
of 20,000 rows, or 50,000 for the lander. `benchmarks/logs/` defines the tasks, and eight fixed
policies for each, which run from ruinous to the best that we know. The **span** is the best of
their returns, less the worse of the uniform policy's and the logger's. A policy is **harmful** if
it earns less than the logger by over 5% of the span.

`lspi.fit` gets a log's rows, γ and a seed. Its agent then plays 1,000 episodes, or 400 of Acrobot
and 150 of the lander. The returns shown are undiscounted, and the gain is in discounted return, as
a share of the span. The learners' settings were chosen on these tasks, with other seeds. The
interval is that of the agent's own `assessment_`. The gain is measured on those episodes, so the
narrow interval of a clone can miss it by their chance alone. Seconds are processor time, verdict
included.
""",
        "lspi.fit",
        TUNED_ON,
        10,
    ),
    _gains_of(
        "fit_held_out",
        "lspi.fit on three further tasks",
        """
The method is the same. Heating and retention are held out from all tuning. Dosing is not, since two
of the learners, and the rule against candidates that leave the log, were tuned on it.
""",
        "lspi.fit",
        HELD_OUT,
        10,
    ),
    *(
        _gains_of(
            f"guarded_{kind.lower()}",
            f"{kind}() on the same logs",
            f"`{kind}(gamma=...)` with no features, by the same method, on all eleven tasks.",
            f"{kind}()",
            [*TUNED_ON, *HELD_OUT],
            10,
        )
        for kind in ("LSPI", "FQI")
    ),
    Experiment(
        "fit_d3rlpy",
        "lspi.fit beside d3rlpy",
        """
The gain over the logger, as a share of the span, on one log of each task. d3rlpy 2.8.1 gets three
tries of 10,000 steps of 128 rows, at a rate of 5e-4, with a target interval of 100 and scaled
observations and rewards. Its best try is picked by true return, which a user could not do.
[Performance](performance.md#lspifit) compares the times.
""",
        beside_d3rlpy,
        {(source := Source(task.name, 0.2)).label: {"source": source} for task in TUNED_ON},
        1,
        dict.fromkeys(["lspi.fit", *LEARNERS], ".0%"),
        summary=beside_its_best,
    ),
    _tails_of(
        "fit_sepsis",
        """
The return is the exact probability of survival, and a log's size is in episodes. The optimum is
0.875. The cautious table's constants were chosen on this task and the next, with other seeds.
""",
        [Source("ICU-Sepsis", 0.0, episodes) for episodes in (1000, 10_000, 100_000)],
        10,
    ),
    _tails_of(
        "fit_wet_chicken",
        """
Returns are exact, and the optimum is 43.08. The rival is our implementation of
Lower-Approx-Soft-SPIBB, which also has to estimate the logger from the rows. Its budget, 1 and 0.5,
gave the best mean of six values on other seeds.
""",
        [Source("Wet Chicken", 0.1, steps) for steps in (1000, 10_000)],
        1000,
    ),
    Experiment(
        "fit_random",
        "lspi.fit on uniformly random data",
        """
The data and the scores are those of [LSPI with no arguments](#lspi-with-no-arguments). The pendulum
is not held out: the rule that favours the mean of the networks was tuned on one of these logs.
""",
        on_random_data,
        RANDOM_TASKS
        | {
            "Pendulum, 20 episodes: success, %": {
                "env_id": "LSPI/InvertedPendulum-v0",
                "amount": 20,
            },
            "Swing-up, 20,000 steps: return": {"env_id": "Swing-up", "amount": 20_000},
        },
        10,
        {"score": ".1f"},
        quick_runs=1,
    ),
    Experiment(
        "fit_bicycle",
        "lspi.fit on the bicycle",
        """
It learns from the thesis's random episodes of 20 steps, with no features, and then rides 20 times.
At γ = 0.8 the networks earn a little more than the quadratic and then fall, so the rule that
favours steady candidates decides the result. That rule was tuned on this task, with other seeds. A
fit that keeps a network nearly always falls, and the quadratic does not always arrive.
""",
        on_the_bicycle,
        {"5,000 episodes": {"episodes": 5000}},
        10,
        {"success": ".0%", "steps": ",.0f"},
        limits={"success": (0, 1)},
        quick={"episodes": 200},
        quick_runs=1,
    ),
]
