"""`lspi.estimate_value`: a policy's worth from a dataset alone."""

from typing import Any

import numpy as np

from lspi._utils.checks import check_int
from lspi._utils.intervals import Estimate
from lspi._utils.rows import RowIndex
from lspi.agents.base import Task
from lspi.agents.imagination import first_rows
from lspi.agents.kinds import require_one_agent
from lspi.agents.least_squares.layouts import layout_for
from lspi.agents.lspi import LSPI, next_choice
from lspi.data.dataset import Dataset
from lspi.features.automatic import is_tabular, usual_basis
from lspi.features.custom import as_basis
from lspi.policies.base import Batched

_FEWEST_EPISODES = 10


def estimate_value(
    policy: Any,
    dataset: Dataset,
    *,
    features: Any = None,
    gamma: float | None = None,
    resamples: int = 200,
    seed: int | None = None,
) -> Estimate:
    """The policy's discounted return from the data's start states, with a 95% interval.

    It is LSTDQ's value, and the interval comes from resampling whole episodes. That covers the
    chance in the data, and not the error of features that cannot represent the policy's values.
    """
    gamma = getattr(policy, "gamma_", None) if gamma is None else gamma
    task, rng = Task.of(dataset, gamma), np.random.default_rng(seed)
    require_one_agent("estimate_value", task)
    episode, starts = dataset.episode_numbers(), first_rows(dataset)
    if len(starts) < _FEWEST_EPISODES:
        raise ValueError(
            f"an interval needs at least {_FEWEST_EPISODES} episodes, and there are {len(starts)}"
        )
    basis = usual_basis(dataset, 0) if features is None else as_basis(features, seed).fit(dataset)
    ridge = 0.0 if features is not None or is_tabular(dataset) else 1e-6 * dataset.total_weight
    evaluator = LSPI(basis, gamma=task.gamma, ridge=ridge)
    layout = layout_for(basis, task, dataset.observations)

    # The policy is asked once: at the start states, and after each transition.
    begun = dataset[starts]
    begun = begun.replace(
        next_observations=begun.observations,
        next_action_masks=begun.action_masks,
        terminated=0 * starts,
    )
    opening = layout.expanded(
        layout.features(begun.observations), next_choice(policy, begun, task.action_space, rng)
    )
    later = next_choice(policy, dataset, task.action_space, rng)[~dataset.terminated]
    later = later + task.first_actions[0] if later.ndim == 1 else later
    index = RowIndex(dataset.next_observations[~dataset.terminated]) if len(later) else None
    decided = Batched(lambda seen: later[index.find(seen)] if index else None)
    weights = 1.0 if dataset.weights is None else dataset.weights

    def value(counts: Any) -> float:
        resampled = dataset.replace(weights=weights * counts[episode])
        values = opening @ evaluator.evaluate_policy(resampled, decided)
        return float(np.average(values, weights=counts))

    # Smooth weights drop no episode outright, so no resample loses a state that the rest need.
    draws = [
        value(rng.exponential(size=len(starts)))
        for _ in range(check_int("resamples", resamples, 20))
    ]
    low, high = np.percentile(draws, [2.5, 97.5], method="weibull")
    return Estimate(value(np.ones(len(starts))), float(low), float(high))
