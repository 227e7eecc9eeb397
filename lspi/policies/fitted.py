"""What a fit yields: a policy that knows its schema, and so can check and name what it meets."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.seeds import stream
from lspi.data.positions import blank, pieced_together
from lspi.data.roles import SIDES
from lspi.data.schema import Schema
from lspi.envs.masks import joint_mask
from lspi.policies.base import Policy
from lspi.policies.batches import Blockwise, Checked
from lspi.policies.uniform import stacked


class _Medians:
    """Stands in for a generator, so that a policy which draws amounts gives their medians."""

    def random(self, shape: tuple[int, ...]) -> FloatArray:
        return np.full(shape, 0.5)


MEDIANS: Any = _Medians()


class FittedPolicy(Blockwise):
    """`choose` gives every agent's action; `predict` and `player` give one side's."""

    seed: int | None

    @property
    def action_space(self) -> Space[Any]:  # type: ignore[override]
        return self.schema.action_space

    @cached_property
    def own_rng(self) -> Generator:
        """For draws that no caller gives a generator for."""
        return stream(self.seed, "acting")

    @abstractmethod
    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        """That side's actions for a checked batch, with a column for each if it is a team."""

    @abstractmethod
    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        """(rows, that side's joint actions), for a checked batch."""

    def choose(self, observations: Any, masks: ArrayLike | None, rng: Generator | None) -> Any:
        schema = self.schema
        batch, single, masks = super().checked(observations, masks)
        if not self._is_joint:
            actions = self.side_actions(batch, masks, "max", rng)
        else:
            actions = np.empty((len(batch), len(schema.action_counts)), np.int64)
            for side in SIDES[: 1 + schema.is_game]:
                own = self.side_actions(batch, masks, side, rng)
                actions[:, schema.roles.columns(side)] = own.reshape(len(batch), -1)
        return actions[0] if single else actions

    def choose_one(self, observation: Any, mask: ArrayLike | None, rng: Generator | None) -> Any:
        return self.choose(observation, mask, rng)

    def probabilities(
        self, observations: Any, masks: ArrayLike | None, rng: Generator | None = None
    ) -> FloatArray:
        """In a game, the maximiser's."""
        if self.schema.is_continuous:
            raise ValueError("continuous actions have no probabilities: use predict")
        return self.by_blocks(self.side_probabilities, observations, masks, "max")

    @cached_property
    def _is_joint(self) -> bool:
        return bool(self.action_space.shape) and not self.schema.is_continuous

    def checked(self, observations: Any, masks: ArrayLike | None) -> Checked:
        if self._is_joint:
            return self._maximiser.checked(observations, masks)
        return Blockwise.checked(self, observations, masks)

    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        if self._is_joint:
            return self._maximiser.predicted(batch, masks, deterministic)
        if self.schema.is_continuous:
            return self.side_actions(batch, masks, "max", MEDIANS if deterministic else None)
        return self.schema.named(self.side_actions(batch, masks, "max", None))

    def player(self, side: str = "max", rng: Generator | None = None) -> "Player":
        return Player(self, side, rng)

    @cached_property
    def _maximiser(self) -> "Player":
        return self.player()

    def transferred(self, observation_space: Space[Any] | None) -> Self:
        """The same policy for an env of another size, if it has a form for that."""
        return self

    def suited_to(self, schema: Schema) -> Policy:
        policy = self.transferred(schema.observation_space)
        reader, places = policy.schema.reader_of(schema), policy.schema.action_places(schema)
        return (
            policy
            if reader is None and places is None
            else _Translated(policy, schema, reader, places)
        )


