"""Where to put a graph's nodes."""

from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from lspi._utils.arrays import FloatArray

_LAID_OUT = 60


@lru_cache(maxsize=8)
def positions(nodes: int, edges: tuple[tuple[int, int], ...]) -> FloatArray:
    """Points in the unit square whose distances resemble those in the graph; a circle if large."""
    angles = 2 * np.pi * np.arange(nodes) / nodes
    points = np.column_stack([np.sin(angles), -np.cos(angles)])
    if edges and nodes <= _LAID_OUT:
        graph = sparse.coo_array((np.ones(len(edges)), np.transpose(edges)), (nodes, nodes))
        hops = shortest_path(graph.tocsr(), directed=False)
        hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
        pull = 1 / np.where(hops > 0, hops**2, np.inf)
        for _ in range(300):  # Stress majorisation.
            offsets = points[:, None] - points
            stretch = hops / np.maximum(np.hypot(*offsets.T), 1e-9)
            wanted = np.einsum("ij,ijk->ik", pull, points + stretch[:, :, None] * offsets)
            points = (points + wanted / pull.sum(axis=1, keepdims=True)) / 2
    points = points - (points.max(axis=0) + points.min(axis=0)) / 2
    return 0.5 + points / (np.ptp(points, axis=0).max() or 1.0)
