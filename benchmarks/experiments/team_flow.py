"""Team flow control (thesis §9.9)."""

from functools import cache, partial
from typing import Any

import numpy as np

import lspi
from benchmarks.claims import Claim, Judge, Verdict, about, each, meets, positive
from benchmarks.experiment import SCORING, Experiment, Rows
from lspi._utils.intervals import Estimate
from lspi.envs.team_flow_control import WIRING
from lspi.features import team_flow_basis

FLOW = "LSPI/TeamFlowControl-v0"
TEAMS = ("random", "BFL", "BFR", "grouped")
_STARTS = {"empty": (2.95, 0.25), "half": (0.80, 0.10), "full": (6.03, 0.44)}
"""The thesis's score for random against random, and its interval's half-width."""


def _label(start: str, routers: str) -> str:
    return f"{start} buffers, {routers} routers"


def tournament(seed: int, episodes: int, games: int) -> dict[str, dict[str, float]]:
    recipe = lspi.recipe(FLOW)
    data, env = recipe.collect(episodes, seed), recipe.make_env()
    teams: dict[str, Any] = {"random": "uniform"} | {
        kind: recipe.agent(features=team_flow_basis(env, kind)).fit(data) for kind in TEAMS[1:]
    }
    found = {}
    for start in _STARTS:
        options = {"episodes": games, "seed": seed + SCORING}
        matches = lspi.tournament(teams, recipe.make_env(start=start), **options)
        for routers in TEAMS:
            scores = {f"{s} servers": matches[routers, s].discounted_returns.mean() for s in TEAMS}
            found[_label(start, routers)] = scores | {"worst": min(scores.values())}
    return found


def _scores(rows: Rows, start: str) -> Any:
    """(routers, servers, seeds), for the thesis's three teams."""
    return np.array(
        [[rows.values(_label(start, r), f"{s} servers") for s in TEAMS[:3]] for r in TEAMS[:3]]
    )


def _bfr_concedes_least(start: str) -> Judge:
    def judge(rows: Rows) -> Verdict:
        conceded = _scores(rows, start).max(axis=0)
        return positive(conceded[:2].min(axis=0) - conceded[2], ".2f")

    return judge


def _no_routers_beat_random(rows: Rows) -> Verdict:
    worst = np.mean([_scores(rows, start).min(axis=1) for start in _STARTS], axis=0)
    return meets(worst[2] - worst[0], 0, ".2f")


THESIS = [
    Experiment(
        "team_flow",
        "Team flow control (Tables 9.3 to 9.5)",
        """
On our wiring. Teams learn from 100,000 random samples, and each pairing plays 200 games of 100
steps. A cell is the routers' discounted score; "worst" is their lowest against the four server
teams. "grouped" is our basis, which joins the routers that feed a server. The thesis has one run.
""",
        tournament,
        {"tournament": {"episodes": 1000, "games": 200}},
        5,
        {f"{name} servers": ".2f" for name in TEAMS} | {"worst": ".2f"},
        claims=[
            *(
                Claim(
                    f"Table 9.{number}",
                    f"Random teams score {mean:.2f} ± {half:.2f} from {start} buffers",
                    about(
                        _label(start, "random"),
                        "random servers",
                        Estimate(mean, mean - half, mean + half),
                        ".2f",
                    ),
                    "This score depends on the wiring, which is ours" * (start == "full"),
                )
                for number, (start, (mean, half)) in enumerate(_STARTS.items(), 3)
            ),
            Claim(
                "Tables 9.3 to 9.5",
                "BFR is always the best team of servers",
                each({start: _bfr_concedes_least(start) for start in _STARTS}),
                "Needs the lowest worst case. On our wiring the teams differ too little",
            ),
            Claim(
                "Tables 9.3 to 9.5",
                "There is no best team of routers: random and BFR share that place",
                _no_routers_beat_random,
                "Needs no clear gap between their worst scores, over all starts",
            ),
        ],
        quick={"episodes": 30, "games": 10},
        quick_runs=1,
    ),
]


SERVER_RULES = {
    "fast below the median": lspi.Batched(lambda b: 1 * (b < np.median(b, axis=1, keepdims=True))),
    "five fast": lspi.Batched(lambda b: np.tile(1 * (np.arange(10) < 5), (len(b), 1))),
}
SMALL = {"wiring": [[0, 1], [1, 2], [2, 0]], "capacity": 4, "spread": 1}


def shortest_queue(seed: int) -> Any:
    """It breaks ties at random, which scores better than taking the first."""
    rng = np.random.default_rng(seed)
    return lspi.Batched(
        lambda b: np.column_stack(
            [(b[:, own] + rng.random((len(b), len(own))) / 2).argmin(axis=1) for own in WIRING]
        )
    )


@cache
def _thesis_teams(episodes: int) -> dict[str, Any]:
    recipe = lspi.recipe(FLOW)
    data, env = recipe.collect(episodes, 0), recipe.make_env()
    return {kind: recipe.agent(features=team_flow_basis(env, kind)).fit(data) for kind in TEAMS[1:]}


def shared(seed: int, episodes: int, games: int) -> dict[str, dict[str, float]]:
    ours = lspi.recipe(FLOW, "shared")
    team = ours.agent().fit(ours.collect(10 * episodes, seed))
    servers = {"random": "uniform", "shared": team} | _thesis_teams(episodes) | SERVER_RULES
    found = {}
    for start in _STARTS:
        env, options = ours.make_env(start=start), {"episodes": games, "seed": seed + SCORING}
        for name, routers in {"shared": team, "shortest-queue": shortest_queue(seed)}.items():
            match = partial(lspi.evaluate, routers, env, **options)
            scores = {k: match(opponent=s).discounted_returns.mean() for k, s in servers.items()}
            found[_label(start, name)] = scores | {"worst": min(scores.values())}
    return found


@cache
def _small_plan() -> Any:
    return lspi.solve(lspi.recipe(FLOW, **SMALL).make_env(), tol=1e-8)


def small(seed: int, team: str, episodes: int) -> dict[str, float]:
    recipe, agent = lspi.recipe(FLOW, "shared", **SMALL), "uniform"
    if team != "uniform":
        agent = recipe.agent().fit(recipe.collect(episodes, seed))
    return {
        name: lspi.exploitability(agent, _small_plan(), side=side)
        for side, name in (("max", "routers"), ("min", "servers"))
    }


BEYOND = [
    Experiment(
        "shared_flow",
        "Team flow control with shared weights",
        """
The recipe `"shared"` learns from 100,000 random samples. Its routers, and routers that take their
shortest queue, play 100 games of 100 steps against each team of servers. A cell is the routers'
discounted score, and "worst" is their lowest in each run. The BFL, BFR and grouped servers are
those of the thesis's recipe on seed 0, in every run.
""",
        shared,
        {"tournament": {"episodes": 1000, "games": 100}},
        10,
        dict.fromkeys([*TEAMS, "shared", *SERVER_RULES, "worst"], ".1f"),
        quick={"episodes": 30, "games": 5},
        quick_runs=1,
    ),
    Experiment(
        "small_flow",
        "Team flow control, small enough to solve",
        """
Three routers feed three servers in a ring, with buffers of 4 and a spread of 1. A cell is that
team's exact exploitability. The recipe `"shared"` learns from 100,000 samples. It makes strong
routers, and servers that are only somewhat better than uniform ones.
""",
        small,
        {team: {"team": team, "episodes": 10_000} for team in ("uniform", "shared")},
        10,
        {"routers": ".1f", "servers": ".1f"},
        quick={"episodes": 100},
        quick_runs=1,
    ),
]
