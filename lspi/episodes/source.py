"""What `collect` and `evaluate` need from wherever episodes come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from gymnasium import Space

from lspi._utils.checks import check_int
from lspi._utils.seeds import stream
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.envs.simulator import Totals
from lspi.policies.base import Policy

ENDLESS = 1_000_000
"""An episode with no step limit that lasts this long is taken never to end."""


@dataclass
class Request:
    """Run until `episodes` have ended or `steps` are taken, whichever comes first."""

    policy: Policy
    episodes: float = math.inf
    steps: float = math.inf
    seed: int | None = None
    options: dict[str, Any] | None = None
    report_steps: Callable[[int], Any] = lambda steps: None

    def __post_init__(self) -> None:
        self.seed = None if self.seed is None else check_int("seed", self.seed, 0)
        self.rng = stream(self.seed, "episodes")


Outcome: TypeAlias = tuple[Any, Any, Any, Any, Any, Any]
"""One step of some episodes: their numbers, the steps before, rewards, ended, terminated and
successes. They are scalars for one episode and arrays for several. Names would slow each step."""


class Source(ABC):
    observation_space: Space[Any] | None
    action_space: Space[Any]
    metadata: dict[str, Any]
    prizes: Mapping[int, float] = {}
    """By episode, what a game's two sides last shared out, unless it was zero-sum."""

    @property
    def schema(self) -> Schema:
        return Schema(None, self.observation_space, self.action_space, self.metadata)

    def compiled(self, request: Request, gamma: float) -> Totals | None:
        """The episodes' totals, if the policy can play them in one compiled loop."""
        return None

    @abstractmethod
    def outcomes(self, request: Request) -> Iterator[Outcome]:
        """Run the episodes, keeping nothing."""

    @abstractmethod
    def dataset(self, request: Request) -> Dataset:
        """Run the episodes, keeping at least what was asked for, episode by episode."""


def refuse_endless(age: int, limit: int | None, request: Request) -> None:
    if age >= ENDLESS and limit is None and request.steps == math.inf:
        raise ValueError(
            f"an episode has run for {ENDLESS:,} steps, and the env has no step limit: pass "
            "max_episode_steps, or -1 to let it run"
        )
