"""The whole file: its inputs, its outputs, and what it says about itself."""

import json
from os import PathLike
from typing import Any

import numpy as np

from lspi import __version__
from lspi._utils.arrays import Array
from lspi.data.schema import Schema
from lspi.export.amounts import amounts, places, rounded
from lspi.export.graph import Graph, NotExportable, Tensor, joined
from lspi.export.inputs import Points, legal_actions, legal_together, named_columns, observed
from lspi.export.policies import NEEDS_A_SOLVER, probabilities
from lspi.export.regions import contained
from lspi.offline.assessment import Assessment
from lspi.policies.fitted import FittedPolicy
from lspi.policies.layers import draws
from lspi.policies.recoded import RecodedPolicy
from lspi.storage.archive import replacing
from lspi.values.region import Region


def _written(actions: Any) -> Array:
    """A tensor has one type, so if any action column is text, all are."""
    named = np.asarray(actions)
    return named.astype(str).astype(object) if named.dtype.kind in "OU" else named


def _drawn(shares: Tensor) -> Tensor:
    """A draw from each row of probabilities: the first to ring of clocks with those rates."""
    return (shares.op("RandomUniformLike").op("Log") / shares).argmax()


def _choices(
    policy: FittedPolicy, points: Points, masks: Tensor | None, deterministic: bool
) -> dict[str, Any]:
    schema, graph = policy.schema, points.rows.graph
    found = probabilities(policy, points, masks and legal_together(masks, schema))
    every = schema.actions_at(np.arange(schema.joint_count))
    table = _written(schema.named(every, range(schema.action_size)))
    picks = found.argmax() if deterministic else _drawn(found)
    graph.output("action", picks.rows_of(table), *table.shape[1:])
    graph.output("probabilities", found, len(table))
    return {"actions": table.tolist()}


def _ordered(
    policy: RecodedPolicy, points: Points, masks: Tensor | None, deterministic: bool
) -> dict[str, Any]:
    schema, shape = policy.schema, policy.schema.action_space.shape or ()
    chosen = places(amounts(policy.policy, points, deterministic), policy.recoding, masks)
    labels = [label for own in schema.action_labels for label in own]
    is_text = any(isinstance(label, str) for label in labels)
    firsts = np.cumsum(schema.action_counts) - schema.action_counts
    actions = (joined(chosen) + firsts).rows_of(
        _written([*map(str, labels)] if is_text else labels)
    )
    points.rows.graph.output("action", actions.shaped("Reshape", [0, *shape]), *shape)
    return {}


def _continuous(
    policy: FittedPolicy, points: Points, masks: Tensor | None, deterministic: bool
) -> dict[str, Any]:
    actions = rounded(amounts(policy, points, deterministic), policy.schema)
    points.rows.graph.output("action", actions, *policy.action_space.shape or ())
    return {}


def _columns(schema: Schema) -> list[dict[str, Any]]:
    return [
        {"name": column.name, "kind": column.kind}
        | ({"categories": column.categories} if column.categories else {})
        for column in named_columns(schema) or ()
    ]


def export(
    policy: FittedPolicy,
    region: Region | None,
    assessment: Assessment | None,
    path: str | PathLike[str],
    masks: bool | None,
    deterministic: bool | None,
) -> dict[str, Any]:
    """Writes the file, and gives the facts that it keeps as metadata."""
    schema, graph = policy.schema, Graph()
    never_draws = not draws(policy) if deterministic is None else deterministic
    if not schema.is_one_agent or schema.takes_turns:
        raise NotExportable(NEEDS_A_SOLVER)
    points = observed(graph, schema)
    legal = legal_actions(graph, schema) if (schema.has_masks if masks is None else masks) else None
    if isinstance(policy, RecodedPolicy) and policy.recoding.as_amounts:
        facts = _ordered(policy, points, legal, never_draws)
    else:
        write = _continuous if schema.is_continuous else _choices
        facts = write(policy, points, legal, never_draws)
    if region is not None:
        graph.output("supported", contained(region, points).shaped("Squeeze", [1]))
    is_changed = never_draws and draws(policy)  # The verdict is then on another policy.
    facts |= {
        "columns": _columns(schema),
        "action_columns": schema.action_columns,
        "deterministic": never_draws,
        "assessment": None if is_changed or assessment is None else assessment.to_json(),
    }
    content = graph.serialised(__version__, {key: json.dumps(facts[key]) for key in facts})
    with replacing(path) as file:
        file.write(content)
    return facts | graph.ports()
