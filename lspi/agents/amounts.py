"""What `LSPI`, `FQI` and `Portfolio` share for continuous, ordered and several-column actions."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray, floats
from lspi._utils.blocks import in_blocks
from lspi._utils.docstrings import documented_like
from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.agents import methods
from lspi.agents.base import Agent
from lspi.data.action_boxes import require_within
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.features.scaling import without_wild_rows
from lspi.offline.action_forms import box_schema, form_of
from lspi.policies.box import BoxLogger
from lspi.policies.recoded import RecodedPolicy

A = TypeVar("A", bound=Agent)
_MOST_LOADED = 10**9


def is_continuous(dataset: Any) -> bool:
    return isinstance(dataset, Dataset) and dataset.schema.is_continuous


def is_of_one_agent(dataset: Any) -> bool:
    if not isinstance(dataset, Dataset) or (schema := dataset.schema).takes_turns:
        return False
    return schema.is_one_agent and dataset.agent_rewards is dataset.local_rewards is None


def bytes_on_disk(chunks: Chunks) -> int:
    return sum(path.stat().st_size for path in chunks.paths)


def in_memory(source: Dataset | Chunks) -> Dataset:
    """Continuous actions are learned from all their rows at once."""
    if isinstance(source, Dataset):
        return source
    if (size := bytes_on_disk(source)) > _MOST_LOADED:
        raise ValueError(
            f"continuous actions are learned in memory, and these chunks' {size / 1e9:.1f} GB are "
            f"over the limit of {_MOST_LOADED / 1e9:g} GB: pass fewer, or pass chunks.load()"
        )
    return source.load()


def logger_of(dataset: Dataset, seed: int | None) -> BoxLogger:
    """A model of which continuous actions the data has tried in each state."""
    from lspi.offline.box_behaviour import cloned_in_box
    from lspi.offline.log import Log

    box_schema(dataset)
    with serial_blas:
        return cloned_in_box(Log(without_wild_rows(dataset), 0.0), stream(seed or 0, "learning"))


def fitted_in_another_form(
    agent: A, dataset: Any, fit: Callable[[A, Dataset], A], may_share: bool = True
) -> bool:
    """Fits one agent's several columns as one choice, and many ordered actions as amounts.

    It does nothing, and gives False, if the actions are best learned as they are.
    """
    if not is_of_one_agent(dataset) or not (may_share or dataset.action_space.shape):
        return False
    if (form := form_of(agent, dataset, may_share)).recoding is None:
        return False
    inner = fit(agent._unfitted(), form.data)
    inner.policy_ = form.outward(inner.policy_)
    if (search := vars(inner).get("search_")) is not None:
        search.candidates = list(map(form.outward, search.candidates))
    agent._take_results(inner)
    return True


@documented_like(methods.q_values)
def q_values(self: Agent, observations: Any, actions: ArrayLike | None = None) -> FloatArray:
    """Q, with an axis for each column's actions, after one for the batch if it is a batch.

    Parameters
    ----------
    actions
        Where they are continuous: the action to value, for all observations or for each.
    """
    policy: Any = self.policy_
    schema = policy.schema
    if schema.is_continuous == (actions is None):
        raise ValueError("pass the actions to value if they are continuous, and otherwise none")
    if not (schema.is_continuous or isinstance(policy, RecodedPolicy)):
        return methods.q_values(self, observations)
    batch, single = schema.observations(observations)
    if actions is None:
        values = in_blocks(policy.q_values, batch).reshape(len(batch), *schema.action_counts)
        return values[0] if single else values
    given, size = floats("actions", actions), schema.action_size
    if given.size not in (size, len(batch) * size):
        raise ValueError(f"actions has shape {given.shape}; expected {(len(batch), size)}")
    require_within("actions", given := given.reshape(-1, 1, size), schema.action_space)
    values = in_blocks(policy.q, batch, np.broadcast_to(given, (len(batch), 1, size)))[:, 0]
    return values[0] if single else values
