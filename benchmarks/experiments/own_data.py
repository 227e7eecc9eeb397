"""Learning with no feature engineering, and the other fitted methods."""

import time
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment
from lspi.agents import FQI, LSPI
from lspi.features import Kernel
from lspi.planning import policy_values

PENDULUM = "LSPI/InvertedPendulum-v0"
GAMMAS = {PENDULUM: 0.95, "Taxi-v4": 0.95}


@lru_cache(1)
def random_data(env_id: str, amount: int, seed: int) -> lspi.Dataset:
    if env_id == PENDULUM:
        return lspi.collect(env_id, episodes=amount, seed=seed)
    if env_id != "MountainCar-v0":
        return lspi.collect(env_id, steps=amount, seed=seed)
    starts = np.random.default_rng(seed).uniform([-1.2, -0.07], [0.5, 0.07], (amount, 2))
    car = lspi.EnvSimulator(gym.make(env_id))
    return lspi.collect(
        car, episodes=amount, seed=seed, options={"state": starts}, max_episode_steps=1
    )


def score(agent: Any, env_id: str, seed: int, episodes: int = 30) -> float:
    env = env_id if env_id == PENDULUM else gym.make_vec(env_id, episodes)
    result = lspi.evaluate(agent, env, episodes=episodes, seed=seed + SCORING)
    return result.returns.mean() if result.successes is None else 100 * result.successes.mean()


def no_arguments(seed: int, env_id: str, amount: int) -> dict[str, float]:
    agent = LSPI(gamma=GAMMAS.get(env_id, 0.99)).fit(random_data(env_id, amount, seed))
    if env_id not in ("FrozenLake-v1", "Taxi-v4"):
        return {"score": score(agent, env_id, seed)}
    best = lspi.solve(env_id, gamma=agent.gamma_)
    return {"score": 100 * lspi.exploitability(agent, best) / abs(best.start_value)}


def regret(seed: int, env_id: str, amount: int) -> dict[str, float]:
    data, gamma = random_data(env_id, amount, seed), GAMMAS.get(env_id, 0.99)
    chosen = LSPI(gamma=gamma).fit(data).search_
    scores = np.array([score(agent, env_id, seed, 5) for agent in chosen.candidates])
    errors = []
    for policy in chosen.candidates:
        taken = policy.q(data.observations)[np.arange(len(data)), data.actions]
        ahead = data.discounts(gamma) * policy.q(data.next_observations).max(axis=1)
        errors.append(np.mean((data.rewards + ahead - taken) ** 2))
    return {
        "best candidate": scores.max(),
        "our rule": scores[chosen.scores.argmax()],
        "least TD error": scores[np.argmin(errors)],
        "mean candidate": scores.mean(),
    }


def fitted(seed: int, make: Any) -> dict[str, float]:
    data, start = random_data(PENDULUM, 200, seed), time.perf_counter()
    agent = make(seed).fit(data)
    return {"seconds": time.perf_counter() - start, "success": score(agent, PENDULUM, seed) / 100}


def coverage(seed: int, name: str, episodes: int) -> dict[str, float]:
    env_id = f"LSPI/ChainWalk{name}-v0"
    best = lspi.solve(env_id)
    data = lspi.collect(env_id, episodes=episodes, seed=seed)
    estimate = lspi.estimate_value(best, data, seed=seed)
    truth = policy_values(best, best).mean()
    return {
        "covered": estimate.low <= truth <= estimate.high,
        "width": estimate.high - estimate.low,
    }


RANDOM_TASKS: dict[str, dict[str, Any]] = {
    "Pendulum, 50 episodes: success, %": {"env_id": PENDULUM, "amount": 50},
    "CartPole-v1, 10,000 steps: return": {"env_id": "CartPole-v1", "amount": 10_000},
    "MountainCar-v0, 20,000 uniform starts: return": {"env_id": "MountainCar-v0", "amount": 20_000},
    "Acrobot-v1, 100,000 steps: return": {"env_id": "Acrobot-v1", "amount": 100_000},
}

EXPERIMENTS = [
    Experiment(
        "no_arguments",
        "LSPI with no arguments",
        """
`LSPI(gamma=...).fit(data)` on uniformly random data, then 30 episodes. γ is 0.95 for the pendulum
and Taxi, and otherwise 0.99. The grid of candidates was chosen on these same four continuous tasks,
with other seeds. The tabular losses are exact. One Acrobot run scores −430: its data reaches
the goal only once. The other 19 average −92.
""",
        no_arguments,
        RANDOM_TASKS
        | {
            "FrozenLake-v1, 200,000 steps: loss, %": {"env_id": "FrozenLake-v1", "amount": 200_000},
            "Taxi-v4, 200,000 steps: loss, %": {"env_id": "Taxi-v4", "amount": 200_000},
        },
        20,
        {"score": ".1f"},
    ),
    Experiment(
        "selection",
        "Selection, and its regret",
        """
Every candidate of the fit above plays 5 real episodes. The best of so many noisy scores is itself
a little too high.
""",
        regret,
        RANDOM_TASKS,
        4,
        dict.fromkeys(["best candidate", "our rule", "least TD error", "mean candidate"], ".0f"),
    ),
    Experiment(
        "fitted",
        "Fitted and regularised methods",
        "The pendulum from 200 random episodes, with each method's defaults; then 30 episodes.",
        fitted,
        {
            f"FQI, {name}": {"make": lambda seed, name=name: FQI(name, seed=seed)}
            for name in ("trees", "kernel", "linear", "network")
        }
        | {
            f"LSPI on REG-LSTD, {name}": {
                "make": lambda seed, penalties=penalties: LSPI(
                    Kernel(60, seed=seed), penalties=penalties, max_iterations=20
                )
            }
            for name, penalties in (
                ("λ 1e-3 and 1e-6", (1e-3, 1e-6)),
                ("both λ 1e-5", (1e-5, 1e-5)),
            )
        },
        10,
        {"success": ".0%", "seconds": ".2f"},
        timed=True,
    ),
    Experiment(
        "off_policy",
        "Off-policy intervals",
        """
`estimate_value` of the optimal policy, from random episodes of 100 steps, with its defaults. A run
is covered if its 95% interval holds the exact value.
""",
        coverage,
        {
            f"{name or 4} states, 100 episodes": {"name": name, "episodes": 100}
            for name in ("", "20", "50")
        },
        100,
        {"covered": ".0%", "width": ".2f"},
    ),
]
