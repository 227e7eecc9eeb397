"""`lspi.assess`: whether a policy is better than whatever made a log, from the log alone."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lspi._utils.checks import check_choice, check_int
from lspi._utils.docstrings import documented_like
from lspi._utils.intervals import Estimate
from lspi._utils.threads import serial_blas
from lspi.data.dataset import Dataset
from lspi.offline.action_forms import form_of
from lspi.offline.estimators import ESTIMATORS, Estimators
from lspi.offline.intervals import combined
from lspi.offline.log import Log
from lspi.offline.readings import Outside, Reading
from lspi.offline.reasons import reasons
from lspi.policies.adapters import PolicyLike
from lspi.storage.registry import saved_type

_CAUTION = 0.25


@saved_type
@dataclass(eq=False, repr=False)
class Assessment:
    """A policy beside the logger. Printing it shows the verdict, the figures and the reasons.

    Parameters
    ----------
    value
        The policy's discounted return from the log's start states, with a 95% interval.
    logged
        The logger's, over the same horizon.
    gain
        The first less the second. Its interval allows for the chance that they share.
    reasons
        Sentences on what decided the verdict and, if it is unclear, on what to collect.
    estimates
        By name, the value according to each estimator that could give one.
    outside
        The discounted probability that the policy goes where the log has no evidence.
    horizon
        The number of steps whose rewards count, which may be infinite.
    score
        What `select` ranks by: the value, a quarter of the way to its interval's low end. In a
        table, what luck in rarely tried actions may have added is taken off too.
    """

    value: Estimate
    logged: Estimate
    gain: Estimate
    reasons: list[str] = field(default_factory=list)
    estimates: dict[str, float] = field(default_factory=dict)
    outside: float = 0.0
    horizon: float = math.inf
    score: float = math.nan

    def __post_init__(self) -> None:
        self.value, self.logged, self.gain = map(
            Estimate._make, (self.value, self.logged, self.gain)
        )

    @property
    def verdict(self) -> str:
        """ "better" or "worse" if the gain's interval excludes zero, and otherwise "unclear"."""
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"

    def __repr__(self) -> str:
        figures = [f"{name:8}{getattr(self, name):,.4g}" for name in ("value", "logged", "gain")]
        return "\n".join(
            [f"verdict {self.verdict}", *figures, *(f"- {each}" for each in self.reasons)]
        )

    def to_json(self) -> dict[str, Any]:
        """The same, as plain values. An unlimited horizon is None."""
        figures = {name: getattr(self, name).to_json() for name in ("value", "logged", "gain")}
        horizon = None if self.horizon == math.inf else self.horizon
        return {"verdict": self.verdict} | vars(self) | figures | {"horizon": horizon}


class Assessor:
    """Assesses any number of policies on one log, for little more than the cost of one.

    Parameters
    ----------
    dataset
        Transitions of one agent.
    gamma
        The discount factor: by default the dataset's.
    horizon
        How many steps count, or `math.inf`. The default is the log's time limit, if it shows one.
    seed
        For the models and their episodes. The same seed gives the same assessments.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        gamma: float | None = None,
        horizon: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.estimators = estimators_for("assess", dataset, gamma, horizon, seed)

    def __repr__(self) -> str:
        estimators = self.estimators
        return f"Assessor({estimators.log.data!r}, gamma={estimators.log.gamma:g})"

    @property
    def logger(self) -> PolicyLike:
        """A clone of the logger, which draws its actions."""
        with serial_blas:
            estimators = self.estimators
            if estimators.form.recoding is None:
                return estimators.behaviour
            return estimators.form.outward(estimators.clone())

    def assess(self, policy: PolicyLike, *, estimator: str | None = None) -> Assessment:
        """That policy beside the logger.

        Parameters
        ----------
        policy
            An agent, or any other policy that `lspi.evaluate` takes.
        estimator
            "model", "fqe", "wis" or "wdr", to rest on that one alone. None consults them all.
        """
        return assessed(policy, self.estimators, estimator)[0]


def estimators_for(
    user: str, dataset: Dataset, gamma: float | None, horizon: float | None, seed: int | None
) -> Estimators:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"{user} needs an lspi.Dataset, not a {type(dataset).__name__}")
    form = form_of(user, dataset)
    # One-step decisions need no discount.
    is_moot = gamma is None and dataset.terminated.all()
    gamma = dataset.schema.discount((dataset.metadata.get("gamma") or 0) if is_moot else gamma)
    if horizon is not None and horizon != math.inf:
        horizon = check_int("horizon", horizon)
    seed = None if seed is None else check_int("seed", seed, 0)
    return Estimators(Log(form.data, gamma, horizon), seed, form)


def assessed(
    policy: PolicyLike, estimators: Estimators, estimator: str | None = None
) -> tuple[Assessment, Outside]:
    names = ESTIMATORS if estimator is None else [check_choice("estimator", estimator, ESTIMATORS)]
    log, lead = estimators.log, estimator or "model"
    with serial_blas:
        outside, answers = estimators.read(estimators.form.inward(policy), names)
    if isinstance(why := answers[lead], str):
        raise ValueError(f"estimator={lead!r} has no answer here, because {why}. Leave it unset")
    readings = {name: each for name, each in answers.items() if isinstance(each, Reading)}
    found = combined(log, lead, readings, outside, estimators.is_tabular)
    estimates = {
        name: float(np.clip(each.value, *log.allowed())) for name, each in readings.items()
    }
    score = found.value.mean - _CAUTION * (found.value.mean - found.value.low)
    score -= estimators.is_tabular * readings[lead].doubt
    result = Assessment(*found[:3], [], estimates, outside.share, log.horizon, score)
    result.reasons = reasons(log, result.verdict, found, outside, answers)
    return result, outside


def discount_of(policy: PolicyLike, gamma: float | None) -> float | None:
    return getattr(policy, "gamma_", None) if gamma is None else gamma


@documented_like(Assessor.assess, Assessor)
def assess(
    policy: PolicyLike,
    dataset: Dataset,
    *,
    gamma: float | None = None,
    seed: int | None = None,
    horizon: float | None = None,
    estimator: str | None = None,
) -> Assessment:
    """Whether the policy is "better" or "worse" than whatever made the log, or that is "unclear".

    The log may be the very data that the policy was fitted on.

    Parameters
    ----------
    gamma
        The discount factor: by default the agent's, and then the dataset's.
    """
    assessor = Assessor(dataset, gamma=discount_of(policy, gamma), horizon=horizon, seed=seed)
    return assessor.assess(policy, estimator=estimator)
