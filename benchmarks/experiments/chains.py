"""The chain walks (thesis §9.1)."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import lspi
from benchmarks.claims import Claim, about, each, exceeds, settles_within
from benchmarks.experiment import Experiment, Picture
from lspi import plots
from lspi.agents import LSTD
from lspi.features import Polynomial


def _fitted(seed: int, name: str, steps: int | None = None, **settings: Any) -> tuple[Any, str]:
    recipe = lspi.recipe(f"LSPI/ChainWalk{name}-v0")
    data = recipe.collect(seed=seed, steps=steps, max_episode_steps=steps)
    model = recipe.env_id if settings.get("method") == "bellman_residual" else None
    return recipe.agent(seed=seed, **settings).fit(data, model=model), recipe.env_id


def _judged(agent: Any, env_id: str) -> dict[str, float]:
    best = lspi.solve(env_id)
    gaps = best.values - best.q_values(best.states)[best.states, agent.predict(best.states)[0]]
    return {
        "optimal runs": np.all(gaps < 1e-6),
        "optimal actions": np.mean(gaps < 1e-6),
        "value lost": lspi.exploitability(agent, best) / best.start_value,
        "converged": agent.report_.status == "converged",
        "iterations": agent.report_.iterations,
    }


def chain(seed: int, **settings: Any) -> dict[str, float]:
    return _judged(*_fitted(seed, **settings))


def rcpi(seed: int, name: str, **settings: Any) -> dict[str, float]:
    recipe = lspi.recipe(f"LSPI/ChainWalk{name}-v0", "rcpi")
    return _judged(recipe.agent(seed=seed, **settings).fit(), recipe.env_id)


def state_value_iteration(seed: int, steps: int, rounds: int = 6) -> dict[str, float]:
    """Policy iteration on V: LSTD on the policy's own walk, then a greedy step on the model."""
    env_id, states = "LSPI/ChainWalk-v0", np.arange(4)
    tables, policies = lspi.Model.of(env_id).tables, [np.ones(4, np.int64)]
    for number in range(rounds):
        follow = lspi.Batched(policies[-1].take)
        walk = lspi.collect(
            env_id, steps=steps, policy=follow, seed=rounds * seed + number, max_episode_steps=steps
        )
        values = LSTD(Polynomial(2, low=0, high=3)).fit(walk).values(states)
        policies.append(tables.q_values(values, 0.9, states).argmax(axis=1))
    names = ["".join("LR"[action] for action in policy) for policy in policies]
    return {
        "alternates throughout": names == [("RRRR", "LLLL")[i % 2] for i in range(len(names))],
        "first step is LLLL": names[1] == "LLLL",
        "ends optimal": names[-1] == "RRLL",
    }


_FOUR, _TWENTY = "4 states, quadratic, 50 steps", "20 states, quartic, 5,000 steps (recipe)"
_QUARTIC, _GAUSSIANS = (
    "50 states, quartic, 10,000 steps",
    "50 states, Gaussians, 10,000 steps (recipe)",
)
_QUARTIC_RESIDUAL = "50 states, quartic, Bellman residual"
_GAUSSIANS_RESIDUAL = "50 states, Gaussians, Bellman residual"
_SETTINGS: dict[str, dict[str, Any]] = {
    _FOUR: {"name": "", "steps": 50},
    "4 states, quadratic, 500 steps (recipe)": {"name": ""},
    _TWENTY: {"name": "20"},
    "20 states, the same, mirrored": {"name": "20", "mirror": True},
    _QUARTIC: {"name": "50", "features": Polynomial(4)},
    _GAUSSIANS: {"name": "50"},
    "50 states, the same, mirrored": {"name": "50", "mirror": True},
    _QUARTIC_RESIDUAL: {"name": "50", "features": Polynomial(4), "method": "bellman_residual"},
    _GAUSSIANS_RESIDUAL: {"name": "50", "method": "bellman_residual"},
}
_FORMATS = {"optimal runs": ".0%", "optimal actions": ".1%", "value lost": ".2%"}


def _draw(label: str, path: Path, quick: bool) -> None:
    plots.q_iterations(*_fitted(0, **_SETTINGS[label]), exact="evaluated", path=path)


