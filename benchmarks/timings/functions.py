"""The public functions, and the command line."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper

import lspi
from benchmarks import baselines
from benchmarks.timing import best_times, duration, stepper
from benchmarks.timings.agents import CHAIN, PENDULUM, SOCCER, samples
from benchmarks.timings.games import parallel_stepper
from benchmarks.timings.sizes import Job, at_each_size
from lspi.agents import LSPI, BehaviourCloning, lstdq
from lspi.features import Polynomial, Tabular
from lspi.wrappers import FixedOpponent, ParallelRecorder, Recorder


def _episodes() -> Iterator[Job]:
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    def collect(env: Any, **options: Any) -> Any:
        return lambda steps: partial(lspi.collect, env, steps=steps, seed=0, **options)

    def by_hand(env_id: str) -> Any:
        return "a plain loop", lambda steps: partial(baselines.collect, gym.make(env_id), steps)

    def game() -> Any:
        return pettingzoo.make("parallel", SOCCER)

    yield Job(
        "`collect`, one long chain walk",
        100,
        10_000,
        collect(CHAIN, max_episode_steps=-1),
        *by_hand(CHAIN),
    )
    yield Job("`collect`, the pendulum", 100, 10_000, collect(PENDULUM), *by_hand(PENDULUM))
    yield Job(
        "`collect`, CartPole-v1", 100, 10_000, collect("CartPole-v1"), *by_hand("CartPole-v1")
    )
    vector = gym.make_vec("CartPole-v1", 100)
    yield Job("`collect`, 100 CartPoles", 100, 10_000, collect(vector), *by_hand("CartPole-v1"))
    yield Job(
        "`collect`, a wrapped PettingZoo env", 100, 3000, collect(BaseParallelWrapper(game()))
    )
    pole = LSPI(Polynomial(2), gamma=0.9, max_iterations=5).fit(samples("CartPole-v1", 3000))
    pendulum = lspi.recipe(PENDULUM).agent().fit(samples(PENDULUM, 10_000))
    for env_id, agent in (("CartPole-v1", pole), (PENDULUM, pendulum)):
        env = gym.make(env_id, max_episode_steps=200)
        yield Job(
            f"`evaluate`, {env_id}, episodes", 2, 30,
            lambda n, a=agent, e=env: partial(lspi.evaluate, a, e, episodes=n, seed=0),  # type: ignore[misc]
            "SB3", lambda n, a=agent, e=env: partial(evaluate_policy, a, Monitor(e), n),  # type: ignore[misc]
        )  # fmt: skip
    board = pettingzoo.make("aec", "classic/tictactoe-v3")
    yield Job("`collect`, tic-tac-toe by turns", 100, 1000, collect(board))
    for method in ("probabilities", "supported"):
        yield Job(
            f"`{method}`", 100, 100_000,
            lambda n, m=method: partial(getattr(pendulum, m), samples(PENDULUM, n).observations),  # type: ignore[misc]
        )  # fmt: skip
    players = {"optimal": lspi.solve(SOCCER), "random": None}
    cross = partial(lspi.tournament, players, SOCCER, seed=0, max_episode_steps=100)
    yield Job("`tournament`, games", 10, 1000, lambda n: partial(cross, episodes=n))
    yield Job(
        "`Recorder`, on our pendulum",
        100,
        10_000,
        lambda n: stepper(Recorder(gym.make(PENDULUM)), n),
    )
    yield Job(
        "`ParallelRecorder`", 100, 3000, lambda n: parallel_stepper(ParallelRecorder(game()), n)
    )
    yield Job("`FixedOpponent`", 100, 3000, lambda n: stepper(FixedOpponent(game()), n))


def _analysis() -> Iterator[Job]:
    def chain(states: int) -> Any:
        return gym.make(CHAIN, n_states=states)

    def on_samples(function: Any) -> Any:
        return lambda steps: partial(function, samples(CHAIN, steps))

    yield Job(
        "`lstdq`", 100, 10_000, on_samples(lambda data: lstdq(data, Polynomial(4), "uniform"))
    )
    value = partial(lspi.estimate_value, "uniform", features=Tabular(), resamples=20, seed=0)
    yield Job("`estimate_value`, 20 resamples", 1000, 10_000, on_samples(value))
    yield Job("`select`, two policies", 100, 10_000, on_samples(partial(lspi.select, [None] * 2)))
    cloning = BehaviourCloning(seed=0).fit
    yield Job("`BehaviourCloning`", 100, 10_000, lambda n: partial(cloning, samples(PENDULUM, n)))
    yield Job(
        "`solve`, a soccer dataset",
        10_000,
        50_000,
        lambda n: partial(lspi.solve, samples(SOCCER, n)),
    )
    for name, function in (
        ("solve", lspi.solve),
        ("exploitability", partial(lspi.exploitability, None)),
        ("exact_transitions", lspi.exact_transitions),
    ):
        yield Job(f"`{name}`, states", 50, 10_000, lambda n, f=function: partial(f, chain(n)))  # type: ignore[misc]


def _files(folder: Path) -> Iterator[Job]:
    def rides(steps: int) -> lspi.Dataset:
        return samples("LSPI/Bicycle-v0", steps)

    def saved(steps: int, name: str, save: Any, load: Any) -> Any:
        save(rides(steps), path := folder / f"{steps}{name}")
        return partial(load, path)

    def savez(data: lspi.Dataset, path: Path) -> None:
        np.savez(path, **data.columns)

    yield Job(
        "`Dataset(...)`", 100, 100_000, lambda n: partial(lspi.Dataset, **rides(n).columns),
        "NumPy's copy", lambda n: lambda: [each.copy() for each in rides(n).columns.values()],
    )  # fmt: skip
    yield Job(
        "`Dataset.save`", 100, 100_000, lambda n: partial(rides(n).save, folder / "data"),
        "`np.savez`, unsynced", lambda n: partial(savez, rides(n), folder / "data.npz"),
    )  # fmt: skip
    yield Job(
        "`Dataset.load`", 100, 100_000, lambda n: saved(n, ".lspi", lspi.Dataset.save, lspi.load),
        "`np.load`, unchecked", lambda n: saved(n, ".npz", savez, lambda path: dict(np.load(path))),
    )  # fmt: skip
    for suffix in (".csv", ".parquet", ".jsonl", ".xlsx"):
        write = lambda n, s=suffix: partial(rides(n).to_table, folder / f"table{s}")  # noqa: E731
        rows = 1000 if suffix == ".xlsx" else 10_000
        yield Job(f"`to_table`, {suffix}", 100, rows, write)
        read = partial(saved, name=suffix, save=lspi.Dataset.to_table, load=lspi.Dataset.from_table)
        yield Job(f"`from_table`, {suffix}", 100, rows, read)
    yield Job(
        "`from_d4rl`", 100, 100_000, lambda n: partial(lspi.Dataset.from_d4rl, rides(n).to_d4rl())
    )

    def tabular(states: int) -> Any:
        walk = lspi.exact_transitions(gym.make(CHAIN, n_states=states))
        agent = LSPI(Tabular(), max_iterations=5).fit(walk)
        agent.save(folder / f"agent{states}")
        return agent

    yield Job(
        "An agent's `save`, states", 50, 5000, lambda n: partial(tabular(n).save, folder / "agent")
    )
    yield Job(
        "An agent's `load`, states", 50, 5000, lambda n: partial(lspi.load, folder / f"agent{n}")
    )


def every_function() -> Iterator[list[str]]:
    """Every function.

    Sizes count steps or rows unless the job says otherwise. "A plain loop" samples the action
    space, steps the env and stacks the rows. "SB3" is its `evaluate_policy`, on our agent. On a
    third-party env, its own `step` is most of the time. Unlike NumPy, datasets check every value,
    and files are synced to disk.
    """
    with tempfile.TemporaryDirectory() as folder:
        yield from at_each_size([*_episodes(), *_analysis(), *_files(Path(folder))])


_COMMANDS = [
    f"collect {PENDULUM} -o data --steps {{rows}}",
    "inspect data",
    "fit data -o agent",
    "predict agent table.csv -o actions.csv",
    "evaluate agent --episodes {episodes} --max-episode-steps 100",
]


def command_line() -> Iterator[list[str]]:
    """The command line.

    Whole processes with a warm compile cache, on the pendulum. `evaluate` plays one episode of 100
    steps for each 100 rows.
    """
    with tempfile.TemporaryDirectory() as folder:
        times: dict[str, list[str]] = {}
        for rows in (100, 100_000, 1_000_000):
            samples(PENDULUM, rows).to_table(Path(folder, "table.csv"))
            for line in _COMMANDS:
                words = line.format(rows=rows, episodes=rows // 100).split()
                command = [sys.executable, "-m", "lspi", *words, "--seed", "0"]
                run = partial(subprocess.run, command, cwd=folder, capture_output=True, check=True)
                times.setdefault(words[0], []).append(
                    duration(best_times(run, budget=0, rounds=2)[0])
                )
        yield from ([f"`lspi {name}`", *each] for name, each in times.items())
