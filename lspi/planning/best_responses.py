"""Learning to beat a fixed policy, in a game whose states cannot be listed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from lspi._utils.arrays import BoolArray
from lspi._utils.checks import check_int
from lspi._utils.intervals import mean_interval
from lspi._utils.seeds import stream
from lspi.agents.teams.team_lspi import TeamLSPI
from lspi.data.dataset import Dataset
from lspi.data.roles import other_side
from lspi.data.schema import Schema
from lspi.data.spaces import choices
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import evaluate
from lspi.learning.kinds import usual_discount
from lspi.policies.base import Policy
from lspi.policies.fitted import FittedPolicy
from lspi.policies.uniform import Exploring

_ROUNDS, _EXPLORATION, _FEWEST_EPISODES, _MOST_EPISODES = 3, 0.2, 30, 2000


@dataclass(eq=False)
class _Reply(Policy):
    """A team's policy, which may be a team of one, as a side of the game."""

    team: FittedPolicy
    action_space: spaces.Space[Any]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = self.team.choose(observations, masks, rng)
        return actions if self.action_space.shape else actions[..., 0]

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self.choose(observation, mask, rng)[()]


def _in_turn(data: Dataset, schema: Schema, side: str) -> Dataset:
    """A row for each of that side's moves, which lasts until its next one."""
    episodes = data.episode_numbers()
    is_own = np.isin(schema.roles.movers(data.observations), schema.roles.columns(side))
    firsts = np.flatnonzero(is_own | (np.diff(episodes, prepend=-1) != 0))
    lasts, rewards = np.append(firsts[1:], len(data)) - 1, np.add.reduceat(data.rewards, firsts)
    is_whole = data.terminated[lasts] | np.isin(
        schema.roles.movers(data.next_observations[lasts]), schema.roles.columns(side)
    )
    if not (kept := is_own[firsts] & is_whole).any():
        raise ValueError(f"the {side!r} side never got to move: pass more steps")
    start, end = data[firsts[kept]], data[lasts[kept]]
    return end.replace(
        observations=start.observations, actions=start.actions, rewards=rewards[kept],
        action_masks=start.action_masks,
    )  # fmt: skip


def _as_team(data: Dataset, side: str) -> Dataset:
    """The task of that side, to which the other is part of the env."""
    schema = data.schema.opposed()
    roles, own = schema.roles, schema.roles.mask_columns(side)
    if schema.takes_turns:
        actions = (data := _in_turn(data, schema, side)).actions[:, None]
    else:
        actions = data.actions[:, roles.columns(side)]
    first, sizes = choices(roles.space(side))
    now, later = (
        m if m is None else m[:, own] for m in (data.action_masks, data.next_action_masks)
    )
    return Dataset(
        data.observations, actions, data.rewards * (1 if side == "max" else -1),
        data.next_observations, data.terminated, truncated=data.truncated, action_masks=now,
        next_action_masks=later, observation_space=data.observation_space,
        action_space=spaces.MultiDiscrete(sizes, start=first),
    )  # fmt: skip


class BestResponses:
    """Any reply's score bounds the best one's from below, if it is measured on fresh games."""

    def __init__(
        self, agent: Any, env: Any, gamma: float | None, maximisers: Any, steps: int,
        seed: int | None,
    ) -> None:  # fmt: skip
        self._agent, self._env, self._maximisers = agent, env, maximisers
        self._steps, self._rng = check_int("steps", steps, 100) // _ROUNDS, stream(seed, "learning")
        probe = collect(env, steps=self._steps // 4, seed=self._seed(), maximisers=maximisers)
        if not probe.schema.is_game and (maximisers or probe.rewards.any()):
            raise ValueError(
                "this env has no exact model, and no opposed sides for a best response to be "
                "learned between: pass maximisers, or score the team with lspi.evaluate"
            )
        schema = probe.schema.opposed()
        self._roles, self._gamma = schema.roles, usual_discount(schema, gamma)

    def _seed(self) -> int:
        return int(self._rng.integers(2**31))

    def _scores(self, reply: Any, side: str, episodes: int) -> Any:
        return evaluate(
            reply, self._env, episodes=episodes, seed=self._seed(), gamma=self._gamma,
            opponent=self._agent, side=side, maximisers=self._roles.maximisers,
        ).discounted_returns  # fmt: skip

    def _gains(self, side: str) -> Any:
        """What the best reply found wins as `side`, game by game. Each learns from the last."""
        space, replies, parts = self._roles.space(side), list[Any](), []
        for _ in range(_ROUNDS):
            explorer = Exploring(replies[-1], space, _EXPLORATION) if replies else "uniform"
            played = collect(
                self._env, steps=self._steps, seed=self._seed(), maximisers=self._roles.maximisers,
                policy={side: explorer, other_side(side): self._agent},
            )  # fmt: skip
            parts.append(_as_team(played, side))
            team = TeamLSPI(gamma=min(self._gamma, 0.99), seed=self._seed())
            replies.append(_Reply(team.fit(Dataset.concatenate(parts)).policy_, space))
        episodes = int(np.clip(played.n_episodes, _FEWEST_EPISODES, _MOST_EPISODES))
        best = max(replies, key=lambda reply: self._scores(reply, side, episodes // 3).mean())
        return self._scores(best, side, episodes)

    def least_loss(self, sides: Sequence[str], value: float) -> float:
        """The mean over `sides` of the agent's loss is at least this, with 95% confidence."""
        losses = [
            self._gains(other_side(side)) + (value if side == "max" else -value) for side in sides
        ]
        games = min(map(len, losses))
        return mean_interval(np.mean([each[:games] for each in losses], axis=0)).low
