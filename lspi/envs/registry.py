"""Which ids exist. Entry points are strings, so registering loads no domain."""

from typing import Any, NamedTuple

import gymnasium as gym


class Entry(NamedTuple):
    rules: str
    """`module:Class`. The adapters are that name with `Env` or `VectorEnv` added."""
    step_limit: int
    kwargs: dict[str, Any]


SINGLE_AGENT = {
    "LSPI/ChainWalk-v0": Entry("chain:ChainWalk", 100, {"n_states": 4, "rewarded": [1, 2]}),
    "LSPI/ChainWalk20-v0": Entry("chain:ChainWalk", 100, {"n_states": 20, "rewarded": [0, 19]}),
    "LSPI/ChainWalk50-v0": Entry("chain:ChainWalk", 100, {"n_states": 50, "rewarded": [9, 40]}),
    "LSPI/InvertedPendulum-v0": Entry("pendulum:Pendulum", 3000, {}),
    "LSPI/Bicycle-v0": Entry("bicycle:Bicycle", 72_000, {}),
}


def register_all() -> None:
    for env_id, entry in SINGLE_AGENT.items():
        gym.register(
            env_id,
            entry_point=f"lspi.envs.{entry.rules}Env",
            vector_entry_point=f"lspi.envs.{entry.rules}VectorEnv",
            max_episode_steps=entry.step_limit,
            kwargs=entry.kwargs,
            # The adapter makes both checks itself, which saves two wrappers on every step.
            order_enforce=False,
            disable_env_checker=True,
        )
