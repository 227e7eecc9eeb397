"""Q-functions of discrete actions, and models of the logger."""

from functools import singledispatch
from typing import Any

import numpy as np

from lspi.export.features import features, standardised, unknown, unwhitened, weighed
from lspi.export.graph import Tensor, joined
from lspi.export.inputs import Points
from lspi.export.networks import outputs
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel
from lspi.offline.behaviour import CountedBehaviour, NetworkBehaviour
from lspi.offline.conservative_q import MeanQ, NetworkQ
from lspi.solvers.forests import Forest
from lspi.values.layouts import Blocks
from lspi.values.q_functions import LinearQ, RegressorQ
from lspi.values.scores import NetworkScores

Ranked = tuple[Tensor, Tensor | None]
"""Values, or any others that put the actions in the same order, and their ranks."""

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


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
    found = features(basis, points)
    assert isinstance(layout, Blocks)
    if type(basis) is Kernel and marks is None:
        return unwhitened(basis, points) @ (basis.whitening @ layout.by_block(q.weights).T), None

    values = weighed(basis, found, layout.by_block(q.weights).T)
    if marks is None and (type(basis) is not Tabular or basis.nearest):
        return values, None
    touched = layout.by_block(np.ones(layout.size) if marks is None else 1.0 * marks).T
    evidence = weighed(basis, found.op("Abs"), touched)
    known, shares = (evidence > 0).astype(np.float64), q.support.action_shares(layout)
    return values, known if shares is None else known.op("Max", shares)


def forest_sums(forests: dict[int, Forest], rows: Tensor, count: int) -> Tensor:
    """The sum of each forest's leaves, in the column of its action. Other columns are 0."""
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


def network_scores(network: NetworkScores, values: Tensor) -> Tensor:
    """The output of a network that scikit-learn fitted."""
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
        values = forest_sums(models, rows, count) / len(first.roots) + offsets
    elif isinstance(first, NetworkScores):
        offsets[list(models)] = 0.0
        known = joined([network_scores(network, rows) for network in models.values()])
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
