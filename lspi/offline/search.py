"""Candidates, and how they scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.learning.report import Report
from lspi.storage.registry import saved_type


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


@singledispatch
def fitted_on(candidate: Any, dataset: Dataset) -> Any:
    """The candidate, ready to act. A type that may have to learn first registers here."""
    return candidate
