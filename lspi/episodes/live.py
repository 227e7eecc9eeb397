"""Episodes on an env that has to be stepped for real."""

from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from lspi.data.dataset import Dataset
from lspi.data.spaces import is_discrete
from lspi.envs.inspection import describe, step_limit
from lspi.episodes.source import ENDLESS, Outcome, Request, Source, refuse_endless
from lspi.wrappers.joint import view_of
from lspi.wrappers.joint_log import reward_function_of
from lspi.wrappers.log import flat_mask
from lspi.wrappers.parallel_recorder import ParallelRecorder
from lspi.wrappers.recorder import Recorder, mask_method
from lspi.wrappers.vector_recorder import (
    EpisodeCounter,
    VectorRecorder,
    autoreset_mode,
    mask_reader,
)

_ONE_START = np.ones(1, np.bool_)


class LiveSource(Source):
    env: Any
    recorder: Any

    @abstractmethod
    def _play(self, env: Any, request: Request) -> Iterator[Outcome]: ...

    def outcomes(self, request: Request) -> Iterator[Outcome]:
        return self._play(self.env, request)

    def dataset(self, request: Request) -> Dataset:
        recorder = self.recorder(self.env)
        deque(self._play(recorder, request), maxlen=0)
        return recorder.dataset


class SingleSource(LiveSource):
    recorder = Recorder

    def __init__(self, env: gym.Env[Any, Any], limit: int | None) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata = describe(env)
        self.env = env if limit is None or limit == -1 else gym.wrappers.TimeLimit(env, limit)
        self._limit = limit or step_limit(env)

    def _play(self, env: gym.Env[Any, Any], request: Request) -> Iterator[Outcome]:
        method, discrete = mask_method(env), is_discrete(self.action_space)
        episode = steps = 0
        while episode < request.episodes and steps < request.steps:
            observation, info = env.reset(
                seed=None if episode else request.seed, options=request.options
            )
            request.policy.begin(_ONE_START)
            age, ended = 0, False
            while not ended and steps < request.steps:
                if age >= ENDLESS:
                    refuse_endless(age, self._limit, request)
                given = info["action_mask"] if "action_mask" in info else method and method()
                mask = flat_mask(given) if discrete and given is not None else None
                action = request.policy.choose_one(observation, mask, request.rng)
                observation, reward, terminated, truncated, info = env.step(action)
                ended = terminated or truncated
                request.report_steps(1)
                yield episode, age, reward, ended, terminated, info.get("is_success")
                age, steps = age + 1, steps + 1
            episode += 1


class VectorSource(LiveSource):
    """Counts the episodes that start first. Those that end first would be the short ones."""

    recorder = VectorRecorder

    def __init__(self, env: VectorEnv[Any, Any, Any], limit: int | None) -> None:
        if limit is not None and limit != -1:
            raise ValueError("a vector env keeps its own time: give make_vec max_episode_steps")
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata = describe(env)
        self.env = env
        self._limit = limit or step_limit(env)
        self._mode = autoreset_mode(env)

    def _play(self, env: VectorEnv[Any, Any, Any], request: Request) -> Iterator[Outcome]:
        if request.options and self._mode is not AutoresetMode.DISABLED:
            raise ValueError("autoreset passes no options: use autoreset_mode DISABLED, or one env")
        options = request.options or {}
        observations, info = env.reset(seed=request.seed, options=dict(options) or None)
        masks = (masks_of := mask_reader(env))(info)
        episodes = EpisodeCounter(env.num_envs)
        episodes.restart(np.ones(env.num_envs, np.bool_))
        ages = np.zeros(env.num_envs, np.int64)
        steps = 0
        while episodes.current.min() < request.episodes and steps < request.steps:
            refuse_endless(ages.max(), self._limit, request)
            request.policy.begin(ages == 0)
            actions = request.policy.choose(observations, masks, request.rng)
            observations, rewards, terminated, truncated, info = env.step(actions)
            masks, ended = masks_of(info), terminated | truncated
            wanted = (episodes.current < request.episodes) & (ages >= 0)
            final = info.get("final_info", {}) if self._mode is AutoresetMode.SAME_STEP else info
            successes = final["is_success"][wanted] if "is_success" in final else None
            steps += (taken := int(np.count_nonzero(wanted)))
            request.report_steps(taken)
            yield (
                episodes.current[wanted], ages[wanted], rewards[wanted], ended[wanted],
                terminated[wanted], successes,
            )  # fmt: skip
            # In NEXT_STEP mode the step after an ending is only a reset.
            ages = np.where(ended, -(self._mode is AutoresetMode.NEXT_STEP), ages + 1)
            episodes.restart(ended)
            if self._mode is AutoresetMode.DISABLED and ended.any():
                observations, info = env.reset(options=options | {"reset_mask": ended})
                if masks is not None and (fresh := masks_of(info)) is not None:
                    masks[ended] = fresh[ended]


class ParallelSource(LiveSource):
    """`is_guess` says that nobody stated `maximisers`, which is safe only in a zero-sum game."""

    def __init__(self, env: Any, limit: int | None, maximisers: Any, is_guess: bool) -> None:
        self._view = view = view_of(env, maximisers)
        self._is_guess, self._sums = is_guess, {0.0}
        self._reward = reward_function_of(env)
        self.observation_space, self.action_space = view.observation_space, view.action_space
        self.metadata = describe(env) | view.facts | {"maximisers": view.maximisers}
        self.env, self.recorder = env, partial(ParallelRecorder, maximisers=view.maximisers)
        self._own_limit, self._limit = limit, limit or step_limit(env)

    def _play(self, env: Any, request: Request) -> Iterator[Outcome]:
        view = self._view
        others = [agent for agent in view.agents if agent not in (view.maximisers or view.agents)]
        episode = steps = 0
        self.prizes = prizes = defaultdict[int, float](float)
        while episode < request.episodes and steps < request.steps:
            seed = None if episode else request.seed
            observations, infos = env.reset(seed=seed, options=request.options)
            view.begin()
            request.policy.begin(_ONE_START)
            age, ended = 0, False
            while not ended and steps < request.steps:
                refuse_endless(age, self._limit, request)
                joint = request.policy.choose_one(
                    view.observation(observations), view.mask(observations, infos), request.rng
                )
                observations, rewards, *flags, infos = env.step(view.actions(joint))
                terminated, truncated = view.ending(*flags)
                ended = terminated or truncated or age + 1 == self._own_limit
                reward = view.reward(rewards, view.maximisers or view.agents)
                if self._reward is not None:
                    reward = float(self._reward(rewards))
                elif others and (shared := reward + view.reward(rewards, others)):
                    prizes[episode] += shared
                if self._is_guess:
                    self._require_fixed_sum(rewards)
                request.report_steps(1)
                yield episode, age, reward, ended, terminated, None
                age, steps = age + 1, steps + 1
            episode += 1

    def _require_fixed_sum(self, rewards: dict[Any, float]) -> None:
        self._sums.add(round(sum(map(float, rewards.values())), 4))
        if len(self._sums) > 2:
            raise ValueError(
                f"the rewards of {self._view.agents} have no fixed sum, and nothing says whose to "
                "score: pass maximisers"
            )
