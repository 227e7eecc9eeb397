"""Where PettingZoo envs keep their action masks."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lspi._utils.arrays import BoolArray


def mask_of(observation: Any, info: Any) -> Any:
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    return info.get("action_mask") if isinstance(info, dict) else None


def joint_mask(
    agents: Sequence[Any],
    sizes: Sequence[int],
    observations: Mapping[Any, Any],
    infos: Mapping[Any, Any],
    absent: Collection[Any] = (),
) -> BoolArray | None:
    """The agents' masks side by side. PettingZoo puts them in observations or in infos.

    An agent that is absent, or has no legal action, idles: only its first action is open to it.
    """
    found, is_masked = [], bool(absent)
    for agent in agents:
        found.append(mask := mask_of(observations.get(agent), infos.get(agent)))
        is_masked |= mask is not None
    if not is_masked:
        return None
    parts = [
        np.ones(n, np.bool_) if mask is None else np.ravel(mask) != 0
        for mask, n in zip(found, sizes, strict=True)
    ]
    for agent, part in zip(agents, parts, strict=True):
        if agent in absent or not part.any():
            part[0], part[1:] = True, False
    return np.concatenate(parts)
