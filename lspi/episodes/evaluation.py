"""`lspi.evaluate`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lspi._utils.arrays import BoolArray, FloatArray, IntArray
from lspi._utils.checks import MOST_ROWS, check_int, check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.intervals import Estimate, mean_interval, rate_interval
from lspi._utils.progress import progress_bar
from lspi.envs.inspection import EnvLike
from lspi.episodes.collection import collect
from lspi.episodes.matches import open_match
from lspi.episodes.source import Outcome, Request
from lspi.policies.adapters import PolicyLike


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Results by episode. Printing shows their means with 95% intervals.

    Parameters
    ----------
    returns, discounted_returns
        Each episode's sum of rewards, plain and discounted.
    lengths
        Each episode's steps.
    terminated
        Whether each came to a true ending.
    successes
        Whether each succeeded. None where the env does not define success.
    gamma
        The discount factor that was used.
    is_match
        Whether there was an opponent. Returns are then those of the side that was evaluated.
    level
        The return at which each game is level. It is 0 unless the sides share out a prize.
    """

    returns: FloatArray
    discounted_returns: FloatArray
    lengths: IntArray
    terminated: BoolArray
    successes: BoolArray | None
    gamma: float
    is_match: bool = False
    level: FloatArray | float = 0.0

    @property
    def wins(self) -> BoolArray:
        return self.terminated & (self.returns > self.level)

    @property
    def losses(self) -> BoolArray:
        return self.terminated & (self.returns < self.level)

    @property
    def draws(self) -> BoolArray:
        """Games that ended level, or ran out of time."""
        return ~(self.wins | self.losses)

    def outcome_rates(self) -> dict[str, Estimate]:
        outcomes = {"win_rate": self.wins, "draw_rate": self.draws, "loss_rate": self.losses}
        return {name: rate_interval(hits) for name, hits in outcomes.items()}

    def estimates(self) -> dict[str, Estimate]:
        found = {
            "return": mean_interval(self.returns),
            "discounted_return": mean_interval(self.discounted_returns),
            "length": mean_interval(self.lengths),
        }
        if self.successes is not None:
            found["success_rate"] = rate_interval(self.successes)
        return found | (self.outcome_rates() if self.is_match and self.terminated.any() else {})

    def __repr__(self) -> str:
        lines = [f"{len(self.returns):,} episodes, gamma {self.gamma:g}; mean [95% interval]"]
        for name, estimate in self.estimates().items():
            style = ".1%" if name.endswith("rate") else ""
            lines.append(f"  {name.replace('_', ' '):<18} {estimate:{style}}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        estimates = {name: estimate.to_json() for name, estimate in self.estimates().items()}
        return {"episodes": len(self.returns), "gamma": self.gamma, **estimates}


@documented_like(collect)
def evaluate(
    agent: PolicyLike,
    env: EnvLike,
    *,
    episodes: int,
    seed: int | None = None,
    options: dict[str, Any] | None = None,
    gamma: float | None = None,
    max_episode_steps: int | None = None,
    opponent: PolicyLike = None,
    side: str = "max",
    maximisers: str | Sequence[Any] | None = None,
    progress: bool = False,
) -> Evaluation:
    """Play whole episodes and score them. Success is the last step's `info["is_success"]`.

    Parameters
    ----------
    agent
        An agent, or any other policy that `collect` takes.
    gamma
        For the discounted returns: by default the agent's, then the env's, then 1.
    opponent
        In a game, the policy that plays the other side.
    side
        In a game, the side that the agent plays: "max" or "min". The returns are that side's.
    """
    episodes = check_int("episodes", episodes, 1, MOST_ROWS)
    match = open_match(agent, env, max_episode_steps, opponent, side, maximisers=maximisers)
    with match as (source, policy), progress_bar(progress, "evaluate", "steps") as advance:
        known = (getattr(agent, "gamma_", None), source.metadata.get("gamma"))
        # Both sides of a match are scored alike, whatever each was fitted with.
        candidates = (gamma, *(known if opponent is None else known[::-1]), 1.0)
        gamma = check_number("gamma", next(g for g in candidates if g is not None), 0, 1)
        request = Request(policy, episodes, seed=seed, options=options, report_steps=advance)
        if (totals := source.compiled(request, gamma)) is not None:
            return Evaluation(*totals[1:], None, gamma)
        score = _tally(source.outcomes(request), episodes, gamma)
    if source.prizes:
        halves = np.array([source.prizes[episode] / 2 for episode in range(episodes)])
        score = replace(score, level=halves if side == "max" else -halves)
    if side == "min":  # Subtracted from zero, so that a draw is not -0.0.
        score = replace(
            score, returns=0 - score.returns, discounted_returns=0 - score.discounted_returns
        )
    return replace(score, is_match=opponent is not None)


def _tally(outcomes: Iterable[Outcome], episodes: int, gamma: float) -> Evaluation:
    returns, discounted = np.zeros(episodes), np.zeros(episodes)
    lengths = np.zeros(episodes, np.int64)
    terminated, successes = np.zeros((2, episodes), np.bool_)
    judged = False
    for running, ages, paid, ended, final, succeeded in outcomes:
        alone = type(running) is int  # Python's numbers are then several times faster.
        rewards = float(paid) if alone else np.asarray(paid, np.float64)
        returns[running] += rewards
        discounted[running] += gamma**ages * rewards
        if ended if alone else np.count_nonzero(ended):
            # Episodes that go on are written too, and overwritten when they end.
            lengths[running] = ages + 1
            terminated[running] = final
            successes[running] = False if succeeded is None else succeeded
            judged |= succeeded is not None
    return Evaluation(
        returns, discounted, lengths, terminated, successes if judged else None, gamma
    )
