"""`lspi.select`: choosing among policies from the data alone."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from lspi.data.dataset import Dataset
from lspi.learning.report import ConvergenceWarning
from lspi.offline.assessment import assessed, discount_of, estimators_for
from lspi.offline.log import Log
from lspi.offline.search import Search, fitted_on, ranked
from lspi.policies.adapters import PolicyLike

_METHOD = "the assessed value, less an allowance for what is uncertain about it"
_MOST_CUT_OFF = 0.2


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
