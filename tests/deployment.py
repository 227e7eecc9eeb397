"""A log with every kind of column, and how a caller feeds an exported policy."""

import warnings
from functools import cache

import numpy as np
import onnxruntime
import pandas as pd

import lspi

STOP = "<b>stop</b>"


def awkward_table(seed, rows):
    """Stopping pays at night, slowing pays in the heat or on line East, and otherwise running."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Line": rng.choice(["North", "Süd", "East", ""], rows),
            "Heat": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(60, 10, rows).round(1)),
            "At": pd.Timestamp("2026-03-01") + pd.to_timedelta(rng.integers(500, size=rows), "h"),
            "Load": rng.lognormal(0, 1.5, rows),
            "action": rng.random(rows) < 0.5,
            "Ticket": np.arange(rows),
            "Decision": rng.choice(["run", "slow", STOP], rows, p=[0.6, 0.2, 0.2]),
        }
    )
    return table.assign(Profit=(table.Decision == best_decisions(table)) + rng.normal(0, 0.1, rows))


def best_decisions(table):
    is_slow = (table.Heat > 65) | (table.Line == "East")
    return np.select([table.At.dt.hour < 6, is_slow], [STOP, "slow"], "run")


@cache
def awkward_log():
    table = awkward_table(0, 1500)
    with warnings.catch_warnings(action="ignore"):
        return lspi.Dataset.from_table(
            table, observations=list(table)[:6], action="Decision", reward="Profit", terminated=True
        )


def fan_and_vent():
    """A hot room wants the fan at 100 and the vent open, and a cold one neither."""
    rng = np.random.default_rng(0)
    choices = {"room": ["cold", "hot"], "fan": [0, 50, 100], "vent": ["open", "shut"]}
    table = pd.DataFrame({name: rng.choice(own, 600) for name, own in choices.items()})
    hot = table.room == "hot"
    table["reward"] = 1.0 * ((table.fan == 100 * hot) & ((table.vent == "open") == hot))
    return lspi.Dataset.from_table(
        table, observations="room", action=["fan", "vent"], terminated=True
    )


@cache
def dosing(kind):
    """A log and its agent. The best dose is 5 + 3x, and a continuous one has a switch beside it."""
    rng = np.random.default_rng(0)
    x, on = rng.uniform(-1, 1, (1500, 1)), rng.integers(2, size=1500)
    dose = (5 + x[:, 0] + 2 * rng.normal(size=1500)).clip(0, 9.75)
    rewards = -((dose - 5 - 3 * x[:, 0]) ** 2) / 20
    if kind == "ordered":
        actions = np.rint(4 * dose).astype(int) * 25
    else:
        actions, rewards = np.c_[dose, on], rewards + on * x[:, 0]
    log = lspi.Dataset(x, actions, rewards, x, np.ones(1500, bool), metadata={"gamma": 0})
    return log, lspi.fit(log, seed=0)


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def feed(session, seen, masks=None):
    inputs = {} if masks is None else {"action_masks": masks}
    if isinstance(seen, np.ndarray):
        return inputs | {"observations": seen.reshape(len(seen), -1).astype(np.float32)}
    for port in (each for each in session.get_inputs() if each.name not in inputs):
        cells = seen[port.name]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        inputs[port.name] = cells.to_numpy(object if port.type == "tensor(string)" else float)
    return inputs
