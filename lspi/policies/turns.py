"""Policies for agents that take turns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.positions import Positions
from lspi.data.schema import Schema
from lspi.data.spaces import observation_batch, row_shape
from lspi.envs.masks import mask_of
from lspi.policies.base import Policy, draw, one_hot
from lspi.policies.batches import Checked
from lspi.policies.fitted import FittedPolicy, Player
from lspi.policies.selectors import Selector
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type
from lspi.values.support import top_actions

_FITTED_CELLS, _LISTED_CELLS = 4_000_000, 20_000_000


@saved_type
@dataclass(eq=False)
class TurnSchema(Schema):
    """Also takes an observation as the env gave it, and works out whose move it is.

    On most boards that is a linear function of the observation, such as the difference between the
    two sides' pieces. Where it is not, the logged positions are kept and looked up.
    """

    mover_weights: Array | None = None
    """(a row's width, agents). The constant takes the place of the mover's number."""
    logged: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        width = np.prod(self.observation_shape or ())
        if self.mover_weights is not None:
            self.mover_weights = floats("mover_weights", self.mover_weights)
            if self.mover_weights.shape != (width, len(self.roles.agents)):
                raise ValueError("the weights that tell the mover do not fit the observations")
        self.positions = Positions.of(self.metadata)

    @classmethod
    def of(cls, schema: Schema, rows: Array) -> Self:
        from scipy.sparse.linalg import lsqr

        plain = {each.name: getattr(schema, each.name) for each in fields(Schema)}
        if Positions.of(schema.metadata) is None:
            return cls(**plain)
        rows = rows[
            np.random.default_rng(0).permutation(len(rows))[: _LISTED_CELLS // rows.shape[1]]
        ]
        movers, points = schema.roles.movers(rows), rows.astype(np.float32)
        points[:, 0] = 1
        sample = points[: _FITTED_CELLS // rows.shape[1]][:5000].astype(np.float64)
        agents = range(len(schema.roles.agents))
        weights = np.column_stack(
            [lsqr(sample, movers[: len(sample)] == a, iter_lim=200)[0] for a in agents]
        )
        if np.mean((points @ weights.astype(np.float32)).argmax(axis=1) == movers) >= 1:
            return cls(**plain, mover_weights=weights)
        return cls(**plain, mover_weights=weights, logged=rows[RowIndex(rows).groups()[0]])

    @cached_property
    def _index(self) -> RowIndex | None:
        return None if self.logged is None else RowIndex(self.logged)

    @property
    def hides_the_mover(self) -> bool:
        """Whether some observation was logged with two different movers."""
        if self.logged is None:
            return False
        return len(RowIndex(self.logged[:, 1:]).groups()[0]) < len(self.logged)

    def _likeliest(self, rows: Array, agents: list[int]) -> IntArray:
        """Of those agents. Where several have been the mover, it is the first of them."""
        rows[:, 0] = 1
        scores = (rows @ self.mover_weights)[:, agents]
        for place, agent in enumerate(agents) if self._index else ():
            rows[:, 0] = agent
            scores[self._index.find(rows) >= 0, place] = 1e9 - place  # type: ignore[union-attr]
        return np.take(agents, scores.argmax(axis=1))

    def observations(self, values: Any, side: str | None = None) -> tuple[Array, bool]:
        """Rows, from rows or from the observations of some agent of `side`."""
        shape = self.observation_shape or ()
        is_array = isinstance(values, np.ndarray)
        if self.positions is None or (is_array and values.shape[1:] == shape):
            return observation_batch(values, shape, None)
        signs = self.roles.signs
        agents = np.argsort(-signs, kind="stable") if side is None else self.roles.columns(side)
        own, fitting, fault = None, [], ValueError()
        for agent in agents.tolist():
            space = self.positions.spaces[agent]
            if own is None:
                try:
                    own, single = observation_batch(values, row_shape(space), space)
                except (ValueError, KeyError, TypeError) as error:
                    fault = error if isinstance(error, ValueError) else fault
                    continue
            if self.positions.widths[agent] == own[0].size:
                fitting.append(agent)
        if own is None and np.shape(values)[-1:] == shape:
            return observation_batch(values, shape, None)
        if own is None:
            spaces = self.positions.spaces[agents[0]]
            raise ValueError(f"an observation must be as the env gives it, in {spaces}. {fault}")
        rows = np.zeros((len(own), *shape))
        rows[:, 1 : 1 + own[0].size] = own.reshape(len(own), -1)
        rows[:, 0] = fitting[0] if len(fitting) == 1 else self._likeliest(rows, fitting)
        return rows, single


def spread(values: Array, movers: IntArray, agents: int) -> Array:
    """From a column for each action to one for each agent's action: the mover's, and else zeros."""
    wide = np.zeros((len(values), agents, values.shape[1]), values.dtype)
    wide[np.arange(len(values)), movers] = values
    return wide.reshape(len(values), -1)


def by_mover_schema(schema: Schema) -> Schema:
    """For a task of one agent, whose actions are every agent's in turn."""
    signs = schema.roles.signs.repeat(schema.joint_count)
    stated = {"signs": signs, "movers": len(schema.roles.agents)}
    stated["gamma"] = schema.metadata.get("gamma")
    return Schema(schema.observation_shape, None, spaces.Discrete(len(signs)), stated)


def by_mover(data: Dataset, schema: Schema) -> Dataset:
    """The data as that task. Only the mover's actions are legal, so each gets its own weights."""
    roles, count, wide = schema.roles, schema.joint_count, by_mover_schema(schema)
    movers, agents = roles.movers(data.observations), len(roles.agents)
    everything = np.ones((len(data), count), np.bool_)
    now, later = (
        everything if m is None else m for m in (data.action_masks, data.next_action_masks)
    )
    changes = {
        "actions": movers * count + schema.action_indices(data.actions),
        "action_masks": spread(now, movers, agents),
        "next_action_masks": spread(later, roles.movers(data.next_observations), agents),
        "action_space": wide.action_space,
        "metadata": wide.metadata,
    }
    return Dataset.from_saved(data.to_saved() | changes | {"action_space_given": True})


@dataclass(eq=False)
class ByMover(Policy):
    """A policy of a turn-based game, as one of the task that `by_mover` makes."""

    policy: Policy
    schema: Schema

    def __post_init__(self) -> None:
        self.action_space = by_mover_schema(self.schema).action_space

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        return draw(self.probabilities(observations, masks, rng), rng)

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        roles = self.schema.roles
        movers, agents = roles.movers(observations), len(roles.agents)
        own: Any = None if masks is None else masks.reshape(len(masks), agents, -1).any(axis=1)
        return spread(self.policy.probabilities(observations, own, rng), movers, agents)


class Alternating(Selector):
    """For that task: the highest value where a maximiser moves, and else the lowest."""

    is_cautious = False

    def actions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str, rng: Any
    ) -> IntArray:
        return best_columns(values * self.schema.metadata["signs"], top_actions(ranks, masks))

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        return self.actions(values, ranks, masks, "max", None)


