"""Run the experiments, then rewrite docs/results.md from their stored rows.

Rows already in benchmarks/results are kept, so an interrupted run resumes. Delete an experiment's
file to run it again.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from tabulate import tabulate
from tqdm import tqdm

from benchmarks.experiment import RESULTS, Experiment
from benchmarks.experiments import EXPERIMENTS
from lspi.agents import ConvergenceWarning
from lspi.intervals import Estimate, mean_interval
from lspi.plots import learning_curve

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
INTRODUCTION = """# Results

`python -m benchmarks.reproduce` writes this page from the per-seed rows in `benchmarks/results/`.
Each run draws its own dataset. A cell is the mean over runs, with its 95% interval (Student's t).
Settings were tuned on seeds from 1,000 up; these runs use seeds from 0. Times are from the machine
described in [Performance](performance.md), with other work running beside them.
"""


def _one(experiment: Experiment, label: str, seed: int) -> tuple[str, int, dict[str, float]]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return label, seed, experiment.run(seed, **experiment.settings[label])


def complete(experiment: Experiment, folder: Path, runs: int, jobs: int) -> None:
    done = {(row["setting"], int(row["seed"])) for row in experiment.stored(folder)}
    tasks = [
        delayed(_one)(experiment, label, seed)
        for seed in experiment.seeds(runs)
        for label in experiment.settings
        if (label, seed) not in done
    ]
    finished = Parallel(jobs, return_as="generator")(tasks)
    for row in tqdm(finished, experiment.name, len(tasks), disable=None if tasks else True):
        experiment.store(folder, *row)


def _cell(values: list[float], style: str) -> str:
    if np.isnan(values).all():
        return ""
    if len(set(values)) == 1:
        return format(values[0], style)
    estimate = mean_interval(values)
    if style.endswith("%") and 0 <= min(values) <= max(values) <= 1:
        estimate = Estimate(*np.clip(estimate, 0, 1))
    return format(estimate, style)


def section(experiment: Experiment, folder: Path) -> str:
    rows, table = experiment.stored(folder), []
    for label in experiment.settings:
        if own := [row for row in rows if row["setting"] == label]:
            cells = [
                _cell([float(row[name]) for row in own], style)
                for name, style in experiment.formats.items()
            ]
            table.append([label, len(own), *cells])
    headers = ["Setting", "Runs", *(name[0].upper() + name[1:] for name in experiment.formats)]
    body = tabulate(table, headers, "github", disable_numparse=True)
    return f"## {experiment.title}\n\n{experiment.method.strip()}\n\n{body}\n"


def draw(experiment: Experiment) -> None:
    if experiment.curves is None or not (rows := experiment.stored(RESULTS)):
        return
    argument, measure, levels = experiment.curves
    amounts = sorted({setting[argument] for setting in experiment.settings.values()})
    scores: dict[str, list[list[float]]] = {}
    for label in experiment.settings:
        runs = [float(row[measure]) for row in rows if row["setting"] == label]
        scores.setdefault(label.rpartition(",")[0], []).append(runs)
    scores |= {name: [[level]] * len(amounts) for name, level in levels.items()}
    path = PAGE.parent / "images" / f"{experiment.name}.png"
    path.parent.mkdir(exist_ok=True)
    learning_curve(amounts, scores, x_label=argument, y_label=measure, path=path)


def main() -> None:
    known = {experiment.name: experiment for experiment in EXPERIMENTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--runs", type=int, help="only this many of each; prints, keeps nothing")
    parser.add_argument("--jobs", type=int, default=1, help="more would distort the timed runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if arguments.runs else RESULTS
        for name in arguments.names or known:
            complete(known[name], folder, arguments.runs or known[name].runs, arguments.jobs)
            print(section(known[name], folder))
    if not arguments.runs:
        for experiment in EXPERIMENTS:
            draw(experiment)
        sections = [section(experiment, RESULTS) for experiment in EXPERIMENTS]
        PAGE.write_text("\n".join([INTRODUCTION, *sections]), encoding="utf-8")


if __name__ == "__main__":
    main()
