"""What can be learned about any env by looking at it."""

import json
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import gymnasium as gym
import pettingzoo
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from lspi.envs.registry import MULTI_AGENT, SINGLE_AGENT
from lspi.envs.simulator import Simulator

EnvLike: TypeAlias = (
    str
    | gym.Env[Any, Any]
    | gym.vector.VectorEnv[Any, Any, Any]
    | pettingzoo.ParallelEnv
    | pettingzoo.AECEnv
    | Simulator
)
"""An id, an env of any kind, or a simulator."""

_NEUTRAL_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
WATCHING_WRAPPERS: set[type] = {
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.vector.RecordEpisodeStatistics,
}
"""They change nothing, but must see every step. The recorders add themselves."""
_NOT_RULES = ("render_mode", "num_envs", "vectorization_mode", "vector_kwargs", "wrappers",
              "autoreset_mode", "max_episode_steps")  # fmt: skip


def make(env_id: str, max_episode_steps: int | None = None, **kwargs: Any) -> Any:
    """From Gymnasium's registry or PettingZoo's."""
    if env_id in pettingzoo.parallel_registry:
        try:
            return pettingzoo.make("parallel", env_id, **{"max_cycles": max_episode_steps} | kwargs)
        except TypeError as error:  # Whoever plays the env then keeps the time.
            if "max_cycles" not in str(error) or max_episode_steps is None:
                raise
            return pettingzoo.make("parallel", env_id, **kwargs)
    if env_id in pettingzoo.aec_registry:
        return pettingzoo.make("aec", env_id, **kwargs)
    return gym.make(env_id, max_episode_steps=max_episode_steps, **kwargs)


def recorded_env(metadata: dict[str, Any]) -> Any:
    """The env, one of ours, that a dataset's metadata names."""
    env_id = metadata.get("env_id")
    if env_id not in SINGLE_AGENT | MULTI_AGENT or metadata.get("wrappers"):
        raise ValueError("the dataset was not recorded on a plain LSPI env: pass fit the model")
    return make(env_id, **metadata.get("env_kwargs", {}))


def is_registered(env_id: str) -> bool:
    registries = gym.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry
    return any(env_id in registry for registry in registries)


def wrappers_of(env: Any) -> Iterator[Any]:
    while env is not getattr(env, "unwrapped", env) and hasattr(env, "env"):
        yield env
        env = env.env


def is_plain(env: Any) -> bool:
    """Whether its wrappers, if any, at most limit its time."""
    return all(type(wrapper) in _NEUTRAL_WRAPPERS for wrapper in wrappers_of(env))


def _innermost_simulator(env: Any) -> Simulator | None:
    inner = getattr(env, "unwrapped", env)
    found = inner if isinstance(inner, Simulator) else getattr(inner, "simulator", None)
    return found if isinstance(found, Simulator) else None


def simulator_of(env: Any) -> Simulator | None:
    """The simulator that behaves exactly as `env` does, time limits aside, if there is one."""
    inner = getattr(env, "unwrapped", env)
    # A subclass that has its own `step` or `reset` has rules that the simulator does not know.
    ours = isinstance(inner, Simulator) or all(
        hasattr(getattr(inner, method, None), "by_simulator") for method in ("step", "reset")
    )
    if ours and is_plain(env):
        return _innermost_simulator(env)
    return None


def require_simulator(env: Any) -> tuple[Simulator, Any]:
    """The simulator of an id, an env or a simulator, and the env or simulator itself."""
    env = make(env) if isinstance(env, str) else env
    simulator = simulator_of(env)
    if simulator is None:
        raise ValueError(
            f"{env} has no batched simulator: pass one of the LSPI envs, with no wrapper that "
            "could change it, or your own lspi.Simulator"
        )
    return simulator, env


def step_limit(env: Any) -> int | None:
    limits: list[Any] = [w._max_episode_steps for w in wrappers_of(env) if isinstance(w, TimeLimit)]
    inner = getattr(env, "unwrapped", env)
    limits += [getattr(inner, name, None) for name in ("max_episode_steps", "max_cycles")]
    return min((limit for limit in limits if isinstance(limit, int)), default=None)


def describe(env: Any) -> dict[str, Any]:
    """A dataset's metadata for this env."""
    metadata: dict[str, Any] = {}
    if (spec := getattr(getattr(env, "unwrapped", env), "spec", None)) is not None:
        metadata["env_id"] = spec.id
        metadata["env_kwargs"] = {
            name: value
            for name, value in spec.kwargs.items()
            if name not in _NOT_RULES and _is_json(value)
        }
    # An env can be inside SB3's Monitor only if SB3 is loaded, and loading it here would be slow.
    monitor = getattr(sys.modules.get("stable_baselines3.common.monitor"), "Monitor", None)
    harmless = {*_NEUTRAL_WRAPPERS, *WATCHING_WRAPPERS, monitor}
    # `make_vec` puts its own around each copy, out of sight of `wrappers_of`.
    makers = (
        [getattr(each, "func", each) for each in spec.kwargs.get("wrappers", ())] if spec else []
    )
    kinds = [kind for kind in [*map(type, wrappers_of(env)), *makers] if kind not in harmless]
    changing = [getattr(kind, "__name__", type(kind).__name__) for kind in kinds]
    if changing:  # The id and arguments alone would then not make this env again.
        metadata["wrappers"] = changing
    if (simulator := _innermost_simulator(env)) and simulator.gamma is not None:
        metadata["gamma"] = simulator.gamma
    if (simulator := simulator_of(env)) and simulator.mirror is not None:
        metadata["mirror"] = simulator.mirror
    if simulator and simulator.agents:
        metadata["agents"] = list(simulator.agents)
        metadata["maximisers"] = list(simulator.maximisers or simulator.agents)
        metadata["observed"] = "shared"
    return metadata


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True
