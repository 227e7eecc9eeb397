"""A whole model of a game whose states recur, from data that has tried its moves only thinly.

A `ChangeModel` speaks for the moves never tried, and for the states that they lead to. Where there
is data too, the model counts as a prior, worth as many samples as that data bears out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.special import gammaln, softmax

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.spaces import joint_actions, joint_masks
from lspi.features.basis import Basis
from lspi.features.indicators import Tabular
from lspi.features.variables import VariableTable, coded, variables_of
from lspi.learning.changes import MOST_CLASSES, ChangeModel, Moves
from lspi.learning.counted_tables import tables_for
from lspi.learning.counts import Counts, is_deterministic
from lspi.solvers.bellman import Tables

_FEWEST_CELLS, _MOST_LEGAL_CELLS, MOST_CELLS = 200, 1_500_000, 20_000_000
_AMPLE = 50
"""Samples of a state and action. With so many everywhere, the data needs no help."""
_WORTHS = np.array([0.3, 3.0, 30.0, 300.0])
"""The numbers of samples that the model's forecast may be worth."""
_LONE_SHARE = 0.04
"""With more of the states visited only once, there are likely to be others that never were."""
_SURE, _FORECAST_ROWS = 0.4, 20_000


class Completed(NamedTuple):
    basis: Basis
    tables: Tables
    note: str


class _Masks:
    """The legal actions in a new state, if one variable tells each action's legality."""

    def __init__(self, codes: IntArray, legal: BoolArray, sizes: IntArray) -> None:
        self._rules: list[tuple[int, BoolArray]] = []
        for column in legal.T:
            for place, own in enumerate(codes.T):
                allowed = np.bincount(own, column, sizes[place]) > 0
                if np.array_equal(allowed[own], column):
                    self._rules.append((place, allowed))
                    break
        self.are_known = len(self._rules) == legal.shape[1]

    def at(self, codes: IntArray) -> BoolArray:
        return np.column_stack([allowed[codes[:, place]] for place, allowed in self._rules])


def _trust(cells: IntArray, counts: FloatArray, forecasts: FloatArray) -> FloatArray:
    """For each cell, the share of its estimate that its own samples should make up.

    The arguments have a row for each outcome. The cells share a prior over the forecast's worth,
    found by expectation-maximisation on the Dirichlet-multinomial likelihood.
    """
    totals = np.bincount(cells, counts)[:, None]
    priors = np.maximum(forecasts, 1e-4)[:, None] * _WORTHS
    terms = gammaln(priors + counts[:, None]) - gammaln(priors)
    logs = np.column_stack([np.bincount(cells, each) for each in terms.T])
    logs += gammaln(_WORTHS) - gammaln(_WORTHS + totals)
    likelihoods, shares = softmax(logs, axis=1), np.ones(len(_WORTHS))
    for _ in range(100):
        posterior = likelihoods * shares
        posterior /= posterior.sum(axis=1, keepdims=True)
        shares = posterior.mean(axis=0) + 1e-6
    return (posterior * totals / (totals + _WORTHS)).sum(axis=1)


