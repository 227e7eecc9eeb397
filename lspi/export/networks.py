"""The library's own networks, with the encoding of their inputs."""

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.export.graph import Tensor, joined
from lspi.export.inputs import Points
from lspi.offline.columns import Encoder
from lspi.solvers.network import Network


def _layers(network: Network) -> list[tuple[FloatArray, FloatArray]]:
    """Each layer's weights and offsets."""
    sizes = network.sizes
    blocks = np.split(
        network.parameters.astype(np.float64), np.cumsum((sizes[:-1] + 1) * sizes[1:])[:-1]
    )
    shaped = [block.reshape(-1, width) for block, width in zip(blocks, sizes[1:], strict=True)]
    return [(block[:-1], block[-1]) for block in shaped]


def _first_sums(
    encoder: Encoder, points: Points, weights: FloatArray, offsets: FloatArray
) -> Tensor:
    """`encoder(points) @ weights + offsets`, in float32 as the network has it.

    A one-hot input is written as the difference of two steps, each a test of its column.
    """
    first, rows = len(encoder.columns), points.rows
    scaled = rows.affine(
        points.selection(encoder.columns) / encoder.spread, -encoder.centre / encoder.spread
    )
    inputs, matrix, offsets = [scaled], [weights[:first]], offsets + weights[-1]
    columns, edges = [], []
    for category in encoder.coded:
        values = category.values[:, 0]
        own, first = weights[first : first + len(values)], first + len(values)
        columns += [encoder.columns[category.columns[0]]] * (len(values) - 1)
        edges += list((values[1:] + values[:-1]) / 2)
        matrix.append(np.diff(own, axis=0))
        offsets = offsets + own[0]
    if columns:
        inputs.append(points.columns(np.array(columns)) > edges)
    return joined([each.astype(np.float32) for each in inputs]).affine(np.vstack(matrix), offsets)


def outputs(network: Network, encoder: Encoder, points: Points) -> Tensor:
    """A hidden unit gives c(z − c), where z is its sum plus 1 and c = clip(z/2, 0, 1)."""
    (weights, offsets), *later = _layers(network)
    sums = _first_sums(encoder, points, weights, offsets + 1)
    for (weights, offsets), shift in zip(later, (1, 0), strict=True):
        bend = sums.op("HardSigmoid", alpha=0.5, beta=0.0)
        sums = (bend * (sums - bend)).affine(weights, offsets + shift)
    return sums.astype(np.float64)
