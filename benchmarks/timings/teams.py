import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pettingzoo

import lspi
from benchmarks.timing import Row, best_times, duration, in_cartpoles, versus
from benchmarks.timings.games import parallel_stepper
from lspi.features import team_flow_basis
from lspi.solvers.elimination import Elimination
from lspi.solvers.linear_programs import LinearPrograms
from lspi.solvers.team_kernels import maximise


def team_games() -> Iterator[Row]:
    """Team games.

    Team flow control with the BFR basis. The peer is one reused HiGHS, cold-started on the thesis's
    LP with its matrices built beforehand. Ours includes each game's certificate.
    """
    experiment = lspi.recipe("LSPI/TeamFlowControl-v0")
    agent = experiment.agent(features=team_flow_basis(experiment.make_env(), "BFR"), threads=2)
    agent.fit(experiment.collect(5, seed=1))  # Compiles.
    data, start = experiment.collect(seed=0), time.perf_counter()
    report = agent.fit(data).report_
    label = f"The whole fit: 100,000 samples, two threads, {report.iterations} iterations"
    yield Row(f"{label}, {report.status}", duration(time.perf_counter() - start))

    game, highs = agent.policy_.selector.game, LinearPrograms()
    learned = agent.policy_.q(data.next_observations[::200])
    random = np.random.default_rng(0).normal(size=learned.shape)
    for name, tables in (("the fitted Q", learned), ("random tables", random)):
        programs = [game.linear_program(row) for row in tables]

        def peer(programs: list = programs) -> list[float]:  # type: ignore[type-arg]
            return [highs.minimise(*program).point[-1] for program in programs]  # type: ignore[union-attr]

        np.testing.assert_allclose(game.solve(tables).values, peer(), atol=1e-6)
        yield versus(f"{len(tables)} games from {name}", partial(game.solve, tables), "HiGHS", peer)


def teams() -> Iterator[Row]:
    """Teams.

    The joint argmax is over a ring of pair factors, with three actions each. Env rows are times per
    step. Half of a `step` goes on giving each agent an observation and an info of its own.
    """
    for agents in (10, 100, 1000):
        ring = partial(Elimination, [3] * agents, [(i, (i + 1) % agents) for i in range(agents)])
        tables = np.random.default_rng(0).normal(size=(1000, 9 * agents))
        each, planning = best_times(partial(maximise, ring().steps, tables), ring, budget=0.5)
        yield Row(
            f"Joint argmax, {agents:,} agents",
            f"{duration(each / 1000)}, {duration(each / 1000 / agents)} an agent",
            f"planning, once: {duration(planning)}",
        )
    for env_id in ("LSPI/SysAdmin-v0", "LSPI/PowerGrid-v0", "LSPI/TeamFlowControl-v0"):
        env = pettingzoo.make("parallel", env_id)
        yield in_cartpoles(f"{env_id}, `step`", parallel_stepper(env), 20_000)
        for steps in (6000, 100_000):
            collect = partial(lspi.recipe(env_id).collect, steps=steps, seed=0)
            yield in_cartpoles(f"{env_id}, `collect` {steps:,} steps", collect, steps)
