"""A domain's experiment: how to collect, what to fit, how to score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from lspi.agents import LSPI, Agent
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import Evaluation, evaluate


def one_step_from(env: Any, states: Any, seed: int | None) -> Dataset:
    """A dataset that holds these states, for an agent that uses nothing else of it."""
    options = {"state": states}
    return collect(env, episodes=len(states), seed=seed, options=options, max_episode_steps=1)


@dataclass(frozen=True, eq=False)
class Recipe:
    """An experiment, as `lspi.recipe` gives it."""

    env_id: str
    env_kwargs: dict[str, Any]
    features: Any
    episodes: int
    """Episodes to collect."""
    thesis: str
    """What the thesis reports for these settings."""
    training_kwargs: dict[str, Any] = field(default_factory=dict)
    """Env arguments that hold only while collecting, unless `env_kwargs` sets them."""
    agent_class: Callable[..., Agent] = LSPI
    collector: Callable[..., Dataset] | None = None
    """Stands in for random episodes. It gets the recipe, then the arguments of `collect`."""
    settings: dict[str, Any] = field(default_factory=dict)
    evaluation_episodes: int = 100
    evaluation_options: dict[str, Any] = field(default_factory=dict)
    opponent: Any = None
    """Whom a game agent is scored against."""
    is_solvable: bool = False
    """Whether an exact plan takes only moments, so that `lspi run` can report exploitability."""
    best_settings: dict[str, Any] = field(default_factory=dict)
    """Agent settings that go beyond the thesis, which `lspi run` uses."""
    picture: Callable[["Recipe", Any, Path, int | None], Any] | None = None
    """Saves a picture of a fitted agent."""
    picture_name: str = "picture.png"

    def make_env(self, **changes: Any) -> Any:
        """The env that agents are scored on."""
        return make(self.env_id, **self.env_kwargs | changes)

    @property
    def gamma(self) -> float:
        return self.make_env().unwrapped.simulator.gamma

    def collect(
        self, episodes: int | None = None, seed: int | None = None, **options: Any
    ) -> Dataset:
        """Random episodes. `options` are those of `lspi.collect`."""
        if self.collector is not None:
            return self.collector(self, episodes, seed, **options)
        if episodes is None and options.get("steps") is None:
            episodes = self.episodes
        env = self.make_env(**self.training_kwargs | self.env_kwargs)
        return collect(env, episodes=episodes, seed=seed, **options)

    def agent(self, **settings: Any) -> Any:
        """An unfitted agent. `settings` override the thesis's."""
        defaults = {} if self.features is None else {"features": self.features}
        if not settings.get("average_reward"):
            defaults["gamma"] = self.gamma
        return self.agent_class(**defaults | self.settings | settings)

    def evaluate(
        self, agent: Any, episodes: int | None = None, seed: int | None = None, **options: Any
    ) -> Evaluation:
        """`options` are those of `lspi.evaluate`."""
        episodes = self.evaluation_episodes if episodes is None else episodes
        options = {"opponent": self.opponent} | self.evaluation_options | options
        return evaluate(agent, self.make_env(), episodes=episodes, seed=seed, **options)


Maker: TypeAlias = Callable[[str, dict[str, Any]], Recipe]
"""From an env's id and arguments."""
