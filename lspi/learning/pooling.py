"""Alike agents as one learner, which has every agent's observations, actions and rewards.

Where rewards are rare, this multiplies the evidence, and credits each reward to who earned it.
"""

import numpy as np
from gymnasium import spaces

from lspi.data.dataset import Dataset
from lspi.data.positions import own_columns
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.features.factored import Factor, Factored


def pooled(data: Dataset, schema: Schema) -> Dataset | None:
    """A team of one, with each agent's rows in turn, and its share of the team's reward.

    None unless the agents have observations and actions of one size, and rewards of their own.
    """
    columns, paid, counts = own_columns(schema), data.agent_rewards, schema.action_counts
    if columns is None or paid is None or np.ptp(counts) or np.ptp([*map(len, columns)]):
        return None
    if not np.allclose(paid.mean(axis=1), data.rewards):
        return None
    agents = len(counts)
    seen, reached = (
        np.vstack([as_points(rows)[:, own] for own in columns])
        for rows in (data.observations, data.next_observations)
    )
    now, later = (
        None if masks is None else np.vstack(np.hsplit(masks, agents))
        for masks in (data.action_masks, data.next_action_masks)
    )
    return Dataset(
        seen, (data.actions - schema.first_actions).T.reshape(-1, 1), paid.T.ravel() / agents,
        reached, np.tile(data.terminated, agents), action_masks=now, next_action_masks=later,
        action_space=spaces.MultiDiscrete(counts[:1]),
    )  # fmt: skip


def for_every_agent(basis: Factored, schema: Schema) -> Factored:
    """The one learner's factors, on each agent's own observation. They take the same weights."""
    agents = list(zip(schema.roles.agents, own_columns(schema) or (), strict=True))
    return Factored(
        [
            Factor([name] * len(factor.agents), factor.features, own[factor.columns], f"table {n}")
            for n, factor in enumerate(basis.factors)
            for name, own in agents
        ]
    )
