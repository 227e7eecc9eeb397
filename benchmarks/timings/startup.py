import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.timing import Row, best_times, duration


def startup() -> Iterator[Row]:
    """Start-up and the demo.

    Whole processes, on both cores. The first run has an empty compile cache.
    """
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"NUMBA_CACHE_DIR": folder, "NUMBA_DEBUG_CACHE": "1"}

        def python(*arguments: str) -> str:
            command = [sys.executable, *arguments]
            return subprocess.check_output(command, cwd=folder, env=settings, text=True)

        yield Row("`import lspi`", duration(best_times(lambda: python("-c", "import lspi"))[0]))
        for seed, label in enumerate(["first", "second", "third"]):
            start = time.perf_counter()
            log = python("-m", "lspi", "run", "LSPI/Bicycle-v0", "--seed", str(seed))
            took = duration(time.perf_counter() - start)
            yield Row(
                f"The demo, {label} run", f"{took}; {log.count('data saved')} kernels compiled"
            )
