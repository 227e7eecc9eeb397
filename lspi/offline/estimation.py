"""`lspi.estimate_value`: a policy's worth from a dataset alone."""

import math
import warnings

import numpy as np

from lspi._utils.checks import check_int
from lspi._utils.docstrings import documented_like
from lspi._utils.intervals import Estimate
from lspi._utils.threads import serial_blas
from lspi.data.dataset import Dataset
from lspi.features.custom import Features, as_basis
from lspi.offline.assessment import assess, assessed, discount_of, estimators_for
from lspi.offline.intervals import alone
from lspi.offline.lstdq import lstdq_reading
from lspi.offline.reasons import NOTABLE_SHARE, leaving
from lspi.policies.adapters import PolicyLike


class CoverageWarning(UserWarning):
    """A policy goes where the data has no evidence."""


@documented_like(assess)
def estimate_value(
    policy: PolicyLike,
    dataset: Dataset,
    *,
    features: Features | None = None,
    gamma: float | None = None,
    resamples: int = 200,
    seed: int | None = None,
    estimator: str | None = None,
) -> Estimate:
    """The policy's discounted return from the data's start states, with a 95% interval.

    It is the `value` that `assess` gives with an unlimited horizon. If the policy goes where the
    data has no evidence, the interval is wide and a `CoverageWarning` says why.

    Parameters
    ----------
    features
        A basis, a transformer or a function, to take LSTDQ's value on those features instead. The
        error of features that cannot represent the policy's values is not covered.
    resamples
        With `features`, how many resampled datasets the interval rests on.
    """
    resamples = check_int("resamples", resamples, 20)
    estimators = estimators_for(
        "estimate_value", dataset, discount_of(policy, gamma), math.inf, seed
    )
    log = estimators.log
    if features is None:
        assessment, outside = assessed(policy, estimators, estimator)
        value = assessment.value
    elif estimator is not None:
        raise ValueError("features are LSTDQ's, so pass either features or an estimator")
    elif log.schema.is_continuous:
        raise ValueError("features are for a few discrete actions: leave them out")
    else:
        basis, rng = as_basis(features, seed).fit(dataset), np.random.default_rng(seed)
        with serial_blas:
            reading = lstdq_reading(estimators.form.inward(policy), log, basis, resamples, rng)
        value, outside = alone(log, reading), reading.outside
    if outside.share >= NOTABLE_SHARE and outside.down + outside.up > (value.high - value.low) / 4:
        message = f"the interval is wide because {leaving(log, outside)}"
        warnings.warn(message, CoverageWarning, stacklevel=2)
    return value
