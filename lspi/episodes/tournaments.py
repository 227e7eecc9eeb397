"""`lspi.tournament`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lspi.episodes.evaluation import Evaluation, evaluate


@dataclass(frozen=True, eq=False, repr=False)
class Tournament:
    """`results[maximiser, minimiser]` is that match, as the maximiser saw it."""

    results: dict[tuple[str, str], Evaluation]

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
        headers = ["maximiser", "minimiser", *(name.replace("_", " ") for name in names)]
        return tabulate(rows, headers, disable_numparse=True)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"maximiser": maximiser, "minimiser": minimiser, **result.to_json()}
            for (maximiser, minimiser), result in self.results.items()
        ]


def tournament(
    players: Mapping[str, Any] | Sequence[Any], env: Any, *, episodes: int, **options: Any
) -> Tournament:
    """Every player as maximiser against every player as minimiser, itself included.

    `options` are those of `evaluate`. With a `seed`, all matches start from the same states.
    """
    named = players if isinstance(players, Mapping) else {str(i): p for i, p in enumerate(players)}
    if not named:
        raise ValueError("a tournament needs at least one player")
    named = {name: "uniform" if player is None else player for name, player in named.items()}
    return Tournament(
        {
            (first, second): evaluate(
                named[first], env, episodes=episodes, opponent=named[second], **options
            )
            for first in named
            for second in named
        }
    )
