"""`lspi.explain`: a policy as a few rules."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lspi._utils.checks import check_int
from lspi._utils.text import figure, percent, printable
from lspi._utils.threads import serial_blas
from lspi.agents.base import Agent
from lspi.data.dataset import Dataset
from lspi.learning.report import Report
from lspi.policies.adapters import PolicyLike
from lspi.storage.registry import saved_type
from lspi.values.region import with_known_categories

if TYPE_CHECKING:
    from lspi.offline.assessment import Assessment
    from lspi.offline.estimators import Estimators
    from lspi.offline.explaining.findings import Rule

MOST_LEAVES = 256
_MOST_SHOWN = 16


@saved_type
class Explanation(Agent):
    """Rules that imitate a policy. Printing it shows them, and all that was found.

    It is an agent too, which acts by those rules alone. `rules_` lists them, and `assessment_` is
    the verdict on them. `agreement_` is the share of logged rows in which they act as the policy
    does. `importances_` gives each column the share of the policy's decisions that change when it
    is shuffled. `departures_` lists where the policy differs from the logger. `actions_` gives each
    action its share under the logger and under the policy or, for amounts, their means.
    """

    rules_: list["Rule"]
    assessment_: "Assessment"
    agreement_: float
    importances_: dict[str, float]
    departures_: list["Rule"]
    actions_: dict[str, tuple[float, float]]
    has_amounts_: bool

    def _lines(self) -> Iterator[str]:
        for number, rule in enumerate(self.rules_, 1):
            yield f"{number:2}. {rule}  [{percent(rule.share)} of rows]"
        yield f"\nThe rules agree with the policy in {percent(self.agreement_)} of the logged rows."
        verdict, gain = self.assessment_.verdict, self.assessment_.gain
        yield f"Their own verdict against the logger is {verdict}: a gain of {gain:,.4g}."
        shown = (lambda value: figure(value, 4)) if self.has_amounts_ else percent
        largest = sorted(self.actions_, key=lambda name: -max(self.actions_[name]))[:_MOST_SHOWN]
        yield "\nFrom the logger to the policy: " + ", ".join(
            f"{printable(name)} {shown(before)} → {shown(after)}"
            for name, (before, after) in self.actions_.items()
            if name in largest
        )
        moved = [item for item in self.importances_.items() if item[1]]
        parts = [f"{printable(name)} {percent(share)}" for name, share in moved[:_MOST_SHOWN]]
        yield f"Decisions that change if a column is shuffled: {', '.join(parts) or 'none'}"
        yield "\nWhere it departs from the logger:" + " nowhere by much" * (not self.departures_)
        for rule in self.departures_:
            yield f"- {rule}  [{percent(rule.share)} of rows; logged: {printable(rule.logged)}]"

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def to_json(self) -> dict[str, Any]:
        """The same, as plain values."""
        return {
            "rules": [vars(rule) for rule in self.rules_],
            "agreement": self.agreement_,
            "assessment": self.assessment_.to_json(),
            "actions": {k: {"logger": a, "policy": b} for k, (a, b) in self.actions_.items()},
            "importances": self.importances_,
            "departures": [vars(rule) for rule in self.departures_],
        }


def explained(
    agent: PolicyLike, estimators: "Estimators", max_leaves: int, seed: int | None
) -> Explanation:
    from lspi.offline.assessment import assessed
    from lspi.offline.explaining.account import account_of
    from lspi.offline.portfolio import region_of

    if (leaves := check_int("max_leaves", max_leaves)) > MOST_LEAVES:
        raise ValueError(f"max_leaves={leaves:,} is over the limit of {MOST_LEAVES}")
    log, found = estimators.log, Explanation()
    with serial_blas:
        account = account_of(estimators.form.inward(agent), estimators, leaves, seed)
    vars(found).update({f"{name}_": value for name, value in account._asdict().items()})
    found.gamma_, found.assessment_ = log.gamma, assessed(account.policy, estimators)[0]
    found.region_ = with_known_categories(region_of(log, estimators.is_tabular), log.data.schema)
    found.report_ = Report("converged", f"it has {len(account.rules)} rules", 1, [], 1)
    return found


def explain(
    agent: PolicyLike,
    dataset: Dataset,
    *,
    max_leaves: int = 16,
    gamma: float | None = None,
    seed: int | None = 0,
) -> Explanation:
    """A small tree of rules that imitates the agent, in the log's own column names and units.

    Parameters
    ----------
    agent
        A single agent, or any other policy that `lspi.assess` takes.
    dataset
        The log.
    max_leaves
        The most rules that there may be, up to 256.
    gamma
        The discount factor: by default the agent's, and then the dataset's.
    seed
        The same seed gives the same rules.
    """
    from lspi.offline.assessment import discount_of, estimators_for

    estimators = estimators_for("explain", dataset, discount_of(agent, gamma), None, seed)
    return explained(agent, estimators, max_leaves, seed)
