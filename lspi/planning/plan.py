"""`lspi.solve`, and the plans that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, floats
from lspi._utils.checks import check_choice, check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.progress import progress_bar
from lspi.agents import methods
from lspi.agents.base import Agent, estimator
from lspi.data.spaces import joint_masks
from lspi.learning.report import Report
from lspi.planning.model import Model
from lspi.policies.listed_games import GamePolicy, ListedMinimax
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Greedy, Minimax
from lspi.policies.turns import TurnPolicy, TurnSchema
from lspi.solvers import planners
from lspi.solvers.turn_tables import backward_induction
from lspi.storage.registry import saved_type
from lspi.values.q_functions import QFunction


@dataclass(eq=False)
class _OptimalQ(QFunction):
    model: Model
    values: FloatArray
    gamma: float
    actions: IntArray | None

    def __post_init__(self) -> None:
        self.schema = self.model.schema

    def ranked(self, observations: Array) -> tuple[FloatArray, Array | None]:
        """The model's own masks rank the actions."""
        states, tables = self.model.index(observations), self.model.tables
        legal = None if tables.legal is None else tables.legal[states]
        roles = self.schema.roles
        values = roles.by_agent(tables.q_values(self.values, self.gamma, states))
        if self.actions is not None:
            chosen = np.arange(values.shape[1]) == self.actions[states, None]
            return values, chosen if legal is None else 1.0 * chosen + legal
        if legal is None or tables.rewards.ndim == 2:
            return values, legal
        return values, roles.by_agent(joint_masks(legal, np.array(roles.table_shape)))


@estimator
class _Solved(Agent):
    """What every plan holds.

    Parameters
    ----------
    model
        The model that was solved.
    gamma
        The discount factor.
    values
        `values[i]` is the maximiser's optimal value in `states[i]`.
    error_bound
        No value is further than this from the truth.
    iterations
        How many the planner took.
    actions
        With no discount, the action in each state. Others of equal value may never end the episode.
    """

    model: Model = field(repr=False)
    gamma: float
    values: FloatArray = field(repr=False)
    error_bound: float
    iterations: int
    actions: IntArray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        model, self.gamma_ = self.model, check_number("gamma", self.gamma, 0, 1)
        self.states, self.values = model.states, floats("values", self.values)
        if self.values.shape != (model.tables.size,):
            raise ValueError(
                f"values has shape {self.values.shape}, for {model.tables.size} states"
            )
        q, schema = _OptimalQ(model, self.values, self.gamma_, self.actions), model.schema
        if schema.takes_turns:
            self.policy_ = TurnPolicy(q, TurnSchema.of(schema, model.states))
        elif model.tables.is_game:
            selector = (Minimax if schema.action_size == 2 else ListedMinimax)(schema)
            self.policy_ = GamePolicy.of(QPolicy(q, selector), model.states, are_all=True)
        else:
            self.policy_ = QPolicy(q, Greedy(schema))
        reason, doubt = (
            f"the values are within {self.error_bound:.1e}",
            model.metadata.get("estimated"),
        )
        findings = [f"The model is an estimate: {doubt}."] * bool(doubt)
        self.report_ = Report("converged", reason, self.iterations, [], self.iterations, findings)

    def __repr__(self) -> str:
        outcome = f"gamma {self.gamma:g}: {self.report_.reason}"
        return f"{type(self).__name__} for {self.model!r}\n  {outcome}"

    @property
    def start_value(self) -> float:
        """The optimal value, averaged over the start distribution."""
        return float(self.model.start_chances() @ self.values)

    q_values = methods.q_values

    def to_saved(self) -> dict[str, Any]:
        return self._saved_settings()

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**saved)


@saved_type
@estimator
class Plan(_Solved):
    """The optimal policy of a finite MDP. It acts like an agent."""


@saved_type
@estimator
class TeamPlan(Plan):
    """The optimal joint policy of a finite team."""

    player = methods.player


@saved_type
@estimator
class GamePlan(_Solved):
    """Both sides' optimal strategies in a finite zero-sum game."""

    strategy = methods.strategy
    player = methods.player


@documented_like(Model.of)
def solve(
    env: Any,
    *,
    gamma: float | None = None,
    method: str | None = None,
    tol: float = 1e-12,
    layout: str | None = None,
    maximisers: str | Sequence[Any] | None = None,
    progress: bool = False,
) -> Plan | GamePlan:
    """The optimal plan for a finite MDP, team or zero-sum game. It acts like an agent.

    Parameters
    ----------
    env
        Anything that `Model.of` takes.
    gamma
        The discount factor, by default the model's. It may be 1 in an MDP whose episodes end, which
        is always solved by policy iteration, and in a game whose states never recur. For someone
        else's game or team the default is 1 if states never recur, and otherwise 0.99.
    method
        "value_iteration" or "policy_iteration" or, for an MDP, "modified_policy_iteration" or
        "linear_program". The default goes by the model's size and shape.
    tol
        The bound on the error, as a share of the largest value.
    layout
        For a pair of arrays, as `Model.from_arrays` takes it.
    progress
        Show a progress bar.
    """
    if layout is not None and not isinstance(env, tuple):
        raise ValueError("layout is for a pair of arrays, (transitions, rewards)")
    model = Model.of(env, maximisers) if layout is None else Model.from_arrays(*env, layout=layout)
    gamma, is_game = model.discount(gamma), model.tables.is_game
    check_choice(
        "method", method, [None, *(planners.GAME_METHODS if is_game else planners.METHODS)]
    )
    with progress_bar(progress, "solve", "iterations") as advance:
        if is_game and gamma == 1:
            found = backward_induction(model.tables, advance, gamma)
        else:
            found = planners.plan(
                model.tables, gamma, method, check_number("tol", tol), advance=advance
            )
    is_team = model.action_space.shape or model.schema.takes_turns
    return (GamePlan if is_game else TeamPlan if is_team else Plan)(model, gamma, *found)
