"""Soccer and flow control."""

import time
from functools import cache
from typing import Any

import lspi
from benchmarks.experiment import SCORING, Experiment, in_fresh_process, peak_gigabytes
from lspi.features import SoccerBasis, Tabular
from lspi.roles import SIDES

SOCCER, FLOW = "LSPI/Soccer-v0", "LSPI/FlowControl-v0"


def _pitch(size: int) -> Any:
    return lspi.recipe(SOCCER, rows=size, columns=size)


@cache
def _optimal(size: int) -> Any:
    return lspi.solve(_pitch(size).make_env())


@cache
def _benchmark_player() -> Any:
    return _pitch(8).agent().fit(lspi.exact_transitions(_pitch(8).make_env()))


def _player(size: int, games: int | None, seed: int, **settings: Any) -> Any:
    """Fitted on that many random games, or on every transition if None."""
    experiment = _pitch(size)
    if games is None:
        return experiment.agent(**settings).fit(lspi.exact_transitions(experiment.make_env()))
    return experiment.agent(**settings).fit(experiment.collect(games, seed)) if games else None


def _match(size: int, agent: Any, opponent: Any, seed: int) -> dict[str, float]:
    score = _pitch(size).evaluate(agent, 1000, seed + SCORING, opponent=opponent)
    return {
        "wins": score.wins.mean(),
        "draws": score.draws.mean(),
        "losses": score.losses.mean(),
        "score": score.discounted_returns.mean(),
    }


def soccer(seed: int, size: int, games: int | None, **settings: Any) -> dict[str, float]:
    agent = _player(size, games, seed, **settings)
    opponent = _optimal(4) if size == 4 else _benchmark_player()
    loss = lspi.exploitability(agent, _optimal(size))
    return _match(size, agent, opponent, seed) | {"exploitability": loss}


def transfer(seed: int, games: int | None) -> dict[str, float]:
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


def flow(seed: int, episodes: int, constants: str = "thesis") -> dict[str, float]:
    experiment = lspi.recipe(FLOW, constants=constants)
    best = lspi.solve(experiment.make_env())
    agent = experiment.agent().fit(experiment.collect(episodes, seed)) if episodes else None
    losses = (lspi.exploitability(agent, best, side=side) / -best.start_value for side in SIDES)
    return dict(zip(["router", "server"], losses, strict=True))


_MATCH = {"wins": ".1%", "draws": ".1%", "losses": ".1%"}

EXPERIMENTS = [
    Experiment(
        "soccer4",
        "Soccer, 4×4",
        """
Random games, γ = 0.9, and the thesis's 900 features unless said. Each player meets the optimal one
in 1,000 games, drawn after 100 steps; the score is its discounted return. Exploitability is exact.
The thesis reports players that improve with data and stay short of the optimal one.
""",
        soccer,
        {f"{n} games": {"size": 4, "games": n} for n in (0, 50, 100, 250, 500)}
        | {
            "500 games, our local basis": {
                "size": 4,
                "games": 500,
                "features": SoccerBasis(local=True),
            },
            "500 games, tabular": {"size": 4, "games": 500, "features": Tabular()},
        },
        20,
        _MATCH | {"score": ".3f", "exploitability": ".3f"},
    ),
    Experiment(
        "soccer8",
        "Soccer, 8×8",
        """
The 1,400 features, γ = 0.8. As in the thesis, the opponent is a benchmark player fitted on every
transition, and games are drawn after 300 steps. The thesis reports a strong player after few games.
""",
        soccer,
        {f"{n:,} games": {"size": 8, "games": n} for n in (0, 500, 1000, 2000)},
        10,
        _MATCH | {"score": ".4f", "exploitability": ".4f"},
    ),
    Experiment(
        "soccer_transfer",
        "Soccer, from 8×8 to 40×40",
        """
The same players and the same benchmark player, moved to the large pitch without refitting. The
thesis reports that they almost match the benchmark.
""",
        transfer,
        {f"{n:,} games": {"games": n} for n in (0, 500, 1000, 2000)},
        10,
        _MATCH | {"score": ".1e"},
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
    ),
    Experiment(
        "flow",
        "Flow control",
        """
Random episodes of 100 steps and the thesis's cubic. Each figure is that side's exact loss against a
best response, as a share of the optimal cost from a uniform start. The thesis finds players from
100 episodes indistinguishable from the optimal ones.
""",
        flow,
        {f"{n} episodes": {"episodes": n} for n in (0, 5, 100)}
        | {"100 episodes, contested": {"episodes": 100, "constants": "contested"}},
        50,
        {"router": ".3%", "server": ".3%"},
    ),
]
