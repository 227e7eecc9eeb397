"""The bicycle (thesis §9.3)."""

from functools import partial
from typing import Any

from sklearn.svm import SVC

from benchmarks.claims import Claim, about, each, extreme, settles_within
from benchmarks.curves import View, curves
from benchmarks.experiment import Experiment, Picture
from benchmarks.experiments.control import FORMATS, RCPI_FORMATS, by_rollouts, from_samples
from benchmarks.pictures import rides
from benchmarks.pictures.rides import BICYCLE
from lspi.features import BicycleBasis

_RIDES = {"env_id": BICYCLE, "tests": 100, "episodes": 5000}
_ENDLESS = _RIDES | {"env": {"terminate_at_goal": False}}
_SIZES = (500, 1000, 2500, 5000)
_SLOWER = "Q-learning with replay at a fifth of the rate"
_METHODS: dict[str, tuple[dict[str, Any], tuple[int, ...]]] = {
    "LSPI": ({"max_iterations": 15}, _SIZES),
    "Q-learning": ({"agent": "q-learning"}, _SIZES),
    "Q-learning with replay": ({"agent": "q-replay"}, _SIZES),
    _SLOWER: ({"agent": "q-replay", "learning_rate": 0.1, "final_learning_rate": 0.002}, (5000,)),
    "LSPI with γ = 0": ({"gamma": 0.0}, (5000,)),
}
_LSPI = "LSPI, 5,000 episodes"
_SVM = {"classifier": SVC(kernel="poly", degree=3, coef0=1), "max_iterations": 15}
_RCPI: dict[str, dict[str, Any]] = {
    "Cubic SVM": _SVM | {"reward": "rcpi_svm"},
    "Cubic SVM, on the network's reward": _SVM | {"reward": "rcpi_network"},
    "Network (recipe)": {"reward": "rcpi_network"},
}

