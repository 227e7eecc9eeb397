"""What our domains share: a simulator whose rules are one compiled function."""

import math
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import (
    Array,
    FloatArray,
    IntArray,
    all_settings,
    floats,
    integers,
    refuse_rows,
)
from lspi._utils.checks import check_number
from lspi._utils.compiled import kernel
from lspi.data.spaces import choices
from lspi.envs.loops import Loops, loops_around
from lspi.envs.simulator import Simulator, Step, Stretch
from lspi.envs.uniforms import stream_of

MAX_LISTED_STATES = 30_000_000
MAX_NOISE_CASES = 100_000
_STRETCH_CELLS = 1 << 17


@kernel
def all_within(rows: Array, low: Array, high: Array) -> bool:
    inside = True
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            inside &= (low[j] <= rows[i, j]) & (rows[i, j] <= high[j])
    return inside


def require_within(name: str, rows: Array, low: Array, high: Array) -> None:
    if not all_within(rows, low, high):
        outside = ~((low <= rows) & (rows <= high))
        column = np.argmax(outside) % len(low)
        refuse_rows(name, outside, rows, f"is outside [{low[column]:g}, {high[column]:g}]")


class Domain(Simulator):
    """A state is a row of numbers between `state_low` and `state_high`.

    `advance(parameters, state, action, noise)` changes one state in place and returns the reward,
    whether the episode ended and whether it stands as a success. A team's domain may also have
    `share(parameters, state, shares)`, which writes each agent's local reward for reaching a state.
    """

    advance: Callable[..., tuple[float, bool, bool]]
    share: Callable[..., None] | None = None
    loops: Loops
    parameters: Any
    state_low: Array
    state_high: Array
    drawing: str
    """Its module in `envs/drawing/`, which loads only if it is asked to draw."""
    is_thread_safe = True
    has_success = False
    render_fps = 4

    def __init_subclass__(cls) -> None:
        if "advance" in vars(cls):
            cls.loops = loops_around(cls.advance, cls.share)

    def step(self, states: Array, actions: Array, noise: FloatArray) -> Step:
        states = self._rows(states)
        rows = len(states)
        actions = self.as_actions(actions, rows)
        noise = np.ascontiguousarray(noise, np.float64).reshape(rows, self.noise_size)
        step = Step(states, np.empty(rows), np.empty(rows, np.bool_), np.empty(rows, np.bool_))
        self.loops.advance_all(self.parameters, actions, noise, *step)
        return step if self.has_success else Step(*step[:3])

    def random_steps(
        self, states: Array, rng: np.random.Generator, limit: int
    ) -> Iterator[Stretch] | None:
        own = type(self)
        if own.step is not Domain.step or own.action_masks is not Domain.action_masks:
            return None
        if isinstance(self.action_space, spaces.Box):
            return None
        return self._stretches(self._rows(states), rng, limit)

    def _stretches(self, live: Array, rng: np.random.Generator, limit: int) -> Iterator[Stretch]:
        sizes, shape = choices(self.action_space)[1], self.action_space.shape or ()
        wander = self.loops.wander_jointly if shape else self.loops.wander_alone
        episodes, age, noise, steps = np.arange(len(live)), 0, np.empty(self.noise_size), 32
        while len(live) and age != limit:
            room = len(live) * min(steps, limit - age, _STRETCH_CELLS // live.size + 1)
            columns: Any = (
                *np.empty((2, room), np.int64),
                np.empty((room, live.shape[1]), live.dtype),
                np.empty((room, len(sizes)), np.int64),
                np.empty((room, live.shape[1]), live.dtype),
                np.empty(room),
                np.empty(room, np.bool_),
            )
            going, age, used = wander(
                self.parameters, sizes, noise, stream_of(rng), live, episodes, age, limit, *columns
            )
            ages, numbers, before, actions, *step = (column[:used] for column in columns)
            yield Stretch(numbers, ages, before, actions.reshape(used, *shape), Step(*step))
            live, episodes, steps = live[:going], episodes[:going], 4 * steps

    def _rows(self, states: Array) -> Array:
        """A copy that is safe to hand to a kernel."""
        states = np.array(states, self.state_low.dtype, order="C").reshape(-1, len(self.state_low))
        if states.dtype.kind == "i":  # Whole-number states serve as indices.
            require_within("state", states, self.state_low, self.state_high)
        return states

    def as_actions(self, actions: Any, rows: int) -> Array:
        space = self.action_space
        checked: Array
        if isinstance(space, spaces.Box):
            checked, first, last = floats("actions", actions), space.low, space.high
        else:
            assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            last = np.atleast_1d(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
            checked, first = integers("actions", actions), np.zeros_like(last)
        if checked.size != rows * len(last):
            raise ValueError(f"actions has shape {checked.shape}, for {rows} states")
        require_within("actions", checked.reshape(rows, len(last)), first, last)
        return checked.reshape(rows, *space.shape or ())

    def as_states(self, values: Any) -> Array:
        states = (integers if self.state_low.dtype.kind == "i" else floats)("state", values)
        size = len(self.state_low)
        if states.shape[-1:] != (size,) and not (size == 1 and states.ndim < 2):
            raise ValueError(f"a state has {size} numbers, but state has shape {states.shape}")
        require_within("state", states.reshape(-1, size), self.state_low, self.state_high)
        return states.astype(self.state_low.dtype).reshape(-1, size)

    def set_whole_states(self, highest: Array) -> None:
        """States are whole numbers from 0 to these, and are observed as they are."""
        self.state_low, self.state_high = np.zeros_like(highest), highest
        self.observation_space = spaces.Box(self.state_low, highest, dtype=highest.dtype.type)

    @staticmethod
    def probability_pair(name: str, pair: Any) -> list[float]:
        if np.shape(pair) != (2,):
            raise ValueError(f"{name} must be two probabilities, not {pair!r}")
        return [check_number(name, chance, 0, 1) for chance in pair]

    def state_grid(self) -> IntArray:
        """Every whole-number state within the bounds."""
        sizes = (self.state_high.astype(np.int64) - self.state_low + 1).tolist()
        if math.prod(sizes) > MAX_LISTED_STATES:
            raise ValueError(f"the number of states is over the limit of {MAX_LISTED_STATES:,}")
        grid = all_settings(sizes) + self.state_low
        return np.ascontiguousarray(grid, self.state_low.dtype)

    @staticmethod
    def cases_between(*thresholds: Any) -> tuple[FloatArray, FloatArray]:
        """Noise cases for rules that only compare each number with some of its `thresholds`."""
        edges = [np.unique(np.clip([0, *each, 1], 0, 1).round(14)) for each in thresholds]
        if math.prod(len(each) - 1 for each in edges) > MAX_NOISE_CASES:
            raise ValueError(
                f"a step has too many outcomes for an exact model: over {MAX_NOISE_CASES:,}"
            )
        picks = all_settings([len(each) - 1 for each in edges]).T
        widths = [np.diff(each)[pick] for each, pick in zip(edges, picks, strict=True)]
        lows = [each[pick] for each, pick in zip(edges, picks, strict=True)]
        return np.prod(widths, axis=0), np.column_stack(lows) + np.column_stack(widths) / 2

    def observe_one(self, state: Array) -> Any:
        """`observe` for the single env, in an array that nothing else holds."""
        return state.copy()

    def local_rewards(self, next_states: Array) -> FloatArray | None:
        if self.share is None:
            return None
        states = self._rows(next_states)
        shares = np.empty((len(states), len(self.agents)))
        self.loops.share_all(self.parameters, states, shares)
        return shares

    def draw(self, state: Array) -> Array:
        """An RGB picture."""
        return import_module(f"lspi.envs.drawing.{self.drawing}").draw(self, state)
