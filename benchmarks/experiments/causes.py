"""Why three results differ from the thesis's, or from an earlier reference's."""

from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment
from benchmarks.pictures.rides import BICYCLE
from benchmarks.pictures.tetris import TETRIS
from lspi._utils.intervals import mean_interval
from lspi.features import BicycleBasis

_CHAIN, _DATASETS = "LSPI/ChainWalk50-v0", 30


def residual(seed: int, on_arrival: bool = False, doubled: bool = True) -> dict[str, float]:
    """The thesis's equations in plain NumPy, so that no choice of `LSPI`'s plays a part."""
    recipe, rng = lspi.recipe(_CHAIN), np.random.default_rng(seed)
    data, chain = recipe.collect(seed=seed), recipe.make_env().unwrapped.simulator
    again = chain.step(data.observations, data.actions, rng.random(len(data))).states[:, 0]
    rows = [data.observations, data.actions, data.next_observations]
    distinct, counts = np.unique([*rows, again if doubled else rows[2]], axis=1, return_counts=True)
    states, actions, first, second = distinct
    basis = recipe.features.fit(data)(np.arange(50))
    pairs = np.einsum("ab,sk->sabk", np.eye(2), basis).reshape(50, 2, -1)
    rewards, policies = chain.rewards[first if on_arrival else states], [(0,) * 50]
    while policies[-1] not in policies[:-1]:
        policy = np.array(policies[-1])
        one, other = (pairs[states, actions] - 0.9 * pairs[s, policy[s]] for s in (first, second))
        weights = np.linalg.solve(other.T * counts @ one, other.T * counts @ rewards)
        policies.append(tuple((pairs @ weights).argmax(axis=1)))
    return {"settles": policies[-1] == policies[-2]}


def thirty_bicycles(seed: int, datasets: int = _DATASETS) -> dict[str, float]:
    """One ride by each agent, all advanced together."""
    recipe, rng = lspi.recipe(BICYCLE), np.random.default_rng(seed + SCORING)
    seeds = range(seed * _DATASETS, seed * _DATASETS + datasets)
    agents = [recipe.agent(mirror=True).fit(recipe.collect(1000, each)) for each in seeds]
    weights = np.array([agent.weights_.reshape(5, -1) for agent in agents])
    bicycle: Any = gym.make(BICYCLE).unwrapped.simulator
    states, basis, arrivals = bicycle.start(datasets, rng), BicycleBasis(), 0
    for _ in range(72_000):
        values = weights @ basis.transform(bicycle.observe(states))[:, :, None]
        step = bicycle.step(states, values.argmax(axis=1).ravel(), rng.random(len(states)))
        arrivals += step.successes.sum()
        states, weights = step.states[~step.terminated], weights[~step.terminated]
        if not len(states):
            break
    return {"success": arrivals / datasets}


def _spread(rows: Any) -> str:
    shares = rows.values(rows.labels[0], "success")
    return (
        f"Of {len(shares) * _DATASETS} agents, {mean_interval(shares, 0, 1):.0%} reach the goal. "
        f"Groups of {_DATASETS} score from {shares.min():.0%} to {shares.max():.0%}."
    )


def lambda_pi_in_the_long_run(seed: int, iterations: int = 24) -> dict[str, dict[str, float]]:
    found = {}

    def score(record: Any, agent: Any) -> None:
        if record.number % 4 == 0:
            games = lspi.evaluate(
                agent, TETRIS, episodes=60, seed=seed + SCORING, max_episode_steps=10_000
            )
            rows = games.returns.sum() / max(games.terminated.sum(), 1)
            found[f"λ-policy iteration, iteration {record.number}"] = {"rows": rows}

    settings = {"max_iterations": iterations, "episodes": 20, "max_episode_steps": 3000}
    lspi.recipe(TETRIS, "lambda-pi").agent(seed=seed, **settings).fit(callback=score)
    return found


EXPERIMENTS = [
    Experiment(
        "chain_residual",
        "Why the Bellman residual settles on the chain",
        """
The thesis's equations, written out in NumPy, with its Gaussians and 10,000 steps. They settle as
`LSPI` does, so the cause is in the problem and not in the library. That outcome is fragile: they
oscillate, as in the thesis, if a reward is paid on arriving in its state and not on leaving it, or
if each sample serves as its own double.
""",
        residual,
        {
            "As we read the thesis": {},
            "Paid on arrival": {"on_arrival": True},
            "Samples not doubled": {"doubled": False},
        },
        100,
        {"settles": ".0%"},
    ),
    Experiment(
        "bicycle_groups",
        "How much the bicycle's result from 1,000 episodes varies",
        """
Each agent learns from 1,000 mirrored episodes and rides once. An agent nearly always arrives or
nearly never, so even 100 datasets fix the rate only roughly. The first 100 here are those of
[the mirrored row](#bicycle-the-ridge-mirroring-and-the-angle), and do worse than the rest.
""",
        thirty_bicycles,
        {"1,000 episodes, mirrored": {}},
        20,
        {"success": ".0%"},
        quick={"datasets": 2},
        summary=_spread,
    ),
    Experiment(
        "tetris_lambda",
        "Why λ-policy iteration clears so many rows",
        """
Its players peak early and then decline to about 3,000 rows, and the recipe keeps its best one. Here
it runs on, with only 20 games of up to 3,000 pieces in each iteration, which lowers the peak.
A score is the rows cleared for each lost game, over 60 games of up to 10,000 pieces.
""",
        lambda_pi_in_the_long_run,
        {"λ-policy iteration": {}},
        5,
        {"rows": ",.0f"},
        quick={"iterations": 4},
        quick_runs=1,
        pivot=True,
    ),
]
