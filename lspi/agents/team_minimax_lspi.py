"""LSTDQ and LSPI for a zero-sum game between teams (thesis §6.6).

As in `MinimaxLSPI`, the next features are averaged over both sides' equilibrium strategies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.agents.base import Task
from lspi.agents.kinds import require_game
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.least_squares.teams import FactoredLSPI
from lspi.agents.linear.teams import overwhelming
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.features.basis import Basis
from lspi.policies.sides import Match
from lspi.solvers.elimination import Elimination
from lspi.solvers.team_games import TeamGame, TeamSolutions
from lspi.storage.registry import saved_type

_BATCH = 1024
"""Games between two looks for Ctrl-C."""


def _solved(layout: Any, tables: FloatArray, masks: BoolArray | None) -> TeamSolutions:
    if masks is not None:  # An illegal action becomes one that loses outright.
        centred = tables - layout.by_factor(np.minimum, tables)
        tables = centred - overwhelming(centred) * layout.barred(masks, layout.action_signs)
    return layout.planner.solve(tables)


@saved_type
@dataclass(eq=False)
class TeamMinimaxLSPI(FactoredLSPI):
    """LSPI for two opposed teams. `features` is a list of `Factor`; the rest is as for `LSPI`.

    A side's players draw one joint action together, so they can mix in a correlated way.
    """

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        require_game(self, task, dataset, teams=True)

    def _usual_start(self) -> Any:
        return "uniform"

    def _layout_for(self, basis: Basis, task: Task, observations: Array) -> Any:
        layout, roles = self._factored_layout(basis, task, observations), task.roles(opposed=True)
        maximisers = roles.columns("max").tolist()
        layout.planner = TeamGame(layout.sizes, layout.scopes, maximisers, roles.agents)
        layout.action_signs = -np.ones(sum(layout.sizes))
        layout.action_signs[roles.mask_columns("max")] = 1.0
        return layout

    def _plans(self, layout: Any) -> list[Elimination]:
        return layout.planner.plans

    def _chances(self, layout: Any, features: Any, weights: FloatArray, masks: Any) -> FloatArray:
        """A cell without data stands for the mean of its table's cells with."""
        tables, known = layout.values(features, weights), layout.supported(features)
        if known is not None:
            even = layout.even(known)
            tables = np.where(known, tables, layout.by_factor(np.add, even * tables))
        chances = layout.planner.cell_chances(_solved(layout, tables, masks).distributions)
        if known is None:
            return chances
        return chances * known + even * layout.by_factor(np.add, chances * ~known)

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        def choose(shard: Any) -> FloatArray:
            features, masks, spread = shard.distinct_next
            parts = [
                self._chances(
                    shard.layout, features[rows], weights, None if masks is None else masks[rows]
                )
                for rows in (slice(i, i + _BATCH) for i in range(0, len(features), _BATCH))
            ]
            return np.concatenate(parts)[spread]

        return choose

    def _following(self, policy: Any, layout: Any, task: Task) -> Chooser:
        if isinstance(policy, dict):
            policy = Match(policy, task.roles(opposed=True), task.observation_space)
        return super()._following(policy, layout, task)

    def _distributions(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray:
        """That side's strategy, when a cell without data is a little worse for it than any with."""
        layout: Any = self._layout
        features, tables = self._values(observations)
        if (known := layout.supported(features)) is not None:
            own = tables if side == "max" else -tables
            low = layout.by_factor(np.minimum, np.where(known, own, np.inf))
            spread = layout.by_factor(np.maximum, np.where(known, own, -np.inf)) - low
            dreaded = low - np.where(spread > 0, spread / 20, 1 + abs(low))
            # The other side's untried actions are no threat: nothing is known to follow from them.
            tried = layout.planner.beside(known, SIDES.index(side))
            own = np.where(known, own, np.where(tried, dreaded, low + spread))
            tables = own if side == "max" else -own
        return _solved(layout, tables, masks).distributions[SIDES.index(side)]

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        game: TeamGame = self._layout.planner
        return game.sample(SIDES.index(side), self._distributions(observations, masks, side), rng)

    def _strategy(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray:
        """For a side of one agent, whose only clique is itself."""
        return self._distributions(observations, masks, side)[:, :-1]

    def strategy(
        self, observations: Any, side: str = "max", action_masks: Any = None
    ) -> dict[tuple[Any, ...], FloatArray]:
        """That side's local distributions: by group of agents, an array with an axis for each."""
        batch, single, masks = self.player(side).checked(observations, action_masks)
        plan, names = self._plans(self._layout)[SIDES.index(side)], self.roles_.names(side)
        starts, sizes = plan.steps.entry_starts, plan.steps.sizes
        parts = np.split(self._distributions(batch, masks, side), starts[1:-1], axis=1)
        return {
            tuple(names[i] for i in clique): part.reshape(
                *[-1] * (not single), *sizes[list(clique)]
            )
            for clique, part in zip(plan.cliques, parts, strict=False)
        }


def lstdq_tmg(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one pair of team strategies' Q-function (thesis Fig. 6.11).

    `policy` is as for `lstdq_mg`. Weights, "uniform" and an agent with the same factors are
    averaged over exactly; from any other policy one joint action is drawn for each sample.
    """
    return TeamMinimaxLSPI(features, **settings).evaluate_policy(dataset, policy, model=model)
