"""Recording a PettingZoo parallel env."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import gymnasium as gym
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from lspi.wrappers.joint import view_of
from lspi.wrappers.joint_log import JointRecording, RewardFunction
from lspi.wrappers.log import FILE_ROWS


class ParallelRecorder(JointRecording, BaseParallelWrapper[Any, Any, Any]):
    """Keeps joint transitions in `dataset`, with an action column for each agent.

    Observations are `env.state()`, or all agents' own, joined. An agent that has left, or has yet
    to join, is recorded as idle: its mask allows only its first action, and it earns nothing.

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
        reward: RewardFunction | None = None,
        *,
        folder: str | PathLike[str] | None = None,
        chunk_rows: int = FILE_ROWS,
    ) -> None:
        BaseParallelWrapper.__init__(self, env)
        self._prepare(view_of(env, maximisers), reward, folder, chunk_rows)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._begin(observations, infos)
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        if self._before is None:
            raise gym.error.ResetNeeded("no episode is running: call reset on the ParallelRecorder")
        taken = self._view.joint(actions)
        result = self.env.step(actions)
        self._record(taken, *result)
        return result
