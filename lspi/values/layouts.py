"""How features and weights make Q-values.

A choice gives each row an action counted from 0, or a probability for each action.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix, floats
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.basis import MAX_SPARSE_FEATURES, Active, Basis
from lspi.features.indicators import Tabular
from lspi.solvers.linear import require_dense_fit
from lspi.solvers.sparse_rows import Wiring, block_values

_FEW_CELLS = 4096


class Layout(ABC):
    """Actions are counted from 0 here. Several agents' joint action counts as one, row-major."""

    size: int
    """The number of weights."""
    _unchecked: tuple[bytes, Any] | None = None
    """An observation and the features of a batch that began with it, until they are compared."""

    def __init__(self, basis: Basis, schema: Schema, example: Matrix) -> None:
        self.basis, self.schema = basis, schema
        self._row_shape, self._storage = example.shape[1:], type(example)
        self.is_sparse = sparse.issparse(example)
        self.width: int = example.shape[-1]
        self.actions = schema.joint_count

    def absolute(self, features: Any) -> Any:
        """The features' sizes, in the same form."""
        if type(features) is not Active:
            return abs(features)
        return (
            features if features.values is None else features._replace(values=abs(features.values))
        )

    def cells_per_row(self, observation: Array) -> int:
        """How many features and values a batch of one like this has."""
        features = self.features(observation)
        return (features.nnz if self.is_sparse else features.size) + self.actions

    def stranded(self, features: Any) -> BoolArray | None:
        """The rows that have no cell in a table; None if there are none."""
        return None

    def choice_of(self, actions: Array) -> Any:
        """The choice that takes these actions."""
        return self.schema.action_indices(actions)

    def expect(self, observations: Array, features: Any) -> None:
        """Compare the first row's features with those that it next gets in another batch."""
        self._unchecked = observations[0].tobytes(), features

    def features(self, observations: Array) -> Matrix:
        features = self.basis.transform(observations)
        if features.shape[1:] != self._row_shape or type(features) is not self._storage:
            raise ValueError(
                f"features changed form between calls: rows of shape {self._row_shape}, "
                f"then {features.shape[1:]}. Each row must depend on its observation alone"
            )
        if self._unchecked is not None:
            self._cross_check(observations, features)
        return features

    def _cross_check(self, observations: Array, features: Any) -> None:
        """Features that use the batch, as by its mean, would differ between `fit` and `predict`."""
        if (earlier := self._unchecked) is None or observations[0].tobytes() != earlier[0]:
            return
        before, now = self._first_row(earlier[1]), self._first_row(features)
        # Loosely, since a float32 product's rounding depends on the batch's size.
        if before.tobytes() != now.tobytes() and abs(before - now).max() > 1e-4 * abs(now).max():
            raise ValueError(
                "the features of one observation changed with the batch around it. Each row must "
                "depend on its observation alone: compute any means and scales beforehand"
            )
        self._unchecked = None

    def _first_row(self, features: Any) -> FloatArray:
        return features[:1].toarray() if self.is_sparse else features[0]

    def expanded_few(self, features: Matrix, choice: Array) -> Matrix:
        """`expanded`, in whichever form is faster for a few rows."""
        return self.expanded(features, choice)

    def taken(self, data: Dataset) -> Matrix:
        """φ(s, a) of each row."""
        return self.expanded(self.features(data.observations), self.choice_of(data.actions))

    def cheap_features(self, observations: Array) -> Any:
        """Features in the cheapest form that `values` takes."""
        return self.features(observations)

    def checked_values(self, features: Any, weights: FloatArray) -> FloatArray:
        values = self.values(features, weights)
        are_indicators = type(features) is Active and features.values is None
        return (
            values
            if are_indicators
            else floats("Q-values, from the features of observation", values)
        )

    @abstractmethod
    def constant_weights(self, observations: Array) -> FloatArray | None:
        """Weights under which every Q is 1, if the features of these rows show any."""

    @abstractmethod
    def values(self, features: Matrix, weights: FloatArray) -> FloatArray:
        """(n, actions)."""

    @abstractmethod
    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        """φ(s, a) in full, (n, size), for each row's action or mix of actions."""

    @abstractmethod
    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        """The features as a CSR array, and how a kernel turns one of its rows into `values`."""