@dataclass(eq=False)
class _Translated(Policy):
    """A policy on data that has its columns, or its actions, in another order."""

    policy: FittedPolicy
    schema: Schema
    reader: Callable[[Array], Array] | None
    places: IntArray | None

    def __post_init__(self) -> None:
        self.action_space = self.schema.action_space

    def _inputs(self, observations: Any, masks: BoolArray | None) -> tuple[Any, BoolArray | None]:
        if masks is not None and self.places is not None:
            masks = masks[..., self.places] & (self.places >= 0)
        return observations if self.reader is None else self.reader(observations), masks

    def _placed(self, indices: IntArray) -> IntArray:
        assert self.places is not None
        if len(absent := indices[self.places[indices] < 0]):
            own = self.policy.schema
            action = own.named(own.actions_at(absent[:1])).tolist()[0]
            raise ValueError(
                f"the policy takes action {action!r}, which is not among those here: give the data "
                "its action_space, or a table its action_names"
            )
        return self.places[indices]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = self.policy.choose(*self._inputs(observations, masks), rng)
        if self.places is None:
            return actions
        return self.schema.actions_at(self._placed(self.policy.schema.action_indices(actions)))

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self.choose(stacked(self.schema.observation_space, [observation]), mask, rng)[0]

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        own = self.policy.probabilities(*self._inputs(observations, masks))
        if self.places is None:
            return own
        used, placed = (
            np.flatnonzero(own.any(axis=0)),
            np.zeros((len(own), self.schema.joint_count)),
        )
        placed[:, self._placed(used)] = own[:, used]
        return placed


class SidePolicy(Policy):
    """Gives one side's actions. It sees every agent's masks, since they shape its strategy."""

    side: str


class Player(SidePolicy, Blockwise):
    """One side of a fitted policy. Its actions are always drawn from its strategy."""

    def __init__(self, policy: FittedPolicy, side: str, rng: Generator | None) -> None:
        self.policy, self.side, self._rng = policy, side, rng
        self.schema, self._columns = policy.schema, policy.schema.roles.columns(side)

    @property
    def cells_per_row(self) -> int:
        return self.policy.cells_per_row

    @property
    def action_space(self) -> Space[Any]:  # type: ignore[override]
        return self.policy.schema.roles.space(self.side)

    def suited_to(self, schema: Schema) -> Self:
        return type(self)(self.policy.transferred(schema.observation_space), self.side, self._rng)

    def checked(self, observations: Any, masks: ArrayLike | None) -> Checked:
        """The masks may be only this side's."""
        schema = self.schema
        if masks is not None and np.shape(masks)[-1:] == (len(self._own_masks),):
            everyone = np.ones((*np.shape(masks)[:-1], schema.action_counts.sum()))
            everyone[..., self._own_masks] = masks
            masks = everyone
        return Blockwise.checked(self, observations, masks)

    @cached_property
    def _own_masks(self) -> IntArray:
        return self.schema.roles.mask_columns(self.side)

    def _actions(self, batch: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        actions = self.policy.side_actions(batch, masks, self.side, rng or self._rng)
        return actions.ravel() if len(self._columns) == 1 else actions

    def choose(self, observations: Any, masks: ArrayLike | None, rng: Generator | None) -> Any:
        batch, single, masks = self.checked(observations, masks)
        return self._actions(batch, masks, rng)[0 if single else slice(None)]

    def choose_one(self, observation: Any, mask: ArrayLike | None, rng: Generator | None) -> Any:
        return self.choose(observation, mask, rng)

    def probabilities(
        self, observations: Any, masks: ArrayLike | None, rng: Generator | None = None
    ) -> FloatArray:
        return self.by_blocks(self.policy.side_probabilities, observations, masks, self.side)

    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        return self.schema.named(self._actions(batch, masks, None), self._columns)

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
        schema = self.policy.schema
        is_named = schema.stated_agents or schema.action_columns
        agents = schema.roles.agents if is_named else list(observations)
        if len(agents) != len(schema.action_counts):
            raise ValueError(f"expected observations for {len(schema.action_counts)} agents")
        absent = [agent for agent in agents if agent not in observations]
        if schema.observed == "joined":
            own: Any = schema.observation_space
            seen: Any = tuple(
                blank(own[i]) if agent in absent else observations[agent]
                for i, agent in enumerate(agents)
            )
        elif global_state is not None:
            seen = global_state
        elif schema.observed == "shared" and observations:
            seen = next(observations[agent] for agent in agents if agent in observations)
        elif absent or (seen := pieced_together(schema, observations)) is None:
            raise ValueError(
                "this agent learned from the env's state: pass global_state=env.state()"
            )
        # Missing agents have left, unless none ever does, or the caller holds only one side's.
        own_side = [agents[column] for column in self._columns]
        if not schema.has_masks or set(observations) in (set(), set(own_side)):
            absent = absent if schema.observed == "joined" else []
        mask = joint_mask(agents, schema.action_counts.tolist(), observations, infos or {}, absent)
        actions = np.ravel(self._predict(seen, mask, False)).tolist()
        return {a: action for a, action in zip(own_side, actions, strict=True) if a not in absent}
