"""Zero-sum games between two teams whose payoff is a sum of small tables (thesis §6.6).

A team's strategy is one local distribution for each clique of its elimination plan. Those cliques
have the running-intersection property, so agreeing marginals make a joint distribution. The
factored LP maximises over one team's distributions, with the other team's minimum as a cost
network; its duals are the other team's distributions.

A compiled simplex takes each game first, generating only the replies that matter. Every answer
is then certified by a best response for each side, and HiGHS solves the LP for any that fails.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi._utils.checks import check_int
from lspi.solvers import team_kernels
from lspi.solvers.elimination import Elimination, cells_of, require_room
from lspi.solvers.linear_programs import LinearPrograms

MAX_TABLEAU = 100_000
"""Cells. HiGHS takes games whose tableau would be larger."""


class TeamSolutions(NamedTuple):
    values: FloatArray
    distributions: tuple[FloatArray, FloatArray]
    """Each team's local distributions, end to end in its plan's order; the maximisers' first."""


def _players(name: str, numbers: Sequence[int], count: int) -> list[int]:
    players = [check_int(f"each player in {name}", number, 0) for number in numbers]
    if len(set(players)) < len(players) or max(players, default=0) >= count:
        raise ValueError(f"{name} must list different players below {count}, not {players}")
    return players


def _rows(name: str, values: ArrayLike, width: int) -> FloatArray:
    if (rows := floats(name, values)).ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{name} has shape {rows.shape}; expected (n, {width})")
    return rows


