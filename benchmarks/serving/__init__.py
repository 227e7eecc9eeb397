"""An exported policy's answers, from programs that have ONNX Runtime and no lspi."""

import json
import os
import subprocess
import venv
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.logs.truths import FOLDER

HERE, HOME = Path(__file__).parent, FOLDER / "serving"


def _output(*command: Any) -> str:
    variables = os.environ | {"NODE_PATH": str(HOME / "node_modules"), "PYTHONPATH": ""}
    return subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@cache
def _programs() -> dict[str, list[Any]]:
    if not (HOME / "installed").exists():
        venv.create(HOME, with_pip=True)
        _output(HOME / "bin" / "pip", "install", "onnxruntime")
        # Its script would only fetch the libraries for GPUs.
        _output("npm", "install", "--ignore-scripts", "--prefix", HOME, "onnxruntime-node")
        (HOME / "installed").touch()
    return {
        "Python": [HOME / "bin" / "python", "-I", HERE / "serve.py"],
        "JavaScript": ["node", HERE / "serve.cjs"],
    }


def served(language: str, policy: Path, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
    """The flat "actions" and, from Python, the "seconds" for one row."""
    rows = {
        name: {
            "type": "string" if own.dtype.hasobject else own.dtype.name,
            "dims": own.shape,
            "data": [None if cell != cell else cell for cell in own.ravel().tolist()],
        }
        for name, own in inputs.items()
    }
    (path := policy.with_suffix(".json")).write_text(json.dumps(rows), encoding="utf-8")
    return json.loads(_output(*_programs()[language], policy, path))
