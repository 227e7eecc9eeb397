"""Tetris (thesis §9.4)."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.claims import Claim, about, exceeds, settles_within
from benchmarks.experiment import SCORING, Experiment, Picture, Rows
from benchmarks.markdown import markdown_table
from benchmarks.pictures import tetris as pictures
from benchmarks.pictures.tetris import TETRIS
from benchmarks.splitting import mean_rows
from lspi._utils.intervals import mean_interval
from lspi.recipes.tetris import player


def given_player(seed: int, name: str, height: int) -> dict[str, float]:
    env = gym.make(TETRIS, height=height)
    return {"rows": lspi.evaluate(player(name, env), env, episodes=200, seed=seed).returns.mean()}


def by_splitting(seed: int, name: str, height: int, rounds: int = 500) -> dict[str, float]:
    env, rng = gym.make(TETRIS, height=height), np.random.default_rng(seed)
    rows = mean_rows(player(name, env).policy_, env.unwrapped.simulator, 2000, rounds, rng)
    return {"losses": 1 / rows}


def _rows_a_game(rows: Rows) -> str:
    """The losses are what is estimated without bias, so they are averaged first."""
    lines = []
    for label in rows.labels:
        mean, least, most = mean_interval(losses := rows.values(label, "losses"), 1e-15)
        figures = (f"{float(f'{1 / each:.3g}'):,.0f}" for each in (mean, most, least))
        lines.append([label, len(losses), "{} [{}, {}]".format(*figures)])
    return markdown_table(lines, ["Setting", "Runs", "Rows"])


def tetris(seed: int, method: str, height: int, games: int, **settings: Any) -> dict[str, float]:
    experiment, start = lspi.recipe(TETRIS, method, height=height), time.perf_counter()
    data = experiment.collect(seed=seed)
    agent = experiment.agent(seed=seed, **settings).fit(data)
    seconds, report = time.perf_counter() - start, agent.report_
    return {
        "rows": experiment.evaluate(agent, games, seed + SCORING).returns.mean(),
        "seconds": seconds,
        "samples": getattr(report.history[-1], "simulator_steps", len(data)),
        "iterations": report.iterations,
        "last is best": report.chosen == report.iterations,
    }


_LAMBDA = "λ-policy iteration"

THESIS = [
    Experiment(
        "tetris",
        "Tetris (Fig. 9.24, Table 9.1)",
        """
LSPI has 10,000 moves of the simple player on 10×20, the thesis's ten features, the model, and
γ = 0.95. λ-policy iteration has Bertsekas and Ioffe's 22 features, λ = 0.7 and γ = 1; it plays 30
new games of up to 20,000 pieces in each of ten iterations, and keeps its best policy. Each then
plays 100 games. The thesis states no number of runs. λ-policy iteration's score is that of
[an early peak](#why-λ-policy-iteration-clears-so-many-rows), from which it then declines.
""",
        tetris,
        {
            name: {"method": method, "height": 20, "games": 100}
            for name, method in (("LSPI", "lspi"), (_LAMBDA, "lambda-pi"))
        },
        10,
        {"rows": ",.0f", "samples": ",.0f", "iterations": ".1f", "last is best": ".0%"},
        [
            Picture("tetris.png", "Fig. 9.24: after the same 150 pieces", pictures.boards, True),
            Picture("tetris.gif", "LSPI's player on those pieces", pictures.film, True),
        ],
        [
            Claim(
                "§9.4",
                "From 10,000 samples LSPI clears 1,000 to 3,000 rows",
                about("LSPI", "rows", (1000, 3000), ",.0f", 1),
                "Near the low end",
            ),
            Claim(
                "Table 9.1",
                "It settles in about 10 iterations",
                settles_within("LSPI", 12),
                "Needs at most 12",
            ),
            Claim(
                "Table 9.1",
                "λ-policy iteration does not converge",
                about(_LAMBDA, "last is best", (0, 0.5), ".0%"),
                "Needs the last policy to be the best in at most half of the runs",
            ),
            Claim(
                "§9.4",
                "LSPI compares favourably with λ-policy iteration",
                exceeds("LSPI", _LAMBDA, "rows", ",.0f"),
                "λ-policy iteration's best player clears far more rows, from far more samples",
            ),
        ],
        quick={"max_iterations": 3, "games": 10},
    ),
]
BEYOND = [
    Experiment(
        "tetris_players",
        "Tetris, given players",
        """
A run is 200 games. The published 10×10 means are 3,800 for BCTS, 5,000 for DT-10 and 4,300 for
DT-20. "simple" is ours, and stands in for the thesis's hand-made player, which scored about 600.
"rich-10" is ours too, and was found by CMA-ES from DT-10. `python -m benchmarks.tetris_player`
improves it into "graded-10", in about six minutes and on other seeds.
""",
        given_player,
        {
            f"{n}, 10×10": {"name": n, "height": 10}
            for n in ("Dellacherie", "BCTS", "DT-10", "DT-20", "rich-10", "graded-10")
        }
        | {"simple, 10×20": {"name": "simple", "height": 20}},
        5,
        {"rows": ",.0f"},
    ),
    Experiment(
        "tetris_tall",
        "Tetris, players too strong to play out",
        """
On 10×20 a game lasts for tens of millions of rows or more. So `benchmarks/splitting.py` keeps 2,000
weighted games going, copies those whose piles climb, and measures the probability that flows into
lost games, over three million pieces in each run. The 10×10 rows check it against the whole games
above, and DT-20's published mean on 10×20 is 51 million.
""",
        by_splitting,
        {
            f"{name}, 10×{height}": {"name": name, "height": height}
            for height in (10, 20)
            for name in ("DT-20", "rich-10", "graded-10")
        },
        6,
        {"losses": ".3g"},
        quick={"rounds": 100},
        summary=_rows_a_game,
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
        timed=True,
    ),
    Experiment(
        "tetris_record",
        "Tetris, richer features",
        """
The direct search with our 25 features, scored on 2,000 games of 10×10, whose mean is then within
about 4.5%. It starts from a search with the nine, then practises on boards 6 to 10 rows high; those
stages were chosen on other seeds. The best published player averages 5,000. Seconds are on two
cores.
""",
        tetris,
        {"Direct search, rich": {"method": "search-rich", "height": 10, "games": 2000}},
        5,
        {"rows": ",.0f", "seconds": ".0f"},
        timed=True,
    ),
]
