"""From a fitted agent to production."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime

import lspi
from benchmarks.logs import TASKS
from benchmarks.timing import Row, versus


def deploying() -> Iterator[Row]:
    """Exporting.

    The agent is `lspi.fit`'s for the [stock task](results.md#logs-made-by-controllers), which has
    16 columns and 13 actions. Exported predictions are ONNX Runtime's, called from Python.
    """
    task = TASKS["Stock"]
    agent = lspi.fit(task.log(0, 0.2), gamma=task.gamma, seed=0)
    log = task.log(0, 0.2, 100_000)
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
