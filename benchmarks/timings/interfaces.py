"""The steps from a log to production, through Python and through the command line."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pettingzoo

import lspi
from benchmarks.logs import TASKS
from benchmarks.timing import duration

HEADERS = ["Job", "Small", "Usual", "Ten times"]
_PROGRAM = """
import os, time, lspi
log, agent = lspi.load("log"), lspi.load("agent") if os.path.exists("agent") else None
started = time.perf_counter()
{call}
print(time.perf_counter() - started)
"""
_FIT = {"lspi.fit(log, gamma={gamma}, seed=0)": "fit log -o agent --gamma {gamma}"}
_AFTER_A_FIT = {
    "lspi.assess(agent, log, seed=0)": "assess agent log",
    "lspi.explain(agent, log)": "explain agent log",
    "lspi.report(agent, log)": "report agent log -o report.html",
    "agent.export('policy.onnx')": "export agent -o policy.onnx",
    "agent.predict(log.observations)": "predict agent table.csv -o actions.csv",
}


def _cell(folder: str, *arguments: str) -> str:
    """A program's own time or else the whole process's, and the process's peak memory."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    seconds = float(printed) if arguments[0] == "-c" else time.perf_counter() - started
    return f"{duration(seconds)}, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


def _rows(jobs: dict[str, str], logs: list[lspi.Dataset], gamma: float) -> list[list[str]]:
    """The first log only warms the compile cache."""
    cells: dict[str, list[str]] = {}
    for log in logs:
        with tempfile.TemporaryDirectory() as folder:
            log.save(Path(folder, "log"))
            if len(jobs) > 1:
                log.to_table(Path(folder, "table.csv"))
            for call, command in jobs.items():
                program = _PROGRAM.format(call=call.format(gamma=gamma))
                words = [*command.format(gamma=gamma).split(), "--seed", "0"]
                cells.setdefault(f"`{call.split('(')[0]}`", []).append(_cell(folder, "-c", program))
                cells.setdefault(f"`lspi {words[0]}`", []).append(
                    _cell(folder, "-m", "lspi", *words)
                )
    return [[name, *own[1:]] for name, own in cells.items()]


def from_log_to_production() -> Iterator[list[str]]:
    """From a log to production.

    The logs are the [stock task's](results.md#logs-made-by-controllers), with 16 columns, 13
    actions and 2,000, 20,000 or 200,000 rows. Each job runs once on both cores, in a process of its
    own, whose peak resident memory is given. A function's time includes loading what it needs from
    the compile cache, and a command's is the whole process's.
    Linux counts a process's peak from its parent's, so a memory figure that several jobs share is
    only an upper bound.
    """
    logs = [TASKS["Stock"].log(0, 0.2, rows) for rows in (500, 2000, 20_000, 200_000)]
    yield from _rows(_FIT | _AFTER_A_FIT, logs, TASKS["Stock"].gamma)


def no_features() -> Iterator[list[str]]:
    """Games and teams with no features.

    Fits on 2,000, 20,000 and 200,000 random steps, timed as in
    [From a log to production](#from-a-log-to-production).
    [Results](results.md#games-and-teams-with-no-features) has the times for other people's games.
    """
    for name, (kind, env_id, options) in {
        "tic-tac-toe": ("aec", "classic/tictactoe-v3", {}),
        "8×8 soccer": ("parallel", "LSPI/Soccer-v0", {"rows": 8, "columns": 8}),
        "SysAdmin, 50 machines": ("parallel", "LSPI/SysAdmin-v0", {"n_machines": 50}),
        "team flow control": ("parallel", "LSPI/TeamFlowControl-v0", {"start": "empty"}),
    }.items():
        whole = lspi.collect(pettingzoo.make(kind, env_id, **options), steps=200_000, seed=0)
        logs = [whole[:rows] for rows in (500, 2000, 20_000, 200_000)]
        yield from ([f"{job}, {name}", *cells] for job, *cells in _rows(_FIT, logs, 0.9))
