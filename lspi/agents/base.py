"""What every agent has in common."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, flags, refuse_rows
from lspi._utils.checks import check_number
from lspi.agents.report import Report
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.roles import Roles, suitable_agent
from lspi.data.spaces import all_can_act, choices, joint_masks, members, observation_batch
from lspi.policies.base import Predictor
from lspi.storage import archive


class NotFittedError(ValueError, AttributeError):
    """The agent was used before `fit`."""


@dataclass(eq=False)
class Task:
    """What an agent remembers of the data it was fitted on."""

    observation_shape: tuple[int, ...]
    observation_space: Space[Any] | None
    action_space: Space[Any]
    gamma: float
    metadata: dict[str, Any]

    def __post_init__(self) -> None:
        self.gamma = check_number("gamma", self.gamma, 0, 1)
        self.first_actions, self.action_counts = choices(self.action_space)
        self.is_offset = any(self.first_actions.tolist())
        self._roles: dict[bool, Roles] = {}
        space = self.observation_space
        is_label = isinstance(space, spaces.Discrete)
        self._labels = range(space.start, space.start + space.n) if is_label else range(0)  # type: ignore[union-attr]
        self._mask_shape = (sum(self.action_counts.tolist()),)

    def to_saved(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def roles(self, opposed: bool) -> Roles:
        if opposed not in self._roles:
            self._roles[opposed] = Roles.of(self.metadata, self.action_space, opposed)
        return self._roles[opposed]

    def named(self, actions: Any, columns: Sequence[int] | Array = (0,)) -> Any:
        """Those columns' actions by name, if the data named them."""
        if not (names := self.metadata.get("action_names")):
            return actions
        rows = np.reshape(actions, (-1, len(columns)))
        named = np.empty(rows.shape, object)
        for place, column in enumerate(columns):
            own = names[column]
            named[:, place] = np.array(own, object)[rows[:, place]] if own else rows[:, place]
        return named.reshape(np.shape(actions))[()]

    def joint_masks(self, masks: BoolArray) -> BoolArray:
        return joint_masks(masks, self.action_counts)

    @classmethod
    def of(cls, dataset: Dataset, gamma: float | None) -> Self:
        if not isinstance(dataset, Dataset):
            advice = ": use LSPI, or chunks.load()" * isinstance(dataset, Chunks)
            raise TypeError(f"expected an lspi.Dataset, not {type(dataset).__name__}{advice}")
        gamma = dataset.metadata.get("gamma") if gamma is None else gamma
        if gamma is None:
            raise ValueError("the dataset states no discount factor: pass gamma")
        if not isinstance(dataset.action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(
                f"actions must be discrete, not {dataset.action_space}: record the env through a "
                "wrapper that offers a few of them, or use Stable-Baselines3"
            )
        return cls(
            dataset.observations.shape[1:],
            dataset.observation_space,
            dataset.action_space,
            gamma,
            dict(dataset.metadata),
        )

    def observations(self, values: Any) -> tuple[Array, bool]:
        """A checked batch, and whether `values` was a single observation."""
        space = self.observation_space
        if type(values) in (int, np.int64) and int(values) in self._labels:
            return np.array([values]), True
        batch, single = observation_batch(values, self.observation_shape, space)
        if not len(batch):
            raise ValueError("observation is an empty batch")
        if isinstance(space, spaces.Discrete):
            batch = members("observation", batch, space)
        return batch, single

    def masks(self, values: Any, rows: int) -> BoolArray | None:
        if values is None:
            return None
        alone = rows == len(self.action_counts) == 1 and type(values) is np.ndarray
        if alone and values.shape == self._mask_shape and {1} <= set(values.tolist()) <= {0, 1}:
            return values.astype(np.bool_)[None]
        masks, (width,) = flags("action_masks", values), self._mask_shape
        if masks.shape not in ((width,), (rows, width)):
            raise ValueError(f"action_masks has shape {masks.shape}; expected {(rows, width)}")
        masks = masks if masks.ndim == 2 else np.tile(masks, (rows, 1))
        refuse_rows(
            "action_masks", ~all_can_act(masks, self.action_counts), masks, "allows no action"
        )
        return masks


class Agent(Predictor):
    """Attributes that end in an underscore exist after `fit`."""

    task_: Task
    report_: Report

    def __getattr__(self, name: str) -> Any:
        of_a_fit = name.endswith("_") != name.startswith("_")
        if of_a_fit and "task_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit(dataset)")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    @property
    def gamma_(self) -> float:
        return self.task_.gamma

    @property
    def _own_rng(self) -> Generator:
        if vars(self).get("_rng") is None:
            # A child of the seed, in case an env was given the same one.
            vars(self)["_rng"] = np.random.default_rng(getattr(self, "seed", None)).spawn(2)[1]
        return vars(self)["_rng"]

    def _env(self) -> Any:
        if (env := vars(self)["env"]) is None:
            raise ValueError("a saved agent holds no env: set agent.env before you fit it again")
        return env

    def _same_task(self, dataset: Any, task: Task) -> Dataset:
        """`dataset`, if it could have come from the env that `task` describes."""
        given = Task.of(dataset, task.gamma)
        if (given.observation_shape, given.action_space.shape) != (
            task.observation_shape,
            task.action_space.shape,
        ):
            raise ValueError(
                f"{type(self).__name__} learns from its env, and this data is from another: to "
                f"learn from the data, use {suitable_agent(given.action_space, given.metadata)}"
            )
        return dataset

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, as they are saved. A file holds no env."""
        own: Any = self
        return {f.name: None if f.name == "env" else getattr(own, f.name) for f in fields(own)}

    @abstractmethod
    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        """Actions for a checked batch. Without `rng`, an agent that draws uses its own."""

    def choose(self, observations: Any, masks: Any, rng: Generator | None) -> Any:
        batch, single = self.task_.observations(observations)
        actions = self._act(batch, self.task_.masks(masks, len(batch)), rng)
        return actions[0] if single else actions

    def choose_one(self, observation: Any, mask: Any, rng: Generator | None) -> Any:
        return self.choose(observation, mask, rng)

    def _predict(self, observation: Any, masks: Any, deterministic: bool) -> Any:
        return self.task_.named(self.choose(observation, masks, None))

    def _moved(self, layout: Any, space: Space[Any] | None) -> Self:
        """A copy whose basis suits that observation space, or this agent if its own does."""
        basis = layout.basis.suited_to(space)
        if basis is layout.basis or space is None or space.shape is None:
            return self
        moved, layout = copy(self), copy(layout)
        layout.basis = basis
        task = replace(self.task_, observation_space=space, observation_shape=space.shape)
        # The saved example: an empty board and a piece, or two players and who has the ball.
        example = np.eye(1, space.shape[0], space.shape[0] - 1, np.int64)
        vars(moved).update(_layout=layout, task_=task, _probe=example)
        return moved

    def transfer(self, env: Any) -> Self:
        """The same agent, for an env of another size. `evaluate` does this by itself."""
        return self.suited_to(getattr(env, "state_space", None) or env.observation_space)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted agent, atomically. `lspi.load` opens it."""
        archive.write(path, self)
