import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
from distributed import Client, LocalCluster
from pyarrow import csv

import lspi
from benchmarks.timing import Row, best_times, duration, stepper, versus
from lspi.features import Polynomial
from lspi.wrappers import Recorder

BICYCLE = "LSPI/Bicycle-v0"
_FIT_FROM_DISK = f"""
import sys, time, pathlib, re, warnings, lspi.agents
warnings.simplefilter("ignore", lspi.agents.ConvergenceWarning)
agent = lspi.recipe("{BICYCLE}").agent(max_iterations=3, threads=1)
agent.fit(next(iter(lspi.Chunks(sys.argv[1]))))
start = time.perf_counter()
agent.fit(lspi.Chunks(sys.argv[1]))
status = pathlib.Path("/proc/self/status").read_text()
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def _bicycle_chunks(folder: str, seeds: range) -> lspi.Chunks:
    recipe = lspi.recipe(BICYCLE)
    parts = (recipe.collect(steps=250_000, seed=seed).replace(states=None) for seed in seeds)
    return lspi.Chunks.write(folder, parts)


def data_in() -> Iterator[Row]:
    """Tables and recording."""
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 1_000_000):
            path = Path(folder) / f"{rows}.csv"
            data = lspi.collect(gym.make_vec("CartPole-v1", 100), steps=rows, seed=0)
            data.replace(states=None).to_table(path)
            ours, arrow = partial(lspi.Dataset.from_table, path), partial(csv.read_csv, path)
            yield versus(f"`from_table`, a CSV of {rows:,} rows", ours, "Arrow's parsing", arrow)
    recorded, bare = (stepper(wrap(gym.make("CartPole-v1"))) for wrap in (Recorder, lambda e: e))
    own, other = (seconds / 20_000 for seconds in best_times(recorded, bare))
    peer = f"Not recorded: {duration(other)}"
    yield Row("A recorded CartPole-v1 step", duration(own), peer, f"{own / other - 1:+.0%}")


def from_disk() -> Iterator[Row]:
    """Fits from disk.

    Three iterations of the bicycle's recipe on chunks of 250,000 rows, each timed once in a process
    of its own, with its peak resident memory. The system's file cache is left as it is.
    """
    with tempfile.TemporaryDirectory() as folder:
        chunks, agent = _bicycle_chunks(folder, range(4)), lspi.recipe(BICYCLE).agent
        data = chunks.load()
        held, read = (
            agent(max_iterations=3).fit(each).q_values(data.observations) for each in (data, chunks)
        )
        gap = f"{abs(held - read).max():.0e}, with Q up to {abs(held).max():.2g}"
        yield Row("Largest difference in Q from a fit in memory, 1,000,000 rows", gap)
        for seeds in (range(4, 20), range(20, 200)):
            _bicycle_chunks(folder, seeds)
            printed = subprocess.check_output([sys.executable, "-c", _FIT_FROM_DISK, folder])
            seconds, kilobytes = map(float, printed.split())
            cost = f"{duration(seconds)}, {kilobytes / 1e6:.2f} GB"
            yield Row(f"{seeds.stop * 250_000:,} rows", cost)


def cluster() -> Iterator[Row]:
    """Dask.

    Six iterations on pendulum chunks, on local workers of one thread each. The time includes
    loading the chunks and computing their features.
    """
    recipe = lspi.recipe("LSPI/InvertedPendulum-v0")
    local = partial(
        LocalCluster, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        memory_limit=0, silence_logs=logging.ERROR,
    )  # fmt: skip
    with (
        local(n_workers=1) as one,
        local(n_workers=2) as two,
        Client(one) as single,
        Client(two) as double,
    ):
        for rows, degree in ((10_000, 3), (100_000, 12)):
            agent = recipe.agent(features=Polynomial(degree), max_iterations=6)
            with tempfile.TemporaryDirectory() as folder:
                parts = (recipe.collect(steps=rows, seed=seed) for seed in range(8))
                fit = partial(agent.fit, lspi.Chunks.write(folder, parts))
                size = f"{8 * rows:,} rows, {fit().weights_.size} weights"
                yield versus(
                    f"Two workers, {size}", partial(fit, client=double),
                    "One worker", partial(fit, client=single),
                )  # fmt: skip
