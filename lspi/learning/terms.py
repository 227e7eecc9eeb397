"""Learning from data which agents must coordinate, and on which columns.

Q is taken to be a sum of small tables, called terms, over actions and columns. A term grows by a
variable only if that explains more of a target than chance would, among all the tests made.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.data.schema import Schema
from lspi.features.factored import Factored
from lspi.learning.coded_variables import CodedVariables, Term
from lspi.solvers.contingency import split_scores, threshold
from lspi.solvers.elimination import elimination_size

_ROWS_A_CELL, _FEW_CELLS = 25, 40
_OPENINGS, _FOLDS = 8, 4
_MOST_WEIGHTS, _MOST_ROUNDS, _SWEEPS = 2400, 12, 4
_ROUND_WORK, _FEWEST_ROWS = 5e8, 5000
_NEGLIGIBLE = 0.01
"""A share of the target's variance that always counts as noise."""


def _cell_means(cells: IntArray, values: FloatArray, counted: FloatArray | None) -> FloatArray:
    """For each row, the mean of the `counted` values in its cell."""
    sums = np.bincount(cells, values if counted is None else values * counted)
    return (sums / np.maximum(np.bincount(cells, counted), 1))[cells]


class Terms:
    """`budget` is the most entries that eliminating one side's agents may take in a state."""

    def __init__(self, data: Dataset, schema: Schema, budget: int) -> None:
        self._schema, self._budget, self.agents = schema, budget, len(schema.action_counts)
        self._most_cells = max(len(data) // _ROWS_A_CELL, _FEW_CELLS)
        self._variables = variables = CodedVariables(data, schema)
        self._sizes, self._scope = variables.sizes, variables.scope
        self.influence = self._influence(data)
        """For each agent, the columns that its action moves, the surest first."""
        self._errors: FloatArray = np.zeros(len(data))
        self._floor = 0.0
        self.terms: dict[Term, FloatArray] = {}
        """Each one's fitted value in every row."""
        for agent in range(self.agents):
            self.terms[self._first_term(agent)] = np.zeros(len(data))
        self._first = list(self.terms)
        self._most_weights = _MOST_WEIGHTS + self._weights(self._first) * (self.agents > 50)
        self.left_out: set[tuple[int, ...]] = set()
        """Groups of agents that the data would join, but the budget does not allow."""

    def _influence(self, data: Dataset) -> list[list[int]]:
        plain, agents = self._variables.plain, np.arange(self.agents)
        rows = np.flatnonzero(~data.terminated[: self._rows(self.agents * len(plain))])
        actions = np.ascontiguousarray(self._variables.codes[: self.agents, rows])
        scores = np.zeros((len(plain), self.agents))
        for place, column in enumerate(self._variables.columns(plain)) if len(rows) else ():
            before, after = (
                each.reshape(len(data), -1)[rows, column].astype(np.float64)
                for each in (data.observations, data.next_observations)
            )
            cells = self._variables.codes[plain[place], rows].astype(np.int64)
            floor = _NEGLIGIBLE * (changes := after - before).var()
            scores[place] = split_scores(cells, changes, actions, self._sizes, agents, floor)
        least, order = threshold(scores.size), np.argsort(-scores, axis=0, kind="stable")
        return [plain[own[scores[own, a] > least]].tolist() for a, own in enumerate(order.T)]

    def _first_term(self, agent: int) -> Term:
        """On all that the agent observes if that is little, and else on what it moves."""
        own, term = frozenset([agent, *self._variables.observed_by(agent)]), frozenset([agent])
        is_private = len(own) <= len(self._variables.plain)
        if self._variables.size(own) <= (self._most_cells if is_private else _FEW_CELLS):
            return frozenset(v for v in own if v == agent or self._sizes[v] > 1)
        for variable in self.influence[agent]:
            if self._variables.size(term | {variable}) <= min(self._most_cells, _FEW_CELLS * 2):
                term |= {variable}
        return term

    def _weights(self, terms: Iterable[Term]) -> int:
        return sum(map(self._variables.size, terms))

    def _rows(self, tests: int) -> int:
        """How many rows each of so many tests can afford."""
        return max(int(_ROUND_WORK / max(tests, 1)), _FEWEST_ROWS)

    @property
    def scopes(self) -> list[tuple[int, ...]]:
        """The groups of several agents that some term joins, less those within another."""
        groups = {frozenset(self._scope(term)) for term in self.terms}
        widest = (own for own in groups if len(own) > 1 and not any(own < g for g in groups))
        return sorted(tuple(sorted(own)) for own in widest)

    def _refit(self, terms: Iterable[Term], counted: FloatArray | None = None) -> None:
        """One sweep of backfitting, on the rows that are `counted`."""
        for term in terms:
            rest = self._errors + self.terms[term]
            self.terms[term] = _cell_means(self._variables.cells(term), rest, counted)
            self._errors = rest - self.terms[term]

    def _fit(self, targets: FloatArray, counted: FloatArray | None = None) -> None:
        self.terms = dict.fromkeys(self.terms, np.zeros(len(targets)))
        self._errors, self._floor = targets - targets.mean(), _NEGLIGIBLE * targets.var()
        for _ in range(_SWEEPS):
            self._refit(list(self.terms), counted)

    def held_out_errors(self, targets: FloatArray, held_out: IntArray) -> FloatArray:
        """The squared errors in those rows, after a regression on the others."""
        self._fit(targets, np.where(np.isin(np.arange(len(targets)), held_out), 0.0, 1.0))
        return self._errors[held_out] ** 2

    def held_out_advantages(self, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's fitted value, and how much each side's action adds to it: (sides, rows).

        They come from a regression on other rows, so they owe nothing to the row's own outcome.
        """
        folds, roles = np.arange(len(targets)) % _FOLDS, self._schema.roles
        sides = [set(roles.columns(side).tolist()) for side in SIDES[: 1 + self._schema.is_game]]
        values, advantages = np.empty(len(targets)), np.zeros((len(sides), len(targets)))
        for fold in range(_FOLDS):
            held_out = folds == fold
            self._fit(targets, counted := 1.0 - held_out)
            values[held_out] = (targets - self._errors)[held_out]
            for (term, fitted), (side, agents) in product(self.terms.items(), enumerate(sides)):
                if term & agents:
                    usual = _cell_means(self._variables.cells(term - agents), fitted, counted)
                    advantages[side] += held_out * (fitted - usual)
        return values, advantages

    def _scores(
        self, base: Term, tried: list[int], rows: int | None = None, is_free: bool = False
    ) -> FloatArray:
        """Unless they are free, more cells must be worth their price by Schwarz's criterion."""
        cells, errors = self._variables.cells(base, rows), self._errors[:rows]
        price = 0.0 if is_free else math.log(len(self._errors)) * len(cells) / len(self._errors)
        return split_scores(
            cells, errors, self._variables.codes, self._sizes, np.array(tried), self._floor, price
        )

    def _steps(self, joins: bool) -> Iterator[tuple[Term, list[int]]]:
        """Terms or parts of them, each with the variables that it might gain.

        They all join more agents, or none does. Two agents may matter to each other only given some
        columns, so their actions are also tried together on those.
        """
        lone = [frozenset([agent]) for agent in range(self.agents)]
        bases = [*(lone if joins else [frozenset[int]()]), *self.terms]
        if joins:
            columns = [v for v in self._variables.plain.tolist() if self._sizes[v] > 1]
            is_small = self.agents**2 * len(columns) * _FEWEST_ROWS <= _ROUND_WORK / 2
            for agent, first in enumerate(self._first):
                near = columns if is_small else {*first, *self.influence[agent]}
                bases += [frozenset([agent, variable]) for variable in near]
                bases += [
                    first | other - {b} for b, other in enumerate(self._first[: 20 * is_small])
                ]
        for base in dict.fromkeys(bases):
            if tried := self._additions(base, joins):
                yield base, tried

    def _additions(self, base: Term, joins: bool) -> list[int]:
        if joins and not self._scope(base):
            return []
        kind = range(self.agents) if joins else range(self.agents, len(self._sizes))
        room = self._most_cells / self._variables.size(base)
        return [v for v in kind if v not in base and 1 < self._sizes[v] <= room]

    def _is_affordable(self, term: Term) -> bool:
        terms = [*(each for each in self.terms if not each <= term), term]
        if self._weights(terms) > self._most_weights:
            return False
        if not any(set(scope := self._scope(term)) <= each for each in self.terms):
            roles, sizes = self._schema.roles, self._sizes[: self.agents].tolist()
            for sign in set(roles.signs):
                own = [[a for a in self._scope(each) if roles.signs[a] == sign] for each in terms]
                if elimination_size(sizes, own) > self._budget + sum(sizes) * max(sizes):
                    self.left_out.add(scope)
                    return False
        return True

    def _round(self, joins: bool) -> bool:
        """Add each step that passes its test, the surest first. Gives whether any did."""
        steps = list(self._steps(joins))
        tests = sum(len(tried) for _, tried in steps)
        least, found, grew = threshold(tests), [], False
        for base, tried in steps:
            scores = self._scores(base, tried, self._rows(tests))
            found += [(s, base, v) for s, v in zip(scores, tried, strict=True) if s > least / 2]
        for _, base, variable in sorted(found, key=lambda each: -each[0])[: 20 * len(self._sizes)]:
            # The same pattern shows in many candidates, so each is tested again after the last.
            term, tried = base, [variable]
            while tried := [v for v in tried if not any(term | {v} <= t for t in self.terms)]:
                scores = self._scores(term, tried, None if term is base else self._rows(tests))
                if scores.max() <= least or not self._is_affordable(
                    term := term | {tried[scores.argmax()]}
                ):
                    break
                self._add(term)
                # A term is finished first, or others would stand in for what it still lacks.
                grew, tried = True, self._additions(term, False)
        return grew

    def _add(self, term: Term) -> None:
        within = [each for each in self.terms if each <= term]
        self.terms[term] = sum(map(self.terms.pop, within), np.zeros(len(self._errors)))
        self._refit([term, *(each for each in self.terms if each & term)])

    def _cost(self, term: Term, errors: FloatArray) -> float:
        """The squared error that the term would leave, in variances, and the price of its cells."""
        counts = np.bincount(cells := self._variables.cells(term))
        left = errors @ errors - (np.bincount(cells, errors) ** 2 / np.maximum(counts, 1)).sum()
        return left / (errors.var() + self._floor + 1e-300) + 2 * np.count_nonzero(counts)

    def _reconsider(self, agent: int) -> None:
        """Give the agent's own term other columns, if any one or two serve clearly better.

        Pairs are tried whole, since neither half of "beside the goal" tells much alone.
        """
        lone, own = frozenset([agent]), [t for t in self.terms if self._scope(t) == (agent,)]
        moved = set(self._variables.columns(self.influence[agent]))
        singles = [
            v for v in self._additions(lone, False) if moved & set(self._variables.columns([v]))
        ]
        if not own or not singles:
            return
        errors, self._errors = self._errors, self._errors + self.terms[own[0]]
        scores = self._scores(lone, singles, self._rows(self.agents * len(singles)), True)
        rows, least = (
            self._rows(self.agents * len(singles) * _OPENINGS),
            threshold(len(singles) ** 2),
        )
        found = []
        for place in np.argsort(-scores)[:_OPENINGS]:
            if scores[place] > threshold(1):
                found.append(base := lone | {singles[place]})
                if tried := [v for v in self._additions(base, False) if v in singles]:
                    found.append(base | {tried[self._scores(base, tried, rows, True).argmax()]})
        costs = {term: self._cost(term, self._errors) for term in found if not term <= own[0]}
        is_better = costs and min(costs.values()) < self._cost(own[0], self._errors) - least**2
        if is_better and self._is_affordable(best := min(costs, key=costs.__getitem__)):
            del self.terms[own[0]]
            self._first[agent] = best
            self._add(best)
        else:
            self._errors = errors

    def _prune(self) -> None:
        """Drop any variable that only stood in for what a later term explains."""
        for term in list(self.terms):
            others = [each for each in self.terms if each != term]
            kept = [f for f in self._first if f <= term and not any(f <= each for each in others)]
            for variable in sorted(term.difference(*kept), reverse=True):
                rest, errors = term - {variable}, self._errors
                self._errors = errors + self.terms[term]
                is_needed, self._errors = self._scores(rest, [variable])[0] > threshold(1), errors
                if not is_needed:
                    self.terms[rest] = self.terms.pop(term) + self.terms.get(rest, 0.0)
                    self._refit([term := rest])
        for term in [t for t in self.terms if any(t < each for each in self.terms)]:
            self._errors = self._errors + self.terms.pop(term)

    def grow(self, targets: FloatArray) -> bool:
        """Whether the terms changed. Agents are joined only once columns explain no more."""
        before = set(self.terms)
        self._fit(targets)
        for agent in range(self.agents):
            self._reconsider(agent)
        for number in range(_MOST_ROUNDS):
            grew = self._round(False)
            if not (grew and number % 3 < 2) and not self._round(True) and not grew:
                break
            self._refit(list(self.terms))
        if set(self.terms) != before:
            self._prune()
        return set(self.terms) != before

    def falls_short(self, targets: FloatArray, cells: IntArray) -> bool:
        """Whether a table of those cells clearly explains more than the terms do."""
        self._fit(targets)
        sizes, one = np.array([cells.max() + 1]), np.zeros(len(cells), np.int64)
        score = split_scores(one, self._errors, cells[None], sizes, one[:1], self._floor)
        return bool(score[0] > threshold(1))

    def columns_of(self, agent: int) -> list[int]:
        """Those that its action moves, and then those that its terms read."""
        read = {variable for term in self.terms if agent in term for variable in term}
        return self._variables.columns([*sorted(self.influence[agent]), *sorted(read)])

    @property
    def uses_bins(self) -> bool:
        return any(term & self._variables.binned for term in self.terms)

    def basis(self) -> Factored:
        ordered = sorted(self.terms, key=lambda term: (len(term), sorted(term)))
        return Factored([self._variables.factor(term) for term in ordered])
