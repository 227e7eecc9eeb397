"""Which ids exist. Entry points are strings, so registering loads no domain."""

from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import pettingzoo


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
    "LSPI/InvertedPendulumContinuous-v0": Entry("pendulum:ContinuousPendulum", 3000, {}),
    "LSPI/BicycleContinuous-v0": Entry("bicycle:ContinuousBicycle", 72_000, {}),
    "LSPI/Tetris-v0": Entry("tetris:Tetris", 1_000_000, {}),
}
MULTI_AGENT = {
    "LSPI/Soccer-v0": Entry("soccer:Soccer", 1000, {}),
    "LSPI/FlowControl-v0": Entry("flow_control:FlowControl", 100, {}),
    "LSPI/SysAdmin-v0": Entry("sysadmin:SysAdmin", 200, {}),
    "LSPI/PowerGrid-v0": Entry("power_grid:PowerGrid", 100, {}),
    "LSPI/TeamFlowControl-v0": Entry("team_flow_control:TeamFlowControl", 100, {}),
}


def _turn_by_turn(env_id: str, max_cycles: int = -1, **kwargs: Any) -> Any:
    from pettingzoo.utils import parallel_to_aec

    return parallel_to_aec(pettingzoo.make("parallel", env_id, max_cycles=max_cycles, **kwargs))


def _for_pettingzoo(env_id: str, **_: Any) -> Any:
    raise gym.error.Error(
        f"{env_id} has several agents, so it is a PettingZoo env: make it with "
        f'pettingzoo.make("parallel", "{env_id}")'
    )


def register_all() -> None:
    for env_id, entry in MULTI_AGENT.items():
        limit = entry.step_limit
        pettingzoo.register("parallel", env_id, f"lspi.envs.{entry.rules}Env", max_cycles=limit)
        pettingzoo.register("aec", env_id, partial(_turn_by_turn, env_id), max_cycles=limit)
        # Gymnasium has no other way to say where an id that it lacks can be found.
        gym.register(env_id, partial(_for_pettingzoo, env_id))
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
