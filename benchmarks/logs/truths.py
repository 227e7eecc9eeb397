"""Logs and true returns, kept on disk since every experiment needs the same ones.

They go to `runs/cache`, or to the folder that `LSPI_BENCHMARK_CACHE` names. Delete it after
changing a task.
"""

import os
from pathlib import Path
from typing import NamedTuple

from joblib import Memory

import lspi
from benchmarks.logs import TASKS

FOLDER = Path(os.environ.get("LSPI_BENCHMARK_CACHE", Path(__file__).parents[2] / "runs" / "cache"))
remembered = Memory(FOLDER, verbose=0).cache


class Source(NamedTuple):
    """What writes a log."""

    task: str
    epsilon: float
    size: int | None = None

    @property
    def label(self) -> str:
        return f"{self.task}, {self.size:,}" if self.size else f"{self.task}, ε {self.epsilon:g}"

    def log(self, seed: int) -> lspi.Dataset:
        path = FOLDER / f"{self.task} {self.epsilon:g} {self.size} {seed}.lspi"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            TASKS[self.task].log(seed, self.epsilon, self.size).save(path)
        return lspi.Dataset.load(path)

    @property
    def logged(self) -> float:
        """The logger's true return."""
        return _logger_return(self.task, float(self.epsilon))

    @property
    def span(self) -> float:
        """The best known return, less the worse of the uniform policy's and the logger's."""
        returns = pool_returns(self.task)
        return max(*returns.values(), self.logged) - min(returns["uniform"], self.logged)


@remembered
def _logger_return(name: str, epsilon: float) -> float:
    return float(TASKS[name].true_return(TASKS[name].logger(epsilon)))


@remembered
def pool_returns(name: str) -> dict[str, float]:
    task = TASKS[name]
    return {label: float(task.true_return(policy)) for label, policy in task.pool().items()}
