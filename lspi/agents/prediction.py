"""The state values of the policy that made the data: TD(λ) and LSTD(λ) (thesis §5.1, §5.2).

Both solve Σ z (r + γV(s′) − V(s)) = 0, where the trace z = γλz + φ(s) restarts with each episode.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.base import Task
from lspi.agents.incremental.agent import IncrementalAgent
from lspi.agents.linear.agent import LinearAgent, fit_record
from lspi.agents.report import Iteration, Report
from lspi.data.dataset import Dataset
from lspi.solvers import sweeps
from lspi.solvers.running import CHUNK_ROWS, RunningSystem, dense
from lspi.storage.registry import saved_type


def _continues(data: Dataset, ongoing: Array | None = None) -> BoolArray:
    """Whether each row is the step after the one above. `ongoing` is where the batch before led."""
    follows = np.zeros(len(data), np.bool_)
    follows[0] = ongoing is not None and np.array_equal(ongoing, data.observations[0])
    if len(data) > 1:
        same = (data.observations[1:] == data.next_observations[:-1]).reshape(len(data) - 1, -1)
        going = ~(data.terminated | data.truncated)[:-1] & (np.diff(data.episode_numbers()) == 0)
        follows[1:] = going & same.all(axis=1)
    return follows


@dataclass(eq=False)
class _Predictor(LinearAgent):
    _: KW_ONLY
    lam: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        if self.lam and dataset.weights is not None and np.ptp(dataset.weights):
            raise ValueError("lam above 0 follows episodes, and weighted rows are none: use lam=0")

    def _prepared(self, dataset: Dataset) -> Dataset:
        """Episode by episode, and with one action, so that Q is V."""
        if not isinstance(dataset, Dataset):
            return dataset  # `Task.of` names the mistake.
        if (ids := dataset.episode_ids) is not None and np.count_nonzero(ids[1:] < ids[:-1]):
            dataset = dataset[np.argsort(ids, kind="stable")]
        return dataset.without_choices()

    def _layout_for(self, basis: Any, task: Task, observations: Array) -> Any:
        layout = super()._layout_for(basis, task, observations)
        if layout.features(observations[[0, -1]]).shape[1:] != (layout.size,):
            raise ValueError("state values need features of the state alone, (n, d)")
        return layout

    def values(self, observations: Any) -> FloatArray:
        """V of one observation, or of each in a batch."""
        return self.q_values(observations)[..., 0]

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        raise ValueError(
            f"{type(self).__name__} values the policy that made the data, and chooses no actions: "
            "call values(observations), or use LSPI"
        )


@saved_type
@dataclass(eq=False)
class TD(_Predictor, IncrementalAgent):
    """TD(λ), with λ as `lam`. Other settings are as for `QLearning`; episodes shuffle whole."""

    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        kinds = (np.float64, np.bool_, np.uint32)
        room = (np.zeros(layout.size, kind) for kind in kinds)
        carries = task.gamma * self.lam * _continues(data)
        return sweeps.trace_sweep, (carries, *room, np.zeros(1, np.int64))

    def _order(self, data: Dataset, rule: Any, rng: Generator) -> IntArray:
        if not (self.shuffle and self.lam):
            return super()._order(data, rule, rng)
        starts = np.flatnonzero(rule[0] == 0)
        picks = rng.permutation(len(starts))
        lengths = np.diff(starts, append=len(data))[picks]
        return np.arange(len(data)) + (starts[picks] - np.cumsum(lengths) + lengths).repeat(lengths)

    def _reach(self, rule: Any) -> float:
        return sweeps.carried_sums(np.ones((len(rule[0]), 1)), rule[0], np.zeros(1)).max()


@saved_type
@dataclass(eq=False)
class LSTD(_Predictor):
    """LSTD(λ), with λ as `lam`: what `TD` tends to, by one linear solve. λ = 1 fits the returns."""

    _keeps_inverse = False

    def fit(self, dataset: Dataset, *, progress: bool = False) -> Self:
        """From this data alone."""
        with serial_blas:
            return self._absorb(*self._begin(dataset), progress)

    def _begin(self, dataset: Dataset) -> tuple[Dataset, dict[str, Any]]:
        self.__post_init__()
        data = self._prepared(dataset)
        task = Task.of(data, self.gamma)
        layout = self._layout_for(self._fitted_basis(data, task), task, data.observations)
        sums = {
            "_system": RunningSystem(layout.size),
            "_trace": np.zeros(layout.size),
            "_ongoing": None,
        }
        return data, fit_record(task, layout, data.observations) | sums

    def _absorb(self, data: Dataset, state: dict[str, Any], progress: bool = False) -> Self:
        layout, gamma, trace = state["_layout"], state["task_"].gamma, state["_trace"]
        self._check_data(data, state["task_"])
        carries = gamma * self.lam * _continues(data, state["_ongoing"])
        size = max(CHUNK_ROWS, 2**22 // layout.size)
        with progress_bar(progress, "fit", "rows", len(data)) as advance:
            for rows, part in data.parts(size):
                before, traces = layout.features(part.observations), None
                if self.lam:
                    trace = (traces := sweeps.carried_sums(dense(before), carries[rows], trace))[-1]
                state["_system"].add(
                    before, layout.features(part.next_observations), part.rewards,
                    part.discounts(gamma), None if self.lam else part.weights, traces,
                )  # fmt: skip
                advance(len(part))
        weights, finite = state["_system"].solution(self._keeps_inverse)
        history = [Iteration(1, 1.0, weights)]
        report = Report("converged", "the system was solved", 1, history, 1)
        if not finite:
            reason = "the values are unbounded, as when no episode ends and gamma is 1: lower gamma"
            report = Report("diverged", reason, 1, history, 1)
        vars(self).update(state, weights_=weights.copy(), report_=report)
        over = data.terminated[-1] or data.truncated[-1]
        self._trace, self._ongoing = (
            trace.copy(),
            None if over else data.next_observations[-1].copy(),
        )
        report.warn_if_unsettled()
        return self


@saved_type
@dataclass(eq=False)
class RecursiveLSTD(LSTD):
    """`LSTD` that also takes samples as they come, at O(k²) each, through `update`.

    The basis is fitted on the first batch, so give one that needs no data, or `fit` first.
    """

    _keeps_inverse = True

    def update(self, dataset: Dataset) -> Self:
        """Take in one or more transitions. An episode may go on from the last batch."""
        if "task_" not in vars(self):
            return self.fit(dataset)
        if "_system" not in vars(self):
            raise ValueError("a saved agent holds its weights but not its sums: fit it again")
        return self._absorb(self._prepared(dataset), vars(self))
