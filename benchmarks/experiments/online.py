"""`lspi compare` on five domains, with the stored settings."""

from pathlib import Path

import numpy as np

from benchmarks.curves import split
from benchmarks.experiment import Experiment, Picture, Rows
from benchmarks.tune_sb3 import STEPS
from lspi.comparison import Comparison, Point, running, tuning
from lspi.comparison.arena import Arena

_TESTS = 50
_METHODS = {
    "LSPI/InvertedPendulum-v0": (
        ["DQN", "PPO", "A2C"],
        """
Each SB3 agent has the settings that won the search described in [Comparing with SB3](compare.md).
Every point is scored on 50 episodes. "On DQN's samples" is our agent, fitted on exactly what that
run had seen by then; otherwise it learns from its recipe's data. Tables give the return at each
sample count. Here that is minus the share of episodes that fall.
""",
    ),
    "LSPI/Bicycle-v0": (
        ["DQN", "PPO", "A2C"],
        "Reaching the goal returns about 10, and a fall −1. The recipe's short random episodes "
        "start from every heading. LSPI fails on SB3's samples, which come from its own riding.",
    ),
    "LSPI/Tetris-v0": (
        ["MaskablePPO"],
        "The contest is uneven: LSPI has the thesis's features, the model and a simple player's "
        "games, where the network sees the bare board.",
    ),
    "LSPI/SysAdmin-v0": (
        ["PPO", "A2C"],
        "Ten machines, which SB3 controls as one agent. Random play returns about 150.",
    ),
    "LSPI/Soccer-v0": (
        ["DQN", "PPO", "A2C"],
        """
SB3 trains against a uniform opponent, and all are scored against one; DQN wins that contest. The
table gives the exact exploitability; for PPO and A2C, the lower of the greedy and the mixed form's.
""",
    ),
}


def trained(seed: int, env_id: str, algorithm: str | None) -> dict[str, dict[str, float]]:
    arena, steps = Arena(env_id), STEPS[env_id]
    if algorithm is None:
        points = running.our_run(arena, steps, seed, _TESTS)
    else:
        settings = tuning.stored()[env_id]["settings"][algorithm]
        points = running.online_run(arena, algorithm, settings, steps, seed, _TESTS)
    return {
        f"{point.agent}, {point.samples:,}": {
            "return": point.score,
            "seconds": point.seconds,
            "exploitability": np.nan if point.exploitability is None else point.exploitability,
        }
        for point in points
    }


def _experiment(env_id: str, algorithms: list[str], method: str) -> Experiment:
    domain = env_id.removeprefix("LSPI/").removesuffix("-v0")
    exact = domain == "Soccer"

    def draw(path: Path, rows: Rows) -> None:
        points = [
            Point(
                split(row["setting"])[0],
                int(row["seed"]),
                int(split(row["setting"])[1].replace(",", "")),
                float(row["seconds"]),
                float(row["return"]),
                float(row["exploitability"]) if exact else None,
            )
            for row in rows
        ]
        Comparison(env_id, points, {}).plot(path)

    return Experiment(
        f"sb3_{domain.lower()}",
        env_id,
        method,
        trained,
        {name or "ours": {"env_id": env_id, "algorithm": name} for name in (None, *algorithms)},
        10 if domain == "InvertedPendulum" else 5,
        ({"exploitability": ".2f"} if exact else {})
        | {"return": ",.0f" if domain in ("Tetris", "SysAdmin") else ".2f", "seconds": ".3g"},
        [Picture(f"sb3-{domain.lower()}.png", "By samples and by seconds", draw)],
        limits={"return": (-1, 0)} if domain == "InvertedPendulum" else {},
        pivot=True,
    )


EXPERIMENTS = [_experiment(env_id, *details) for env_id, details in _METHODS.items()]
