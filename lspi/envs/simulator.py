"""The batched simulator that our domains implement, and that users can implement too."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, numbers

if TYPE_CHECKING:
    from lspi.data.mirror import Mirror


class Step(NamedTuple):
    """What one step of a batch led to, a row each.

    Parameters
    ----------
    states
        The next states.
    rewards
        What the step paid.
    terminated
        Whether it was a true ending.
    successes
        Whether the episode would count as a success if it ended here.
    """

    states: Array
    rewards: FloatArray
    terminated: BoolArray
    successes: BoolArray | None = None


class Stretch(NamedTuple):
    """Steps of several episodes, a row each."""

    episodes: IntArray
    ages: IntArray
    states: Array
    actions: Array
    step: Step


class Totals(NamedTuple):
    """Where whole episodes, or their first steps, led."""

    states: Array
    returns: FloatArray
    discounted_returns: FloatArray
    lengths: IntArray
    terminated: BoolArray

    @classmethod
    def starting(cls, states: Array) -> "Totals":
        kinds: list[Any] = [np.float64, np.float64, np.int64, np.bool_]
        return cls(states.copy(), *(np.zeros(len(states), kind) for kind in kinds))


class Part(NamedTuple):
    """Some columns of a whole-number state, whose next values depend on few others.

    Both tables have a row for each joint action of `agents` and then setting of `reads`, row-major.

    Parameters
    ----------
    columns
        The columns of the state that this part moves.
    reads
        The columns that their next values depend on.
    agents
        The agents, by number, whose actions they depend on.
    chances
        The probability of each next setting of `columns`, a column for each.
    rewards
        This part's expected share of the reward.
    """

    columns: Sequence[int]
    reads: Sequence[int]
    agents: Sequence[int]
    chances: FloatArray
    rewards: FloatArray


class Simulator(ABC):
    """Rules as a pure function of (state, action, noise), applied to many rows at once.

    Subclasses set the two spaces and write `start` and `step`; the rest is optional.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    noise_size: int = 1
    """How many uniform numbers in [0, 1) one step uses."""
    is_thread_safe = False
    """Whether `step` may run on several threads at once."""
    gamma: float | None = None
    max_episode_steps: int | None = None
    mirror: "Mirror | None" = None
    action_meanings: Sequence[str] = ()
    """What plots call the actions, or with several agents those of each one."""
    agents: Sequence[str] = ()
    """With several agents: their names, in the order of the action columns."""
    maximisers: Sequence[str] = ()
    """Those who are paid `rewards`. The others are paid its negative."""

    @abstractmethod
    def start(self, count: int, rng: np.random.Generator) -> Array:
        """Draw start states.

        Parameters
        ----------
        count
            How many.
        rng
            The generator to draw them from.
        """

    @abstractmethod
    def step(self, states: Array, actions: Array, noise: FloatArray) -> Step:
        """Advance each row.

        Parameters
        ----------
        states
            A row each. They must be left as they are.
        actions
            One for each row.
        noise
            (rows, noise_size) uniform numbers in [0, 1), the step's only source of chance.
        """

    def observe(self, states: Array) -> Array:
        return states

    def action_masks(self, states: Array) -> BoolArray | None:
        """(rows, actions), true where legal. None if every action always is.

        Parameters
        ----------
        states
            A row each.
        """
        return None

    def local_rewards(self, next_states: Array) -> FloatArray | None:
        """(rows, agents): each agent's own part of the team's reward for the step just taken.

        Parameters
        ----------
        next_states
            The states that the step led to.
        """
        return None

    def random_steps(
        self, states: Array, rng: np.random.Generator, limit: int
    ) -> Iterator[Stretch] | None:
        """Up to `limit` uniform steps from each state, if it has a faster way than `step`."""
        return None

    def as_states(self, values: Any) -> Array:
        """A checked batch of states.

        Parameters
        ----------
        values
            One state, or several.
        """
        shape = self.start(1, np.random.default_rng(0)).shape[1:]
        return numbers("state", values).reshape(-1, *shape)

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        """Probabilities, and a noise row for each, that cover every outcome of any step."""
        raise ValueError(f"{type(self).__name__} has no exact model: it lists no noise cases")

    def all_states(self) -> Array:
        """Every state in which an action can be taken."""
        raise ValueError(f"{type(self).__name__} is not finite: it does not list its states")

    def parts(self) -> list[Part]:
        """The model as parts that move independently, given the state and the joint action."""
        raise ValueError(f"{type(self).__name__} has no factored model: use TeamLSPI")

    def start_chances(self, states: Array) -> FloatArray | None:
        """The probability that `start` gives each state.

        Parameters
        ----------
        states
            Those of `all_states()`.
        """
        return None

    def reset(
        self, count: int, rng: np.random.Generator, options: Mapping[str, Any] | None = None
    ) -> Array:
        """Start states, drawn or given.

        Parameters
        ----------
        count
            How many.
        rng
            The generator to draw them from.
        options
            Its "state", if any, holds one start for all rows or one for each.
        """
        if not options or options.get("state") is None:
            return self.start(count, rng)
        states = self.as_states(options["state"])
        if len(states) not in (1, count):
            raise ValueError(f"options['state'] holds {len(states)} states for {count} episodes")
        return np.repeat(states, count // len(states), axis=0)


F = TypeVar("F", bound=Callable[..., Any])


def by_simulator(method: F) -> F:
    """Marks an env's `step` or `reset` as doing just what its `simulator` does."""
    vars(method)["by_simulator"] = True
    return method
