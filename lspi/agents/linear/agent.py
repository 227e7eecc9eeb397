"""A basis and its weights."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array, FloatArray, floats
from lspi._utils.checks import check_int, check_number
from lspi.agents.base import Agent, Task
from lspi.agents.least_squares.layouts import Layout, layout_for
from lspi.data.dataset import Dataset
from lspi.features.automatic import usual_basis
from lspi.features.basis import Basis
from lspi.features.custom import as_basis
from lspi.storage.codec import Encoder, NeedsUser

_PROBE_ROWS = 8


def fit_record(task: Task, layout: Layout, observations: Array) -> dict[str, Any]:
    """What a fitted agent holds besides its weights and report."""
    probe = observations[:: -(-len(observations) // _PROBE_ROWS)].copy()
    return {"task_": task, "_layout": layout, "_probe": probe, "_reference": None, "_rng": None}


@dataclass(eq=False)
class LinearAgent(Agent):
    if TYPE_CHECKING:  # Not a field.
        weights_ = np.empty(0)

    features: Any = None
    _: KW_ONLY
    gamma: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            self._basis()
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, 1)
        check_int("seed", self.seed or 0, 0)

    @abstractmethod
    def _check_data(self, dataset: Dataset, task: Task) -> None:
        """Refuse data of a kind that another agent is for."""

    def _diagnose(self, data: Dataset) -> None:
        """Add to the report what may be wrong, where there are checks for this kind of agent."""

    def _basis(self) -> Basis:
        return as_basis(self.features, self.seed)

    def _fitted_basis(self, data: Dataset, task: Task) -> Basis:
        if self.features is None:
            return usual_basis(data, self.seed or 0)
        return self._basis().fit(data)

    def _layout_for(self, basis: Basis, task: Task, observations: Array) -> Layout:
        return layout_for(basis, task, observations)

    @property
    def features_(self) -> Basis:
        """The basis as fitted to the data."""
        return self._layout.basis

    def at_iteration(self, number: int) -> Self:
        """A copy that acts by the weights of that iteration, counted from 1."""
        if check_int("number", number) > self.report_.iterations:
            raise ValueError(f"there were only {self.report_.iterations} iterations")
        earlier = copy(self)
        earlier.weights_ = self.report_.history[number - 1].weights.copy()
        return earlier

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        return self._moved(self._layout, observation_space)

    def _values(self, observations: Array) -> tuple[Any, FloatArray]:
        """Features, and (n, actions) Q-values."""
        features = self._layout.glance(observations)
        return features, self._layout.checked_values(features, self.weights_)

    def q_values(self, observations: Any) -> FloatArray:
        """An axis for each column of the actions, after one for the batch if it is a batch."""
        batch, single = self.task_.observations(observations)
        values = self._values(batch)[1].reshape(len(batch), *self.task_.action_counts)
        return values[0] if single else values

    def to_saved(self) -> dict[str, Any]:
        users_code = Encoder()
        users_code.encode(self.features_)
        return {
            "settings": self._settings(),
            "task": self.task_.to_saved(),
            "basis": self.features_,
            "weights": self.weights_,
            "touched": self._layout.touched,
            "reference": self._reference,
            "report": vars(self).get("report_"),
            "probe": self._probe,
            "probe_values": self._values(self._probe)[1] if users_code.functions else None,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        agent = cls(**saved["settings"])
        agent.task_ = Task(**saved["task"])
        agent.weights_ = floats("weights", saved["weights"])
        vars(agent).update(_reference=saved["reference"], _probe=saved["probe"])
        if saved["report"] is not None:
            agent.report_ = saved["report"]
        expected = saved["probe_values"]
        try:
            layout = agent._layout_for(saved["basis"], agent.task_, saved["probe"])
            vars(agent)["_layout"], layout.touched = layout, saved["touched"]
            if layout.touched is not None and layout.touched.shape != (layout.size,):
                raise ValueError("the marks of the weights with data do not fit the basis")
            if agent.weights_.shape != (layout.size,):
                raise ValueError(f"they need {layout.size} weights, not {agent.weights_.size}")
            found = agent._values(saved["probe"])[1]
            if expected is not None and abs(found - expected).max() > 1e-5 * abs(expected).max():
                raise ValueError("they give other Q-values")
        except Exception as error:
            if expected is None:
                raise
            raise NeedsUser(f"these are not the features it was saved with: {error}") from error
        return agent
