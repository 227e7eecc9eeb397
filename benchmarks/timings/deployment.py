"""From a fitted agent to production."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime

import lspi
from benchmarks.logs import TASKS
from benchmarks.timing import Row, duration, peak_megabytes, versus


def deploying() -> Iterator[Row]:
    """Explaining and exporting.

    The agent is `lspi.fit`'s for the [stock task](results.md#logs-made-by-controllers), which has
    16 columns and 13 actions. A report includes the rules and two verdicts, and is timed once, in
    processor time. Exported predictions are ONNX Runtime's, called from Python.
    """
    task = TASKS["Stock"]
    agent = lspi.fit(task.log(0, 0.2), gamma=task.gamma, seed=0)
    lspi.report(agent, task.log(1, 0.2, 500))
    for rows in (2000, 20_000, 200_000):
        job, started = (
            partial(lspi.report, agent, log := task.log(0, 0.2, rows)),
            time.process_time(),
        )
        job()
        seconds = time.process_time() - started
        yield Row(f"`report`, {rows:,} rows", f"{duration(seconds)}, {peak_megabytes(job):.0f} MB")
    with tempfile.TemporaryDirectory() as folder:
        export = partial(agent.export, path := Path(folder, "policy.onnx"))
        yield versus("`export`", export, "`save`", partial(agent.save, Path(folder, "agent")))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
    for rows in (1, 1000, 100_000):
        seen = log.observations[:rows].astype("float32")
        run = partial(session.run, None, {"observations": seen})
        yield versus(
            f"Exported, a batch of {rows:,}", run, "`predict`", partial(agent.predict, seen)
        )
