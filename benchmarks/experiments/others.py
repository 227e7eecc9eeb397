"""Other people's games and teams, and ours, learned with no features from random play."""

import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pettingzoo

import lspi
from benchmarks.agreement import Agreement
from benchmarks.experiment import SCORING, Experiment
from lspi.agents import TeamLSPI
from lspi.features import sysadmin_basis

SIDES = {"max": "first player", "min": "second player"}
SECONDS = "CPU seconds to fit"


def openspiel(name: str, **config: Any) -> Any:
    from shimmy import OpenSpielCompatibilityV0

    return OpenSpielCompatibilityV0(game_name=name, config=config or None)


def spread(agents: int) -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(N=agents)


ENVS: dict[str, Callable[[], Any]] = {
    "tic-tac-toe": partial(pettingzoo.make, "aec", "classic/tictactoe-v3"),
    "Connect Four": partial(pettingzoo.make, "aec", "classic/connect_four-v3"),
    "markov_soccer": partial(openspiel, "markov_soccer"),
    "oshi_zumo": partial(openspiel, "oshi_zumo", coins=10),
    "goofspiel": partial(openspiel, "goofspiel", num_cards=4),
    "soccer": lambda: "LSPI/Soccer-v0",
    "simple_spread": partial(spread, 2),
    "foraging": lambda: "lbforaging:Foraging-5x5-2p-1f-v3",
    "foraging with three": lambda: "lbforaging:Foraging-6x6-3p-2f-v3",
}


def _fitted(data: lspi.Dataset, seed: int) -> tuple[Any, dict[str, float]]:
    started = time.process_time()
    agent = lspi.fit(data, seed=seed)
    return agent, {SECONDS: time.process_time() - started}


@cache
def _solved(game: str) -> tuple[Any, float]:
    best = lspi.solve(ENVS[game]())
    return best, lspi.exploitability("uniform", best)


def listed_game(seed: int, game: str, **amount: int) -> dict[str, float]:
    agent, measures = _fitted(lspi.collect(ENVS[game](), seed=seed, **amount), seed)
    best, uniform = _solved(game)
    losses = {name: lspi.exploitability(agent, best, side=side) for side, name in SIDES.items()}
    return losses | {"uniform first player": uniform} | measures


def connect_four(seed: int, episodes: int) -> dict[str, float]:
    env = ENVS["Connect Four"]()
    agent, measures = _fitted(lspi.collect(env, episodes=episodes, seed=seed), seed)
    match = partial(lspi.evaluate, agent, env, episodes=200, opponent="uniform")
    return measures | {
        f"wins as {name}": match(side=side, seed=seed + SCORING).wins.mean()
        for side, name in SIDES.items()
    }


def team(seed: int, task: str, steps: int, shares: int) -> dict[str, float]:
    env = ENVS[task]()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # On listed rewards.
        data = lspi.collect(env, steps=steps, seed=seed)
        agent, measures = _fitted(data, seed)
        returns = lspi.evaluate(agent, env, episodes=200, seed=seed + SCORING).returns
    logged = data.rewards.sum() / data.n_episodes
    return measures | {"return": shares * returns.mean(), "random": shares * logged}


