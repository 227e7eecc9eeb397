"""Behaviour cloning."""

from dataclasses import KW_ONLY
from typing import Self

from lspi._utils.threads import serial_blas
from lspi.agents import amounts
from lspi.agents.base import Agent, estimator
from lspi.data.dataset import Dataset
from lspi.learning.report import Report
from lspi.offline.action_forms import form_of
from lspi.storage.registry import saved_type
from lspi.values.region import with_known_categories


@saved_type
@estimator
class BehaviourCloning(Agent):
    """Imitates whatever made a log, by the model under which held-out actions are likeliest.

    That is a table of counts if the states recur, and otherwise a small network. Rewards are not
    used, and `gamma_` is the dataset's discount factor, or None.

    Parameters
    ----------
    draws
        Draw each action as often as the logger takes it. Otherwise take the likeliest one, which
        drops the logger's random moves, and can be better or worse than the logger.
    seed
        For the network and for the draws.
    """

    _: KW_ONLY
    draws: bool = True
    seed: int | None = None

    def fit(self, dataset: Dataset, *, progress: bool = False) -> Self:
        """Learn the probability of each action in each state.

        Parameters
        ----------
        dataset
            Transitions of one agent.
        progress
            Accepted as by other agents. The fit is too short for a bar.
        """
        from lspi.offline.estimators import Estimators
        from lspi.offline.log import Log
        from lspi.offline.portfolio import region_of

        if amounts.fitted_in_another_form(self, dataset, BehaviourCloning.fit):
            return self
        schema = form_of(self, dataset).data.schema
        with serial_blas:
            estimators = Estimators(Log(dataset, 0.0), self.seed)
            self.policy_ = estimators.clone(self.draws, self.seed)
        self.region_ = with_known_categories(
            region_of(estimators.log, estimators.is_tabular), dataset.schema
        )
        self.gamma_ = schema.metadata.get("gamma")  # type: ignore[assignment]
        model = "a table of counts" if estimators.is_tabular else "a network"
        self.report_ = Report("converged", f"the logger is modelled by {model}", 1, [], 1)
        return self
