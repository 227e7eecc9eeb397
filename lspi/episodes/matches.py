"""Putting an agent, and in a game its opponent, on a source of episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lspi._utils.checks import check_choice
from lspi.data.roles import SIDES, Roles, other_side
from lspi.episodes.opening import open_source
from lspi.episodes.source import Source
from lspi.policies.base import Policy, as_policy
from lspi.policies.sides import Match, SidePolicy


def _known_maximisers(player: Any) -> Any:
    agent = player.agent if isinstance(player, SidePolicy) else player  # type: ignore[attr-defined]
    return agent.task_.metadata.get("maximisers") if hasattr(agent, "roles_") else None


@contextmanager
def open_match(
    agent: Any,
    env: Any,
    max_episode_steps: int | None,
    opponent: Any = None,
    side: str = "max",
    live: bool = False,
) -> Iterator[tuple[Source, Policy]]:
    """The source, and the policy that gives all its actions."""
    check_choice("side", side, SIDES)
    agents = list(getattr(env, "possible_agents", []))
    maximisers = next(
        (
            known
            for known in map(_known_maximisers, (agent, opponent))
            if known and set(known) <= set(agents)
        ),
        agents[:1] if opponent is not None and len(agents) == 2 else None,
    )
    with open_source(env, max_episode_steps, live, maximisers) as source:
        facts, space = source.metadata, source.observation_space
        is_game = len(facts.get("maximisers") or ()) not in (0, len(facts.get("agents", ())))
        if is_game and opponent is None:
            raise ValueError("a game needs an opponent: pass an agent, a policy or 'uniform'")
        if is_game:
            roles = Roles.of(facts, source.action_space, opposed=True)
            yield source, Match({side: agent, other_side(side): opponent}, roles, space)
        elif opponent is not None or side != "max":
            raise ValueError("this env has one side only, so it takes no opponent and no side")
        else:
            yield source, as_policy(agent, space, source.action_space)
