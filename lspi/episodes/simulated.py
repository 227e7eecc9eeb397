"""Episodes on a simulator. They advance in lock step, so a batched policy runs at array speed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.data.dataset import Dataset
from lspi.envs.simulator import Simulator, Step, Totals
from lspi.episodes.source import Outcome, Request, Source, refuse_endless
from lspi.policies.uniform import Uniform


class Tick(NamedTuple):
    """One step of the episodes that are still running, or several with an `age` for each row."""

    episodes: IntArray
    age: Any
    out_of_time: bool
    states: Array
    observations: Array
    masks: BoolArray | None
    actions: Array
    step: Step
    next_observations: Array
    next_masks: BoolArray | None


@dataclass
class SimulatedSource(Source):
    simulator: Simulator
    limit: int | None
    """Steps in an episode; -1 if the user lifted it, None if nobody set one."""
    metadata: dict[str, Any]

    def __post_init__(self) -> None:
        self.observation_space = self.simulator.observation_space
        self.action_space = self.simulator.action_space

    def _starts(self, request: Request, width: int) -> Array:
        return self.simulator.reset(width, request.rng, request.options)

    def ticks(self, request: Request, states: Array) -> Iterator[Tick]:
        simulator, rng = self.simulator, request.rng
        observations, masks = simulator.observe(states), simulator.action_masks(states)
        episodes, age = np.arange(len(states)), 0
        while len(episodes):
            refuse_endless(age, self.limit, request)
            actions = request.policy.choose(observations, masks, rng)
            step = simulator.step(states, actions, rng.random((len(states), simulator.noise_size)))
            seen, next_masks = simulator.observe(step.states), simulator.action_masks(step.states)
            out_of_time = age + 1 == self.limit
            request.report_steps(len(episodes))
            yield Tick(
                episodes, age, out_of_time, states, observations, masks, actions, step, seen,
                next_masks,
            )  # fmt: skip
            if out_of_time:
                return
            states, observations, masks, age = step.states, seen, next_masks, age + 1
            if np.count_nonzero(step.terminated):
                going = np.flatnonzero(~step.terminated)
                episodes, states = episodes[going], states.take(going, axis=0)
                observations = observations.take(going, axis=0)
                masks = None if masks is None else masks[going]

    def compiled(self, request: Request, gamma: float) -> Totals | None:
        rng, episodes = np.random.default_rng(request.seed), int(request.episodes)
        states = self.simulator.reset(episodes, rng, request.options)
        seeds = rng.integers(2**63, size=episodes)
        return request.policy.play(self.simulator, states, seeds, self.limit or -1, gamma)

    def outcomes(self, request: Request) -> Iterator[Outcome]:
        for tick in self.ticks(request, self._starts(request, int(request.episodes))):
            step = tick.step
            ended = np.ones_like(step.terminated) if tick.out_of_time else step.terminated
            yield tick.episodes, tick.age, step.rewards, ended, step.terminated, step.successes

    def dataset(self, request: Request) -> Dataset:
        waves: list[dict[str, Array]] = []
        episodes = steps = 0
        while episodes < request.episodes and steps < request.steps:
            width = self._next_width(request, episodes, steps)
            waves.append(self._wave(request, width, request.steps - steps))
            waves[-1]["episode_ids"] += episodes
            episodes, steps = episodes + width, steps + len(waves[-1]["rewards"])
        columns: dict[str, Any] = waves[0]
        if len(waves) > 1:
            columns = {name: np.concatenate([wave[name] for wave in waves]) for name in columns}
        columns.setdefault("states", columns["observations"])
        if agents := self.metadata.get("agents"):
            signs = np.where(np.isin(agents, self.metadata["maximisers"]), 1.0, -1.0)
            columns["agent_rewards"] = np.outer(columns["rewards"], signs)
        return Dataset(
            **columns,
            observation_space=self.observation_space,
            action_space=self.action_space,
            metadata=self.metadata,
            copy=False,
        )

    def _next_width(self, request: Request, episodes: int, steps: int) -> int:
        """How many episodes to run together so as to reach the target without passing it by far."""
        if request.steps == math.inf:
            return int(request.episodes)
        missing = request.steps - steps
        length = self.limit if self.limit not in (None, -1) else missing
        assert length is not None
        # Trust the mean length so far only for a batch a few times larger than it came from.
        guess = min(missing * episodes / steps, 8 * episodes) if steps else 0
        return int(min(math.ceil(max(missing / length, guess)), request.episodes - episodes))

    def _recorded(self, request: Request, width: int, longest: float) -> Iterator[Tick]:
        simulator, states, stretches = self.simulator, self._starts(request, width), None
        limit = longest if self.limit is None or self.limit == -1 else min(longest, self.limit)
        if type(request.policy) is Uniform and limit < math.inf:
            stretches = simulator.random_steps(states, request.rng, int(limit))
        if stretches is None:
            yield from islice(
                self.ticks(request, states), None if longest == math.inf else int(longest)
            )
            return
        for episodes, ages, before, actions, step in stretches:
            request.report_steps(len(ages))
            seen, reached = simulator.observe(before), simulator.observe(step.states)
            yield Tick(episodes, ages, False, before, seen, None, actions, step, reached, None)

    def _wave(self, request: Request, width: int, longest: float) -> dict[str, Array]:
        ticks = list(self._recorded(request, width, longest))
        episodes = np.concatenate([tick.episodes for tick in ticks])
        ages = np.concatenate([np.full(len(tick.episodes), tick.age) for tick in ticks])
        lengths = np.bincount(episodes)
        order = np.empty(len(episodes), np.int64)
        order[(np.cumsum(lengths) - lengths)[episodes] + ages] = np.arange(len(episodes))
        by_field = Tick._make(zip(*ticks, strict=True))
        steps = Step._make(zip(*(tick.step for tick in ticks), strict=True))
        pieces: dict[str, Any] = {
            "observations": by_field.observations,
            "actions": by_field.actions,
            "rewards": steps.rewards,
            "next_observations": by_field.next_observations,
            "terminated": steps.terminated,
            "action_masks": by_field.masks,
            "next_action_masks": by_field.next_masks,
        }
        observed_whole = ticks[0].states is ticks[0].observations
        if not observed_whole:
            pieces["states"] = by_field.states
        if self.simulator.agents:
            pieces["local_rewards"] = [self.simulator.local_rewards(each) for each in steps.states]
        columns = {
            name: np.concatenate(values).take(order, axis=0)
            for name, values in pieces.items()
            if values[0] is not None
        }
        columns["episode_ids"] = episodes[order]
        columns["truncated"] = ages[order] + 1 == self.limit
        return columns
