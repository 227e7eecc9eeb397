"""`lspi.compare`."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

from lspi._utils.checks import MOST_ROWS, check_choice, check_int
from lspi._utils.progress import progress_bar
from lspi.agents import ConvergenceWarning
from lspi.comparison import tuning
from lspi.comparison.arena import Arena
from lspi.comparison.results import Comparison, Point
from lspi.data.dataset import Dataset

_USUAL_STEPS = 12_800
_SCORING, _TUNING = 10**6, 1000
"""Added to a run's seed, so that neither tests nor tuning meet its episodes."""


def _point(
    arena: Arena,
    name: str,
    policies: list[Any],
    seed: int,
    samples: int,
    seconds: float,
    episodes: int,
) -> Point:
    score = float(arena.evaluate(policies[0], episodes, seed + _SCORING).returns.mean())
    return Point(name, seed, samples, seconds, score, arena.exploitability(*policies))


def _fitted(arena: Arena, data: Dataset, seed: int) -> tuple[Any, float]:
    agent, started = arena.agent(seed), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        agent.fit(data)  # The first checkpoints have far too few samples to settle on.
    return agent, time.perf_counter() - started


def our_run(arena: Arena, steps: int, seed: int, episodes: int) -> list[Point]:
    """A fresh dataset and fit for each checkpoint."""
    points, amounts = [], tuning.checkpoints(steps)
    # Loading our kernels is not timed, and nor is importing SB3.
    _fitted(arena, arena.collect(amounts[0], seed), seed)
    for samples in amounts:
        started = time.perf_counter()
        agent = _fitted(arena, arena.collect(samples, seed), seed)[0]
        seconds = time.perf_counter() - started
        points.append(
            _point(arena, type(agent).__name__, [agent], seed, samples, seconds, episodes)
        )
    return points


def online_run(
    arena: Arena, algorithm: str, settings: dict[str, Any], steps: int, seed: int, episodes: int
) -> list[Point]:
    """One SB3 run, and at each checkpoint our fit on exactly the samples that it had seen."""
    from lspi.comparison.online import Learner

    learner = Learner(arena, algorithm, settings, seed)
    points: list[Point] = []

    def measure(samples: int, seconds: float) -> None:
        points.append(
            _point(arena, algorithm, learner.policies(), seed, samples, seconds, episodes)
        )

    learner.train(tuning.checkpoints(steps), measure)
    seen = learner.dataset
    for samples in [point.samples for point in points]:
        agent, seconds = _fitted(arena, seen[:samples], seed)
        name = f"{type(agent).__name__} on {algorithm}'s samples"
        points.append(_point(arena, name, [agent], seed, samples, seconds, episodes))
    return points


def compare(
    id: str,
    *,
    steps: int | None = None,
    runs: int = 3,
    episodes: int = 20,
    algorithms: Sequence[str] | None = None,
    trials: int | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    progress: bool = False,
    **env_kwargs: Any,
) -> Comparison:
    """Train SB3's agents and ours on up to `steps` samples, and score each on `episodes` episodes.

    Parameters
    ----------
    id
        An env's id, ours or any other in Gymnasium's registry.
    steps
        The most samples that a run gets. By default 12,800 or more, by the env.
    runs
        Seeds for each agent.
    episodes
        Played to score each checkpoint.
    algorithms
        Names of SB3's agents. By default all that apply.
    trials
        Settings to try for each algorithm, on other seeds. By default 8, unless we store tuned ones
        for this env. 1 keeps SB3's own.
    gamma
        The discount factor. By default the recipe's, or 0.99.
    seed
        The same seed gives the same runs.
    progress
        Show a progress bar.
    **env_kwargs
        Arguments of the env.
    """
    import lspi.comparison.online  # noqa: F401  A missing extra is named before any work.

    arena = Arena(id, gamma, **env_kwargs)
    known = {} if env_kwargs or gamma is not None else tuning.stored().get(arena.env_id, {})
    steps = check_int(
        "steps", known.get("steps", _USUAL_STEPS) if steps is None else steps, 1, MOST_ROWS
    )
    first = check_int("seed", seed or 0, 0)
    seeds, episodes = range(first, first + check_int("runs", runs)), check_int("episodes", episodes)
    names = [
        check_choice("each algorithm", a, arena.algorithms) for a in algorithms or arena.algorithms
    ]
    settings = dict(known.get("settings", {}) if trials is None else {})
    trials = check_int("trials", tuning.TRIALS if trials is None else trials)
    points = []
    with progress_bar(progress, "tune", "runs") as advance:
        for name in (name for name in names if name not in settings):
            settings[name] = tuning.tune(arena, name, steps, trials, seeds.stop + _TUNING, advance)
    with progress_bar(progress, "compare", "runs", len(seeds) * (1 + len(names))) as advance:
        for each in seeds:
            points += our_run(arena, steps, each, episodes)
            advance(1)
            for name in names:
                points += online_run(arena, name, settings[name], steps, each, episodes)
                advance(1)
    return Comparison(arena.env_id, points, {name: settings[name] for name in names})