@saved_type
class TurnPolicy(FittedPolicy):
    """The mover's best legal move by `q`, which is the maximiser's.

    `q` has a column for each action, or for each agent's action in turn.
    """

    schema: TurnSchema

    def __init__(self, q: Any, schema: TurnSchema, seed: int | None = None) -> None:
        self.q, self.schema, self.seed = q, schema, seed
        if q.schema.joint_count not in schema.joint_count * np.array([1, len(schema.roles.agents)]):
            raise ValueError("the Q-function does not fit the game's actions")

    def with_weights(self, weights: FloatArray) -> Self:
        return type(self)(self.q.with_weights(weights), self.schema, self.seed)

    def own(self, columns: Any, batch: Array) -> Any:
        """The mover's among the columns of `q`."""
        if columns is None or columns.shape[1] == (count := self.schema.joint_count):
            return columns
        movers = self.schema.roles.movers(batch)
        return columns.reshape(len(batch), -1, count)[np.arange(len(batch)), movers]

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        schema, roles = self.schema, self.schema.roles
        if masks is None and schema.positions is not None:
            masks = schema.positions.masks(batch, schema.joint_count)
        values, ranks = (self.own(each, batch) for each in self.q.ranked(batch))
        signs = roles.signs[roles.movers(batch), None]
        return schema.actions_at(best_columns(signs * values, top_actions(ranks, masks)))

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        return one_hot(self.side_actions(batch, masks, side, None), self.action_space)

    def player(self, side: str = "max", rng: Generator | None = None) -> Player:
        return _TurnPlayer(self, side, rng)

    def to_saved(self) -> dict[str, Any]:
        return {"q": self.q, "schema": self.schema, "seed": self.seed}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**saved)


class _TurnPlayer(Player):
    """Takes every observation for one in which its side is to move."""

    policy: TurnPolicy

    def __init__(self, policy: TurnPolicy, side: str, rng: Generator | None) -> None:
        super().__init__(policy, side, rng)
        self._columns = np.zeros(1, np.int64)

    def checked(self, observations: Any, masks: ArrayLike | None) -> Checked:
        batch, single = self.policy.schema.observations(observations, self.side)
        return batch, single, self.policy.schema.masks(masks, len(batch))

    def act(
        self,
        observations: Mapping[Any, Any],
        *,
        global_state: Any = None,
        infos: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """The move of the one agent whose observation is given."""
        schema = self.policy.schema
        names = schema.roles.names(self.side)
        if (
            schema.positions is None
            or len(observations) != 1
            or not set(observations) <= set(names)
        ):
            raise ValueError(f"pass the observation of the mover alone, which is one of {names}")
        ((agent, own),) = observations.items()
        row = schema.positions.row(schema.roles.agents.index(agent), own)[None]
        mask = mask_of(own, (infos or {}).get(agent))
        if mask is not None:
            mask = np.pad(mask, (0, schema.joint_count - len(mask)))
        return {agent: self._predict(row, mask, False)[0].item()}
