"""What a diagnosis says of the observed columns themselves."""

from collections.abc import Iterator

import numpy as np

from lspi._utils.arrays import Array, IntArray
from lspi._utils.compiled import kernel
from lspi.data import oddities
from lspi.data.columns import REQUIRED
from lspi.data.dataset import Dataset
from lspi.features.scaling import clocks_in

_ROWS = 2000


@kernel
def _extreme_rows(values: Array) -> IntArray:
    rows = np.zeros((2, values.shape[1]), np.int64)
    low, high = values[0].copy(), values[0].copy()
    for i in range(len(values)):
        for j in range(values.shape[1]):
            if values[i, j] < low[j]:
                low[j], rows[0, j] = values[i, j], i
            elif values[i, j] > high[j]:
                high[j], rows[1, j] = values[i, j], i
    return rows


class SuspectColumns:
    """Keeps a few rows in place of the dataset, so that the work can wait until it is asked for."""

    def __init__(self, data: Dataset, is_whole: bool) -> None:
        self._is_whole = is_whole
        self._notes, self._head = data.reading.notes if data.reading else [], None
        if data.reading is None and len(data) >= oddities.LEAST_ROWS:
            flat = np.ascontiguousarray(data.observations.reshape(len(data), -1), np.float64)
            self._extremes = _extreme_rows(flat)
            self._extreme_cells = flat[self._extremes, np.arange(flat.shape[1])]
            self._sample, self._schema = flat[:: len(data) // _ROWS + 1].copy(), data.schema
            self._head = {name: getattr(data, name)[:_ROWS].copy() for name in REQUIRED}

    def __iter__(self) -> Iterator[str]:
        yield from self._notes
        if self._head is None:
            return
        columns = self._schema.columns or ()
        names = [repr(name) for column in columns for name in column.position_names]
        clocks = clocks_in(Dataset(**self._head, action_space=self._schema.action_space))
        for place, values in enumerate(self._sample.T):
            column = f"Column {names[place] if names else place} of the observations"
            low, high = oddities.usual_range(values)
            cells, rows = self._extreme_cells[:, place], self._extremes[:, place]
            if place in clocks:
                yield (
                    f"{column} looks like a clock or an id, on which no outcome depends. The "
                    "default features ignore it, and yours should too."
                )
            elif oddities.is_skewed(values):
                yield (
                    f"{column} is heavily skewed. The default features use its ranks; with your "
                    "own, take its logarithm."
                )
            elif cells[0] < low or cells[1] > high:
                worst = int(cells[0] >= low)
                where = f" in row {rows[worst]}" * self._is_whole
                yield (
                    f"{column} has values far from the rest, such as {cells[worst]:g}{where}. "
                    "If that is a faulty reading, correct it or drop the row."
                )
