"""Recording a PettingZoo AEC env, in which agents act one after another."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv
from pettingzoo.utils import BaseWrapper

from lspi._utils.docstrings import documented_like
from lspi.envs.rounds import Rounds
from lspi.wrappers.joint import view_of
from lspi.wrappers.joint_log import JointRecording, RewardFunction
from lspi.wrappers.log import FILE_ROWS
from lspi.wrappers.parallel_recorder import ParallelRecorder


@documented_like(ParallelRecorder)
class AECRecorder(JointRecording, BaseWrapper[Any, Any, Any]):
    """Keeps the moves of a turn-based game in `dataset`, one row each.

    A row's observation is the mover's number, followed by what the mover observed, flattened.
    Some AEC envs say that their agents really move at once. Those are recorded round by round, as
    `ParallelRecorder` would.

    Parameters
    ----------
    env
        The PettingZoo AEC env to record.
    """

    def __init__(
        self,
        env: AECEnv[Any, Any, Any],
        maximisers: str | Sequence[Any] | None = None,
        reward: RewardFunction | None = None,
        *,
        folder: str | PathLike[str] | None = None,
        chunk_rows: int = FILE_ROWS,
    ) -> None:
        if not isinstance(env, AECEnv):
            raise TypeError(
                f"expected a PettingZoo AEC env, not {type(env).__name__}: a parallel env takes a "
                "ParallelRecorder"
            )
        BaseWrapper.__init__(self, env)
        self._rounds = Rounds(env)
        self._prepare(view_of(self._rounds, maximisers), reward, folder, chunk_rows)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._begin(*self._rounds.reset(seed, options))

    def step(self, action: Any) -> None:
        if self._episode < 0:
            raise gym.error.ResetNeeded("no episode is running: call reset on the AECRecorder")
        if (result := self._rounds.move(action)) is not None:
            self._record(self._view.joint(self._rounds.moves, strict=False), *result)
