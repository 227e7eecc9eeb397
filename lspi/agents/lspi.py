"""LSTDQ and LSPI for MDPs (thesis §6.2, §6.3, Appendix A)."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.checks import check_choice, check_number
from lspi._utils.seeds import stream
from lspi._utils.threads import users_code
from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.problem import Chooser, Problem
from lspi.agents.least_squares.residual import ResidualProblem, doubled
from lspi.agents.least_squares.shards import Shard
from lspi.agents.least_squares.sources import first_chunk, summarised
from lspi.agents.least_squares.stores import InMemory, Store
from lspi.agents.least_squares.value_iteration import iterate_values
from lspi.agents.linear.greedy import GreedyAgent
from lspi.agents.report import Report
from lspi.agents.tuning import refitted, tune
from lspi.data.dataset import Dataset
from lspi.data.mirror import Mirror
from lspi.data.spaces import members
from lspi.data.summary import Summary
from lspi.features.automatic import is_tabular
from lspi.policies.base import as_policy
from lspi.storage.registry import saved_type

METHODS = ("fixed_point", "value_iteration", "bellman_residual", "single_sample_residual")


@saved_type
@dataclass(eq=False)
class LSPI(GreedyAgent, LeastSquaresAgent):
    """Least-squares policy iteration: fit a policy's Q-function, act greedily on it, repeat.

    - `features`: a basis, a scikit-learn transformer or a function. None chooses from the data.
    - `gamma`: None takes the dataset's.
    - `tol`: stop once Q changes by at most this share of its size, in the norm over the data.
    - `ridge`: added to the diagonal of A. It biases the answer, and none is needed for stability.
    - `average_reward`: maximise the reward per step, which `gain_` then holds.
    - `mirror`: a `Mirror`, or True for the recorded env's, to use each sample's image as well.
      The first policy is then the uniform one, which is symmetric too.
    - `penalties`: REG-LSTD's inner and outer λ, for each sample.
    - `method`: one of `METHODS`; see docs/own-data.md.
    - `use_model`: fit with the model of the env that the data was recorded on.
    - `threads`: None is one per core. The result is the same for any number.
    """

    _: KW_ONLY
    mirror: Mirror | bool = False
    method: str = "fixed_point"
    penalties: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, METHODS)
        if self.penalties is not None:
            if np.shape(self.penalties) != (2,) or self.ridge:
                raise ValueError(
                    "penalties is a pair, inner and outer, and takes the place of ridge"
                )
            for penalty in self.penalties:
                check_number("each penalty", penalty, 1e-300)
        if self.method != "fixed_point" and (self.penalties is not None or self.average_reward):
            raise ValueError("penalties and average_reward are for method='fixed_point'")

    def _augmented(self, dataset: Dataset, model: Any) -> Dataset:
        doubling = self.method == "bellman_residual"
        data = dataset if doubling else super()._augmented(dataset, model)
        if self.mirror:
            data = data.mirrored(self.mirror if isinstance(self.mirror, Mirror) else None)
        if doubling and model is None:
            raise ValueError(
                "bellman_residual needs a second next state for each sample: pass fit a model. If "
                "the dynamics are deterministic, ask for method='single_sample_residual'"
            )
        return doubled(data, model, stream(self.seed, "resampling")) if doubling else data

    def _problem(self, layout: Layout, summary: Summary, store: Store, task: Task) -> Problem:
        if self.method.endswith("residual"):
            if not isinstance(store, InMemory):
                raise ValueError("the residual methods need the data in memory, on one machine")
            paired = ResidualProblem(layout, summary, store, self.ridge, False)
            shift = summary.rows // 2 * (self.method == "bellman_residual")
            paired.pair(np.roll(np.arange(summary.rows), shift), task.gamma, self.ridge)
            return paired
        problem = super()._problem(layout, summary, store, task)
        if self.penalties is not None:
            problem.penalise(*self.penalties)
        return problem

    def _iterate(
        self, task: Task, problem: Problem, first: Chooser, improve: Any, observe: Any
    ) -> Report:
        if self.method == "value_iteration":
            return iterate_values(
                problem, improve, task.gamma, self.max_iterations, self.tol, observe
            )
        return super()._iterate(task, problem, first, improve, observe)

    def _is_left_open(self, policy: Any) -> bool:
        """Whether the basis, its penalty and the way to iterate are all ours to choose."""
        if self.features is not None or policy is not None or self.method != "fixed_point":
            return False
        return not (self.ridge or self.penalties is not None or self.average_reward)

    def _fit(
        self,
        dataset: Any,
        policy: Any = None,
        model: Any = None,
        client: Any = None,
        **options: Any,
    ) -> Self:
        self._was_tuned = False
        if not self._is_left_open(policy) or is_tabular(first_chunk(dataset)):
            return super()._fit(dataset, policy, model, client, **options)
        sample, _, total_weight = summarised(dataset)
        self._check_data(sample, Task.of(sample, self.gamma))
        tuned = tune(self, sample, model, options.get("progress", False))
        if sample is not dataset or options.get("callback") is not None:
            tuned = refitted(
                tuned, dataset, total_weight / sample.total_weight, model, client, options
            )
        settings = {each.name for each in fields(self)}
        vars(self).update(
            {k: v for k, v in vars(tuned).items() if k not in settings}, _was_tuned=True
        )
        return self

    def _usual_start(self) -> Any:
        # Zero weights always take the first action, which would break the symmetry for good.
        return "uniform" if self.mirror else None

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        return lambda shard: shard.greedy(weights)

    def _following(self, policy: Any, layout: Layout, task: Task) -> Chooser:
        space, seed = task.action_space, self.seed

        def choose(shard: Shard) -> Array:
            return next_choice(policy, shard.data, space, np.random.default_rng(seed))[
                shard.next_rows
            ]

        return choose


def next_choice(policy: Any, data: Dataset, space: Space[Any], rng: Generator) -> Array:
    """What `policy` does after each row: action indices, or their probabilities."""
    masks = data.next_action_masks
    assert isinstance(space, spaces.Discrete)
    going = np.flatnonzero(~data.terminated)  # It need not be defined after an ending.
    if not len(going):
        return np.zeros(len(data), np.int64)
    actor = as_policy(policy, data.observation_space, space)
    with users_code:
        answer = actor.decide(
            data.next_observations[going], None if masks is None else masks[going], rng
        )
    if answer.ndim == 1:
        actions = np.full(len(data), space.start, answer.dtype if answer.dtype != bool else int)
        actions[going] = answer
        return members("the policy's actions", actions, space) - space.start
    chances = np.zeros((len(data), space.n))
    chances[going] = answer
    return chances


def lstdq(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one policy's Q-function, from samples of any policy (thesis Figs. 6.3, 6.5).

    `policy` is a weight vector to act greedily on, an agent, "uniform", or a function that gives
    an action or a probability for each. `settings` are those of `LSPI`, such as `gamma`.
    """
    return LSPI(features, **settings).evaluate_policy(dataset, policy, model=model)


def reg_lstd(
    dataset: Dataset, features: Any, policy: Any, penalties: tuple[float, float], **settings: Any
) -> FloatArray:
    """`lstdq` with REG-LSTD's two nested penalties. On `Kernel` features they are RKHS norms."""
    return lstdq(dataset, features, policy, penalties=penalties, **settings)
