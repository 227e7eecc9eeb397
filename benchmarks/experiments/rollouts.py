"""Tetris, RCPI and the other agents that learn from a simulator."""

import time
from typing import Any

import gymnasium as gym

import lspi
from benchmarks.experiment import SCORING, Experiment
from lspi.agents import RCPI
from lspi.recipes.tetris import player

TETRIS = "LSPI/Tetris-v0"


def given_player(seed: int, name: str, height: int) -> dict[str, float]:
    env = gym.make(TETRIS, height=height)
    return {"rows": lspi.evaluate(player(name, env), env, episodes=200, seed=seed).returns.mean()}


def tetris(seed: int, method: str, height: int, games: int) -> dict[str, float]:
    experiment, start = lspi.recipe(TETRIS, method, height=height), time.perf_counter()
    agent = experiment.agent(seed=seed).fit(experiment.collect(seed=seed))
    seconds = time.perf_counter() - start
    rows = experiment.evaluate(agent, games, seed + SCORING).returns.mean()
    return {"rows": rows, "seconds": seconds}


def rcpi(seed: int, env_id: str, **settings: Any) -> dict[str, float]:
    experiment = lspi.recipe(env_id, "rcpi")
    report = (agent := experiment.agent(seed=seed, **settings).fit()).report_
    success = experiment.evaluate(agent, 100, seed + SCORING).successes.mean()  # type: ignore[union-attr]
    return {
        "success": success,
        "runs at 95%": success >= 0.95,
        "iterations": report.iterations,
        "rollout steps": report.history[-1].simulator_steps,
    }


def rcpi_chain(seed: int, name: str) -> dict[str, float]:
    experiment = lspi.recipe(f"LSPI/ChainWalk{name}-v0", "rcpi")
    best = lspi.solve(experiment.env_id)
    loss = lspi.exploitability(experiment.agent(seed=seed).fit(), best) / best.start_value
    return {"optimal runs": loss < 1e-6, "value lost": loss}


def classic(seed: int, env_id: str, **settings: Any) -> dict[str, float]:
    agent = RCPI(env_id, gamma=0.99, seed=seed, validation_episodes=10, **settings).fit()
    return {"return": lspi.evaluate(agent, env_id, episodes=30, seed=seed + SCORING).returns.mean()}


_PENDULUM = {"env_id": "LSPI/InvertedPendulum-v0", "max_iterations": 2}
_BOTH = _PENDULUM | {"patience": None}
_CONTROL = {"success": ".1%", "runs at 95%": ".0%", "iterations": ".1f", "rollout steps": ",.0f"}

EXPERIMENTS = [
    Experiment(
        "tetris_players",
        "Tetris, given players",
        """
A run is 200 games. The published 10×10 means are 3,800 for BCTS, 5,000 for DT-10 and 4,300 for
DT-20. "simple" is ours, and stands in for the thesis's hand-made player, which scored about 600.
""",
        given_player,
        {
            f"{n}, 10×10": {"name": n, "height": 10}
            for n in ("Dellacherie", "BCTS", "DT-10", "DT-20")
        }
        | {"simple, 10×20": {"name": "simple", "height": 20}},
        5,
        {"rows": ",.0f"},
    ),
    Experiment(
        "tetris_lspi",
        "Tetris, LSPI",
        """
10,000 moves of the simple player on 10×20, the thesis's ten features, the model, and γ = 0.95; then
200 games. The thesis reports 1,000 to 3,000 rows.
""",
        tetris,
        {"LSPI": {"method": "lspi", "height": 20, "games": 200}},
        20,
        {"rows": ",.0f", "seconds": ".1f"},
    ),
    Experiment(
        "tetris_learned",
        "Tetris, learned from random weights",
        """
The nine features, scored on 1,000 games of 10×10. CBMPI's published mean is 4,200. Its rollouts
start from boards of Dellacherie's games, as its authors' start from a good player's. The direct
search sees no other player, and practises on boards 6, 7 and 8 rows high. Seconds are on
two cores.
""",
        tetris,
        {
            "CBMPI": {"method": "cbmpi", "height": 10, "games": 1000},
            "Direct search": {"method": "search", "height": 10, "games": 1000},
        },
        5,
        {"rows": ",.0f", "seconds": ".0f"},
    ),
    Experiment(
        "tetris_record",
        "Tetris, richer features",
        """
The direct search with our 25 features, scored on 2,000 games of 10×10, whose mean is then within
about 4.5%. The best published player averages 5,000. The two runs score 5,347 and 4,301, so these
features are not shown to beat the nine.
""",
        tetris,
        {"Direct search, rich": {"method": "search-rich", "height": 10, "games": 2000}},
        2,
        {"rows": ",.0f", "seconds": ".0f"},
    ),
    Experiment(
        "rcpi_chains",
        "RCPI, chain walks",
        "The recipes: narrow SVMs, 200 rollouts and no significance test. Losses are exact.",
        rcpi_chain,
        {f"{name or 4} states": {"name": name} for name in ("", "20", "50")},
        10,
        {"optimal runs": ".0%", "value lost": ".3%"},
    ),
    Experiment(
        "rcpi_pendulum",
        "RCPI, pendulum",
        """
200 uniform states and up to 20 rollouts of 40 steps; then 100 episodes. The first four rows always
run two iterations. The recipe stops once every validation episode succeeds, and so skips the
second, where early stopping saves most. A fixed four rollouts is shown too: this task needs few.
""",
        rcpi,
        {
            "SVM": _BOTH,
            "Network": _BOTH | {"classifier": "network"},
            "SVM, early stopping": _BOTH | {"early_stopping": True},
            "SVM, 4 rollouts": _BOTH | {"rollouts": 4},
            "SVM (recipe)": _PENDULUM,
            "SVM (recipe), early stopping": _PENDULUM | {"early_stopping": True},
        },
        20,
        _CONTROL,
    ),
    Experiment(
        "rcpi_bicycle",
        "RCPI, bicycle",
        """
A 30-unit network, 4,000 states, and two rollouts of 100 steps; then 100 rides. Policies that arrive
come and go, so it runs until 20 validation rides all do, or for 30 iterations. The thesis shows
only its better runs.
""",
        rcpi,
        {"Network": {"env_id": "LSPI/Bicycle-v0"}},
        10,
        _CONTROL,
    ),
    Experiment(
        "rcpi_classic",
        "RCPI, Gymnasium's classic control",
        """
The settings of the examples in [Rollouts and RCPI](rcpi.md), then 30 episodes. CartPole's best
return is 500; Gymnasium counts MountainCar as solved at −110.
""",
        classic,
        {
            "CartPole-v1": {
                "env_id": "CartPole-v1",
                "distribution": ([-1, -1, -0.15, -1], [1, 1, 0.15, 1]),
                "rollouts": 5,
                "max_iterations": 3,
            },
            "MountainCar-v0": {
                "env_id": "MountainCar-v0",
                "classifier": "network",
                "distribution": ([-1.2, -0.07], [0.5, 0.07]),
                "states": 400,
                "rollouts": 1,
                "horizon": 150,
                "confidence": None,
                "max_iterations": 6,
            },
        },
        5,
        {"return": ".0f"},
    ),
]
