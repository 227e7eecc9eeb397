import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import lspi
from benchmarks.timing import Row, best_times, duration

ROWS, STEPS = 1_000_000, 100
COLUMNS = {"episode": "machine", "step": "at", "terminated": "scrapped"}
_PEAK = f"""
import pathlib, re, sys, lspi, lspi.data.exchange.from_table
def kilobytes(key):
    return int(re.search(key + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
read, before = lspi.Dataset.from_table, kilobytes("VmRSS")
data = read(sys.argv[1], **{COLUMNS})
print(1024 * (kilobytes("VmHWM") - before), sum(each.nbytes for each in data.columns.values()))
"""


def _write_export(path: Path) -> None:
    rng = np.random.default_rng(0)
    machine, step = np.divmod(rng.permutation(ROWS), STEPS)

    def texts(names: list[str]) -> pa.Array:
        return pa.array(names).take(rng.integers(len(names), size=ROWS))

    table = {
        "machine": pa.array([f"M-{i}" for i in range(ROWS // STEPS)]).take(machine),
        "at": np.datetime64("2026-01-01", "s") + 3600 * step + machine,
        "action": texts(["run", "service", "replace"]),
        "reward": rng.normal(size=ROWS).round(2),
        "scrapped": step == STEPS - 1,
    }
    for i in range(15):
        missing = rng.random(ROWS) < 0.05 * (i < 4)
        table[f"obs_reading_{i}"] = pa.array(rng.normal(50, 9, ROWS).round(3), mask=missing)
    for i in range(4):
        table[f"obs_count_{i}"] = rng.integers(1000, size=ROWS)
        table[f"obs_site_{i}"] = texts(["north", "south", "east", "west", "centre"])
    for i in range(2):
        table[f"obs_flag_{i}"] = rng.random(ROWS) < 0.5
    csv.write_csv(pa.table(table), path)


def exports() -> Iterator[Row]:
    """A large export.

    A shuffled CSV log of a million steps in 30 columns: an id, a time, an action, a reward, an
    ending, 15 readings (four with missing cells), four counts, four texts and two flags. Both
    readers use every core. Memory is the rise in resident memory, in a process of its own. These
    ratios are costs, so less is better.
    """
    with tempfile.TemporaryDirectory() as folder:
        _write_export(path := Path(folder) / "log.csv")
        jobs = partial(lspi.Dataset.from_table, path, **COLUMNS), partial(csv.read_csv, path)
        own, arrow = best_times(*jobs, rounds=5)
        peer = f"Arrow's parsing: {duration(arrow)}"
        yield Row("`from_table`, time", duration(own), peer, f"{own / arrow:.2f}×")
        printed = subprocess.check_output([sys.executable, "-c", _PEAK, path])
        peak, result = (int(each) / 1e6 for each in printed.split())
        peer = f"The dataset: {result:.0f} MB"
        yield Row("`from_table`, peak memory", f"{peak:.0f} MB", peer, f"{peak / result:.2f}×")