THESIS = [
    Experiment(
        "bicycle",
        "Bicycle (Figs. 9.16 to 9.21)",
        """
Random episodes of 20 steps, the thesis's 100 features and learning rates, γ = 0.8, and 100 rides
for each agent. Success is reaching the goal, and a fall is one before that. As in the thesis, a
ride goes on from the goal, to at most 72,000 steps. An agent tends either to arrive every time or
never, hence the wide intervals.

The thesis starts its matrix at δI without saying how small δ is. The recipe takes `ridge=1e-6`,
which was chosen on tuning seeds. A ridge of 3e-5 or more is far worse.
`LSPI` by itself adds no ridge.
""",
        from_samples,
        {
            f"{name}, {n:,} episodes": _ENDLESS | settings | {"episodes": n}
            for name, (settings, sizes) in _METHODS.items()
            for n in sizes
        },
        100,
        FORMATS | {"diverged": ".0%"},
        [
            curves(
                "bicycle.png",
                "Figs. 9.16 to 9.18, 9.20 and 9.21: success, falls and steps upright",
                "training episodes",
                View("success", "reaches the goal", share=True),
                View("falls", "falls first", share=True),
                View("steps", "steps upright", log=True),
            ),
            Picture(
                "bicycle-paths.png",
                "Fig. 9.19: a ride by each iteration's policy, from 2,500 episodes",
                rides.by_lspi,
                learns=True,
            ),
        ],
        [
            Claim(
                "Figs. 9.16, 9.17",
                "From 5,000 episodes LSPI reaches the goal 95% of the time, and falls about 5%",
                each(
                    {
                        "success": about(_LSPI, "success", 0.95, ".1%", 1),
                        "falls": about(_LSPI, "falls", (0, 0.05), ".1%"),
                    }
                ),
                "Allows fewer falls. With the recipe's ridge, which the thesis leaves open",
            ),
            Claim(
                "Fig. 9.18",
                "It stays up for about 70,000 steps",
                about(_LSPI, "steps", (68_000, 72_000), ",.0f"),
                "Needs a mean within 2,000 steps",
            ),
            Claim(
                "Fig. 9.18",
                "Even the worst policy then rides 1 km",
                extreme(_LSPI, "steps", min, 36_000, ",.0f"),
                "Needs 36,000 steps of every run. A rare dataset gives a policy that falls early",
            ),
            Claim(
                "Fig. 9.18",
                "500 episodes sometimes give a policy that reaches the goal",
                extreme("LSPI, 500 episodes", "success", max, 0.95, ".0%"),
                "Needs a run with 95% success",
            ),
            Claim(
                "§9.3",
                "LSPI converges in 6 to 8 iterations",
                settles_within(_LSPI, 8),
                "The ridge makes it settle sooner; without one, the mean is in that range",
            ),
            Claim(
                "§9.3",
                "With γ = 0 every ride crashes at once",
                each(
                    {
                        "falls": about("LSPI with γ = 0, 5,000 episodes", "falls", 1, ".0%"),
                        "steps": about(
                            "LSPI with γ = 0, 5,000 episodes", "steps", (0, 500), ",.0f"
                        ),
                    }
                ),
                "Needs a fall within five seconds, or 500 steps",
            ),
            Claim(
                "Fig. 9.20",
                "One pass of Q-learning never reaches the goal",
                about("Q-learning, 5,000 episodes", "success", (0, 0.01), ".1%"),
                "Allows 1% of rides",
            ),
            Claim(
                "Fig. 9.21",
                "Nor does Q-learning with replay",
                about("Q-learning with replay, 5,000 episodes", "success", (0, 0.01), ".1%"),
                "Allows 1% of rides. About half of the fits diverge, yet a few arrive",
            ),
            Claim(
                "§9.3",
                "No other learning rate that was tried does better",
                about(f"{_SLOWER}, 5,000 episodes", "success", (0, 0.01), ".1%"),
                "At a fifth of its rate, Q-learning with replay often arrives",
            ),
        ],
        limits={"steps": (1, 72_000)},
        quick={"tests": 5},
    ),
    Experiment(
        "rcpi_bicycle",
        "RCPI on the bicycle (Figs. 9.22, 9.23)",
        """
4,000 states, and two rollouts of 100 steps; then 100 rides. Each classifier has the thesis's reward
and γ for it. Policies that arrive come and go, so a fit runs until 20 validation rides all do, or
for 30 iterations (15 with SVMs). The thesis shows only its better runs.
""",
        by_rollouts,
        {name: {"env_id": BICYCLE} | settings for name, settings in _RCPI.items()},
        10,
        RCPI_FORMATS,
        [
            Picture(
                f"rcpi-rides-{number}.png",
                f"Fig. 9.{number}: a ride by each iteration's policy. {name}",
                partial(rides.by_rcpi, **_RCPI[name]),
                learns=True,
            )
            for number, name in ((22, "Cubic SVM"), (23, "Network (recipe)"))
        ],
        [
            Claim(
                f"Fig. 9.{number}",
                f"In its better runs RCPI rides to the goal with {classifier}",
                extreme(name, "success", max, 0.95, ".0%"),
                "Needs a run with 95% success",
            )
            for number, name, classifier in (
                (22, "Cubic SVM", "a cubic SVM"),
                (23, "Network (recipe)", "a network"),
            )
        ],
        quick={"max_iterations": 1},
        quick_runs=1,
    ),
]
BEYOND = [
    Experiment(
        "bicycle_variants",
        "Bicycle: the ridge, mirroring and the angle",
        "LSPI as in chapter 9, with rides that end at the goal.",
        from_samples,
        {
            "5,000, mirrored (`lspi run`)": _RIDES | {"mirror": True},
            "5,000, no ridge": _RIDES | {"ridge": 0.0},
            "5,000, no ridge, mirrored": _RIDES | {"ridge": 0.0, "mirror": True},
            "5,000, raw angle": _RIDES | {"features": BicycleBasis(raw_angle=True)},
            "1,000, mirrored": _RIDES | {"episodes": 1000, "mirror": True},
            "1,000, no ridge, mirrored": _RIDES | {"episodes": 1000, "mirror": True, "ridge": 0},
        },
        100,
        {name: FORMATS[name] for name in ("success", "falls", "iterations")},
    )
]
