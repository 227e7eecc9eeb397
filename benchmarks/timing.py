"""Measuring tools. Every figure is compared with a peer timed in the same run."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np


class Row(NamedTuple):
    job: str
    ours: str
    peer: str = ""
    ratio: str = ""


def best_times(*jobs: Callable[[], Any], budget: float = 2.0, rounds: int = 3) -> list[float]:
    """Each job's least seconds. They take turns, after a warm-up, for `rounds` or more."""
    best, done = [np.inf] * len(jobs), -1
    deadline = np.inf
    while done < rounds or time.perf_counter() < deadline:
        for number, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            if done >= 0:
                best[number] = min(best[number], time.perf_counter() - start)
        deadline = min(deadline, time.perf_counter() + budget)
        done += 1
    return best


def timed(job: Any, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start


def duration(seconds: float) -> str:
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)) if seconds * s >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def versus(job: str, ours: Callable[[], Any], name: str, peer: Callable[[], Any]) -> Row:
    own, other = best_times(ours, peer)
    return Row(job, duration(own), f"{name}: {duration(other)}", f"{other / own:.3g}×")


def stepper(env: gym.Env[Any, Any], steps: int = 20_000) -> Callable[[], None]:
    """Random steps, resets included."""
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()  # type: ignore[attr-defined]

    def run() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def in_cartpoles(job: str, run: Callable[[], Any], steps: int) -> Row:
    """The rate of `steps` per `run`, in multiples of CartPole-v1's."""
    own, other = best_times(run, stepper(gym.make("CartPole-v1")))
    own, other = own / steps, other / 20_000
    return Row(job, duration(own), f"CartPole step: {duration(other)}", f"{other / own:.3g} CP")


def peak_megabytes(job: Callable[[], Any]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
