"""The chains, the pendulum and the bicycle."""

from typing import Any

import numpy as np

import lspi
from benchmarks.experiment import SCORING, Experiment
from lspi.agents import LSPI, lstdq
from lspi.features import BicycleBasis, Polynomial, Tabular


def chain(seed: int, name: str, steps: int | None = None, **settings: Any) -> dict[str, float]:
    experiment = lspi.recipe(f"LSPI/ChainWalk{name}-v0")
    data = experiment.collect(seed=seed, steps=steps, max_episode_steps=steps)
    agent = experiment.agent(**settings).fit(data)
    model = lspi.exact_transitions(experiment.env_id)
    states = np.arange(model.observation_space.n)  # type: ignore[union-attr]
    optimal = LSPI(Tabular()).fit(model).q_values(states)
    best = optimal.max(axis=1)
    own = lstdq(model, Tabular(), agent).reshape(2, -1)[agent.predict(states)[0], states]
    return {
        "optimal runs": np.all(best - own < 1e-6),
        "optimal actions": np.mean(best - optimal[states, agent.predict(states)[0]] < 1e-6),
        "value lost": 1 - own.mean() / best.mean(),
        "iterations": agent.report_.iterations,
    }


def control(seed: int, env_id: str, episodes: int, tests: int, **settings: Any) -> dict[str, float]:
    experiment = lspi.recipe(env_id)
    agent = experiment.agent(**settings).fit(experiment.collect(episodes, seed))
    score = experiment.evaluate(agent, tests, seed + SCORING)
    assert score.successes is not None
    return {
        "success": score.successes.mean(),
        "falls": (score.terminated & ~score.successes).mean(),
        "steps": score.lengths.mean(),
        "iterations": agent.report_.iterations,
    }


_PENDULUM = {"env_id": "LSPI/InvertedPendulum-v0", "tests": 1000}
_BICYCLE = {"env_id": "LSPI/Bicycle-v0", "tests": 100, "episodes": 5000}

EXPERIMENTS = [
    Experiment(
        "chains",
        "Chain walks",
        """
One random walk is the data. The policy's exact value comes from the model: a run is optimal if no
state loses 1e-6, and "value lost" is over a uniform start. The thesis shows one optimal run on 4
and on 20 states. On 50 it reports the optimum or small deviations from it with Gaussians, and a
good but not optimal policy with a polynomial.
A few wrong actions beside a reward cost most of the value.
""",
        chain,
        {
            "4 states, quadratic, 50 steps": {"name": "", "steps": 50},
            "4 states, quadratic, 500 steps (recipe)": {"name": ""},
            "20 states, quartic, 5,000 steps (recipe)": {"name": "20"},
            "20 states, the same, mirrored": {"name": "20", "mirror": True},
            "50 states, Gaussians, 10,000 steps (recipe)": {"name": "50"},
            "50 states, the same, mirrored": {"name": "50", "mirror": True},
            "50 states, quartic, 10,000 steps": {"name": "50", "features": Polynomial(4)},
        },
        100,
        {"optimal runs": ".0%", "optimal actions": ".1%", "value lost": ".2%", "iterations": ".1f"},
    ),
    Experiment(
        "pendulum",
        "Inverted pendulum",
        """
Random episodes, the thesis's 30 features, and 1,000 test episodes for each agent. Success is 3,000
steps upright. The thesis reports 93% from 1,000 episodes.
""",
        control,
        {f"{n:,} episodes": _PENDULUM | {"episodes": n} for n in (100, 200, 1000)},
        100,
        {"success": ".1%", "steps": ",.0f", "iterations": ".1f"},
    ),
    Experiment(
        "bicycle",
        "Bicycle",
        """
Random episodes of 20 steps, the thesis's 100 features, γ = 0.8, and 100 rides for each agent.
Success is reaching the goal within 72,000 steps. The thesis reports 95% from 5,000 episodes.

The thesis starts its matrix at δI without saying how small δ is. The recipe takes `ridge=1e-6`,
from a comparison of 0, 1e-7, 1e-6, 1e-5, 3e-5 and 1e-3 on tuning seeds; the last two are far worse.
`LSPI` by itself adds no ridge. An agent tends either to arrive every time or never, hence the wide
intervals.
""",
        control,
        {
            "5,000 episodes (recipe)": _BICYCLE,
            "5,000, mirrored (`lspi run`)": _BICYCLE | {"mirror": True},
            "5,000, no ridge": _BICYCLE | {"ridge": 0.0},
            "5,000, no ridge, mirrored": _BICYCLE | {"ridge": 0.0, "mirror": True},
            "5,000, raw angle": _BICYCLE | {"features": BicycleBasis(raw_angle=True)},
            "1,000": _BICYCLE | {"episodes": 1000},
            "1,000, mirrored": _BICYCLE | {"episodes": 1000, "mirror": True},
            "1,000, no ridge, mirrored": _BICYCLE | {"episodes": 1000, "mirror": True, "ridge": 0},
        },
        100,
        {"success": ".1%", "falls": ".1%", "iterations": ".1f"},
    ),
]
