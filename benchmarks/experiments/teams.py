"""SysAdmin, the power grid and team flow control."""

import time
from functools import cache
from typing import Any

import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment, in_fresh_process, peak_gigabytes
from lspi.features import power_grid_basis, sysadmin_basis, team_flow_basis

SYSADMIN = "LSPI/SysAdmin-v0"


@cache
def _exact(machines: int) -> Any:
    return lspi.solve(lspi.recipe(SYSADMIN, n_machines=machines).make_env())


def sysadmin(seed: int, machines: int, topology: str, kind: str) -> dict[str, float]:
    experiment = lspi.recipe(SYSADMIN, n_machines=machines, topology=topology)
    data, start = experiment.collect(seed=seed), time.perf_counter()
    agent = experiment.agent(features=sysadmin_basis(experiment.make_env(), kind)).fit(data)
    measures = {"seconds": time.perf_counter() - start, "peak GB": peak_gigabytes()}
    score = experiment.evaluate(agent, 3000 // machines, seed + SCORING)
    value = score.discounted_returns.mean() / machines
    return measures | {
        "value per machine": value,
        "share of utopic": value / _exact(1).start_value,
        "iterations": agent.report_.iterations,
    }


def ring_of_three(seed: int, kind: str) -> dict[str, float]:
    experiment, best = lspi.recipe(SYSADMIN, n_machines=3), _exact(3)
    agent = experiment.agent(features=sysadmin_basis(experiment.make_env(), kind))
    loss = lspi.exploitability(agent.fit(experiment.collect(seed=seed)), best)
    return {"value per machine": (best.start_value - loss) / 3, "loss": loss / best.start_value}


def large_ring(seed: int, machines: int, kind: str) -> dict[str, float]:
    return in_fresh_process(sysadmin, seed, machines, "ring", kind)


def _settled_cost(experiment: Any, policy: Any, seed: int) -> float:
    data = lspi.collect(
        experiment.make_env(), episodes=100, policy=policy, seed=seed, max_episode_steps=30
    )
    return 0 - data.rewards.reshape(100, 30)[:, 10:].mean()


@cache
def _least_cost(grid: str) -> float:
    return lspi.recipe("LSPI/PowerGrid-v0", grid=grid).make_env().simulator.best_setting()[1]


def power_grid(seed: int, grid: str, kind: str) -> dict[str, float]:
    experiment = lspi.recipe("LSPI/PowerGrid-v0", grid=grid)
    env, best = experiment.make_env(), _least_cost(grid)
    random = _settled_cost(experiment, None, seed + SCORING)
    if kind in ("random", "best"):
        cost = random if kind == "random" else best
    elif kind == "lowest everywhere":
        halve = lspi.Batched(lambda rows: np.zeros((len(rows), len(env.possible_agents)), int))
        cost = _settled_cost(experiment, halve, seed + SCORING)
    else:
        agent = experiment.agent(features=power_grid_basis(env, kind))
        cost = _settled_cost(experiment, agent.fit(experiment.collect(seed=seed)), seed + SCORING)
    return {"cost": cost, "gap closed": (random - cost) / (random - best)}


TEAMS = ("random", "BFL", "BFR", "grouped")


@cache
def _flow_teams(seed: int) -> dict[str, Any]:
    experiment = lspi.recipe("LSPI/TeamFlowControl-v0")
    data, env = experiment.collect(seed=seed), experiment.make_env()
    return {"random": "uniform"} | {
        kind: experiment.agent(features=team_flow_basis(env, kind)).fit(data) for kind in TEAMS[1:]
    }


def team_flow(seed: int, start: str, routers: str) -> dict[str, float]:
    experiment, teams = lspi.recipe("LSPI/TeamFlowControl-v0", start=start), _flow_teams(seed)
    scores = {
        f"{name} servers": experiment.evaluate(
            teams[routers], 200, seed + SCORING, opponent=servers
        ).discounted_returns.mean()
        for name, servers in teams.items()
    }
    return scores | {"worst": min(scores.values())}


EXPERIMENTS = [
    Experiment(
        "sysadmin3",
        "SysAdmin, against the exact optimum",
        """
A one-way ring of three, from 600 random samples a machine. Values are exact; the optimum is 4.3827
a machine.
""",
        ring_of_three,
        {kind: {"kind": kind} for kind in ("single", "pair")},
        50,
        {"value per machine": ".3f", "loss": ".2%"},
    ),
    Experiment(
        "sysadmin",
        "SysAdmin, by size",
        """
600 random samples a machine. The value is the discounted return of 3,000 / machines episodes. The
utopic bound, 4.6678, is the optimum of a machine with no neighbours. The thesis's plots lie between
3.7 and 4.4, under probabilities that it does not state.

![Value per machine by size](images/sysadmin.png)
""",
        sysadmin,
        {
            f"{topology.replace('_', ' ')}, {kind}, {n}": {
                "machines": n,
                "topology": topology,
                "kind": kind,
            }
            for topology, kind in (
                ("star", "single"),
                ("star", "pair"),
                ("ring_of_rings", "single"),
            )
            for n in (3, 6, 9, 12, 16)
        },
        10,
        {"value per machine": ".3f", "share of utopic": ".1%"},
        curves=("machines", "value per machine", {"utopic bound": 4.6678}),
    ),
    Experiment(
        "sysadmin_large",
        "SysAdmin, large rings",
        """
Seconds are those of `fit` on two cores. Memory is the peak of a fresh process that collects and
fits. With 200 machines there are 120,000 samples, and 3,600 or 19,800 weights.
""",
        large_ring,
        {
            f"{n} machines, {kind}": {"machines": n, "kind": kind}
            for n, kind in ((10, "single"), (200, "single"), (200, "pair"))
        },
        3,
        {"value per machine": ".3f", "iterations": ".1f", "seconds": ".1f", "peak GB": ".2f"},
    ),
    Experiment(
        "power_grid",
        "Power grid",
        """
These are our grids, not the thesis's, so its Table 9.2 cannot be compared number for number. Agents
learn from 10,000 random samples. Cost is the mean shortfall over steps 11 to 30 of 100 episodes,
and the gap is that from random to the best fixed setting. NoComm and PairComm are the thesis's
bases. "circuit" is ours, and computes its features from the grid's equations; without those, the
best of a dozen bases tried on tuning seeds closed about 85% on grid C.
""",
        power_grid,
        {
            f"{grid}, {kind}": {"grid": grid, "kind": kind}
            for grid in "ABCD"
            for kind in ("random", "lowest everywhere", "NoComm", "PairComm", "circuit", "best")
        },
        20,
        {"cost": ".2f", "gap closed": ".1%"},
    ),
    Experiment(
        "team_flow",
        "Team flow control",
        """
The thesis's Tables 9.3 to 9.5, on our wiring. Teams learn from 100,000 random samples, and each
pairing plays 200 games of 100 steps. A cell is the routers' discounted score; "worst" is their
lowest against the four server teams. "grouped" is our basis, which joins the routers that feed a
server. The thesis has 2.95, 0.80 and 6.03 for random against random, and no clear winner.
No learned routers here have a clearly better worst score than random ones.
""",
        team_flow,
        {
            f"{start} buffers, {routers} routers": {"start": start, "routers": routers}
            for start in ("empty", "half", "full")
            for routers in TEAMS
        },
        5,
        {f"{name} servers": ".2f" for name in TEAMS} | {"worst": ".2f"},
    ),
]
