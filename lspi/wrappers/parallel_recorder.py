"""Recording a PettingZoo parallel env."""

from collections.abc import Callable, Collection, Sequence
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from lspi._utils.arrays import Array
from lspi.data.roles import fixed_sum_faults
from lspi.data.spaces import is_structured
from lspi.envs.inspection import describe, wrappers_of
from lspi.wrappers.joint import JointView
from lspi.wrappers.log import FILE_ROWS, Recording, TransitionLog, keeper


def _same(first: Any, second: Any) -> bool:
    alike = type(first) is type(second) is np.ndarray and first.shape == second.shape
    if alike and first.dtype == second.dtype and first.tobytes() == second.tobytes():
        return True
    return np.array_equal(first, second)


def _are_opposed(paid: Array, terminated: Array) -> bool:
    """Whether one's gain is the other's loss. Rewards that never vary show no such thing."""
    first, second = paid.T
    if fixed_sum_faults(first, second, terminated).any():
        return False
    return bool(np.allclose(first, -second) or np.ptp(first[paid.any(axis=1)]) > 0)


def reward_function_of(env: Any) -> Callable[[dict[Any, float]], float] | None:
    """The `reward` that a recorder around the env was given."""
    recorders = (each for each in wrappers_of(env) if isinstance(each, ParallelRecorder))
    return next((each.reward_function for each in recorders), None)


class ParallelRecorder(Recording, BaseParallelWrapper[Any, Any, Any]):
    """Keeps joint transitions in `dataset`, with an action column for each agent.

    Observations are `env.state()`, or all agents' own, joined.

    Parameters
    ----------
    env
        The PettingZoo parallel env to record.
    maximisers
        The agents on the maximising side. Unless this or the env says, two agents whose rewards
        have a fixed sum are opponents, the first maximising, and any others are a team.
    reward
        Turns the dict of all agents' rewards into one. The default is the maximisers' mean.
    folder
        If given, the rows are streamed to files there instead of being kept in memory.
    chunk_rows
        About how many rows each of those files holds.
    """

    def __init__(
        self,
        env: ParallelEnv[Any, Any, Any],
        maximisers: str | Sequence[Any] | None = None,
        reward: Callable[[dict[Any, float]], float] | None = None,
        *,
        folder: str | PathLike[str] | None = None,
        chunk_rows: int = FILE_ROWS,
    ) -> None:
        BaseParallelWrapper.__init__(self, env)
        self._view = view = JointView(env, maximisers)
        self.maximisers = view.maximisers
        self.reward_function = reward or reward_function_of(env)
        # "shared" holds for as long as every agent is seen to observe the state itself.
        facts = {"agents": view.agents, "observed": "shared" if view.has_state else "joined"}
        self._log = TransitionLog(view.observation_space, view.action_space, describe(env) | facts)
        space, actions = view.observation_space, view.action_space
        self._keep_observation: Any = np.array if space is None else keeper(space)
        self._keep_action: Any = keeper(actions) if is_structured(actions) else None
        self._rows: list[dict[str, Any]] = []
        self._before: tuple[Any, Any] | None = None
        self._episode = -1
        self._stream_to(folder, chunk_rows)

    def _look(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> tuple[Any, Any]:
        view, facts = self._view, self._log.metadata
        seen = view.observation(observations)
        if facts["observed"] == "shared" and not all(
            _same(observations.get(agent, seen), seen) for agent in view.agents
        ):
            facts["observed"] = "state"
        return self._keep_observation(seen), view.mask(observations, infos)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._view.require_everyone()
        self._before = self._look(observations, infos)
        self._episode += 1
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        if self._before is None:
            raise gym.error.ResetNeeded("no episode is running: call reset on the ParallelRecorder")
        view = self._view
        if missing := [agent for agent in view.agents if agent not in actions]:
            raise ValueError(f"actions has no entry for {missing}")
        joint = tuple(actions[agent] for agent in view.agents)
        taken = joint if self._keep_action is None else self._keep_action(joint)
        if self._keep_action is None and set(map(type, joint)) != {int}:
            taken = np.hstack(joint)
        result = observations, rewards, terminations, truncations, infos = self.env.step(actions)
        before, self._before = self._before, None
        terminated, truncated = view.ending(terminations, truncations)
        after = self._look(observations, infos)
        self._rows.append(
            {
                "observations": before[0],
                "action_masks": before[1],
                "actions": taken,
                "rewards": float(self.reward_function(rewards)) if self.reward_function else 0.0,
                "agent_rewards": [float(rewards[agent]) for agent in view.agents],
                "local_rewards": [infos.get(a, {}).get("local_reward") for a in view.agents],
                "next_observations": after[0],
                "next_action_masks": after[1],
                "terminated": terminated,
                "truncated": truncated,
                "episode_ids": self._episode,
            }
        )
        if not (terminated or truncated):
            self._before = after
        self._room -= 1
        if self._room <= 0:
            self._spill()
        return result

    def _flush(self) -> Collection[int]:
        if self._rows:
            columns: dict[str, Any] = {k: [row[k] for row in self._rows] for k in self._rows[0]}
            for name in ("action_masks", "next_action_masks"):
                columns[name] = self._log.mask_rows(columns[name])
            if any(None in shares for shares in columns["local_rewards"]):
                del columns["local_rewards"]
            self._log.add(**columns)
            self._rows = []
        return [self._episode]

    def _maximisers(self, paid: Array, terminated: Array) -> list[Any] | None:
        agents = self._view.agents
        if self._view.maximisers is not None or not paid.any():
            return self._view.maximisers
        opposed = len(agents) == 2 and _are_opposed(paid, terminated)
        return agents[:1] if opposed else agents

    @property
    def arrays(self) -> dict[str, Array]:
        columns = super().arrays
        maximisers = self._maximisers(columns["agent_rewards"], columns["terminated"])
        if maximisers is not None:
            self._log.metadata["maximisers"] = maximisers
            if self.reward_function is None:
                own = [agent in maximisers for agent in self._view.agents]
                columns["rewards"] = columns["agent_rewards"][:, own].mean(axis=1)
        if self._view.has_state:
            columns["states"] = columns["observations"]
        return columns
