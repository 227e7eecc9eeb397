"""From a fitted agent to production: its rules, its guard, its report and its exported file."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import lspi
from benchmarks.experiment import SCORING, Experiment, Picture, Rows
from benchmarks.logs import TASKS
from benchmarks.logs.task import Controller
from benchmarks.logs.truths import Source
from benchmarks.markdown import markdown_table
from benchmarks.pictures.report import draw_report, machines
from benchmarks.serving import served
from lspi import features
from lspi._utils.arrays import Array
from lspi._utils.intervals import mean_interval
from lspi.agents import FQI, LSPI, Agent

PENDULUM = "LSPI/InvertedPendulum-v0"
_PLAYED, _FRESH, _FAR = 3000, 10_000, 20
_NUDGE, _NUDGES = 1e-4, 200


def _megabytes(write: Callable[[Path], Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "file"))
        return path.stat().st_size / 1e6


def explained(seed: int, source: Source) -> dict[str, float]:
    task, log = TASKS[source.task], source.log(seed)
    agent, started = lspi.fit(log, gamma=task.gamma, seed=seed), time.process_time()
    rules, seconds = lspi.report(agent, log).explanation, time.process_time() - started
    plain = DecisionTreeClassifier(max_leaf_nodes=16, random_state=0)
    plain.fit(log.observations, agent.predict(log.observations)[0])
    policies = {"agent": agent, "rules": rules, "plain": Controller(plain.predict, task.actions)}
    logged = task.true_return(task.logger(source.epsilon), _PLAYED)
    fresh = task.log(seed + SCORING, source.epsilon, _FRESH).observations
    far, rng = fresh.copy(), np.random.default_rng(seed)
    columns = rng.integers(far.shape[1], size=len(far))
    far[np.arange(len(far)), columns] += (
        rng.choice([-_FAR, _FAR], len(far)) * np.ptp(log.observations, axis=0)[columns]
    )
    return {name: task.true_return(own, _PLAYED) - logged for name, own in policies.items()} | {
        "agreement": rules.agreement_,
        "fresh": agent.supported(fresh).mean(),
        "far": agent.supported(far).mean(),
        "megabytes": _megabytes(agent.save),
        "seconds": seconds,
    }


def _share_kept(kept: Array, gains: Array) -> str:
    """The ratio of the means, with a bootstrap interval."""
    picks = np.random.default_rng(0).integers(len(gains), size=(10_000, len(gains)))
    low, high = np.quantile(kept[picks].sum(axis=1) / gains[picks].sum(axis=1), [0.025, 0.975])
    return f"{kept.sum() / gains.sum():.0%} [{low:.0%}, {high:.0%}]"


def _explanations(rows: Rows) -> str:
    kept, guarded = [], []
    for label in rows.labels:
        own = {name: rows.values(label, name) for name in _EXPLAINED}
        gains = own["agent"]
        short = np.sum((own["rules"] < 0.7 * gains) & (gains > 0))
        kept.append([
            label, f"{mean_interval(gains):.1f}", _share_kept(own["rules"], gains),
            f"{short} of {len(gains)}", _share_kept(own["plain"], gains),
            f"{own['agreement'].mean():.0%}",
        ])  # fmt: skip
        guarded.append([
            label, f"{own['fresh'].min():.2%}", f"{own['far'].max():.2%}",
            f"{own['megabytes'].max():.2f}", f"{own['seconds'].max():.1f}",
        ])  # fmt: skip
    first = ["Log", "Agent's gain", "Kept by the rules", "Runs under 70%", "Kept by a plain tree"]
    second = ["The worst run", "Fresh rows supported", "Far rows supported", "Agent's file, MB"]
    tables = [(kept, [*first, "Agreement"]), (guarded, [*second, "Report, seconds"])]
    return "\n\n".join(markdown_table(*each) for each in tables)


def _candidates(agent: Agent, log: lspi.Dataset) -> Iterator[tuple[str, Agent]]:
    """Each agent that this fit might have returned. Of the networks, the first stands for all."""
    search, kinds = agent.search_, set()
    for name, policy in zip(search.names, search.candidates, strict=True):
        kind = "a network" if name.startswith(("a Q-network", "networks")) else name
        if kind not in kinds:
            kinds.add(kind)
            (twin := agent._holding(policy, agent.gamma_)).region_ = agent.region_
            yield kind, twin
    yield "its rules", lspi.explain(agent, log)


def _on_a_task(seed: int, name: str, epsilon: float) -> tuple[Any, Array]:
    task = TASKS[name]
    log, fresh = (task.log(each, epsilon, _FRESH) for each in (seed, seed + SCORING))
    agent = lspi.fit(log, gamma=task.gamma, seed=seed)
    return _candidates(agent, log), fresh.observations.astype(np.float32)


def _on_named_columns(seed: int) -> tuple[Any, dict[str, Array]]:
    log, rng = machines(), np.random.default_rng(seed + SCORING)
    fresh = {
        "Condition": rng.choice(np.array(["new", "Worn", "failing", ""], object), _FRESH),
        "Line": rng.choice(np.array(["North", "Süd", "East 2", "a new line"], object), _FRESH),
        "Humidity": np.where(rng.random(_FRESH) < 0.1, np.nan, rng.normal(50, 20, _FRESH)),
    }
    return _candidates(lspi.fit(log, gamma=0.9, seed=seed), log), fresh


def _on_the_pendulum(seed: int) -> tuple[Any, Array]:
    log, fresh = (
        lspi.collect(PENDULUM, steps=steps, seed=each)
        for steps, each in ((3000, seed), (_FRESH, seed + SCORING))
    )
    bases = [
        features.Polynomial(4), features.Fourier(4), features.RBFGrid(3), features.Kernel(100),
        features.TileCoding(8, 4), features.Bins([-1, -0.2, 0, 0.2, 1]),
        features.Tabular(nearest=True),
    ]  # fmt: skip
    agents: dict[str, Any] = {f"LSPI, {type(each).__name__}": LSPI(each) for each in bases}
    agents |= {"LSPI()": LSPI(seed=seed)}
    agents |= {f"FQI, {own}": FQI(own, seed=seed) for own in ("trees", "kernel", "network")}
    fitted = [(name, agent.fit(log)) for name, agent in agents.items()]
    for name, agent in _candidates(lspi.fit(log, seed=seed), log):
        fitted += [(name, agent)] * name.startswith(("LSPI", "the mean"))
    return fitted, fresh.observations.astype(np.float32)


def _alike(first: Array, second: Array) -> Array:
    """For each row. Amounts may differ by a ten-thousandth."""
    same = abs(first - second) < 1e-4 if second.dtype.kind == "f" else first == second
    return same.reshape(len(same), -1).all(axis=1)


def _is_near_a_tie(agent: Agent, fresh: Any, row: int, action: Array) -> bool:
    """Whether the agent itself takes that action somewhere right beside the row."""
    if not isinstance(fresh, np.ndarray) or fresh.ndim == 1:  # Labels have no neighbours.
        return False
    noise = np.random.default_rng(0).normal(size=(_NUDGES, *fresh.shape[1:]))
    nearby = agent.predict(fresh[row] + _NUDGE * fresh.std(axis=0) * noise, deterministic=True)[0]
    return bool(_alike(nearby, action[None]).any())


def exported(seed: int, label: str, fit: Callable[..., Any], **options: Any) -> dict[str, Any]:
    (agents, fresh), found = fit(seed, **options), {}
    inputs = fresh if isinstance(fresh, dict) else {"observations": fresh.reshape(len(fresh), -1)}
    with tempfile.TemporaryDirectory() as folder:
        for name, agent in agents:
            agent.export(path := Path(folder, "policy.onnx"), deterministic=True)
            own = agent.predict(fresh, deterministic=True)[0]
            answers = {each: served(each, path, inputs) for each in ("Python", "JavaScript")}
            actions = {k: np.reshape(each["actions"], own.shape) for k, each in answers.items()}
            found[f"{label}: {name}"] = {k: _alike(v, own).mean() for k, v in actions.items()} | {
                "no tie": sum(
                    not _is_near_a_tie(agent, fresh, row, theirs[row])
                    for theirs in actions.values()
                    for row in np.flatnonzero(~_alike(theirs, own))
                ),
                "microseconds": 1e6 * answers["Python"]["seconds"],
                "megabytes": path.stat().st_size / 1e6,
                "saved megabytes": _megabytes(agent.save),
            }
    return found


def _exports(rows: Rows) -> str:
    lines = []
    for label in rows.labels:
        own = {name: rows.values(label, name) for name in _EXPORTED}
        lines.append([
            label, *(f"{own[name].min():.2%}" for name in ("Python", "JavaScript")),
            f"{own['no tie'].sum():.0f}", f"{np.median(own['microseconds']):.0f}",
            *(f"{own[name].max():.2f}" for name in ("megabytes", "saved megabytes")),
        ])  # fmt: skip
    headers = ["Agent", "From Python", "From JavaScript", "Differences that are no tie", "µs a row"]
    return markdown_table(lines, [*headers, "ONNX, MB", "Saved, MB"])


_EXPLAINED = ["agent", "rules", "plain", "agreement", "fresh", "far", "megabytes", "seconds"]
_EXPORTED = ["Python", "JavaScript", "no tie", "microseconds", "megabytes", "saved megabytes"]
_LOGS = {
    "Stock": {"fit": _on_a_task, "name": "Stock", "epsilon": 0.2},
    "Wet Chicken": {"fit": _on_a_task, "name": "Wet Chicken", "epsilon": 0.1},
    "200 sizes": {"fit": _on_a_task, "name": "Stock, 200 sizes", "epsilon": 0.2},
    "Thermostat": {"fit": _on_a_task, "name": "Thermostat", "epsilon": 0.2},
    "Machines": {"fit": _on_named_columns},
    "Pendulum": {"fit": _on_the_pendulum},
}
EXPERIMENTS = [
    Experiment(
        "explain",
        "Rules, the guard and the report",
        """