THESIS = [
    Experiment(
        "oscillation",
        "Policy iteration on state values, on the 4-state chain",
        """
From RRRR, six times: LSTD fits a quadratic V to one walk of the current policy, and the model gives
the greedy policy. Such a walk hardly ever reaches the far end of the chain.
""",
        state_value_iteration,
        {"10,000 steps a walk": {"steps": 10_000}},
        20,
        dict.fromkeys(["alternates throughout", "first step is LLLL", "ends optimal"], ".0%"),
        claims=[
            Claim(
                "§9.1",
                "With LSTD on state values, policy iteration oscillates between RRRR and LLLL",
                about("10,000 steps a walk", "alternates throughout", (0.9, 1), ".0%"),
                "Needs 90% of runs",
            )
        ],
    ),
    Experiment(
        "chains",
        "Chain walks (Figs. 9.3 to 9.8)",
        """
One random walk is the data; for the Bellman residual each sample is doubled. The policy's exact
value comes from the model: an action is optimal if it loses under 1e-6, and "value lost" is over a
uniform start. A few wrong actions beside a reward cost most of the value. In the pictures, the
upper stripe is the learned Q's greedy policy and the lower one the exact Q's. Seed 0 is one of
the few whose 50 steps miss the optimum on 4 states.
""",
        chain,
        _SETTINGS,
        100,
        _FORMATS | {"converged": ".0%", "iterations": ".1f"},
        [
            Picture(f"chain-{n}.png", f"Fig. 9.{n}: {label}", partial(_draw, label), learns=True)
            for n, label in enumerate(
                [_FOUR, _TWENTY, _QUARTIC, _GAUSSIANS, _QUARTIC_RESIDUAL, _GAUSSIANS_RESIDUAL], 3
            )
        ],
        [
            Claim(
                "Fig. 9.3",
                "On 4 states LSPI typically finds the optimal policy, in 4 or 5 iterations",
                each(
                    {
                        "optimal": about(_FOUR, "optimal runs", (0.8, 1), ".0%"),
                        "iterations": settles_within(_FOUR, 5),
                    }
                ),
                "Needs 80% of runs",
            ),
            Claim(
                "Fig. 9.4",
                "On 20 states it finds the optimal policy, in 8 iterations",
                each(
                    {
                        "optimal": about(_TWENTY, "optimal runs", (0.9, 1), ".0%"),
                        "iterations": settles_within(_TWENTY, 8),
                    }
                ),
                "Needs 90% of runs. The thesis counts the iterations of one run",
            ),
            Claim(
                "Fig. 9.5",
                "On 50 states a quartic gives a policy that resembles the optimal one, but is not",
                about(_QUARTIC, "optimal actions", (0.8, 0.99), ".0%"),
                "Needs 80% to 99% of actions optimal. It still loses most of the value",
            ),
            Claim(
                "Fig. 9.6",
                "Gaussians give the optimal policy or nearly, in under 10 iterations",
                each(
                    {
                        "optimal actions": about(_GAUSSIANS, "optimal actions", (0.95, 1), ".0%"),
                        "iterations": about(_GAUSSIANS, "iterations", (0, 10), ".1f"),
                    }
                ),
                "Needs 95% of actions optimal",
            ),
            Claim(
                "Figs. 9.7, 9.8",
                "The fixed point gives better policies than the Bellman residual",
                each(
                    {
                        "quartic": exceeds(_QUARTIC, _QUARTIC_RESIDUAL, "optimal actions", ".0%"),
                        "Gaussians": exceeds(
                            _GAUSSIANS, _GAUSSIANS_RESIDUAL, "optimal actions", ".0%"
                        ),
                    }
                ),
                "Judged by optimal actions. By value, the residual's quartic loses less",
            ),
            Claim(
                "Figs. 9.7, 9.8",
                "The residual form oscillates with either basis",
                each(
                    {
                        "converged: quartic": about(
                            _QUARTIC_RESIDUAL, "converged", (0, 0.1), ".0%"
                        ),
                        "Gaussians": about(_GAUSSIANS_RESIDUAL, "converged", (0, 0.1), ".0%"),
                    }
                ),
                "With Gaussians ours settles, on a poor policy. "
                "[Small changes](#why-the-bellman-residual-settles-on-the-chain) make it oscillate",
            ),
        ],
    ),
    Experiment(
        "rcpi_chains",
        "RCPI on the chain walks",
        "The recipes: narrow SVMs, 200 rollouts and no significance test. Losses are exact.",
        rcpi,
        {f"{name or 4} states": {"name": name} for name in ("", "20", "50")},
        10,
        _FORMATS,
        claims=[
            Claim(
                "§9.1",
                "RCPI solves the chain walks",
                about("50 states", "value lost", (0, 0.001), ".3%"),
                "Needs under 0.1% of the value lost on the longest",
            )
        ],
        quick={"max_iterations": 2},
    ),
]
