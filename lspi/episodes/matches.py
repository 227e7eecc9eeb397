"""Putting an agent, and in a game its opponent, on a source of episodes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lspi._utils.checks import check_choice
from lspi.data.roles import SIDES, other_side
from lspi.episodes.opening import Seating, open_source
from lspi.episodes.source import Source
from lspi.policies.base import Policy
from lspi.policies.fitted import FittedPolicy, Player
from lspi.policies.sb3 import has_memory
from lspi.policies.sides import match, whole_policy


def _known_maximisers(player: Any) -> list[Any] | None:
    policy = player.policy if isinstance(player, Player) else getattr(player, "policy_", player)
    return policy.schema.stated_maximisers if isinstance(policy, FittedPolicy) else None


def fitted_maximisers(players: Iterable[Any]) -> list[list[Any]]:
    """For each player that was fitted with sides, its maximisers."""
    return list(filter(None, map(_known_maximisers, players)))


@contextmanager
def open_match(
    agent: Any,
    env: Any,
    max_episode_steps: int | None,
    opponent: Any = None,
    side: str = "max",
    live: bool = False,
    maximisers: str | Sequence[Any] | None = None,
) -> Iterator[tuple[Source, Policy]]:
    """The source, and the policy that gives all its actions."""
    check_choice("side", side, SIDES)
    seating = Seating(maximisers, fitted_maximisers([agent, opponent]), opponent is not None)
    live = live or has_memory(agent) or has_memory(opponent)
    with open_source(env, max_episode_steps, live, seating) as source:
        is_game = (schema := source.schema).is_game
        for own in seating.players if is_game else ():
            if own == schema.roles.names("min"):
                raise ValueError(
                    f"an agent was fitted with the maximisers {own}, but here they are "
                    f"{schema.roles.maximisers}: pass maximisers={own}, and choose its seat by side"
                )
        if is_game and opponent is None:
            raise ValueError("a game needs an opponent: pass an agent, a policy or 'uniform'")
        if is_game:
            yield source, match({side: agent, other_side(side): opponent}, schema)
        elif opponent is not None or side != "max":
            raise ValueError("this env has one side only, so it takes no opponent and no side")
        else:
            yield source, whole_policy(agent, schema)
