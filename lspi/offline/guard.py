"""What keeps `LSPI()` and `FQI()` from doing worse than a controller that wrote their log."""

from typing import TYPE_CHECKING, Any

from lspi.data.dataset import Dataset
from lspi.features.indicators import Tabular
from lspi.learning.report import Report
from lspi.offline.randomness import acts_at_random
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import QPolicy
from lspi.policies.supported import DeferringPolicy
from lspi.values.q_functions import LinearQ

if TYPE_CHECKING:
    from lspi.offline.assessment import Assessment


def guarded(
    learned: QPolicy[Any], report: Report, dataset: Dataset, gamma: float, seed: int | None
) -> tuple[FittedPolicy, "Assessment | None"]:
    """`learned` if the log is random. Otherwise the log must show that it is likely to gain.

    A fit on a controller's log values actions that it has hardly seen, and is often ruinous.
    """
    is_table = isinstance(learned.q, LinearQ) and isinstance(learned.q.layout.basis, Tabular)
    if not dataset.schema.is_continuous and acts_at_random(dataset, is_table):
        return learned, None
    from lspi.offline.portfolio import choose_beside

    choice = choose_beside(learned, dataset, gamma, seed)
    report.findings = [*choice.findings, *report.diagnosis]
    acting = learned if choice.policy is learned else DeferringPolicy(learned, choice.policy)
    return acting, choice.assessment
