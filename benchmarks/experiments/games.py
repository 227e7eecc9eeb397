"""Soccer and flow control (thesis §9.7, §9.8)."""

import time
from functools import cache
from typing import Any

import lspi
from benchmarks.claims import Claim, about, each, exceeds, settles_within
from benchmarks.curves import View, curves
from benchmarks.experiment import SCORING, Experiment, in_fresh_process, peak_gigabytes
from lspi.data.roles import SIDES
from lspi.features import SoccerBasis, Tabular

SOCCER, FLOW = "LSPI/Soccer-v0", "LSPI/FlowControl-v0"


def _pitch(size: int, agent: str | None = None) -> Any:
    return lspi.recipe(SOCCER, agent, rows=size, columns=size)


@cache
def _optimal(size: int) -> Any:
    return lspi.solve(_pitch(size).make_env())


@cache
def _benchmark_player() -> Any:
    return _pitch(8).agent().fit(lspi.exact_transitions(_pitch(8).make_env()))


def _player(size: int, games: int, seed: int, agent: str | None = None, **settings: Any) -> Any:
    """Fitted on that many random games. With none it is the uniform player."""
    experiment = _pitch(size, agent)
    return (
        experiment.agent(seed=seed, **settings).fit(experiment.collect(games, seed))
        if games
        else None
    )


def _match(size: int, agent: Any, opponent: Any, seed: int) -> dict[str, float]:
    score = _pitch(size).evaluate(agent, 1000, seed + SCORING, opponent=opponent)
    return {
        "wins": score.wins.mean(),
        "draws": score.draws.mean(),
        "losses": score.losses.mean(),
        "score": score.discounted_returns.mean(),
    }


def soccer(seed: int, size: int, games: int, **settings: Any) -> dict[str, float]:
    agent = _player(size, games, seed, **settings)
    opponent = _optimal(4) if size == 4 else _benchmark_player()
    loss = lspi.exploitability(agent, _optimal(size))
    return _match(size, agent, opponent, seed) | {
        "exploitability": loss,
        "iterations": agent.report_.iterations if games else 0,
        "steps of a random game": len(_pitch(size).collect(200, seed)) / 200,
    }


def transfer(seed: int, games: int) -> dict[str, float]:
    return _match(40, _player(8, games, seed), _benchmark_player(), seed)


def _solve_forty(seed: int) -> dict[str, float]:
    start = time.perf_counter()
    best = _optimal(40)
    seconds = time.perf_counter() - start
    gigabytes = peak_gigabytes()
    agent = _player(8, 2000, seed)
    loss, uniform = (lspi.exploitability(player, best) for player in (agent, None))
    return _match(40, agent, best, seed) | {
        "seconds": seconds,
        "peak GB": gigabytes,
        "error bound": best.error_bound,
        "exploitability": loss,
        "share of the uniform player's": loss / uniform,
    }


def forty(seed: int) -> dict[str, float]:
    return in_fresh_process(_solve_forty, seed)


def flow(
    seed: int, episodes: int, method: str | None = None, constants: str = "thesis"
) -> dict[str, float]:
    experiment = lspi.recipe(FLOW, method, constants=constants)
    best = lspi.solve(experiment.make_env())
    agent = (
        experiment.agent(seed=seed).fit(experiment.collect(episodes, seed)) if episodes else None
    )
    losses = (lspi.exploitability(agent, best, side=side) / -best.start_value for side in SIDES)
    return dict(zip(["router", "server"], losses, strict=True))


_MATCH = {"wins": ".1%", "draws": ".1%", "losses": ".1%"}

_OUTCOMES = [View(name, name, share=True) for name in _MATCH]
_SCORE = View("score", "discounted score")
_RANDOM_GAME = "steps of a random game"
_LARGE = range(0, 2001, 500)