class Blocks(Layout):
    """Each action has its own block of weights, unless the basis ties them."""

    def __init__(self, basis: Basis, schema: Schema, example: Matrix) -> None:
        super().__init__(basis, schema, example)
        self._ties = basis.ties(self.actions)
        self.size = self.actions * self.width if self._ties is None else int(self._ties.max()) + 1
        if not self.is_sparse:
            require_dense_fit(self.size)
        elif self.size > MAX_SPARSE_FEATURES:
            raise ValueError(
                f"{self.actions:,} actions with {self.width:,} features each are over the limit "
                f"of {MAX_SPARSE_FEATURES:,} weights"
            )

    def values(self, features: Any, weights: FloatArray) -> FloatArray:
        if type(features) is Active:
            if weights.shape != (self.size,):  # The kernel would read past them.
                raise ValueError(f"these features need {self.size} weights, not {weights.shape}")
            return block_values(
                features.columns, features.values, weights, self._ties, self.actions
            )
        return features @ self.by_block(weights).T

    def stranded(self, features: Any) -> BoolArray | None:
        if type(self.basis) is not Tabular:
            return None
        if type(features) is not Active:
            return None if features.nnz == features.shape[0] else np.diff(features.indptr) == 0
        cells = features.columns
        return cells[:, 0] < 0 if (cells.item() if len(cells) == 1 else cells.min()) < 0 else None

    def constant_weights(self, observations: Array) -> FloatArray | None:
        seen = observations[:1] if self.basis.has_slots else observations  # Slots are all alike.
        block = None if self._ties is not None else constant_in(self.basis.active(seen))
        return None if block is None else np.tile(block, self.actions)

    def by_block(self, values: Array) -> Array:
        return values.reshape(self.actions, -1) if self._ties is None else values[self._ties]

    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        rows = _spread_over_blocks(features, choice, self.actions)
        if self._ties is None:
            return rows
        columns = self._ties.ravel()[rows.indices]
        return sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], self.size))

    def expanded_few(self, features: Matrix, choice: Array) -> Matrix:
        if self.is_sparse or len(choice) * self.size > _FEW_CELLS:
            return self.expanded(features, choice)
        probabilities = choice if choice.ndim == 2 else choice[:, None] == np.arange(self.actions)
        return (probabilities[:, :, None] * features[:, None]).reshape(len(choice), -1)

    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        places = self.by_block(np.arange(self.size)).T.ravel()
        counts = np.full(self.width, self.actions)
        return as_rows(features), Wiring.of(0 * counts, counts, places)

    def cheap_features(self, observations: Array) -> Any:
        return (
            self.basis.active(observations) if self.basis.has_slots else self.features(observations)
        )


class Shared(Layout):
    """Features of each state-action pair, with one set of weights."""

    def __init__(self, basis: Basis, schema: Schema, example: Matrix) -> None:
        super().__init__(basis, schema, example)
        self.size = self.width
        require_dense_fit(self.size)
        if example.shape[1] != self.actions:
            raise ValueError(
                f"the features are for {example.shape[1]} actions, but the data's action space is "
                f"{schema.action_space}: if the data lacks some, give the Dataset its action_space"
            )

    def values(self, features: Matrix, weights: FloatArray) -> FloatArray:
        return (features.reshape(-1, self.size) @ weights).reshape(len(features), -1)

    def constant_weights(self, observations: Array) -> FloatArray | None:
        pairs = self.features(observations).reshape(-1, self.size)
        return constant_in(
            Active(np.broadcast_to(np.arange(self.size), pairs.shape), pairs, self.size)
        )

    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        return chosen_features(features, choice)

    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        cells, places = np.divmod(np.arange(self.actions * self.size), self.size)
        wiring = Wiring.of(cells, np.ones_like(cells), places)
        return sparse.csr_array(features.reshape(len(features), -1)), wiring


def as_rows(features: Matrix) -> Matrix:
    """As a CSR array. A dense one keeps its zeros, since SciPy takes far longer to find them."""
    if not isinstance(features, np.ndarray):
        return features
    return _spread_over_blocks(features, np.zeros(len(features), np.int32), 1)


def _spread_over_blocks(features: Matrix, choice: Array, blocks: int) -> Matrix:
    """The sparse (n, blocks · d) matrix with each row's features in its chosen blocks."""
    rows, width = features.shape
    if choice.ndim == 2:
        row, block = np.nonzero(choice)
        mix = sparse.csr_array((choice[row, block], (row, np.arange(len(row)))), (rows, len(row)))
        return mix @ _spread_over_blocks(features[row], block, blocks)
    if isinstance(features, np.ndarray):
        kind = np.int32 if max(rows, blocks) * width < 2**31 else np.int64
        columns = np.add.outer(choice * width, np.arange(width), dtype=kind).ravel()
        values, starts = features.ravel(), np.arange(rows + 1, dtype=kind) * width
    else:
        columns = features.indices + np.repeat(choice * width, np.diff(features.indptr))
        values, starts = features.data, features.indptr
    return sparse.csr_array((values, columns, starts), (rows, blocks * width))


def chosen_features(features: FloatArray, choice: Array) -> FloatArray:
    """(n, k) from (n, actions, k)."""
    if choice.ndim == 2:
        return np.einsum("na,nak->nk", choice, features)
    return features[np.arange(len(choice)), choice]


def chosen_values(values: FloatArray, choice: Array) -> FloatArray:
    """(n,) from (n, actions or cells)."""
    return chosen_features(values[:, :, None], choice)[:, 0]


def constant_in(features: Active) -> FloatArray | None:
    """Weights that give 1 on every row: on a constant feature, or indicators of a fixed sum."""
    columns, values, size = features
    if values is None:
        return np.full(size, 1 / columns.shape[1])
    steady = ((columns == columns[0]) & (values == values[0])).all(axis=0) & (values[0] != 0)
    if steady.any():
        return (np.arange(size) == columns[0, steady.argmax()]) / values[0, steady.argmax()]
    indicators = np.ones(size)
    indicators[columns[(values != 0) & (values != 1)]] = 0.0
    sums = (values * indicators[columns] * (columns >= 0)).sum(axis=1)
    return indicators / sums[0] if sums[0] and not np.ptp(sums) else None