def ring(seed: int, machines: int) -> dict[str, float]:
    experiment = lspi.recipe("LSPI/SysAdmin-v0", n_machines=machines)
    agent, measures = _fitted(data := experiment.collect(seed=seed), seed)
    thesis = TeamLSPI(sysadmin_basis(experiment.make_env())).fit(data)
    ours, theirs = (
        experiment.evaluate(each, 2000 // machines, seed + SCORING).discounted_returns.mean()
        for each in (agent, thesis)
    )
    return measures | {
        "value per machine": ours / machines,
        "with the thesis's features": theirs / machines,
        "ratio": ours / theirs,
    }


def agreement(seed: int, agents: int, steps: int) -> dict[str, float]:
    env = Agreement(agents, seed)
    agent, measures = _fitted(lspi.collect(env, steps=steps, seed=seed), seed)
    found = set(agent.coordination_graph())
    truth = {tuple(np.take(env.possible_agents, edge).tolist()) for edge in env.edges}
    return measures | {
        "graph is the true one": found == truth,
        "edges missed": len(truth - found),
        "false edges": len(found - truth),
    }


_CALL = "`lspi.fit` learns from uniformly random play, with no features and no `gamma`."

EXPERIMENTS = [
    Experiment(
        "listed_games",
        "Games that can be solved",
        f"""
{_CALL} A cell is the exact exploitability of that side. In tic-tac-toe 0 means that no opponent can
win a single game. oshi_zumo has 10 coins, in place of OpenSpiel's 50, so that it can be solved.
goofspiel has four cards and perfect information. Soccer is ours, on 4×4.
""",
        listed_game,
        {
            "tic-tac-toe, 20,000 games": {"game": "tic-tac-toe", "episodes": 20_000},
            "markov_soccer, 100,000 steps": {"game": "markov_soccer", "steps": 100_000},
            "oshi_zumo, 30,000 steps": {"game": "oshi_zumo", "steps": 30_000},
            "goofspiel, 20,000 steps": {"game": "goofspiel", "steps": 20_000},
            "soccer, 500 games": {"game": "soccer", "episodes": 500},
        },
        10,
        dict.fromkeys([*SIDES.values(), "uniform first player"], ".3f") | {SECONDS: ".1f"},
        quick={"steps": 2000},
        quick_runs=1,
    ),
    Experiment(
        "connect_four",
        "Connect Four",
        f"{_CALL} Each side then plays 200 games against a random player.",
        connect_four,
        {"20,000 games": {"episodes": 20_000}},
        10,
        {f"wins as {name}": ".1%" for name in SIDES.values()} | {SECONDS: ".1f"},
        quick={"episodes": 100},
        quick_runs=1,
    ),
    Experiment(
        "other_teams",
        "simple_spread and level-based foraging",
        f"""
{_CALL} Each has 15,000 steps of data and 200 episodes of scoring. simple_spread has two agents,
and its return is their mean. Foraging has two agents on 5×5 with one food, or three on 6×6 with two
foods. Its return is their sum, which is at most 1. "Random" is the mean return in the data.
""",
        team,
        {
            "simple_spread": {"task": "simple_spread", "steps": 15_000, "shares": 1},
            "foraging": {"task": "foraging", "steps": 15_000, "shares": 2},
            "foraging with three": {"task": "foraging with three", "steps": 15_000, "shares": 3},
        },
        10,
        {"return": ".2f", "random": ".2f", SECONDS: ".1f"},
        quick={"steps": 1000},
        quick_runs=1,
    ),
    Experiment(
        "plain_rings",
        "SysAdmin rings with no features",
        "`lspi.fit` beside the thesis's single basis, on the same 600 samples a machine.",
        ring,
        {f"{machines} machines": {"machines": machines} for machines in (10, 50)},
        10,
        dict.fromkeys(["value per machine", "with the thesis's features", "ratio"], ".3f")
        | {SECONDS: ".1f"},
        quick={"machines": 4},
        quick_runs=1,
    ),
    Experiment(
        "agreement",
        "Learning the coordination graph",
        f"""
{_CALL} Neighbours earn 1 for naming the same one of three colours, and each agent 0.6 for naming
the colour that it sees. The team sees only the sum, with noise of deviation 1. Each run draws its
own graph: a shuffled ring with two chords.
""",
        agreement,
        {
            "8 agents, 2,000 steps": {"agents": 8, "steps": 2000},
            "30 agents, 10,000 steps": {"agents": 30, "steps": 10_000},
        },
        10,
        {"graph is the true one": ".0%", "edges missed": ".1f", "false edges": ".1f"}
        | {SECONDS: ".1f"},
        quick={"agents": 4, "steps": 500},
        quick_runs=1,
    ),
]
