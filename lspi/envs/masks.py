"""Where PettingZoo envs keep their action masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lspi._utils.arrays import BoolArray


def _mask_of(observation: Any, info: Any) -> Any:
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    return info.get("action_mask") if isinstance(info, dict) else None


def joint_mask(
    agents: Sequence[Any],
    sizes: Sequence[int],
    observations: Mapping[Any, Any],
    infos: Mapping[Any, Any],
) -> BoolArray | None:
    """The agents' masks side by side. PettingZoo puts them in observations or in infos."""
    found = [_mask_of(observations.get(agent), infos.get(agent)) for agent in agents]
    if all(mask is None for mask in found):
        return None
    parts = [np.ones(n) if mask is None else mask for mask, n in zip(found, sizes, strict=True)]
    return np.concatenate(parts) != 0