class TeamGame:
    """A game between two teams whose payoff is a sum of tables.

    The tables of one game lie end to end, each in row-major order.

    Parameters
    ----------
    sizes
        How many actions each player has.
    scopes
        For each table, the players that it depends on, by number.
    maximisers
        The players of the maximising team, by number.
    names
        What to call the players in an error.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        scopes: Sequence[Sequence[int]],
        maximisers: Sequence[int],
        names: Sequence[Any] | None = None,
    ) -> None:
        sizes = [check_int("each size", size) for size in sizes]
        scopes = [_players("a scope", scope, len(sizes)) for scope in scopes]
        maximisers = _players("maximisers", maximisers, len(sizes))
        if not scopes:
            raise ValueError("a game needs at least one table, but scopes is empty")
        names = range(len(sizes)) if names is None else list(names)
        lengths = [math.prod(sizes[v] for v in scope) for scope in scopes]
        widest = max(scopes, key=len)
        require_room(sum(lengths), widest, names, len(widest) - 1)
        self._lengths, self.table_starts = np.array(lengths), np.cumsum([0, *lengths])
        self.plans: list[Elimination] = []
        self._cells: list[Array] = []  # For each side and table cell: the side's own part of it.
        for team in (sorted(maximisers), sorted(set(range(len(sizes))) - set(maximisers))):
            place = {variable: i for i, variable in enumerate(team)}
            parts = [[v for v in scope if v in place] for scope in scopes]
            own_scopes = [[place[v] for v in part] for part in parts]
            self.plans.append(
                Elimination([sizes[v] for v in team], own_scopes, [names[v] for v in team])
            )
            starts = np.cumsum([0, *(math.prod(sizes[v] for v in part) for part in parts)])
            cells = [starts[f] + cells_of(scopes[f], part, sizes) for f, part in enumerate(parts)]
            self._cells.append(np.concatenate(cells).astype(np.uint32))
        # The simplex lists one team's distributions and searches the other's replies.
        cells = [plan.size * (_freedom(plan) + 2) for plan in self.plans]
        self._listed = int(np.argmin(cells)) if min(cells) <= MAX_TABLEAU else None

    @cached_property
    def _tableau(self) -> FloatArray:
        """Consistent distributions, in terms of the entries whose choice is not 0; then V."""
        plan = self.plans[self._listed or 0]
        free = np.ones(plan.size, np.bool_)
        free[plan.flow.maximum(0).argmax(axis=0)] = False
        flow, columns = plan.flow.T.toarray(), _freedom(plan) + 2
        table = np.zeros((plan.size + 1, columns + -columns % 8))
        table[np.flatnonzero(free), np.arange(1, columns - 1)] = 1.0
        known = np.column_stack([np.eye(len(flow))[:, -1], -flow[:, free]])
        table[np.flatnonzero(~free), : columns - 1] = np.rint(
            np.linalg.solve(flow[:, ~free], known)
        )
        table[-1, columns - 1] = 1.0
        return table

    def solve(self, tables: ArrayLike, *, simplex: bool = True) -> TeamSolutions:
        """An equilibrium of each game.

        Parameters
        ----------
        tables
            A row for each game.
        simplex
            Try the compiled simplex first. Otherwise HiGHS solves all.
        """
        tables = _rows("tables", tables, self.table_starts[-1])
        lows = np.minimum.reduceat(tables, self.table_starts[:-1], axis=1)
        tables = tables - lows.repeat(self._lengths, axis=1)
        scales = np.maximum.reduceat(tables, self.table_starts[:-1], axis=1).sum(axis=1)
        tables /= np.where(scales > 0, scales, 1.0)[:, None]
        xs, ys = mixes = [np.zeros((len(tables), plan.size)) for plan in self.plans]
        if simplex and self._listed is not None:
            own, other = (0, 1) if self._listed == 0 else (1, 0)
            team_kernels.cutting_planes(
                self.plans[own].steps, self.plans[other].steps, self._reads[own],
                self._reads[other], self._cells[own], self._cells[other], self._tableau,
                _freedom(self.plans[own]) + 2, -tables if own else tables, mixes[own], mixes[other],
            )  # fmt: skip
        least, most = self._certify(tables, xs, ys)
        if len(failed := (~(most - least <= team_kernels.GAP)).nonzero()[0]):
            programs = LinearPrograms()
            for g in failed:
                if (found := programs.minimise(*self.linear_program(tables[g]))) is not None:
                    xs[g], ys[g] = found.point[: xs.shape[1]], -found.duals[: ys.shape[1]]
                one = slice(g, g + 1)
                least[one], most[one] = self._certify(tables[one], xs[one], ys[one])
            if not (gap := (most - least).max()) <= 10 * team_kernels.GAP:
                raise ArithmeticError(f"a team game's duality gap stayed at {gap:.1e} of its range")
        return TeamSolutions(lows.sum(axis=1) + scales * (least + most) / 2, (xs, ys))

    @cached_property
    def _reads(self) -> list[tuple[Array, Array]]:
        matrices = [plan.table_reads for plan in self.plans]
        return [(m.indptr.astype(np.uint32), m.indices.astype(np.uint32)) for m in matrices]

    def _certify(self, tables: FloatArray, xs: FloatArray, ys: FloatArray) -> FloatArray:
        own, other = (plan.steps for plan in self.plans)
        return team_kernels.certify(own, other, self._cells[0], self._cells[1], tables, xs, ys)

    def linear_program(self, tables: FloatArray) -> tuple[Any, ...]:
        """The thesis's LP for one game, as arguments of `LinearPrograms.minimise`.

        Parameters
        ----------
        tables
            That game's row of tables.
        """
        own, other = self.plans
        payoffs = sparse.csr_array((tables, self._cells[::-1]), (other.table_size, own.table_size))
        network = -(other.table_reads @ payoffs @ own.table_reads.T)
        matrix = sparse.block_array([[network, other.flow], [own.flow.T, None]], format="csc")
        costs, high = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[0])
        costs[-1], high[-1] = -1.0, 1.0
        low = np.where(np.arange(len(high)) < other.size, -np.inf, high)
        return costs, matrix, low, high, np.where(np.arange(len(costs)) < own.size, 0.0, -np.inf)

    def cell_chances(self, distributions: Sequence[FloatArray]) -> FloatArray:
        """The probability of each table cell when the teams draw independently.

        Parameters
        ----------
        distributions
            Both teams' local distributions, as `solve` gives them.
        """
        first, second = (
            (mix @ plan.table_reads)[:, cells]
            for mix, plan, cells in zip(distributions, self.plans, self._cells, strict=True)
        )
        return np.ascontiguousarray(first * second)

    def beside(self, marked: BoolArray, side: int) -> BoolArray:
        """The cells in which the other team acts as it does in some marked cell of their table.

        Parameters
        ----------
        marked
            A row of flags over the cells, for each game.
        side
            0 for the maximisers, and 1 for the minimisers.
        """
        cells = self._cells[1 - side]
        spread = sparse.csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells)))
        return (marked @ spread)[:, cells] > 0

    def sample(self, side: int, distributions: FloatArray, rng: np.random.Generator) -> IntArray:
        """One joint action of a team for each game.

        Parameters
        ----------
        side
            0 for the maximisers, and 1 for the minimisers.
        distributions
            That team's local distributions, as `solve` gives them.
        rng
            The generator to draw from.
        """
        steps = self.plans[side].steps
        distributions = _rows("distributions", distributions, self.plans[side].size)
        uniforms = rng.random((len(distributions), len(steps.variables)))
        return team_kernels.sample(steps, distributions, uniforms)


def _freedom(plan: Elimination) -> int:
    """How many local probabilities are free once they are consistent."""
    return plan.size - int(plan.steps.message_starts[-1] - plan.table_size)
