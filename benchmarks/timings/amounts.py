import time
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

import lspi
from benchmarks.logs import TASKS
from benchmarks.timing import duration
from lspi.agents import FQI, LSPI
from lspi.features import BicycleBasis, Polynomial

_BICYCLE = "LSPI/BicycleContinuous-v0"


def _row(job: str, fit: Any, data: lspi.Dataset) -> list[str]:
    started = time.process_time()
    agent, seconds = fit(data), time.process_time() - started
    one = partial(agent.predict, data.observations[0])
    least = min(timeit.repeat(one, timer=time.process_time, repeat=10, number=100)) / 100
    return [f"{job}, {len(data):,} rows", duration(seconds), duration(least)]


def amounts() -> Iterator[list[str]]:
    """Continuous and ordered actions.

    Times are processor time, and each fit is timed once. The thermostat and the bicycle have two
    action columns. A Q-function that is not quadratic in the action is searched at 44 points here,
    which is what its `predict` spends its time on.
    [Results](results.md#beside-d3rlpys-iql-and-td3bc) has d3rlpy's times.
    """
    fit = partial(lspi.fit, gamma=0.95, seed=0)
    fit(TASKS["Thermostat"].log(1, 0.2, 200))
    for rows in (500, 10_000, 100_000):
        yield _row("`lspi.fit`, the thermostat", fit, TASKS["Thermostat"].log(0, 0.2, rows))
    yield _row("`lspi.fit`, 200 order sizes", fit, TASKS["Stock, 200 sizes"].log(0, 0.2))
    agents = {
        "`LSPI(BicycleBasis())`": (LSPI(BicycleBasis(), ridge=1e-6), (1000, 10_000, 100_000)),
        "`LSPI(Polynomial(3))`": (LSPI(Polynomial(3), ridge=1e-6), (10_000,)),
        '`FQI("trees")`': (FQI("trees"), (2000,)),
    }
    for name, (agent, sizes) in agents.items():
        agent.set_params(max_iterations=5).fit(lspi.collect(_BICYCLE, steps=200, seed=1))
        for rows in sizes:
            data = lspi.collect(_BICYCLE, steps=rows, seed=0)
            yield _row(f"{name}, up to 5 iterations on the bicycle", agent.fit, data)
