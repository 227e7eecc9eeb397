"""What the recorders of several agents share."""

from collections.abc import Callable, Collection
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from lspi._utils.arrays import Array
from lspi.data.roles import fixed_sum_faults
from lspi.envs.inspection import describe, wrappers_of
from lspi.envs.rounds import hides_information
from lspi.wrappers.joint import JointView
from lspi.wrappers.log import Recording, TransitionLog, keeper
from lspi.wrappers.sightlines import Sightlines

RewardFunction: TypeAlias = Callable[[dict[Any, float]], float]
_CELLS = (
    "observations", "action_masks", "actions", "rewards", "next_observations", "next_action_masks",
    "terminated", "truncated", "episode_ids",
)  # fmt: skip


def _are_opposed(paid: Array, terminated: Array) -> bool:
    """Whether one's gain is the other's loss. Rewards that never vary show no such thing."""
    first, second = paid.T
    if fixed_sum_faults(first, second, terminated).any():
        return False
    return bool(np.allclose(first, -second) or np.ptp(first[paid.any(axis=1)]) > 0)


def reward_function_of(env: Any) -> RewardFunction | None:
    """The `reward` that a recorder around the env was given."""
    recorders = (each for each in wrappers_of(env) if isinstance(each, JointRecording))
    return next((each.reward_function for each in recorders), None)


class JointRecording(Recording):
    """Takes the results of a parallel env's `reset` and `step`."""

    def _prepare(
        self,
        view: JointView,
        reward: RewardFunction | None,
        folder: str | PathLike[str] | None,
        chunk_rows: int,
    ) -> None:
        self._view, self.maximisers = view, view.maximisers
        self.reward_function: RewardFunction | None = reward or reward_function_of(view.env)
        space = view.observation_space
        self._log = TransitionLog(space, view.action_space, describe(view.env) | view.facts)
        if hides_information(view.env):
            self._log.metadata["hidden_information"] = True
        self._keep_observation: Callable[[Any], Any] = np.array if space is None else keeper(space)
        self._sightlines = Sightlines(view) if view.has_state else None
        self._cells: list[Any] = []
        self._paid: list[float] = []
        self._shares: list[Any] = []
        self._before: tuple[Any, Any] | None = None
        self._episode = -1
        self._stream_to(folder, chunk_rows)

    def _look(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> tuple[Any, Any]:
        seen = self._keep_observation(self._view.observation(observations))
        if self._sightlines is not None:
            self._sightlines.watch(observations, seen)
        return seen, self._view.mask(observations, infos)

    def _begin(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> None:
        self._view.begin()
        self._before = self._look(observations, infos)
        self._episode += 1

    def _record(
        self, taken: Any, observations: Any, rewards: Any, terminations: Any, truncations: Any,
        infos: Any,
    ) -> None:  # fmt: skip
        view, before, self._before = self._view, self._before, None
        assert before is not None
        terminated, truncated = view.ending(terminations, truncations)
        after = self._look(observations, infos)
        reward = float(self.reward_function(rewards)) if self.reward_function else 0.0
        paid = [float(rewards.get(agent, 0)) for agent in view.agents]
        # Flat lists, since a list or a dict kept for each step keeps the garbage collector busy.
        self._shares += [infos.get(agent, {}).get("local_reward") for agent in view.agents]
        self._paid += paid
        self._cells += (*before, taken, reward, *after, terminated, truncated, self._episode)
        if not (terminated or truncated):
            self._before = after
        self._room -= 1
        if self._room <= 0:
            self._spill()

    def _flush(self) -> Collection[int]:
        if self._cells:
            columns: dict[str, Any] = {
                name: self._cells[place :: len(_CELLS)] for place, name in enumerate(_CELLS)
            }
            for name in ("action_masks", "next_action_masks"):
                columns[name] = self._log.mask_rows(columns[name])
            shape = -1, len(self._view.agents)
            self._log.add(
                **columns,
                agent_rewards=np.reshape(self._paid, shape),
                local_rewards=None if None in self._shares else np.reshape(self._shares, shape),
            )
            self._cells, self._paid, self._shares = [], [], []
            if self._sightlines is not None:
                self._log.metadata.pop("own_columns", None)
                self._log.metadata |= self._sightlines.facts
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