THESIS = [
    Experiment(
        "soccer4",
        "Soccer, 4×4 (Figs. 9.32, 9.33)",
        """
Random games, γ = 0.9, and the thesis's 900 features. Each player meets the optimal one in 1,000
games, drawn after 100 steps; the score is its discounted return. Exploitability is exact.
Minimax-Q, which the thesis only discusses, has the same data and features, and 100 passes.
""",
        soccer,
        {f"LSPI, {n} games": {"size": 4, "games": n} for n in range(0, 501, 50)}
        | {
            f"Minimax-Q, {n} games": {"size": 4, "games": n, "agent": "minimax-q"}
            for n in (50, 250, 500)
        },
        20,
        _MATCH | {"score": ".3f", "exploitability": ".3f", _RANDOM_GAME: ".0f"},
        [
            curves(
                "soccer4.png", "Fig. 9.32: against the optimal player", "training games", *_OUTCOMES
            ),
            curves(
                "soccer4-score.png",
                "Fig. 9.33: the score in those games, and the loss to a best response",
                "training games",
                _SCORE,
                View("exploitability", "exploitability"),
            ),
        ],
        [
            Claim(
                "§9.7",
                "A random game of 4×4 soccer lasts about 60 steps",
                about("LSPI, 0 games", _RANDOM_GAME, (55, 65), ".0f"),
                "It depends on the goal's width, which the thesis does not state",
            ),
            Claim(
                "Figs. 9.32, 9.33",
                "Its players improve with data, and stay short of the optimal one",
                each(
                    {
                        "500 games beat 50": exceeds(
                            "LSPI, 500 games", "LSPI, 50 games", "score", ".3f"
                        ),
                        "their score": about("LSPI, 500 games", "score", (-1, -0.01), ".3f", 1),
                    }
                ),
                "The game's value is 0",
            ),
        ],
        quick_runs=1,
    ),
    Experiment(
        "soccer8",
        "Soccer, 8×8 (Figs. 9.34, 9.35)",
        """
The 1,400 features, γ = 0.8. As in the thesis, the opponent is a benchmark player fitted on every
transition, and games are drawn after 300 steps.
""",
        soccer,
        {f"LSPI, {n:,} games": {"size": 8, "games": n} for n in _LARGE},
        10,
        _MATCH | {"score": ".4f", "exploitability": ".4f", "iterations": ".1f"},
        [
            curves(
                "soccer8.png",
                "Figs. 9.34, 9.35: against the benchmark player",
                "training games",
                *_OUTCOMES[:2],
                _SCORE,
            )
        ],
        [
            Claim(
                "Figs. 9.34, 9.35",
                "On 8×8, few games give a strong player, in about 8 iterations",
                each(
                    {
                        "score": about("LSPI, 500 games", "score", (-0.008, 1), ".4f"),
                        "iterations": settles_within("LSPI, 2,000 games", 10),
                    }
                ),
                "Needs, from 500 games, under a tenth of a random player's loss to the benchmark",
            )
        ],
        quick_runs=1,
    ),
    Experiment(
        "soccer_transfer",
        "Soccer, from 8×8 to 40×40 (Fig. 9.36)",
        """
The same players and benchmark player, moved to the large pitch without refitting. Against a random
player they win only the half of the games in which they start with the ball. Without it, a minimax
player retreats to guard its goal, and a random walker on so large a pitch seldom comes near.
""",
        transfer,
        {f"LSPI, {n:,} games": {"games": n} for n in _LARGE},
        10,
        _MATCH | {"score": ".1e"},
        [
            curves(
                "soccer40.png", "Fig. 9.36: on 40×40", "training games on 8×8", _OUTCOMES[0], _SCORE
            )
        ],
        [
            Claim(
                "Fig. 9.36",
                "Moved to 40×40, those players almost match the benchmark",
                about("LSPI, 2,000 games", "score", (-5e-6, 1), ".1e"),
                "Needs under a tenth of a random player's loss",
            )
        ],
        quick_runs=1,
    ),
    Experiment(
        "flow",
        "Flow control (Fig. 9.37)",
        """
Random episodes of 100 steps and the thesis's cubic. Each figure is that side's exact loss against a
best response, as a share of the optimal cost from a uniform start.
""",
        flow,
        {f"LSPI, {n} episodes": {"episodes": n} for n in (0, 1, 5, 20, 100)}
        | {
            f"Minimax-Q, {n} episodes": {"episodes": n, "method": "minimax-q"}
            for n in (1, 5, 20, 100)
        },
        50,
        {"router": ".3%", "server": ".3%"},
        [
            curves(
                "flow.png",
                "Fig. 9.37: each side's loss",
                "training episodes",
                *(View(side, f"the {side}'s loss", share=True) for side in ("router", "server")),
            )
        ],
        [
            Claim(
                "Fig. 9.37",
                "From 100 episodes, flow control's players cannot be told from the optimal ones",
                each(
                    {
                        s: about("LSPI, 100 episodes", s, (0, 0.001), ".3%")
                        for s in ("router", "server")
                    }
                ),
                "Needs each side to lose under 0.1%",
            )
        ],
    ),
]
BEYOND = [
    Experiment(
        "soccer_bases",
        "Soccer, 4×4, with other bases",
        "As in chapter 9, from 500 games.",
        soccer,
        {
            name: {"size": 4, "games": 500, "features": features}
            for name, features in (
                ("Our local basis", SoccerBasis(local=True)),
                ("A table", Tabular()),
            )
        },
        20,
        _MATCH | {"score": ".3f", "exploitability": ".3f"},
    ),
    Experiment(
        "soccer40",
        "Soccer, 40×40, solved exactly",
        """
`lspi.solve` on all 5,116,800 states, building the model included. The player was fitted on 2,000
games of 8×8; it meets the optimal player in 1,000 games, drawn after 300 steps. Values at the start
are below 2e-4, so its exploitability is also given as a share of the uniform player's.
""",
        forty,
        {"Transferred player": {}},
        1,
        {"seconds": ".0f", "peak GB": ".1f", "error bound": ".0e", "exploitability": ".2e"}
        | {"share of the uniform player's": ".1%"}
        | _MATCH,
        timed=True,
    ),
    Experiment(
        "flow_contested",
        "Flow control, where the server's choice matters",
        'As in chapter 9, with `constants="contested"`.',
        flow,
        {"100 episodes": {"episodes": 100, "constants": "contested"}},
        50,
        {"router": ".3%", "server": ".3%"},
    ),
]
