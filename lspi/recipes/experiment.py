"""A domain's experiment: how to collect, what to fit, how to score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from lspi._utils.docstrings import documented_like
from lspi._utils.reprs import Readable
from lspi.agents import LSPI, Agent
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import Evaluation, evaluate
from lspi.policies.adapters import PolicyLike


def one_step_from(env: Any, states: Any, seed: int | None) -> Dataset:
    """A dataset that holds these states, for an agent that uses nothing else of it."""
    options = {"state": states}
    return collect(env, episodes=len(states), seed=seed, options=options, max_episode_steps=1)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Recipe(Readable):
    """An experiment, as `lspi.recipe` gives it.

    Parameters
    ----------
    env_id, env_kwargs
        The env's id and arguments.
    features
        The agent's basis, or None if it takes none.
    episodes
        How many to collect.
    thesis
        What the thesis reports for these settings.
    training_kwargs
        Env arguments that hold only while collecting, unless `env_kwargs` sets them.
    agent_class
        Makes the agent from its settings.
    collector
        Stands in for random episodes. It gets the recipe, then the arguments of `collect`.
    settings
        The agent's, beside its features and γ.
    evaluation_episodes, evaluation_options
        How many episodes an agent is scored on, and other arguments of `lspi.evaluate`.
    opponent
        Whom a game agent is scored against.
    is_solvable
        Whether an exact plan takes only moments, so that `lspi run` can report exploitability.
    best_settings
        Agent settings that go beyond the thesis, which `lspi run` uses.
    picture, picture_name
        The function that saves a picture of a fitted agent, and that file's name.
    """

    env_id: str
    env_kwargs: dict[str, Any]
    features: Any
    episodes: int
    thesis: str
    training_kwargs: dict[str, Any] = field(default_factory=dict)
    agent_class: Callable[..., Agent] = LSPI
    collector: Callable[..., Dataset] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    evaluation_episodes: int = 100
    evaluation_options: dict[str, Any] = field(default_factory=dict)
    opponent: PolicyLike = None
    is_solvable: bool = False
    best_settings: dict[str, Any] = field(default_factory=dict)
    picture: Callable[["Recipe", Any, Path, int | None], Any] | None = None
    picture_name: str = "picture.png"

    def make_env(self, **changes: Any) -> Any:
        """The env that agents are scored on.

        Parameters
        ----------
        **changes
            Arguments of the env, in place of the experiment's.
        """
        return make(self.env_id, **self.env_kwargs | changes)

    @property
    def gamma(self) -> float:
        return self.make_env().unwrapped.simulator.gamma

    @documented_like(collect)
    def collect(
        self,
        episodes: int | None = None,
        seed: int | None = None,
        *,
        steps: int | None = None,
        policy: PolicyLike | Mapping[str, PolicyLike] = None,
        options: dict[str, Any] | None = None,
        max_episode_steps: int | None = None,
        epsilon: float = 0.0,
        progress: bool = False,
    ) -> Dataset:
        """The experiment's data: by default its own number of random episodes."""
        given = _given(
            steps=steps, policy=policy, options=options, max_episode_steps=max_episode_steps
        )
        given |= {"epsilon": epsilon, "progress": progress}
        if self.collector is not None:
            return self.collector(self, episodes, seed, **given)
        if episodes is None and steps is None:
            episodes = self.episodes
        env = self.make_env(**self.training_kwargs | self.env_kwargs)
        return collect(env, episodes=episodes, seed=seed, **given)

    def agent(self, **settings: Any) -> Any:
        """An unfitted agent.

        Parameters
        ----------
        **settings
            Arguments of the agent's class, in place of the thesis's.
        """
        defaults = {} if self.features is None else {"features": self.features}
        if not settings.get("average_reward"):
            defaults["gamma"] = self.gamma
        return self.agent_class(**defaults | self.settings | settings)

    @documented_like(evaluate)
    def evaluate(
        self,
        agent: PolicyLike,
        episodes: int | None = None,
        seed: int | None = None,
        *,
        options: dict[str, Any] | None = None,
        gamma: float | None = None,
        max_episode_steps: int | None = None,
        opponent: PolicyLike = None,
        side: str = "max",
        progress: bool = False,
    ) -> Evaluation:
        """Score an agent. Whatever is left at None is as the experiment has it."""
        own: dict[str, Any] = {"episodes": self.evaluation_episodes, "opponent": self.opponent}
        given = _given(
            episodes=episodes, options=options, gamma=gamma, max_episode_steps=max_episode_steps,
            opponent=opponent,
        )  # fmt: skip
        settings = own | self.evaluation_options | given
        return evaluate(agent, self.make_env(), seed=seed, side=side, progress=progress, **settings)


Maker: TypeAlias = Callable[[str, dict[str, Any]], Recipe]
"""From an env's id and arguments."""
