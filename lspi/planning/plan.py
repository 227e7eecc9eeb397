"""`lspi.solve`, and the plans that it returns."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, floats
from lspi._utils.checks import check_choice, check_number
from lspi._utils.progress import progress_bar
from lspi.agents.base import Agent, Task
from lspi.agents.players import MultiAgent, TwoPlayerAgent
from lspi.agents.report import Report
from lspi.planning.model import Model
from lspi.solvers import planners
from lspi.solvers.matrix_games import solve_checked, solve_restricted
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type


class _Solved(Agent):
    """`values[i]` is the maximiser's optimal value in `states[i]`, to within `error_bound`."""

    def __init__(
        self, model: Model, gamma: float, values: Any, error_bound: float, iterations: int
    ) -> None:
        self.model, self.states = model, model.states
        self.values = floats("values", values).reshape(model.tables.size)
        self.error_bound, self.iterations = error_bound, iterations
        self.task_ = Task(
            model.states.shape[1:],
            model.observation_space,
            model.action_space,
            gamma,
            model.metadata,
        )
        self.report_ = Report(
            "converged", f"the values are within {error_bound:.1e}", iterations, [], iterations
        )

    @property
    def start_value(self) -> float:
        """The optimal value, averaged over the start distribution."""
        return float(self.model.start_chances() @ self.values)

    def _q(self, observations: Array) -> tuple[FloatArray, BoolArray | None]:
        states, tables = self.model.index(observations), self.model.tables
        legal = None if tables.legal is None else tables.legal[states]
        return tables.q_values(self.values, self.gamma_, states), legal

    def q_values(self, observations: Any) -> FloatArray:
        """The optimal Q, with an axis for each column of the actions."""
        batch, single = self.task_.observations(observations)
        values = self._q(batch)[0].reshape(len(batch), *self.task_.action_counts)
        return values[0] if single else values

    def to_saved(self) -> dict[str, Any]:
        names = ("model", "values", "error_bound", "iterations")
        return {name: getattr(self, name) for name in names} | {"gamma": self.gamma_}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**saved)


@saved_type
class Plan(_Solved):
    __doc__ = _Solved.__doc__

    def _best(self, observations: Array, masks: BoolArray | None) -> Array:
        values, legal = self._q(observations)
        return best_columns(values, legal if masks is None else self.task_.joint_masks(masks))

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        return self._best(observations, masks) + self.task_.first_actions[0]


@saved_type
class TeamPlan(MultiAgent, Plan):
    __doc__ = _Solved.__doc__
    opposed = False

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        best = self._best(observations, masks)
        return np.column_stack(np.unravel_index(best, self.task_.action_counts))


@saved_type
class GamePlan(TwoPlayerAgent, _Solved):
    __doc__ = _Solved.__doc__

    def _strategy(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray:
        games, legal = self._q(observations)
        if (masks := legal if masks is None else masks) is None:
            return solve_checked(games)[1 + (side == "min")]
        allowed = np.split(masks, [games.shape[1]], axis=1)
        return solve_restricted(games, *allowed)[1 + (side == "min")]


def solve(
    env: Any,
    *,
    gamma: float | None = None,
    method: str | None = None,
    tol: float = 1e-12,
    progress: bool = False,
) -> Plan | GamePlan:
    """The optimal plan for a finite MDP or two-player zero-sum game. It acts like an agent.

    `env` is anything that `Model.of` takes. `method` is "value_iteration" or "policy_iteration",
    or for an MDP "modified_policy_iteration" or "linear_program"; the default goes by size. `tol`
    bounds the error as a share of the largest value.
    """
    model = Model.of(env)
    gamma, is_game = model.discount(gamma), model.tables.is_game
    check_choice(
        "method", method, [None, *(planners.GAME_METHODS if is_game else planners.METHODS)]
    )
    with progress_bar(progress, "solve", "iterations") as advance:
        found = planners.plan(
            model.tables, gamma, method, check_number("tol", tol), advance=advance
        )
    return (GamePlan if is_game else TeamPlan if model.action_space.shape else Plan)(
        model, gamma, *found
    )
