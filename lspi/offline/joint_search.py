"""What a game or a team gets when it is given no features: a table, small tables or a network."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi._utils.seeds import stream
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.automatic import default_basis, is_tabular
from lspi.features.basis import Basis
from lspi.features.factored import Factor, Factored
from lspi.learning.completion import MOST_CELLS, completed
from lspi.learning.counts import Counts
from lspi.learning.designs import designs, whole_view
from lspi.learning.kinds import TEAM_GAMMA
from lspi.learning.network_q import SHORTEST_GAMMA, Design, NetworkLearner
from lspi.learning.report import Iteration, Report
from lspi.learning.terms import Terms
from lspi.offline.joint_diagnosis import listed
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.selectors import Selector
from lspi.policies.team_selectors import TeamMinimax
from lspi.policies.turns import by_mover_schema
from lspi.solvers.planners import plan
from lspi.solvers.turn_tables import always_ends, backward_induction
from lspi.values.factored import UNFACTORED_ACTIONS
from lspi.values.layouts import chosen_values
from lspi.values.support import Tally

_TEAM_BUDGET, _TEAM_GAME_BUDGET = 4096, 256
_FEW_CELLS = 2000
_STAGES, _STAGE_ITERATIONS, _LAST_ITERATIONS = 2, 5, 20
_STAGE_CELLS, _GAME_CELLS = 2_000_000, 400_000
"""Rows times agents, in the fits that only guide the search, and in any fit of a team game."""
_UNSETTLED, _EXACT, _CLEAR_LEAD, _HELD_OUT = 0.05, 0.005, 0.6, 4000

LeastSquares: TypeAlias = Callable[
    [Basis, Dataset, float, int | None], tuple[LinearQPolicy, Report]
]
"""LSPI, from a basis, data, γ and a cap on the iterations."""


class Found(NamedTuple):
    policy: LinearQPolicy
    report: Report
    description: str
    findings: tuple[str, ...] = ()


def _solved(policy: LinearQPolicy, reason: str, description: str) -> Found:
    history = [Iteration(1, 1.0, policy.q.weights)]
    return Found(policy, Report("converged", reason, 1, history, 1), description)


class JointSearch:
    """`task` is `data` as `selector` takes it, which differs only if the agents take turns."""

    def __init__(
        self, data: Dataset, schema: Schema, task: Dataset, selector: type[Selector], gamma: float,
        seed: int | None, least_squares: LeastSquares, advance: Callable[[int], Any],
    ) -> None:  # fmt: skip
        self._data, self._schema, self._task, self._selector = data, schema, task, selector
        self._task_schema = by_mover_schema(schema) if schema.takes_turns else schema
        self._gamma, self._seed, self._rng = gamma, seed, stream(seed or 0, "learning")
        self._least_squares, self._advance = least_squares, advance

    def run(self) -> Found:
        if self._selector.is_factored:
            return self._team()
        found = self._table() if self._has_few_cells() else None
        return found or self._network(whole_view(self._data, [(0, 1)]))

    def _has_few_cells(self) -> bool:
        if not is_tabular(self._data):
            return False
        self._counts = Counts(self._data, self._schema)
        return len(self._counts.states) * self._task_schema.joint_count <= MOST_CELLS

    def _table(self) -> Found | None:
        """None if most moves were never tried, and no rules can be learned to stand in."""
        schema, gamma = self._schema, self._gamma
        model = completed(self._data, schema, self._counts, self._rng)
        tried = len(self._counts.cells)
        if model is None and self._counts.legal_cells().sum() > max(2 * tried, _FEW_CELLS):
            return None
        if model is None or (gamma == 1 and not always_ends(model.tables)):
            basis = default_basis(self._data, 0)
            found = self._least_squares(basis, self._task, gamma, None)
            return Found(*found, f"a table of {len(self._counts.states):,} states")
        basis, tables = model.basis, model.tables
        if always_ends(tables):
            values = backward_induction(tables, self._advance, gamma).values
        else:
            values = plan(tables, gamma, tol=1e-6, advance=self._advance).values
        weights = schema.roles.by_agent(tables.q_values(values, gamma, np.arange(tables.size))).T
        if schema.takes_turns:
            weights = np.tile(weights, (len(schema.roles.agents), 1))
        if self._selector.is_factored:
            basis = Factored([Factor(schema.roles.agents, basis)])
        policy = linear_policy(
            basis, self._task_schema, self._data.observations, weights.ravel(), self._selector,
            self._seed,
        )  # fmt: skip
        return _solved(policy, "the model was solved", model.note)

    def _network(self, design: Design) -> Found:
        policy, gamma = NetworkLearner(
            self._task, self._task_schema, self._selector, design, self._rng, self._seed
        ).iterate(self._gamma, self._advance)
        description = f"a network's last layer, on {design.name}"
        found = _solved(policy, "fitted Q-iteration ran its course", description)
        return found._replace(findings=self._shortened(gamma))

    def _shortened(self, gamma: float) -> tuple[str, ...]:
        finding = (
            f"With gamma = {self._gamma:g} the values did not settle within what the rewards "
            f"allow, so they look only as far ahead as gamma = {gamma:.2g} does. More data or your "
            "own features may reach further."
        )
        return (finding,) * (gamma != self._gamma)

    def _targets(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> FloatArray:
        """r + γV(s′)."""
        targets = np.empty(len(data))
        for rows, part in data.parts(8192):
            values, ranks = policy.q.ranked(part.next_observations)
            choice = policy.selector.backup(values, ranks, part.next_action_masks)
            targets[rows] = part.rewards + part.discounts(gamma) * chosen_values(values, choice)
        return targets

    def _settled(self, basis: Basis, data: Dataset, iterations: int) -> tuple[Any, Report, float]:
        """Small tables mistake some states for others, and far ahead such errors feed each other.

        So the horizon is cut for as long as the values swing, or are impossible.
        """
        gamma, tally = self._gamma, Tally.of(data, self._schema)
        while True:
            policy, report = self._least_squares(basis, data, gamma, iterations)
            self._advance(report.iterations)
            low, high = tally.value_range(gamma)
            values = self._targets(policy, data[:2000], gamma)
            slack = (high - low) / 4
            is_possible = np.mean((values < low - slack) | (values > high + slack)) < 0.01
            # Measured from the origin, so that a constant in the rewards hides no swing.
            last = [
                self._targets(policy.with_weights(each.weights), data[:2000], gamma)
                for each in report.history[-2:]
            ]
            swing, size = np.linalg.norm([last[-1] - last[0], values - tally.origin(gamma)], axis=1)
            if gamma <= SHORTEST_GAMMA or (is_possible and swing <= _UNSETTLED * size):
                return policy, report, gamma
            gamma = TEAM_GAMMA if gamma > TEAM_GAMMA else SHORTEST_GAMMA

    def _sample(self, cells: int) -> Dataset:
        data = self._data
        if data.weights is not None:  # The tests take every row for one draw.
            rows = self._rng.choice(len(data), len(data), p=data.weights / data.total_weight)
            return data[rows].replace(weights=None)
        return data[self._rng.permutation(len(data))[: max(cells // data.actions.shape[1], 20_000)]]

    def _team(self) -> Found:
        is_game, schema = self._selector is TeamMinimax, self._schema
        sample = self._sample(_GAME_CELLS if is_game else _STAGE_CELLS)
        terms = Terms(sample, schema, _TEAM_GAME_BUDGET if is_game else _TEAM_BUDGET)
        terms.grow(targets := sample.rewards)
        for _ in range(_STAGES):
            # A short horizon shows the structure as well as a long one, and is steadier.
            gamma = min(self._gamma, TEAM_GAMMA)
            policy, _ = self._least_squares(terms.basis(), sample, gamma, _STAGE_ITERATIONS)
            self._advance(1)
            if not terms.grow(targets := self._targets(policy, sample, gamma)):
                break
        is_small = schema.joint_count <= UNFACTORED_ACTIONS and self._has_few_cells()
        falls_short = is_small and terms.falls_short(targets, Counts(sample, schema).cell_of_row)
        if falls_short and (table := self._table()):
            return table._replace(description=f"{table.description}. It joins all the agents")
        # Values on bins jump at their edges, which would count against any smooth function.
        design = self._better_design(terms, sample, sample.rewards if terms.uses_bins else targets)
        found = self._small_tables(terms, sample) if design is None else self._network(design)
        names, findings = schema.roles.agents, list(found.findings)
        if groups := [[names[agent] for agent in scope] for scope in sorted(terms.left_out)]:
            findings.append(
                f"The actions of {len(groups)} more groups of agents, such as {groups[0]}, matter "
                "to each other, but joining them would make acting too slow. To join them anyway, "
                "pass your own factors."
            )
        joined = ["+".join(str(names[agent]) for agent in scope) for scope in terms.scopes]
        graph = f"It joins {listed(joined, ', ', 12)}" if joined else "No agents need to coordinate"
        return Found(*found[:2], f"{found.description}. {graph}", tuple(findings))

    def _small_tables(self, terms: Terms, sample: Dataset) -> Found:
        data = sample if self._selector is TeamMinimax else self._data
        policy, report, gamma = self._settled(terms.basis(), data, _LAST_ITERATIONS)
        description = f"{len(terms.terms)} small tables, with {policy.q.layout.size:,} weights"
        return Found(policy, report, description, self._shortened(gamma))

    def _better_design(self, terms: Terms, sample: Dataset, targets: FloatArray) -> Design | None:
        """That of the network which predicts the targets best, if clearly better than the terms."""
        held_out = np.arange(min(len(sample) // 5, _HELD_OUT))
        if len(held_out) < 50:
            return None
        own = terms.held_out_errors(targets, held_out).mean()
        if own <= _EXACT * targets.var() and not terms.uses_bins:
            return None
        # Each must clearly beat the simpler ones before it. Bins are no rival to a smooth function.
        best, bar = None, own * (1 if terms.uses_bins else _CLEAR_LEAD)
        for design in designs(sample, self._schema, terms):
            learner = NetworkLearner(sample, self._schema, self._selector, design, self._rng)
            if (error := learner.held_out_errors(targets, held_out).mean()) < bar:
                best, bar = design, error * _CLEAR_LEAD
        return best
