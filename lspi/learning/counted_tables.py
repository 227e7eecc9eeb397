"""A model's tables from counted transitions."""

import math

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix
from lspi.data.schema import Schema
from lspi.learning.counts import Counts
from lspi.solvers.bellman import Tables
from lspi.solvers.turn_tables import TurnTables

MAX_PAIRS = 400_000_000


def require_few_pairs(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise ValueError(f"{pairs:,} state-action pairs are over the limit of {MAX_PAIRS:,}")


def tables_for(
    schema: Schema, states: Array, transitions: Matrix, rewards: FloatArray, legal: BoolArray | None
) -> Tables:
    if not (schema.takes_turns and schema.is_game):
        return Tables(transitions, rewards, legal)
    return TurnTables(
        transitions, rewards, legal, signs=schema.roles.signs[schema.roles.movers(states)]
    )


def counted_tables(counts: Counts) -> tuple[Matrix, FloatArray, int]:
    """The transitions, the rewards, and how many legal cells have no data.

    Each of those stands for the mean of its state's cells with data.
    """
    size, each = len(counts.states), math.prod(counts.shape)
    require_few_pairs(size * each)
    missing = counts.legal_cells().ravel().copy()
    missing[counts.cells] = False
    if len(gaps := np.flatnonzero(missing)) >= len(counts.cells):
        raise ValueError(
            f"the data has tried only {len(counts.cells):,} legal actions in its states, and not "
            f"the other {len(gaps):,}: that is too few to stand for a model. Collect more"
        )
    known, state = np.arange(len(counts.cells)), counts.cells // each
    means = sparse.csr_array((1 / np.bincount(state)[state], (state, known)), (size, len(known)))
    to_means = sparse.csr_array((np.ones(len(gaps)), (gaps, gaps // each)), (size * each, size))
    placed = sparse.csr_array(
        (np.ones(len(known)), (counts.cells, known)), (size * each, len(known))
    )
    mix = placed + to_means @ means
    rewards = (mix @ counts.rewards).reshape(size, *counts.shape)
    return sparse.csr_array(mix @ counts.transitions), rewards, len(gaps)
