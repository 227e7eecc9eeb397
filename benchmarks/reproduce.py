"""Rerun chapter 9 of the thesis, then rewrite the results page and the README's figures.

Rows already in benchmarks/results are kept, so an interrupted run resumes. Delete an experiment's
file to run it again.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from benchmarks import headlines, page
from benchmarks.experiment import RESULTS, Experiment, task_of
from benchmarks.experiments import PARTS, THESIS
from lspi.agents import ConvergenceWarning

ROOT = Path(__file__).parents[1]


def _quietly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Small datasets and the thesis's learning rates are meant to misbehave."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return function(*arguments, **options)


def _one(run: Any, label: str, seed: int, arguments: Any) -> tuple[str, int, float, Any]:
    started = time.process_time()
    found = _quietly(run, seed, **arguments)
    return label, seed, time.process_time() - started, found


def complete(experiment: Experiment, folder: Path, quick: bool, jobs: int) -> None:
    done = {(task_of(row), int(row["seed"])) for row in experiment.stored(folder)}
    tasks = [
        delayed(_one)(experiment.run, label, seed, arguments | (experiment.quick if quick else {}))
        for seed in range(min(experiment.runs, experiment.quick_runs) if quick else experiment.runs)
        for label, arguments in experiment.settings.items()
        if (label, seed) not in done
    ]
    finished = Parallel(1 if experiment.timed else jobs, return_as="generator")(tasks)
    for row in tqdm(finished, experiment.name, len(tasks), disable=None if tasks else True):
        experiment.store(folder, *row)


def draw(
    experiments: Sequence[Experiment], rows: Path, folder: Path, quick: bool, jobs: int
) -> None:
    folder.mkdir(exist_ok=True)
    tasks = [
        delayed(_quietly)(picture.draw, folder / picture.name, quick if picture.learns else stored)
        for experiment in experiments
        if (stored := experiment.stored(rows))
        for picture in experiment.pictures
        if not (picture.learns and (folder / picture.name).exists())
    ]
    list(tqdm(Parallel(jobs, return_as="generator")(tasks), "pictures", len(tasks), disable=None))


def main(argv: Sequence[str] | None = None) -> None:
    known = {each.name: each for experiments in PARTS.values() for each in experiments}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these, of {', '.join(known)}")
    parser.add_argument("--all", action="store_true", help="also what goes beyond the thesis")
    parser.add_argument("--quick", action="store_true", help="a few short runs, into runs/quick")
    parser.add_argument("--output", type=Path, help="a folder for the rows and the page")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; default: one per core")
    parser.add_argument(
        "--dask", metavar="ADDRESS", help="a scheduler whose workers have this code"
    )
    arguments = parser.parse_args(argv)
    if unknown := sorted(set(arguments.names) - set(known)):
        parser.error(f"there is no experiment {unknown[0]!r}")
    chosen = [known[name] for name in arguments.names] or [
        *(known.values() if arguments.all else THESIS)
    ]
    output = arguments.output or (ROOT / "runs" / "quick" if arguments.quick else None)
    rows, docs = (RESULTS, ROOT / "docs") if output is None else (output / "rows", output)
    rows.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if arguments.dask:
            from distributed import Client

            stack.enter_context(Client(arguments.dask))
            stack.enter_context(parallel_config("dask"))
        for experiment in chosen:
            complete(experiment, rows, arguments.quick, arguments.jobs)
        draw(chosen, rows, docs / "images", arguments.quick, arguments.jobs)
    (docs / "results.md").write_text(page.render(rows), encoding="utf-8")
    if output is None:
        headlines.rewrite()
    print(f"Wrote {docs / 'results.md'}")


if __name__ == "__main__":
    main()
