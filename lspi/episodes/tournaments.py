"""`lspi.tournament`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from lspi._utils.docstrings import documented_like
from lspi.envs.inspection import EnvLike
from lspi.episodes.evaluation import Evaluation, evaluate
from lspi.episodes.matches import fitted_maximisers
from lspi.episodes.opening import Seating
from lspi.policies.adapters import PolicyLike


@dataclass(frozen=True, eq=False, repr=False)
class Tournament:
    """`results[maximiser, minimiser]` is that match, as the maximiser saw it.

    If `side` is "min", the two change places.
    """

    results: dict[tuple[str, str], Evaluation]
    side: str = "max"

    @property
    def _seats(self) -> tuple[str, str]:
        return ("maximiser", "minimiser") if self.side == "max" else ("minimiser", "maximiser")

    def __getitem__(self, pairing: tuple[str, str]) -> Evaluation:
        return self.results[pairing]

    def __repr__(self) -> str:
        from tabulate import tabulate

        decisive = any(result.terminated.any() for result in self.results.values())
        names = ["win_rate", "draw_rate", "loss_rate"] * decisive + ["discounted_return"]
        rows = []
        for pairing, result in self.results.items():
            found = result.estimates() | result.outcome_rates()
            rows.append(
                [*pairing, *(format(found[n], ".1%" if "rate" in n else ".4g") for n in names)]
            )
        headers = [*self._seats, *(name.replace("_", " ") for name in names)]
        return tabulate(rows, headers, disable_numparse=True)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self._seats, pairing, strict=True)) | result.to_json()
            for pairing, result in self.results.items()
        ]


@documented_like(evaluate)
def tournament(
    players: Mapping[str, PolicyLike] | Sequence[PolicyLike],
    env: EnvLike,
    *,
    episodes: int,
    seed: int | None = None,
    options: dict[str, Any] | None = None,
    gamma: float | None = None,
    max_episode_steps: int | None = None,
    side: str = "max",
    maximisers: str | Sequence[Any] | None = None,
    progress: bool = False,
) -> Tournament:
    """Every player as maximiser against every player as minimiser, itself included.

    Parameters
    ----------
    players
        Agents or other policies, by name or in a list.
    seed
        With a seed, all matches start from the same states.
    side
        "min" gives the first of each pairing that side instead, and its returns.
    """
    named = players if isinstance(players, Mapping) else {str(i): p for i, p in enumerate(players)}
    if not named:
        raise ValueError("a tournament needs at least one player")
    named = {name: "uniform" if player is None else player for name, player in named.items()}
    if maximisers is None and isinstance(env, ParallelEnv | AECEnv):  # All have the same seats.
        maximisers = Seating(None, fitted_maximisers(named.values())).maximisers(env)[0]
    match = partial(
        evaluate, env=env, episodes=episodes, seed=seed, options=options, gamma=gamma,
        max_episode_steps=max_episode_steps, side=side, maximisers=maximisers, progress=progress,
    )  # fmt: skip
    results = {(a, b): match(named[a], opponent=named[b]) for a in named for b in named}
    return Tournament(results, side)
