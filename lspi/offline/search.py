"""Candidates, and how they scored."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.learning.report import ConvergenceWarning, Report
from lspi.offline.assessment import assessed, discount_of, estimators_for
from lspi.offline.log import Log
from lspi.policies.adapters import PolicyLike
from lspi.storage.registry import saved_type

_METHOD = "the assessed value, less an allowance for what is uncertain about it"
_MOST_CUT_OFF = 0.2


@saved_type
@dataclass(eq=False, repr=False)
class Search:
    """A choice among candidates. Printing it lists them, the best first.

    Parameters
    ----------
    names
        What each candidate is.
    scores
        Higher is better. A fit that diverged has minus infinity.
    method
        How the scores were found.
    candidates
        The fitted agents or policies. A saved file keeps only their names and scores.
    """

    names: list[str]
    scores: FloatArray
    method: str
    candidates: list[Any] = field(default_factory=list)

    @property
    def best_index(self) -> int:
        """The place of the first candidate with the highest score."""
        return int(self.scores.argmax())

    @property
    def best(self) -> Any:
        """That candidate."""
        if not self.candidates:
            raise ValueError("a saved search keeps its names and scores, but not its candidates")
        return self.candidates[self.best_index]

    def __repr__(self) -> str:
        order = np.argsort(-self.scores, kind="stable")
        lines = [f"{self.scores[i]:12.6g}  {self.names[i]}" for i in order]
        return "\n".join([f"{len(lines)} candidates, scored by {self.method}:", *lines])

    def to_saved(self) -> dict[str, Any]:
        return {"names": self.names, "scores": self.scores, "method": self.method}


def ranked(
    candidates: list[Any],
    names: list[str],
    reports: Sequence[Report | None],
    scores: FloatArray,
    method: str,
) -> Search:
    diverged = [report is not None and report.status == "diverged" for report in reports]
    return Search(names, np.where(diverged, -np.inf, scores), method, candidates)


def is_fragmented(log: Log) -> bool:
    """Whether its time limit cuts off so much that ranking at that horizon would be myopic."""
    return log.gamma**log.horizon > _MOST_CUT_OFF


def select(
    candidates: Sequence[PolicyLike], dataset: Dataset, *, gamma: float | None = None, seed: int = 0
) -> Search:
    """The agent or policy that `assess` rates highest, allowing for what is uncertain about it.

    The candidates may have been fitted on the same data. The horizon is the log's time limit,
    unless that cuts off more than a fifth of the discounted future.

    Parameters
    ----------
    candidates
        Agents or any other policies. Copies of unfitted agents are fitted on `dataset` first.
    dataset
        Transitions of one agent.
    gamma
        The discount factor: by default the first candidate's, and then the dataset's.
    seed
        For the models and their episodes.
    """
    if not len(candidates):
        raise ValueError("there are no candidates to select from")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [fitted_on(each, dataset) for each in candidates]
    gamma = discount_of(fitted[0], gamma)
    estimators = estimators_for("select", dataset, gamma, None, seed)
    if is_fragmented(estimators.log):
        estimators = estimators_for("select", dataset, gamma, math.inf, seed)
    scores = np.array([assessed(each, estimators)[0].score for each in fitted])
    names = [
        f"{number}: {each if isinstance(each, str) else type(each).__name__}"
        for number, each in enumerate(fitted)
    ]
    reports = [getattr(each, "report_", None) for each in fitted]
    return ranked(fitted, names, reports, scores, _METHOD)


@singledispatch
def fitted_on(candidate: Any, dataset: Dataset) -> Any:
    """The candidate, ready to act. A type that may have to learn first registers here."""
    return candidate
