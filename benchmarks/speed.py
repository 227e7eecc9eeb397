"""Time the library beside its peers, then rewrite docs/performance.md from the stored rows."""

import argparse
import json
import os
import platform
import warnings
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import headlines
from benchmarks.experiment import RESULTS
from benchmarks.markdown import markdown_table
from benchmarks.timings import GROUPS, HEADERS
from lspi.agents import ConvergenceWarning

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
STORE = RESULTS / "speed.json"
INTRODUCTION = """# Performance

`python -m benchmarks.speed` writes this page. A time is the least of at least three rounds after a
warm-up (one, at ten times the usual size), on one thread unless said. A job and its peer take turns
in one process, so compare ratios, not times. **CP** is the rate of `gym.make("CartPole-v1").step`,
resets included. A ratio above 1 means that we are faster. Memory is the peak of Python's and
NumPy's allocations during the job. The peers install
with `pip install quantecon opencv-python-headless` and `pip install --no-deps mushroom-rl==1.10.2`.

Measured on {machine}.
"""


def machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba"))
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    return (
        f"{os.cpu_count()} {platform.machine()} cores with Python {platform.python_version()}, "
        f"{libraries} and OpenBLAS's {'/'.join(sorted(kernels))} kernels"
    )


def main() -> None:
    known = {group.__name__: group for group in GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(known)}")
    stored = json.loads(STORE.read_text(encoding="utf-8")) if STORE.exists() else {}
    warnings.simplefilter("ignore", ConvergenceWarning)  # Some fits are capped on purpose.
    for name in parser.parse_args().names or known:
        stored[name] = []
        with threadpool_limits(1):
            for row in known[name]():
                print(*row, sep=" | ", flush=True)
                stored[name].append(row)
        STORE.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    parts = [INTRODUCTION.format(machine=machine())]
    for name in (name for name in known if name in stored):
        lines = [line.strip() for line in (known[name].__doc__ or name).strip().splitlines()]
        table = markdown_table(stored[name], HEADERS.get(name, ["Job", "lspi", "Peer", "Ratio"]))
        parts.append(f"## {lines[0].rstrip('.')}\n" + "\n".join(lines[1:]) + f"\n\n{table}\n")
    PAGE.write_text("\n".join(parts), encoding="utf-8")
    headlines.rewrite()


if __name__ == "__main__":
    main()
