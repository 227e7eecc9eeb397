"""`lspi.evaluate`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lspi.arrays import BoolArray, FloatArray, IntArray, bounded, count
from lspi.episodes import open_source
from lspi.episodes.source import Outcome, Request
from lspi.intervals import Estimate, mean_interval, rate_interval
from lspi.policies import as_policy
from lspi.progress import progress_bar


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Results by episode. Printing shows their means with 95% intervals."""

    returns: FloatArray
    discounted_returns: FloatArray
    lengths: IntArray
    terminated: BoolArray
    successes: BoolArray | None
    """None where the env does not define success."""
    gamma: float

    def estimates(self) -> dict[str, Estimate]:
        found = {
            "return": mean_interval(self.returns),
            "discounted_return": mean_interval(self.discounted_returns),
            "length": mean_interval(self.lengths),
        }
        if self.successes is not None:
            found["success_rate"] = rate_interval(self.successes)
        return found

    def __repr__(self) -> str:
        lines = [f"{len(self.returns):,} episodes, gamma {self.gamma:g}; mean [95% interval]"]
        for name, estimate in self.estimates().items():
            style = ".1%" if name.endswith("rate") else ""
            lines.append(f"  {name.replace('_', ' '):<18} {estimate:{style}}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        estimates = {name: estimate.to_json() for name, estimate in self.estimates().items()}
        return {"episodes": len(self.returns), "gamma": self.gamma, **estimates}


def evaluate(
    agent: Any,
    env: Any,
    *,
    episodes: int,
    seed: int | None = None,
    options: dict[str, Any] | None = None,
    gamma: float | None = None,
    max_episode_steps: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Play whole episodes with an agent, or with any policy that `collect` takes.

    `gamma` defaults to the agent's, then the env's, then 1. Success is the last step's
    `info["is_success"]`.
    """
    episodes = count("episodes", episodes)
    with (
        open_source(env, max_episode_steps) as source,
        progress_bar(progress, "evaluate", "steps") as advance,
    ):
        candidates = (gamma, getattr(agent, "gamma_", None), source.metadata.get("gamma"), 1.0)
        gamma = bounded("gamma", next(g for g in candidates if g is not None), 0, 1)
        policy = as_policy(agent, source.observation_space, source.action_space)
        request = Request(policy, episodes, seed=seed, options=options, report_steps=advance)
        return _tally(source.outcomes(request), episodes, gamma)


def _tally(outcomes: Iterable[Outcome], episodes: int, gamma: float) -> Evaluation:
    returns, discounted = np.zeros(episodes), np.zeros(episodes)
    lengths = np.zeros(episodes, np.int64)
    terminated, successes = np.zeros((2, episodes), np.bool_)
    judged = False
    for outcome in outcomes:
        running = outcome.episodes
        returns[running] += outcome.rewards
        discounted[running] += gamma**outcome.ages * np.float64(outcome.rewards)
        if np.count_nonzero(outcome.ended):
            # Episodes that go on are written too, and overwritten when they end.
            lengths[running] = outcome.ages + 1
            terminated[running] = outcome.terminated
            successes[running] = False if outcome.successes is None else outcome.successes
            judged |= outcome.successes is not None
    return Evaluation(
        returns, discounted, lengths, terminated, successes if judged else None, gamma
    )
