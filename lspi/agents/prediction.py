"""The state values of the policy that made the data: TD(λ) and LSTD(λ) (thesis §5.1, §5.2).

Both solve Σ z (r + γV(s′) − V(s)) = 0, where the trace z = γλz + φ(s) restarts with each episode.
"""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.base import estimator
from lspi.agents.incremental import IncrementalAgent
from lspi.agents.linear import LinearAgent
from lspi.data.dataset import Dataset
from lspi.learning.incremental import UpdateRule
from lspi.learning.kinds import schema_for
from lspi.learning.report import solved
from lspi.lstd.recursive import RunningFit
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import NoChoice
from lspi.solvers.running import CHUNK_ROWS, dense
from lspi.solvers.sweeps import carried_sums, trace_sweep
from lspi.storage.registry import saved_type
from lspi.values.layouts import Layout, Shared


def _continues(data: Dataset, ongoing: Array | None = None) -> BoolArray:
    """Whether each row is the step after the one above. `ongoing` is where the batch before led."""
    follows = np.zeros(len(data), np.bool_)
    follows[0] = ongoing is not None and np.array_equal(ongoing, data.observations[0])
    if len(data) > 1:
        same = (data.observations[1:] == data.next_observations[:-1]).reshape(len(data) - 1, -1)
        going = ~(data.terminated | data.truncated)[:-1] & (np.diff(data.episode_numbers()) == 0)
        follows[1:] = going & same.all(axis=1)
    return follows


def _state_data(dataset: Dataset, lam: float) -> Dataset:
    """Episode by episode, and with one action, so that Q is V."""
    if not isinstance(dataset, Dataset):
        return dataset  # `schema_for` names the mistake.
    if lam and dataset.weights is not None and np.ptp(dataset.weights):
        raise ValueError("lam above 0 follows episodes, and weighted rows are none: use lam=0")
    if (ids := dataset.episode_ids) is not None and np.count_nonzero(ids[1:] < ids[:-1]):
        dataset = dataset[np.argsort(ids, kind="stable")]
    return dataset.without_choices()


def _require_state_features(layout: Layout) -> None:
    if isinstance(layout, Shared):
        raise ValueError("state values need features of the state alone, (n, d)")


@saved_type
@estimator
class LSTD(LinearAgent):
    """LSTD(λ): what `TD` tends to, by one linear solve.

    Parameters
    ----------
    lam
        λ, from one-step backups at 0 to fitting the returns at 1.
    """

    _selector = NoChoice
    _keeps_inverse: ClassVar[bool] = False

    _: KW_ONLY
    lam: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)

    @documented_like(LinearAgent.q_values)
    def values(self, observations: Any) -> FloatArray:
        """V of one observation, or of each in a batch."""
        return self.q_values(observations)[..., 0]

    @documented_like(IncrementalAgent.fit)
    def fit(self, dataset: Dataset, *, progress: bool = False) -> Self:
        """From this data alone."""
        self.__post_init__()
        schema = schema_for(self, data := _state_data(dataset, self.lam))
        with serial_blas:
            policy = self._first_policy(self._basis(data), data, schema)
            _require_state_features(layout := policy.q.layout)
            sums = RunningFit(layout, schema.discount(self.gamma))
            return self._absorb(data, policy, (sums, np.zeros(layout.size), None), progress)

    def _absorb(self, data: Dataset, policy: LinearQPolicy, state: Any, progress: bool) -> Self:
        """`state` is the sums, the trace, and the observation that the last batch led to."""
        (sums, trace, ongoing), layout = state, policy.q.layout
        carries: Any = self.lam and sums.gamma * self.lam * _continues(data, ongoing)
        with progress_bar(progress, "fit", "rows", len(data)) as advance:
            for rows, part in data.parts(max(CHUNK_ROWS, 2**22 // layout.size)):
                before, after = map(layout.features, (part.observations, part.next_observations))
                traces = carried_sums(dense(before), carries[rows], trace) if self.lam else None
                sums.add(part, before, after, layout.stranded(after), traces)
                trace = trace if traces is None else traces[-1].copy()
                advance(len(part))
        (weights, finite), support = sums.solution(self._keeps_inverse)
        self.policy_ = policy = policy.with_weights(weights)
        policy.q.support, self.gamma_, self.report_ = support, sums.gamma, solved(weights, finite)
        over = data.terminated[-1] or data.truncated[-1]
        self._state = sums, trace, None if over else data.next_observations[-1].copy()
        self.report_.warn_if_unsettled()
        return self


@saved_type
@estimator
class RecursiveLSTD(LSTD):
    """`LSTD` that also takes samples as they come, at O(k²) each, through `update`.

    The basis is fitted on the first batch, so give one that needs no data, or `fit` first.
    """

    _keeps_inverse = True

    def update(self, dataset: Dataset) -> Self:
        """Take in more samples.

        Parameters
        ----------
        dataset
            One or more transitions. An episode may go on from the last batch.
        """
        if "policy_" not in vars(self):
            return self.fit(dataset)
        if "_state" not in vars(self):
            raise ValueError("a saved agent holds its weights but not its sums: fit it again")
        return self._absorb(_state_data(dataset, self.lam), self._linear, self._state, False)


@saved_type
@documented_like(LSTD)
@estimator
class TD(IncrementalAgent):
    """TD(λ). With λ above 0, episodes are shuffled whole."""

    _selector = NoChoice

    _: KW_ONLY
    lam: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, 0, 1)

    values = LSTD.values

    def _prepared(self, dataset: Dataset) -> Dataset:
        return _state_data(dataset, self.lam)

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        _require_state_features(layout := policy.q.layout)
        room = (np.zeros(layout.size, kind) for kind in (np.float64, np.bool_, np.uint32))
        carries = np.where(_continues(data), gamma * self.lam, 0.0)
        starts = np.flatnonzero(carries == 0)

        def whole_episodes(rng: Generator) -> IntArray:
            picks = rng.permutation(len(starts))
            lengths = np.diff(starts, append=len(data))[picks]
            return np.arange(len(data)) + (starts[picks] - np.cumsum(lengths) + lengths).repeat(
                lengths
            )

        return UpdateRule(
            trace_sweep,
            (carries, *room, np.zeros(1, np.int64)),
            shuffled=whole_episodes if self.lam else None,
            reach=carried_sums(np.ones((len(data), 1)), carries, np.zeros(1)).max(),
        )
