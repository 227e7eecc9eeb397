"""Selectors for a factored Q. Their values are the cells of the factors' tables."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, all_settings
from lspi.data.roles import SIDES
from lspi.data.schema import Schema
from lspi.data.spaces import choices
from lspi.policies.base import one_hot
from lspi.policies.selectors import Selector, just_below
from lspi.policies.uniform import Uniform
from lspi.solvers.elimination import Elimination
from lspi.solvers.team_games import TeamGame
from lspi.solvers.team_kernels import maximise
from lspi.values.factored import FactoredLayout, require_listable

_GAMES_A_CALL = 1024
"""Between two looks for Ctrl-C."""


def _prohibitive(tables: FloatArray) -> FloatArray:
    """For each row, a penalty larger than any two joint actions' sums can differ by."""
    total = abs(tables).sum(axis=1, keepdims=True)
    return np.where(total > 0, 2 * total, 1.0)


class TeamSelector(Selector):
    is_factored = True
    layout: FactoredLayout
    plans: list[Elimination]
    """Each side's."""

    def allowed(self, ranks: Array | None, masks: BoolArray | None) -> BoolArray | None:
        if masks is None:
            return ranks
        legal = self.layout.barred(masks) == 0
        known = legal if ranks is None else legal & ranks
        return known | (legal & ~self.layout.by_factor(np.logical_or, known))

    def partners(self, side: str) -> dict[Any, list[Any]]:
        """Whom each of that side's agents shares a clique of its plan with."""
        names = self.schema.roles.names(side)
        partners: list[set[int]] = [set() for _ in names]
        for *others, agent in self.plans[SIDES.index(side)].cliques:
            partners[agent].update(others)
            for other in others:
                partners[other].add(agent)
        return {name: [names[i] for i in sorted(partners[n])] for n, name in enumerate(names)}


class TeamGreedy(TeamSelector):
    """By variable elimination: of the legal joint actions that rest on the fewest cells without
    data, the best."""

    def __init__(self, schema: Schema, layout: FactoredLayout) -> None:
        super().__init__(schema, layout)
        self.plans = [Elimination(layout.sizes, layout.scopes, schema.roles.agents)]

    def _best(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> IntArray:
        if ranks is not None:
            values = values - _prohibitive(values) * ~ranks
        if masks is not None:
            values = np.where(self.layout.barred(masks) > 0, -np.inf, values)
        return maximise(self.plans[0].steps, values)[1]

    def actions(
        self,
        values: FloatArray,
        ranks: Array | None,
        masks: BoolArray | None,
        side: str,
        rng: Generator | None,
    ) -> IntArray:
        best = self._best(values, ranks, masks)
        return best + self.schema.first_actions if self.schema.is_offset else best

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        require_listable(self.schema.action_space)
        return super().probabilities(values, ranks, masks, side)

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        return self.layout.certain(self._best(values, ranks, masks))


class TeamMixed(TeamGreedy):
    """Takes a uniformly random joint action in some steps, and otherwise the best."""

    draws, random_share = True, 1 / 3

    @cached_property
    def _uniform(self) -> Uniform:
        return Uniform(self.schema.action_space)

    def _mixed(self, best: FloatArray, even: FloatArray) -> FloatArray:
        return best + self.random_share * (even - best)

    def actions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str, rng: Any
    ) -> IntArray:
        best = super().actions(values, ranks, masks, side, rng)
        is_random = rng.random((len(best), 1)) < self.random_share
        return np.where(is_random, self._uniform.choose(best, masks, rng), best)

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        require_listable(space := self.schema.action_space)
        best = super().actions(values, ranks, masks, side, None)
        return self._mixed(one_hot(best, space), self._uniform.probabilities(best, masks, None))

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        best = super().backup(values, ranks, masks)
        return self._mixed(best, self.layout.uniform(len(best), masks))


class TeamMinimax(TeamSelector):
    """An equilibrium between two teams, each of which draws one joint action."""

    draws, is_cautious = True, False

    def __init__(self, schema: Schema, layout: FactoredLayout) -> None:
        super().__init__(schema, layout)
        roles = schema.roles
        self.game = TeamGame(
            layout.sizes, layout.scopes, roles.columns("max").tolist(), roles.agents
        )
        self.plans = self.game.plans
        self._signs = -np.ones(sum(layout.sizes))
        self._signs[roles.mask_columns("max")] = 1.0

    def _solved(self, tables: FloatArray, masks: BoolArray | None) -> tuple[FloatArray, ...]:
        if masks is not None:  # An illegal action becomes one that loses outright.
            centred = tables - self.layout.by_factor(np.minimum, tables)
            tables = centred - _prohibitive(centred) * self.layout.barred(masks, self._signs)
        if len(tables) <= _GAMES_A_CALL:
            return self.game.solve(tables).distributions
        parts = np.split(tables, range(_GAMES_A_CALL, len(tables), _GAMES_A_CALL))
        solved = [self.game.solve(part).distributions for part in parts]
        return tuple(map(np.concatenate, zip(*solved, strict=True)))

    def distributions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        """That side's strategy, when a cell without data is a little worse for it than any with."""
        if ranks is not None:
            own = values if side == "max" else -values
            low = self.layout.by_factor(np.minimum, np.where(ranks, own, np.inf))
            high = self.layout.by_factor(np.maximum, np.where(ranks, own, -np.inf))
            # The other side's untried actions are no threat: nothing is known to follow from them.
            tried = self.game.beside(ranks, SIDES.index(side))
            own = np.where(ranks, own, np.where(tried, just_below(low, high), high))
            values = own if side == "max" else -own
        return self._solved(values, masks)[SIDES.index(side)]

    def by_clique(self, distributions: FloatArray, side: str) -> dict[tuple[int, ...], FloatArray]:
        """By clique of that side's agents: an axis for any rows, and then one for each agent."""
        plan = self.plans[SIDES.index(side)]
        parts = np.split(distributions, plan.steps.entry_starts[1:-1], axis=-1)
        return {
            tuple(clique): part.reshape(*part.shape[:-1], *plan.steps.sizes[list(clique)])
            for clique, part in zip(plan.cliques, parts, strict=False)
        }

    def actions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str, rng: Any
    ) -> IntArray:
        drawn = self.game.sample(
            SIDES.index(side), self.distributions(values, ranks, masks, side), rng
        )
        schema = self.schema
        return (
            drawn + schema.first_actions[schema.roles.columns(side)] if schema.is_offset else drawn
        )

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        """The product of each agent's distribution, given the others of its clique."""
        require_listable(space := self.schema.roles.space(side))
        settings = all_settings(choices(space)[1])
        joint = np.ones((len(values), len(settings)))
        distributions = self.distributions(values, ranks, masks, side)
        for clique, local in self.by_clique(distributions, side).items():
            given = local / np.maximum(local.sum(axis=-1, keepdims=True), 1e-300)
            joint *= given[:, *settings[:, list(clique)].T]
        return joint

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        """A cell without data stands for the mean of its table's cells with."""
        if ranks is None:
            return self.game.cell_chances(self._solved(values, masks))
        layout, even = self.layout, self.layout.even(ranks)
        filled = np.where(ranks, values, layout.by_factor(np.add, even * values))
        cells = self.game.cell_chances(self._solved(filled, masks))
        return cells * ranks + even * layout.by_factor(np.add, cells * ~ranks)
