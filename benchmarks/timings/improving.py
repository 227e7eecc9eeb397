import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import lspi
from benchmarks.experiment import in_fresh_process, peak_gigabytes
from benchmarks.logs import TASKS
from benchmarks.logs.peer import d3rlpy_policy
from benchmarks.logs.task import Controller
from benchmarks.logs.truths import Source
from benchmarks.timing import Row, duration, peak_megabytes, timed
from lspi.agents import LSPI
from lspi.features import RBFGrid, Tabular
from lspi.offline.portfolio import network_learners

_CQL, _NETWORK = "CQL, α 1", "a Q-network with a medium conservative penalty"


def _fit_on_long_log(rows: int) -> tuple[float, float]:
    task = TASKS["CartPole, poor"]
    return timed(partial(lspi.fit, task.log(0, 0.2, rows), gamma=task.gamma))[1], peak_gigabytes()


def _many_labels(rows: int, actions: int) -> lspi.Dataset:
    rng = np.random.default_rng(0)
    seen, pushes = rng.normal(size=(rows, 4)), rng.normal(size=(actions, 4))
    chosen = (seen @ pushes.T + rng.gumbel(size=(rows, actions))).argmax(axis=1)
    after = 0.8 * seen + 0.2 * pushes[chosen] + 0.3 * rng.normal(size=seen.shape)
    return lspi.Dataset(seen, chosen, -(after**2).sum(axis=1), after, rng.random(rows) < 0.02)


def improving() -> Iterator[Row]:
    """`lspi.fit`.

    Each job is timed once, after a warm-up, on a controller's log at ε = 0.2. The peer is d3rlpy's
    CQL with [the benchmark's settings](results.md#lspifit-beside-d3rlpy). One network is timed in
    processor seconds on one thread, and is shown with its discounted return. Whole fits include the
    verdict, and both sides have two cores.
    """
    source = Source("MountainCar", 0.2)
    task, data = TASKS[source.task], source.log(0)
    lspi.fit(data[:2000], gamma=task.gamma)
    learn = network_learners(lspi.Assessor(data, gamma=task.gamma, seed=0).estimators, False, 0)
    started = time.process_time()
    network, ours = learn[_NETWORK](), time.process_time() - started
    network = Controller(partial(network.choose, masks=None, rng=None), task.actions)
    rival, theirs = d3rlpy_policy(source, 0, _CQL)
    yield Row(
        "One network, on 20,000 rows of MountainCar",
        f"{duration(ours)}, {task.true_return(network):.1f}",
        f"CQL: {duration(theirs)}, {task.true_return(rival):.1f}",
        f"{theirs / ours:.3g}×",
    )
    ours = timed(partial(lspi.fit, data, gamma=task.gamma, seed=0))[1]
    with threadpool_limits(2):
        theirs = timed(d3rlpy_policy, source, 0, _CQL, 2)[1]
    yield Row("The whole fit", duration(ours), f"CQL: {duration(theirs)}", f"{theirs / ours:.3g}×")
    seconds = timed(partial(lspi.fit, _many_labels(20_000, 100), gamma=0.9))[1]
    yield Row("20,000 rows with 100 unordered actions", duration(seconds))
    seconds, gigabytes = in_fresh_process(_fit_on_long_log, 1_000_000)
    yield Row("1,000,000 rows of CartPole", f"{duration(seconds)}, {gigabytes:.2f} GB resident")


def _table(states: int, is_grid: bool) -> lspi.Dataset:
    rng, side = np.random.default_rng(0), int(states**0.5)
    state, action = np.divmod(np.arange(4 * states).repeat(5), 4)
    moves = np.where(rng.random(len(state)) < 0.7, action, rng.integers(4, size=len(state)))
    near = (state + np.array([1, -1, side, -side])[moves]).clip(0, states - 1)
    after = near if is_grid else rng.integers(states, size=len(state))
    return lspi.Dataset(state, action, rng.normal(size=4 * states).repeat(5), after, 0 * state)


def large_inputs() -> Iterator[Row]:
    """Large tables and long batches.

    Each is timed once. A table has four actions with five rows each, and γ = 0.95. A batch's memory
    includes its answers, of 8 bytes each. From 10,000 states to 100,000 the grid goes from 12
    policies to 15, and half of its time is in SuperLU. Both random tables take 7.
    """
    fit = LSPI(Tabular(), gamma=0.95).fit
    fit(_table(1000, False))
    for links in ("linked at random", "in a grid"):
        for states in (1000, 10_000, 100_000):
            seconds = timed(fit, _table(states, links == "in a grid"))[1]
            yield Row(f"A table of {states:,} states, {links}", duration(seconds))
    data = lspi.collect("LSPI/InvertedPendulum-v0", steps=2000, seed=0)
    for name, agent in {"`LSPI()`": LSPI(), "400 Gaussians": LSPI(RBFGrid(20), ridge=1e-3)}.items():
        agent.fit(data).predict(data.observations)
        for rows in (500_000, 5_000_000):
            job = partial(agent.predict, np.random.default_rng(0).normal(size=(rows, 2)))
            memory, seconds = timed(peak_megabytes, job)
            yield Row(f"`predict`, {name}, {rows:,} rows", f"{duration(seconds)}, {memory:.0f} MB")
