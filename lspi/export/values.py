"""Q-functions, networks, models of the logger, and the region that a log covers."""

from functools import singledispatch
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi.export.features import USE_RULES, features, standardised, unwhitened
from lspi.export.graph import NotExportable, Tensor, joined
from lspi.export.inputs import Points
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel
from lspi.offline.behaviour import CountedBehaviour, NetworkBehaviour
from lspi.offline.columns import Encoder
from lspi.offline.conservative_q import MeanQ, NetworkQ
from lspi.solvers.forests import Forest
from lspi.solvers.network import Network
from lspi.values.layouts import Blocks
from lspi.values.q_functions import LinearQ, RegressorQ
from lspi.values.region import DeferredRegion, KnownStates, Neighbourhood
from lspi.values.scores import NetworkScores

Ranked = tuple[Tensor, Tensor | None]
"""Values, or any others that put the actions in the same order, and their ranks."""

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def unknown(part: Any) -> NotExportable:
    name = type(part).__name__.lstrip("_")
    return NotExportable(f"it acts by a {name}, which has no ONNX form. {USE_RULES}")


def layers_of(network: Network) -> list[tuple[FloatArray, FloatArray]]:
    sizes = network.sizes
    blocks = np.split(
        network.parameters.astype(np.float64), np.cumsum((sizes[:-1] + 1) * sizes[1:])[:-1]
    )
    shaped = [block.reshape(-1, width) for block, width in zip(blocks, sizes[1:], strict=True)]
    return [(block[:-1], block[-1]) for block in shaped]


def encoded_times(encoder: Encoder, points: Points, weights: FloatArray, offsets: Any) -> Tensor:
    """`encoder(points) @ weights + offsets`. A one-hot input is the difference of two steps."""
    first = len(encoder.columns)
    scaled = weights[:first] / encoder.spread[:, None]
    steps: list[tuple[int, float, FloatArray]] = []
    offsets = offsets + weights[-1] - encoder.centre @ scaled
    for category in encoder.coded:
        values, column = category.values[:, 0], encoder.columns[category.columns[0]]
        own, first = weights[first : first + len(values)], first + len(values)
        pairs = zip((values[1:] + values[:-1]) / 2, np.diff(own, axis=0), strict=True)
        offsets, steps = offsets + own[0], steps + [(column, *pair) for pair in pairs]
    plain = points.rows.affine(points.selection(encoder.columns) @ scaled, offsets)
    if not steps:
        return plain
    columns, edges, rises = zip(*steps, strict=True)
    return (points.rows.columns(columns) > edges).astype(np.float64).affine(rises, plain)


def later_layers(network: Network, first: Tensor) -> Tensor:
    """`first` is z, the first layer's sums plus 1. A unit is c(z − c), with c = clip(z/2, 0, 1)."""
    sums = first.astype(np.float32)
    for (weights, offsets), shift in zip(layers_of(network)[1:], (1, 0), strict=True):
        bend = sums.op("HardSigmoid", alpha=0.5, beta=0.0)
        sums = (bend * (sums - bend)).affine(weights, offsets + shift)
    return sums.astype(np.float64)


def outputs(network: Network, encoder: Encoder, points: Points) -> Tensor:
    weights, offsets = layers_of(network)[0]
    return later_layers(network, encoded_times(encoder, points, weights, offsets + 1))


@singledispatch
def ranked(q: Any, points: Points) -> Ranked:
    raise unknown(q)


@ranked.register
def _(q: NetworkQ, points: Points) -> Ranked:
    return outputs(q.network, q.encoder, points), None


@ranked.register
def _(q: MeanQ, points: Points) -> Ranked:
    """A member's values are its outputs times scale · (1 − gap), plus the same for each action."""
    parts = [ranked(each, points)[0] * (each.scale * (1 - each.gap)) for each in q.members]
    return parts[0].op("Sum", *parts[1:]), None


@ranked.register
def _(q: LinearQ, points: Points) -> Ranked:
    layout, basis, marks = q.layout, q.layout.basis, q.support.touched
    # A subclass of one of our bases is the user's code.
    translate = features.registry.get(type(basis), features.registry[object])
    found = translate(basis, points)
    assert isinstance(layout, Blocks)
    if type(basis) is Kernel and marks is None:
        return unwhitened(basis, points) @ (basis.whitening @ layout.by_block(q.weights).T), None

    def weighed(own: Tensor, weights: Array) -> Tensor:
        table = 1.0 * layout.by_block(weights).T
        if not basis.has_slots:
            return own @ table
        return found.rows_of(np.vstack([table, 0 * table[0]])).reduced("Sum", keepdims=False)

    values = weighed(found, q.weights)
    if marks is None and (type(basis) is not Tabular or basis.nearest):
        return values, None
    evidence = weighed(found.op("Abs"), np.ones(layout.size) if marks is None else marks)
    known, shares = (evidence > 0).astype(np.float64), q.support.action_shares(layout)
    return values, known if shares is None else known.op("Max", shares)