class _Completion:
    def __init__(
        self, data: Dataset, schema: Schema, counts: Counts, variables: FloatArray
    ) -> None:
        self._schema, self._counts, self._variables = schema, counts, variables
        self._each, going = math.prod(counts.shape), ~data.terminated
        own, after = coded(counts.states, variables), coded(data.next_observations, variables)
        seen = np.vstack([own, after[going]])
        self._low = seen.min(axis=0)
        self.sizes = seen.max(axis=0) - self._low + 1
        self.codes, after = own - self._low, (after - self._low) * going[:, None]
        joint = joint_actions(schema.action_space).reshape(self._each, -1)
        self._actions = joint[np.argsort(schema.roles.table_cells(joint))] - schema.first_actions
        outcomes = np.column_stack([counts.cell_of_row, data.rewards, going, after])
        firsts, outcome = RowIndex(outcomes).groups()
        state, action = np.divmod(counts.cells[cells := counts.cell_of_row[firsts]], self._each)
        self.moves = Moves(
            self.codes[state], self._actions[action], after[firsts], data.rewards[firsts],
            data.terminated[firsts], np.bincount(outcome, data.weights).astype(float), cells,
        )  # fmt: skip
        everything = np.ones((len(own), sum(counts.shape)), np.bool_)
        self.legal = everything if counts.legal is None else counts.legal

    def _cells(self, first: int) -> IntArray:
        """The legal cells of the states from `first` on."""
        legal = joint_masks(self.legal[first:], np.array(self._counts.shape))
        return first * self._each + np.flatnonzero(legal)

    def _add(self, codes: IntArray, masks: _Masks) -> None:
        codes = codes[RowIndex(self.codes).find(codes) < 0]
        if len(codes):
            codes = codes[RowIndex(codes).groups()[0]]
            legal = masks.at(codes)
            sound = joint_masks(legal, np.array(self._counts.shape)).any(axis=1)
            self.codes = np.vstack([self.codes, codes[sound]])
            self.legal = np.vstack([self.legal, legal[sound]])

    def explore(self, model: ChangeModel) -> list[tuple[Array, ...]]:
        """Forecast every legal cell. If the data seems to lack states, add the likely ones."""
        counts, masks = self._counts, _Masks(self.codes, self.legal, self.sizes)
        visits = np.bincount(counts.cells // self._each, counts.weights)
        grows = masks.are_known and np.mean(visits <= 1) > _LONE_SHARE
        if grows:
            self._add(self.moves.after[~self.moves.terminated], masks)
        found, done, total = list[tuple[Array, ...]](), 0, 0
        while done < len(self.codes):
            cells, done = self._cells(done), len(self.codes)
            total += len(cells)
            for part in np.array_split(cells, len(cells) // _FORECAST_ROWS + 1):
                state, action = np.divmod(part, self._each)
                endings, after, shares = model.forecast(self.codes[state], self._actions[action])
                going = (endings @ (1 - model.kinds[:, 1]))[:, None]
                has_room = total <= _MOST_LEGAL_CELLS and len(self.codes) <= 3 * len(counts.states)
                if grows and has_room:
                    self._add(after[shares * going >= _SURE], masks)
                row, place = np.nonzero(shares * going)
                found.append((part, endings, part[row], after[row, place], shares[row, place]))
        return found

    def _forecasts(self, model: ChangeModel) -> tuple[Matrix, Matrix] | None:
        """By cell: the chance of each kind of ending, and of each state if play goes on."""
        cells, endings, sources, after, shares = map(
            np.concatenate, zip(*self.explore(model), strict=True)
        )
        size, targets = len(self.codes), RowIndex(self.codes).find(after)
        listed = targets >= 0
        onward = sparse.csr_array(
            (shares[listed], (sources[listed], targets[listed])), (size * self._each, size)
        )
        sums, going = (onward @ np.ones(size))[cells], endings @ (1 - model.kinds[:, 1])
        if sums @ going < 0.8 * going.sum():  # The outcomes are too many to list.
            return None
        blind = cells[(sums == 0) & (going > 0)]  # With no idea where it leads, nothing changes.
        onward += sparse.csr_array(
            (np.ones(len(blind)), (blind, blind // self._each)), onward.shape
        )
        onward = sparse.diags_array(1 / np.maximum(onward @ np.ones(size), 1e-300)) @ onward
        row, kind = np.nonzero(endings)
        shape = size * self._each, len(model.kinds)
        return sparse.csr_array((endings[row, kind], (cells[row], kind)), shape), onward.tocsr()

    def completed(self, model: ChangeModel) -> Completed | None:
        if (forecasts := self._forecasts(model)) is None:
            return None
        (endings, onward), moves, counts = forecasts, self.moves, self._counts
        cells, targets = counts.cells[moves.cells], RowIndex(self.codes).find(moves.after)
        # An outcome that leaves the listed states tells nothing of value.
        usable, going = moves.terminated | (targets >= 0), ~moves.terminated & (targets >= 0)
        kind = RowIndex(model.kinds).find(np.column_stack([moves.rewards, moves.terminated]))
        probabilities = endings[cells, kind] * np.where(moves.terminated, 1, onward[cells, targets])
        trust = np.ones(len(counts.cells))
        if len(moves.cells) > len(counts.cells):
            trust = _trust(moves.cells, moves.weights, probabilities)
        shares = usable * trust[moves.cells] * moves.weights / counts.weights[moves.cells]
        rest = np.maximum(1 - np.bincount(cells, shares, onward.shape[0]), 0)
        transitions = sparse.diags_array(rest * (endings @ (1 - model.kinds[:, 1]))) @ onward
        transitions += sparse.csr_array(
            (shares[going], (cells[going], targets[going])), onward.shape
        )
        rewards = rest * (endings @ model.kinds[:, 0])
        rewards += np.bincount(cells, shares * moves.rewards, len(rest))
        codes, added = self.codes + self._low, len(self.codes) - len(counts.states)
        tables = tables_for(
            self._schema,
            codes,
            sparse.csr_array(transitions),
            rewards.reshape(-1, *counts.shape),
            self.legal,
        )
        table = Tabular(codes if added else counts.states, nearest=True)
        untried = len(self._cells(0)) - len(counts.cells)
        note = (
            f"a table of {len(codes):,} states, in which a learned model of the rules stands in "
            f"for {untried:,} untried moves" + f" and {added:,} unvisited states" * bool(added)
        )
        return Completed(VariableTable(self._variables, table) if added else table, tables, note)


def completed(data: Dataset, schema: Schema, counts: Counts, rng: Generator) -> Completed | None:
    """None if the data needs no model, or its states have no variables to learn from."""
    data = data if data.weights is None else data[data.weights > 0]
    legal = int(counts.legal_cells().sum())
    is_ample = counts.weights.min() >= _AMPLE or data.weights is not None
    is_ample = (is_ample or is_deterministic(data)) and legal <= len(counts.cells)
    if (
        is_ample
        or len(counts.cells) < _FEWEST_CELLS
        or legal > _MOST_LEGAL_CELLS
        or data.terminated.all()
    ):
        return None
    if (variables := variables_of(counts.states, schema)).shape[1] < 2:
        return None
    codes = coded(counts.states, variables)
    loses_mover = schema.takes_turns and not np.array_equal(codes[:, 0], counts.states[:, 0])
    if loses_mover or len(RowIndex(codes).groups()[0]) < len(codes):
        return None
    completion = _Completion(data, schema, counts, variables)
    if completion.sizes.max() > MOST_CLASSES:
        return None
    model = ChangeModel(completion.moves, completion.sizes, schema.action_counts)
    if not model.is_feasible:
        return None
    model.train(rng)
    return completion.completed(model)
