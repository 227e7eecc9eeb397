"""The inverted pendulum (thesis §9.2)."""

from benchmarks.claims import Claim, about, each, extreme
from benchmarks.curves import View, curves
from benchmarks.experiment import Experiment, Picture
from benchmarks.experiments.control import RCPI_FORMATS, by_rollouts, from_samples
from benchmarks.pictures import pendulum as pictures
from benchmarks.pictures.pendulum import CLASSIFIERS, PENDULUM

_METHODS = {"LSPI": "lspi", "Q-learning": "q-learning", "Q-learning with replay": "q-replay"}
_LSPI, _REPLAY = "LSPI, 1,000 episodes", "Q-learning with replay, {} episodes"
_TWO = {"env_id": PENDULUM, "max_iterations": 2}
_BOTH = _TWO | {"patience": None}

THESIS = [
    Experiment(
        "pendulum",
        "Inverted pendulum (Figs. 9.9 to 9.13)",
        """
Random episodes, the thesis's 30 features and learning rates, at most 20 iterations of LSPI, and
1,000 test episodes for each agent. Success is 3,000 steps upright. With replay, the thesis's first
rate of 0.5 makes the weights grow without bound on the larger datasets. The fit reports that, yet
the greedy policy balances.
""",
        from_samples,
        {
            f"{name}, {n:,} episodes": {"env_id": PENDULUM, "tests": 1000, "episodes": n}
            | ({"max_iterations": 20} if agent == "lspi" else {"agent": agent})
            for name, agent in _METHODS.items()
            for n in (50, 100, 200, 400, 750, 1000)
        },
        100,
        {"success": ".1%", "steps": ",.0f", "diverged": ".0%", "samples an episode": ".1f"},
        [
            curves(
                "pendulum.png",
                "Figs. 9.9 to 9.13: success, and steps upright on average and in the worst run",
                "training episodes",
                View("success", "success", share=True),
                View("steps", "steps upright, mean", log=True),
                View("steps", "steps upright, worst run", pick=min, log=True),
            )
        ],
        [
            Claim(
                "§9.2",
                "A random episode lasts about 6 steps",
                about(_LSPI, "samples an episode", (5.5, 6.5), ".1f"),
                "Its equation gives that only with the pole's length halved",
            ),
            Claim(
                "Figs. 9.9, 9.10",
                "From 1,000 episodes LSPI succeeds 93% of the time, for 2,700 steps on average",
                each(
                    {
                        "success": about(_LSPI, "success", 0.93, ".1%", 1),
                        "steps": about(_LSPI, "steps", 2700, ",.0f", 1),
                    }
                ),
                "Our episodes are longer, but 750 of them, about as many samples, do as well",
            ),
            Claim(
                "Fig. 9.10",
                "50 episodes sometimes give an excellent policy",
                extreme("LSPI, 50 episodes", "steps", max, 2900, ",.0f"),
                "Needs a run of 2,900 steps",
            ),
            Claim(
                "Fig. 9.10",
                "From 1,000 episodes even the worst policy balances half the time",
                extreme(_LSPI, "steps", min, 1500, ",.0f"),
                "Needs 1,500 steps of every run. One dataset gives a policy that falls at once",
            ),
            Claim(
                "Fig. 9.11",
                "One pass of Q-learning balances for a few dozen steps",
                about("Q-learning, 1,000 episodes", "steps", (0, 100), ",.0f"),
                "Needs under 100 steps",
            ),
            Claim(
                "Figs. 9.12, 9.13",
                "With replay it lasts nearly 3,000 steps from 400 episodes on",
                about(_REPLAY.format(400), "steps", (2800, 3000), ",.0f"),
                "Needs 2,800 steps",
            ),
            Claim(
                "Fig. 9.13",
                "From 750 episodes even its worst policy nearly always balances",
                extreme(_REPLAY.format(750), "steps", min, 2700, ",.0f"),
                "Needs 2,700 steps of every run",
            ),
        ],
        limits={"steps": (1, 3000)},
        quick={"tests": 50},
    ),
    Experiment(
        "rcpi_pendulum",
        "RCPI on the pendulum (Figs. 9.14, 9.15)",
        """
200 uniform states and up to 20 rollouts of 40 steps; then 100 episodes. All but the last two rows
always run two iterations. The recipe stops once every validation episode succeeds, and so skips the
second, where early stopping saves most. A fixed four rollouts is shown too: this task needs few.
""",
        by_rollouts,
        {name: _BOTH | {"classifier": classifier} for name, classifier in CLASSIFIERS.items()}
        | {
            "Gaussian SVM, early stopping": _BOTH | {"early_stopping": True},
            "Gaussian SVM, 4 rollouts": _BOTH | {"rollouts": 4},
            "The recipe": _TWO,
            "The recipe, early stopping": _TWO | {"early_stopping": True},
        },
        20,
        RCPI_FORMATS,
        [
            Picture(
                "rcpi-examples.png",
                "Fig. 9.14: the first iteration's examples for one action",
                pictures.examples,
                learns=True,
            ),
            Picture("rcpi-policies.png", "Fig. 9.15: the policies", pictures.policies, learns=True),
        ],
        [
            Claim(
                "Fig. 9.15",
                "RCPI balances after two iterations on 200 states, with each of three classifiers",
                each({name: about(name, "success", (0.95, 1), ".0%") for name in CLASSIFIERS}),
                "Needs 95% success",
            )
        ],
    ),
]
