"""The search that gives each SB3 algorithm its settings."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from lspi.comparison.arena import Arena

TRIALS = 8
_FINALISTS, _FINAL_RUNS, _EPISODES = 2, 2, 10
_NETWORKS = [{"net_arch": [64, 64]}, {"net_arch": [128, 128]}]
_PPO: dict[str, list[Any]] = {
    "learning_rate": [1e-3, 3e-4, 3e-3],
    "n_steps": [128, 64, 512],
    "n_epochs": [10, 4, 20],
    "gae_lambda": [0.9, 0.8, 0.95],
    "ent_coef": [0.0, 0.01],
    "scale_rewards": [True],
    "policy_kwargs": _NETWORKS,
}
_OFF_POLICY: dict[str, list[Any]] = {
    "learning_rate": [1e-3, 3e-4, 3e-3],
    "batch_size": [64, 128],
    "tau": [0.02, 0.005, 0.05],
    "scale_rewards": [True, False],
    "policy_kwargs": _NETWORKS,
}
# The first value of each makes the second candidate, which is meant for small budgets.
CHOICES: dict[str, dict[str, list[Any]]] = {
    "DQN": {
        "learning_rate": [1e-3, 3e-4, 3e-3],
        "batch_size": [64, 128],
        "train_freq": [1, 2, 4],
        "target_update_interval": [25, 100, 500],
        "exploration_fraction": [0.05, 0.2, 0.5],
        "exploration_final_eps": [0.1, 0.02, 0.3],
        "scale_rewards": [False, True],
        "policy_kwargs": _NETWORKS,
    },
    "SAC": _OFF_POLICY | {"ent_coef": ["auto_0.1", "auto", "auto_0.01"]},
    "TD3": _OFF_POLICY | {"noise": [0.3, 0.1, 0.5]},
    "PPO": _PPO,
    "MaskablePPO": _PPO,
    "A2C": {
        "learning_rate": [2e-3, 7e-4, 5e-3],
        "n_steps": [16, 8, 64],
        "gae_lambda": [0.9, 1.0],
        "ent_coef": [0.0, 0.01],
        "normalize_advantage": [False, True],
        "scale_rewards": [True],
        "policy_kwargs": _NETWORKS,
    },
}
# A team's reward says little about any one agent's action, and so calls for other values.
_FOR_TEAMS: dict[str, list[Any]] = {
    "learning_rate": [1e-3, 3e-3, 1e-2],
    "gae_lambda": [0.0, 0.3],
    "ent_coef": [0.05, 0.1],
    "gamma": [0.9],
    "policy_kwargs": [_NETWORKS[0], {"net_arch": []}],
}


def checkpoints(steps: int, count: int = 7) -> list[int]:
    """Doubling sample counts that end at `steps`."""
    return sorted({max(steps >> halvings, min(steps, 100)) for halvings in range(count)})


def candidates(arena: Arena, algorithm: str, trials: int) -> list[dict[str, Any]]:
    """SB3's defaults, our choice for small budgets, and then random draws."""
    choices = CHOICES[algorithm] | {"gamma": [min(arena.gamma, 0.99), 0.99]}
    if arena.is_team:
        choices |= _FOR_TEAMS
    if arena.training_kwargs:
        choices["training_starts"] = [True, False]
    rng = np.random.default_rng(0)
    drawn = [
        {name: values[rng.integers(len(values)) * (n > 0)] for name, values in choices.items()}
        for n in range(trials - 1)
    ]
    return [{}, *drawn]


def tune(
    arena: Arena,
    algorithm: str,
    steps: int,
    trials: int,
    seed: int,
    advance: Callable[[int], Any] = lambda runs: None,
) -> dict[str, Any]:
    """Each candidate trains once on half of `steps`, and the best two twice more.

    The winner has the best mean return over its checkpoints; discounted returns break ties.
    """
    from lspi.comparison.online import Learner

    options = candidates(arena, algorithm, trials)
    scores: list[list[tuple[float, float]]] = [[] for _ in options]

    def run(number: int, seed: int) -> None:
        learner = Learner(arena, algorithm, options[number], seed)

        def measure(samples: int, seconds: float) -> None:
            score = arena.evaluate(learner, _EPISODES, seed)
            scores[number].append((score.returns.mean(), score.discounted_returns.mean()))

        learner.train(checkpoints(max(steps // 2, 1), 4), measure)
        advance(1)

    def ranked(numbers: Any) -> list[int]:
        return sorted(numbers, key=lambda n: np.mean(scores[n], axis=0).tolist(), reverse=True)

    if trials == 1:
        return options[0]
    for number in range(trials):
        run(number, seed)
    finalists = ranked(range(trials))[:_FINALISTS]
    for number in finalists:
        for extra in range(_FINAL_RUNS):
            run(number, seed + 1 + extra)
    return options[ranked(finalists)[0]]


def stored() -> dict[str, Any]:
    """By env id, the steps and the settings that `python -m benchmarks.tune_sb3` found."""
    return json.loads(files(__package__).joinpath("tuned.json").read_text(encoding="utf-8"))
