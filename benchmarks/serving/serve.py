"""Runs an exported policy, with nothing but ONNX Runtime: serve.py POLICY ROWS."""

import json
import sys
import timeit
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

if __name__ == "__main__":
    assert find_spec("lspi") is None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    inputs = {
        name: np.array(own["data"], object if own["type"] == "string" else own["type"]).reshape(
            own["dims"]
        )
        for name, own in json.loads(Path(sys.argv[2]).read_text(encoding="utf-8")).items()
    }
    calls = [
        partial(session.run, None, {k: v[i : i + 1] for k, v in inputs.items()}) for i in range(21)
    ]
    seconds = np.median([min(timeit.repeat(call, number=10, repeat=5)) / 10 for call in calls])
    print(
        json.dumps({"actions": session.run(None, inputs)[0].ravel().tolist(), "seconds": seconds})
    )
