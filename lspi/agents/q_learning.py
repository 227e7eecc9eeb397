"""Q-learning and SARSA (thesis §5.3, §5.4), for one agent, a team (§9.5) or a game (§10.2)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import BoolArray, FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi.agents.base import Task
from lspi.agents.incremental.agent import IncrementalAgent
from lspi.agents.linear.greedy import GreedyAgent
from lspi.agents.linear.minimax import MinimaxAgent, first_sign
from lspi.agents.linear.teams import TeamAgent
from lspi.data.dataset import Dataset
from lspi.solvers import sweeps
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class QLearning(GreedyAgent, IncrementalAgent):
    """Moves Q(s, a) a step toward r + γ max Q(s′, ·), one sample at a time.

    - `passes`: over the data. More than one is experience replay.
    - `learning_rate` falls to `final_learning_rate` on the thesis's schedule. By default it starts
      at half of the largest step that overshoots no sample, and falls 50-fold.
    - `scaling`: "range" learns as if each feature were divided by its largest size in the data.
      "balanced" also slows those that are busier than average to that pace. "none" does neither.
    - `shuffle`: take the samples in a new random order on each pass.
    """

    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        return sweeps.greedy_sweep, None


@saved_type
@dataclass(eq=False)
class SARSA(QLearning):
    """`QLearning` whose next action is drawn from an ε-greedy policy, as in the thesis.

    ε falls in a straight line from `epsilon` to `final_epsilon` over the first tenth of the steps.
    """

    _: KW_ONLY
    epsilon: float = 1.0
    final_epsilon: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("epsilon", self.epsilon, 0, 1)
        check_number("final_epsilon", self.final_epsilon, 0, 1)

    def _luck(self, steps: IntArray, total: int, rng: Generator) -> FloatArray:
        epsilons = np.interp(steps, [0, total / 10], [self.epsilon, self.final_epsilon])
        return rng.random(len(steps)) / np.maximum(epsilons, 1e-300)


@saved_type
@dataclass(eq=False)
class TeamQLearning(TeamAgent, IncrementalAgent):
    """`QLearning` on a list of `Factor`, with the best joint action found by elimination."""

    def _allowed(self, layout: Any, features: Any, masks: Any, task: Task) -> BoolArray | None:
        return layout.open_cells(features, masks)

    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        steps = layout.planner.steps
        room = steps.message_starts[-1]
        return sweeps.team_sweep, (steps, np.empty(room), np.empty(room, np.int64))


@saved_type
@dataclass(eq=False)
class MinimaxQ(MinimaxAgent, IncrementalAgent):
    """Littman's `QLearning` for a zero-sum game: each next state's matrix game is solved."""

    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        rows, columns = (np.empty(size, np.int64) for size in task.action_counts)
        return sweeps.minimax_sweep, (first_sign(task), rows, columns)
