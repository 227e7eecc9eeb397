"""SysAdmin and the power grid (thesis §9.5, §9.6)."""

import time
from functools import cache
from typing import Any

import numpy as np

import lspi
from benchmarks.claims import Claim, Judge, Verdict, about, each, exceeds, positive
from benchmarks.curves import View, curves
from benchmarks.experiment import SCORING, Experiment, Rows, in_fresh_process, peak_gigabytes
from lspi.features import power_grid_basis, sysadmin_basis

SYSADMIN = "LSPI/SysAdmin-v0"
UTOPIC = 4.6678


@cache
def _exact(machines: int) -> Any:
    return lspi.solve(lspi.recipe(SYSADMIN, n_machines=machines).make_env())


def sysadmin(
    seed: int, machines: int, topology: str, kind: str, agent: str = "lspi", **settings: Any
) -> dict[str, float]:
    experiment = lspi.recipe(SYSADMIN, agent, n_machines=machines, topology=topology)
    data, start = experiment.collect(seed=seed), time.perf_counter()
    # The distributed agents have a table for each machine, and no use for pairs.
    features = sysadmin_basis(experiment.make_env(), "single" if "distributed" in agent else kind)
    team = experiment.agent(features=features, seed=seed, **settings).fit(data)
    measures = {"seconds": time.perf_counter() - start, "peak GB": peak_gigabytes()}
    score = experiment.evaluate(team, 3000 // machines, seed + SCORING)
    return measures | {
        "value per machine": score.discounted_returns.mean() / machines,
        "iterations": team.report_.iterations,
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


def power_grid(seed: int, grid: str, kind: str, agent: str | None = None) -> dict[str, float]:
    experiment = lspi.recipe("LSPI/PowerGrid-v0", agent, grid=grid)
    env, best = experiment.make_env(), _least_cost(grid)
    random = _settled_cost(experiment, None, seed + SCORING)
    if kind in ("random", "best"):
        cost = random if kind == "random" else best
    elif kind == "lowest":
        halve = lspi.Batched(lambda rows: np.zeros((len(rows), len(env.possible_agents)), int))
        cost = _settled_cost(experiment, halve, seed + SCORING)
    else:
        team = experiment.agent(features=power_grid_basis(env, kind), seed=seed)
        cost = _settled_cost(experiment, team.fit(experiment.collect(seed=seed)), seed + SCORING)
    return {"cost": cost, "gap closed": (random - cost) / (random - best)}


_SIZES = (3, 6, 9, 12, 15)
_DISTRIBUTED = {
    "Distributed reward": "distributed-reward",
    "Distributed value": "distributed-value",
}
_TEAMS: dict[str, dict[str, Any]] = {
    "LSPI": {},
    "Approximate LP": {"agent": "lp"},
    **{name: {"agent": agent} for name, agent in _DISTRIBUTED.items()},
    "Q-learning": {"agent": "q-learning"},
    "Q-learning with replay": {"agent": "q-replay"},
}


def _over_sizes(rows: Rows, team: str) -> Any:
    return np.mean([rows.values(f"{team}, {n} machines", "value per machine") for n in _SIZES], 0)


def _ahead(first: str, second: str, share: float = 1.0) -> Judge:
    def judge(rows: Rows) -> Verdict:
        return positive(_over_sizes(rows, first) - share * _over_sizes(rows, second), ".2f")

    return judge


def _network(topology: str, kind: str, figures: str, method: str = "") -> Experiment:
    name, title = f"sysadmin_{topology}_{kind}", f"{topology.replace('_', ' ')}, {kind} basis"
    view = View("value per machine", "value per machine", levels={"utopic bound": UTOPIC})
    return Experiment(
        name,
        f"SysAdmin: {title} ({figures})",
        method or "The method is that of the star with the single basis.",
        sysadmin,
        {
            f"{team}, {n} machines": {"machines": n, "topology": topology, "kind": kind} | settings
            for team, settings in _TEAMS.items()
            for n in _SIZES
        },
        20,
        {"value per machine": ".2f"},
        [curves(f"{name.replace('_', '-')}.png", f"{figures}: {title}", "machines", view)],
        [
            Claim(
                figures,
                f"SysAdmin, {title}: LSPI is comparable to the LP, which has the model",
                _ahead("LSPI", "Approximate LP", 0.95),
                "The margin over 95% of the LP's value, across sizes"
                + ". A few runs leave the server dead" * (kind == "pair"),
            ),
            Claim(
                figures,
                "The LP beats distributed reward (DR) and distributed value functions (DVF)",
                each(
                    {
                        "DR": _ahead("Approximate LP", "Distributed reward"),
                        "DVF": _ahead("Approximate LP", "Distributed value"),
                    }
                ),
                "The thesis quotes online runs of those two; ours replay LSPI's samples",
            ),
            Claim(
                figures,
                "LSPI beats coordinated Q-learning",
                _ahead("LSPI", "Q-learning"),
                "Against one pass. With replay, Q-learning does as well as LSPI",
            ),
        ],
        quick_runs=1,
        pivot=True,
    )


_GRID_TEAMS: dict[str, dict[str, Any]] = {
    "Random": {"kind": "random"},
    "Lowest everywhere": {"kind": "lowest"},
    **{name: {"kind": "nodes", "agent": agent} for name, agent in _DISTRIBUTED.items()},
    **{f"LSPI on {kind}": {"kind": kind} for kind in ("NoComm", "PairComm", "circuit")},
    "Best setting": {"kind": "best"},
}


def _on_each_grid(judge: Any) -> Judge:
    return each({grid: judge(f"grid {grid}") for grid in "ABCD"})


THESIS = [
    _network(
        "star",
        "single",
        "Figs. 9.25, 9.28",
        f"""
Every learner has the same 600 random samples a machine, and its default settings. The value is the
discounted return of 3,000 / machines episodes. The utopic bound, {UTOPIC}, is the optimum of a
machine with no neighbours. The thesis's plots lie between 3.7 and 4.4, under probabilities that it
does not state.
""",
    ),
    _network(
        "star",
        "pair",
        "Figs. 9.26, 9.29",
        """
Only LSPI, the LP and Q-learning change basis. Random play seldom shows a dead server, and the 81
weights of each edge then overfit: in a few runs LSPI's team never reboots it. Three times the
samples prevent that: on three tuning seeds they give values of 4.45 or more.
""",
    ),
    _network("ring_of_rings", "single", "Figs. 9.27, 9.30"),
    Experiment(
        "power_grid",
        "Power grid (Table 9.2)",
        """
These are our grids, so the thesis's costs cannot be compared number for number. LSPI learns from
10,000 random samples, and the distributed agents from 60,000, with a node for each distributor.
Cost is the mean shortfall over steps 11 to 30 of 100 episodes, where the thesis runs one of 60,000
steps. The gap is that from random to the best fixed setting. NoComm and PairComm are the thesis's
bases. "circuit" is ours, and computes its features from the grid's equations.
""",
        power_grid,
        {
            f"{team}, grid {grid}": {"grid": grid} | settings
            for team, settings in _GRID_TEAMS.items()
            for grid in "ABCD"
        },
        20,
        {"cost": ".2f", "gap closed": ".1%"},
        claims=[
            Claim(
                "Table 9.2",
                "On the power grid, PairComm gives near-optimal policies",
                _on_each_grid(
                    lambda g: about(f"LSPI on PairComm, {g}", "gap closed", (0.9, 1), ".0%")
                ),
                "Needs 90% of the gap closed. Only our grid C, which cannot meet demand, misses",
            ),
            Claim(
                "Table 9.2",
                "NoComm's policies are mostly close to random",
                _on_each_grid(
                    lambda g: about(f"LSPI on NoComm, {g}", "gap closed", (-1, 0.5), ".0%")
                ),
                "Needs under half of the gap closed. The grids are ours, and seem easier",
            ),
            *(
                Claim(
                    "Table 9.2",
                    f"{team} costs more than PairComm on every grid",
                    _on_each_grid(
                        lambda g, team=team: exceeds(
                            f"{team}, {g}", f"LSPI on PairComm, {g}", "cost", ".2f"
                        )
                    ),
                    reason,
                )
                for team, reason in zip(
                    _DISTRIBUTED,
                    (
                        "Its mean is higher on all four of our grids, but on B not clearly",
                        "On our grids A and B both reach the optimum, and on D it does better",
                    ),
                    strict=True,
                )
            ),
        ],
        quick_runs=1,
        pivot=True,
    ),
]
BEYOND = [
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
        timed=True,
    ),
]