`lspi.fit` gets each log of 20,000 rows, and `lspi.report` then explains it in at most 16 rules. A
gain is in discounted return over the logger, from 3,000 episodes. The share kept is the ratio of
the mean gains, with a bootstrap interval. The plain tree is scikit-learn's, with 16 leaves, fitted
to the agent's actions in the log. The guard is asked about 10,000 fresh rows from the logger, and
about the same rows with one column moved by 20 times its logged range. Seconds are processor time.
Each log has 10 runs.

In one stock run the rules did worse than the logger, yet their verdict was "better": the learned
model overrated large orders, the agent's too. In three maintenance runs the agent was the logger's
clone, which gains next to nothing. The plain tree wins there since it drops the random moves.
""",
        explained,
        {
            (source := Source(name, 0.2)).label: {"source": source}
            for name in ("Stock", "MountainCar", "Maintenance")
        },
        10,
        dict.fromkeys(_EXPLAINED, ".4g"),
        [
            Picture(
                "report.png", "The tutorial's report, on a desktop and a phone", draw_report, True
            )
        ],
        quick_runs=1,
        summary=_explanations,
    ),
    Experiment(
        "export",
        "Exported policies",
        """
Each kind of agent that `lspi.fit` tries is exported, whether it won or not, and so are LSPI and
FQI. ONNX Runtime then acts on 10,000 fresh rows, once in a virtual environment without lspi and
once in Node.js. The table gives the share of rows with the agent's own action, in the worst of 3
runs. A difference is a tie if the agent itself takes the other action within 0.0001 standard
deviations of the row. A time is for one row from Python on one thread: the median over rows and
runs. The first run installs both runtimes, with pip and npm.
""",
        exported,
        {label: {"label": label} | options for label, options in _LOGS.items()},
        3,
        dict.fromkeys(_EXPORTED, ".4g"),
        quick_runs=1,
        timed=True,
        summary=_exports,
    ),
]
