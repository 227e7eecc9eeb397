"""How agents for teams and games play: by side, on arrays or on PettingZoo's dicts."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.seeds import stream
from lspi.agents.base import Agent
from lspi.data.roles import SIDES, Roles
from lspi.policies.base import Predictor, draw
from lspi.policies.sides import SidePolicy
from lspi.wrappers.joint import joint_mask


class MultiAgent(Agent):
    """`choose` gives every agent's action; `predict` and `player` give one side's."""

    opposed = True

    @property
    def roles_(self) -> Roles:
        return self.task_.roles(self.opposed)

    @abstractmethod
    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        """(n, that side's agents), counted from 0."""

    def _side_actions(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        actions, task = self._play(observations, masks, side, rng or self._own_rng), self.task_
        return (
            actions + task.first_actions[self.roles_.columns(side)] if task.is_offset else actions
        )

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        roles = self.roles_
        joint = np.empty((len(observations), len(roles.agents)), np.int64)
        for side in SIDES[: 1 + roles.is_game]:
            joint[:, roles.columns(side)] = self._side_actions(observations, masks, side, rng)
        return joint

    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any:
        return Player(self, "max", None)._predict(observation, masks, deterministic)

    def player(self, side: str = "max", *, seed: int | None = None) -> "Player":
        """That side's player. With a `seed` it draws from a generator of its own."""
        return Player(self, side, None if seed is None else stream(seed, "player"))


class TwoPlayerAgent(MultiAgent):
    @abstractmethod
    def _strategy(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray: ...

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        return draw(self._strategy(observations, masks, side), rng)[:, None]

    def strategy(
        self, observations: Any, side: str = "max", action_masks: Any = None
    ) -> FloatArray:
        """The probability of each of that side's actions, for one observation or a batch."""
        batch, single, masks = self.player(side).checked(observations, action_masks)
        chances = self._strategy(batch, masks, side)
        return chances[0] if single else chances


class Player(SidePolicy, Predictor):
    """One side of an agent. Its actions are always drawn from its strategy."""

    def __init__(self, agent: MultiAgent, side: str, rng: Generator | None) -> None:
        self.agent, self.side, self._rng = agent, side, rng
        self._columns = agent.roles_.columns(side)

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        return type(self)(self.agent.suited_to(observation_space), self.side, self._rng)

    def checked(self, observations: Any, masks: Any) -> tuple[Array, bool, BoolArray | None]:
        """Masks may be everyone's, or only this side's."""
        task = self.agent.task_
        batch, single = task.observations(observations)
        if masks is None:
            return batch, single, None
        if np.shape(masks)[-1:] == (len(own := self.agent.roles_.mask_columns(self.side)),):
            everyone = np.ones((*np.shape(masks)[:-1], task.action_counts.sum()))
            everyone[..., own] = masks
            masks = everyone
        return batch, single, task.masks(masks, len(batch))

    def choose(self, observations: Any, masks: Any, rng: Generator | None) -> Any:
        batch, single, masks = self.checked(observations, masks)
        actions = self.agent._side_actions(batch, masks, self.side, rng or self._rng)
        actions = actions[:, 0] if len(self._columns) == 1 else actions
        return actions[0] if single else actions

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        if self.agent.opposed and len(self._columns) == 1:
            batch, _, masks = self.checked(observations, masks)
            return self.agent._strategy(batch, masks, self.side)
        return self.choose(observations, masks, rng)

    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any:
        return self.agent.task_.named(self.choose(observation, masks, None), self._columns)

    def act(
        self,
        observations: Mapping[Any, Any],
        *,
        global_state: Any = None,
        infos: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """This side's actions, from one joint draw.

        `global_state` is `env.state()`, needed if the agent learned from a state that its agents
        do not each observe. `infos` is needed if the env keeps its action masks there.
        """
        task = self.agent.task_
        agents = task.metadata.get("agents") or list(observations)
        if len(agents) != len(task.action_counts):
            raise ValueError(f"expected observations for {len(task.action_counts)} agents")
        observed = task.metadata.get("observed", "shared")
        if observed == "joined":
            seen = tuple(observations[agent] for agent in agents)
        elif global_state is not None:
            seen = global_state
        elif observed == "shared" and observations:
            seen = next(observations[agent] for agent in agents if agent in observations)
        else:
            raise ValueError(
                "this agent learned from the env's state: pass global_state=env.state()"
            )
        mask = joint_mask(agents, task.action_counts.tolist(), observations, infos or {})
        actions = np.ravel(self._predict(seen, mask, False)).tolist()
        return {agents[c]: action for c, action in zip(self._columns, actions, strict=True)}
