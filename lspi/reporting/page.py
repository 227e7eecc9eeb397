"""`lspi.report`: one page for the person who decides whether a policy goes live."""

import html
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

import numpy as np

from lspi import __version__
from lspi._utils.docstrings import documented_like
from lspi._utils.text import figure, listed, percent
from lspi.agents.explanation import Explanation, explain, explained
from lspi.data.dataset import Dataset
from lspi.offline.assessment import Assessment, assessed, discount_of, estimators_for
from lspi.offline.estimators import Estimators
from lspi.policies.adapters import PolicyLike
from lspi.policies.layers import falls_back, is_clone
from lspi.reporting.facts import dataset_facts, holding, stretches
from lspi.storage.archive import replacing

_MOST_ROWS = 20_000
_DROPPED, _WORTH_NOTING = 0.1, 0.005
"""An action is all but dropped if the policy keeps less than a tenth of a share worth noting."""


@dataclass(eq=False, repr=False)
class ReportPage:
    """What `report` gives. A notebook shows the page itself.

    Parameters
    ----------
    html
        The whole page.
    assessment
        The verdict that it gives.
    explanation
        The rules that it shows.
    """

    html: str
    assessment: Assessment
    explanation: Explanation

    def __repr__(self) -> str:
        return f"ReportPage(verdict {self.assessment.verdict}, gain {self.assessment.gain:,.4g})"

    def _repr_html_(self) -> str:
        """In a frame, which keeps its style apart from the notebook's."""
        size = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{size}" srcdoc="{html.escape(self.html)}"></iframe>'


@cache
def _template() -> Any:
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("lspi.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "percent": percent,
        "listed": listed,
        "holding": holding,
        "stretches": stretches,
        "figure": lambda value, digits=3: figure(value, digits).replace("-", "−"),
        "signed": lambda value: "+" * (value > 0) + figure(value, 3).replace("-", "−"),
        "count": lambda value: f"{value:,.0f}",
    }
    return pages.get_template("page.html")


def _places(assessment: Assessment) -> dict[str, float]:
    """Of zero and the gain on the drawn axis, in percent of its length."""
    gain = assessment.gain
    low, high = min(gain.low, 0), max(gain.high, 0)
    marks = gain._asdict() | {"zero": 0.0}
    return {k: 50 + 76 * (v - (low + high) / 2) / (high - low or 1) for k, v in marks.items()}


def _dropped(explanation: Explanation) -> dict[str, tuple[float, float]]:
    return {
        name: (before, after)
        for name, (before, after) in explanation.actions_.items()
        if not explanation.has_amounts_ and before >= _WORTH_NOTING and after < _DROPPED * before
    }


def _supported_share(agent: Any, estimators: Estimators) -> float | None:
    if "region_" not in getattr(agent, "__dict__", ()):
        return None
    data = estimators.log.data
    seen = data.observations[:: len(data) // _MOST_ROWS + 1]
    reader = agent.policy_.schema.reader_of(data.schema)
    return float(np.mean(agent.region_.contains(seen if reader is None else reader(seen))))


def _candidates(agent: Any) -> list[dict[str, Any]]:
    if (search := getattr(agent, "search_", None)) is None:
        return []
    return [
        {"name": search.names[i], "score": search.scores[i], "chosen": i == search.best_index}
        for i in np.argsort(-search.scores, kind="stable")
    ]


@documented_like(explain)
def report(
    agent: PolicyLike,
    dataset: Dataset,
    path: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    max_leaves: int = 16,
    gamma: float | None = None,
    seed: int | None = None,
) -> ReportPage:
    """One self-contained page: the verdict, what the policy does, and what that rests on.

    Parameters
    ----------
    path
        The HTML file to write.
    title
        What the policy is called on the page.
    seed
        By default the agent's, so that the verdict on its own log is the one that its fit gave.
    """
    seed = (getattr(agent, "seed", None) or 0) if seed is None else seed
    estimators = estimators_for("report", dataset, discount_of(agent, gamma), None, seed)
    explanation, log = explained(agent, estimators, max_leaves, seed), estimators.log
    assessment = assessed(agent, estimators)[0]
    policy, facts = getattr(agent, "policy_", None), dataset_facts(dataset)
    text = _template().render(
        title=title,
        version=__version__,
        seed=seed,
        gamma=log.gamma,
        assessment=assessment,
        at_fitting=getattr(agent, "assessment_", None),
        places=_places(assessment),
        is_clone=is_clone(policy),
        falls_back=falls_back(policy),
        explanation=explanation,
        dropped=_dropped(explanation),
        supported=_supported_share(agent, estimators),
        candidates=_candidates(agent),
        search=getattr(agent, "search_", None),
        facts=facts,
    )
    if path is not None:
        with replacing(path) as file:
            file.write(text.encode(errors="backslashreplace"))
    return ReportPage(text, assessment, explanation)
