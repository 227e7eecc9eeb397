"""Team flow control (thesis §9.9)."""

from typing import Any

import numpy as np

import lspi
from benchmarks.claims import Claim, Judge, Verdict, about, each, meets, positive
from benchmarks.experiment import SCORING, Experiment, Rows
from lspi._utils.intervals import Estimate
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