def _forests(forests: dict[int, Forest], rows: Tensor, count: int) -> Tensor:
    """The mean of each forest's leaves, in the column of its action. Other columns are 0."""
    parts = list(forests.values())
    starts = np.cumsum([0, *(len(forest.cuts) for forest in parts)])[:-1]
    roots = np.concatenate([f.roots + start for f, start in zip(parts, starts, strict=True)])
    children = np.vstack([f.children + start for f, start in zip(parts, starts, strict=True)])
    is_leaf = children[:, 0] == np.arange(len(children))
    splits = ~is_leaf
    splits[roots] = True  # A tree that is one leaf still needs a test, which leads there both ways.
    split_number, leaf_number = np.cumsum(splits) - 1, np.cumsum(is_leaf) - 1
    below, ends = (
        np.where(is_leaf, leaf_number, split_number)[children[splits]].T,
        is_leaf[children[splits]].T,
    )
    actions = np.repeat(list(forests), [len(forest.cuts) for forest in parts])
    return (
        rows.astype(np.float32)
        .astype(np.float64)
        .op(
            "TreeEnsemble",
            n_targets=count,
            tree_roots=split_number[roots].tolist(),
            nodes_modes=np.zeros(splits.sum(), np.uint8),
            nodes_featureids=np.concatenate([f.columns for f in parts])[splits].tolist(),
            nodes_splits=np.concatenate([f.cuts for f in parts])[splits],
            nodes_truenodeids=below[0].tolist(),
            nodes_trueleafs=(1 * ends[0]).tolist(),
            nodes_falsenodeids=below[1].tolist(),
            nodes_falseleafs=(1 * ends[1]).tolist(),
            leaf_targetids=actions[is_leaf].tolist(),
            leaf_weights=np.concatenate([f.values for f in parts])[is_leaf],
        )
    )


def _scores(network: NetworkScores, values: Tensor) -> Tensor:
    for weights, offsets in zip(network.weights[:-1], network.offsets, strict=False):
        values = values.affine(weights, offsets).op(_ACTIVATIONS[network.activation])
    return values.affine(network.weights[-1], network.offsets[-1])


@ranked.register
def _(q: RegressorQ, points: Points) -> Ranked:
    rows, count = standardised(q.standardiser, points), len(q.models)
    models: dict[int, Any] = {i: each for i, each in enumerate(q.models) if each is not None}
    offsets, first = np.full(count, q.support.unknown_value), next(iter(models.values()))
    if isinstance(first, Forest):
        offsets[list(models)] = [forest.origin for forest in models.values()]
        values = _forests(models, rows, count) / len(first.roots) + offsets
    elif isinstance(first, NetworkScores):
        offsets[list(models)] = 0.0
        known = joined([_scores(network, rows) for network in models.values()])
        values = known.affine(np.eye(count)[list(models)], offsets)
    else:
        raise unknown(first)
    ranks = q.support.action_ranks(1)
    return values, None if ranks is None else rows.graph.constant(ranks, np.float64)


@singledispatch
def habits(logger: Any, points: Points) -> Tensor:
    """The logger's probabilities if every action is legal."""
    raise unknown(logger)


@habits.register
def _(logger: CountedBehaviour, points: Points) -> Tensor:
    return points.places_among(logger.states).rows_of(logger.table)


@habits.register
def _(logger: NetworkBehaviour, points: Points) -> Tensor:
    own, share = outputs(logger.network, logger.encoder, points).op("Softmax"), logger.exploration
    return own * (1 - share) + share / logger.network.sizes[-1] if share else own


@singledispatch
def contained(region: Any, points: Points) -> Tensor:
    """(rows, 1)."""
    raise unknown(region)


@contained.register
def _(region: DeferredRegion, points: Points) -> Tensor:
    return contained(region.region, points)


@contained.register
def _(region: KnownStates, points: Points) -> Tensor:
    return (points.places_among(region.states) <= len(region.states) - 1).unsqueezed()


@contained.register
def _(region: Neighbourhood, points: Points) -> Tensor:
    rows = points.rows
    inside = (rows.op("Max", region.low).op("Min", region.high) - rows).reduced("SumSquare") <= 0
    if not len(region.columns):
        return inside
    near = rows.columns(region.columns).closeness(region.scale, region.landmarks).reduced("Max")
    return inside & (near >= -(region.radius**2))
