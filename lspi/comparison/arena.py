"""One env as both libraries meet it: what SB3 trains on, what we fit, and how both are scored."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from lspi.agents import LSPI
from lspi.data.action_boxes import require_few_columns
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import Evaluation, evaluate
from lspi.planning import exploitability, solve
from lspi.recipes import RECIPES, recipe
from lspi.wrappers import FixedOpponent, JointAction, ParallelRecorder, Recorder

_USUAL_GAMMA = 0.99


class Arena:
    """Our envs follow their recipes. Any other gets random episodes and `LSPI()`."""

    def __init__(self, env_id: str, gamma: float | None = None, **env_kwargs: Any) -> None:
        self.env_id, self.env_kwargs = env_id.removeprefix("lspi:"), env_kwargs
        self.recipe = recipe(env_id, **env_kwargs) if self.env_id in RECIPES else None
        usual = _USUAL_GAMMA if self.recipe is None else self.recipe.agent().gamma
        self.gamma = usual if gamma is None else gamma
        view = self.recorded_view()[0]
        space = view.action_space
        self.is_team = isinstance(space, spaces.MultiDiscrete)
        if isinstance(space, spaces.Box) and space.is_bounded():
            require_few_columns(space.low.size)
            self.algorithms = ["SAC", "TD3", "PPO", "A2C"]
        elif not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"actions must be discrete or lie in a bounded Box, not {space}")
        elif view.reset(seed=0)[1].get("action_mask") is not None:
            self.algorithms = ["MaskablePPO"]
        else:
            self.algorithms = ["PPO", "A2C"] if self.is_team else ["DQN", "PPO", "A2C"]
        view.close()
        solvable = self.recipe is not None and self.recipe.is_solvable
        self.optimum = solve(make(env_id, **env_kwargs), gamma=self.gamma) if solvable else None

    @property
    def training_kwargs(self) -> dict[str, Any]:
        return {} if self.recipe is None else self.recipe.training_kwargs

    def recorded_view(self, training_starts: bool = False) -> tuple[gym.Env[Any, Any], Any]:
        """A single-agent env, and the recorder inside it. In a game the opponent is uniform."""
        env = make(
            self.env_id, **(self.training_kwargs if training_starts else {}) | self.env_kwargs
        )
        if isinstance(env, gym.Env):
            return (single := Recorder(env)), single
        if self.recipe is None:
            raise ValueError(f"{self.env_id} has several agents, and no recipe that gives a basis")
        joint = ParallelRecorder(env)
        return (FixedOpponent if self.recipe.opponent else JointAction)(joint), joint

    def agent(self, seed: int) -> Any:
        return (LSPI if self.recipe is None else self.recipe.agent)(gamma=self.gamma, seed=seed)

    def collect(self, steps: int, seed: int) -> Dataset:
        if self.recipe is None:
            return collect(make(self.env_id, **self.env_kwargs), steps=steps, seed=seed)
        return self.recipe.collect(seed=seed, steps=steps)

    def evaluate(self, policy: Any, episodes: int, seed: int) -> Evaluation:
        if self.recipe is None:
            env = make(self.env_id, **self.env_kwargs)
            return evaluate(policy, env, episodes=episodes, seed=seed, gamma=self.gamma)
        return self.recipe.evaluate(policy, episodes, seed, gamma=self.gamma)

    def exploitability(self, *policies: Any) -> float | None:
        """The least among one player's policies. None unless this is a game that we can solve."""
        if self.optimum is None:
            return None
        return min(exploitability(policy, self.optimum) for policy in policies)
