"""What a game or a team gets when it is given no features: a table, small tables or a network."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.seeds import stream
from lspi._utils.text import counted, some
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.spaces import rows_differ
from lspi.features.automatic import default_basis, is_tabular
from lspi.features.basis import Basis
from lspi.features.factored import Factor, Factored
from lspi.learning.completion import MOST_CELLS, completed
from lspi.learning.counts import Counts
from lspi.learning.designs import designs, whole_view
from lspi.learning.kinds import TEAM_GAMMA
from lspi.learning.network_q import SHORTEST_GAMMA, Design, NetworkLearner
from lspi.learning.pooling import for_every_agent, pooled
from lspi.learning.report import Report, solved
from lspi.learning.terms import Terms
from lspi.offline.joint_diagnosis import RARE_SHARE, steered_agents
from lspi.offline.joint_evidence import Evidence, logged_returns
from lspi.policies.q_policy import LinearQPolicy, QPolicy, linear_policy
from lspi.policies.selectors import Selector
from lspi.policies.team_selectors import TeamMixed
from lspi.policies.turns import by_mover_schema
from lspi.solvers.planners import plan
from lspi.solvers.turn_tables import always_ends, backward_induction
from lspi.values.factored import UNFACTORED_ACTIONS, FactoredLayout
from lspi.values.layouts import chosen_values
from lspi.values.support import Tally

_TEAM_BUDGET, _TEAM_GAME_BUDGET = 4096, 256
_FEW_CELLS = 2000
_STAGES, _STAGE_ITERATIONS, _LAST_ITERATIONS = 2, 5, 20
_STAGE_CELLS, _GAME_CELLS = 2_000_000, 400_000
"""Rows times agents, in the fits that only guide the search, and in any fit of a team game."""
_UNSETTLED, _EXACT, _CLEAR_LEAD, _CLEAR_SCORE = 0.05, 0.005, 0.6, 2.0
_HELD_OUT, _TESTED_ROWS = 4000, 2000

LeastSquares: TypeAlias = Callable[
    [Basis, Dataset, float, int | None], tuple[LinearQPolicy, Report]
]
"""LSPI, from a basis, data, γ and a cap on the iterations."""


class Found(NamedTuple):
    policy: LinearQPolicy
    report: Report
    description: str
    findings: tuple[str, ...] = ()


def _targets(policy: LinearQPolicy, data: Dataset, gamma: float) -> FloatArray:
    """r + γV(s′)."""
    targets = np.empty(len(data))
    for rows, part in data.parts(8192):
        values, ranks = policy.q.ranked(part.next_observations)
        choice = policy.selector.backup(values, ranks, part.next_action_masks)
        targets[rows] = part.rewards + part.discounts(gamma) * chosen_values(values, choice)
    return targets


def _unstalled(found: Found) -> Found:
    q, seed = found.policy.q, found.policy.seed
    return found._replace(
        policy=QPolicy(q, TeamMixed(q.schema, cast(FactoredLayout, q.layout)), seed),
        description=f"{found.description}. So that it cannot get stuck, it acts at random in "
        f"{TeamMixed.random_share:.0%} of its steps",
    )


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
        self._stage_gamma = min(gamma, TEAM_GAMMA)
        """A short horizon shows the structure as well as a long one, and is steadier."""

    def run(self) -> Found:
        if self._selector.is_factored:
            return self._team()
        found = self._table() if self._has_few_cells() else None
        return found or self._network(whole_view(self._data, [(0, 1)]))

    @cached_property
    def _counts(self) -> Counts:
        return Counts(self._data, self._schema)

    def _has_few_cells(self) -> bool:
        actions = self._task_schema.joint_count
        return is_tabular(self._data) and len(self._counts.states) * actions <= MOST_CELLS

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
        return Found(policy, solved(policy.q.weights, True, "the model was solved"), model.note)

    def _network(self, design: Design) -> Found:
        policy, gamma = NetworkLearner(
            self._task, self._task_schema, self._selector, design, self._rng, self._seed
        ).iterate(self._gamma, self._advance)
        description = f"a network's last layer, on {design.name}"
        report = solved(policy.q.weights, True, "fitted Q-iteration ran its course")
        return Found(policy, report, description, self._shortened(gamma))

    def _shortened(self, gamma: float) -> tuple[str, ...]:
        finding = (
            f"With gamma = {self._gamma:g} the values did not settle within what the rewards "
            f"allow, so they look only as far ahead as gamma = {gamma:.2g} does. More data or your "
            "own features may reach further."
        )
        return (finding,) * (gamma != self._gamma)

    def _settled(self, basis: Basis, data: Dataset) -> tuple[LinearQPolicy, Report, float]:
        """Small tables mistake some states for others, and far ahead such errors feed each other.

        So the horizon is cut for as long as the values swing, or are impossible.
        """
        gamma, tally = self._gamma, Tally.of(data, self._schema)
        while True:
            policy, report = self._least_squares(basis, data, gamma, _LAST_ITERATIONS)
            self._advance(report.iterations)
            low, high = tally.value_range(gamma)
            values = _targets(policy, data[:2000], gamma)
            slack = (high - low) / 4
            is_possible = np.mean((values < low - slack) | (values > high + slack)) < 0.01
            # Measured from the origin, so that a constant in the rewards hides no swing.
            last = [
                _targets(policy.with_weights(each.weights), data[:2000], gamma)
                for each in report.history[-2:]
            ]
            swing, size = np.linalg.norm([last[-1] - last[0], values - tally.origin(gamma)], axis=1)
            if gamma <= SHORTEST_GAMMA or (is_possible and swing <= _UNSETTLED * size):
                return policy, report, gamma
            gamma = TEAM_GAMMA if gamma > TEAM_GAMMA else SHORTEST_GAMMA

    def _sample_rows(self, cells: int) -> IntArray:
        data = self._data
        if data.weights is not None:  # The tests take every row for one draw.
            return self._rng.choice(len(data), len(data), p=data.weights / data.total_weight)
        return self._rng.permutation(len(data))[: max(cells // data.actions.shape[1], 20_000)]

    def _grown(self, sample: Dataset, schema: Schema) -> tuple[Terms, FloatArray]:
        """Terms that explain the rewards and then r + γV(s′), and the last such targets."""
        terms = Terms(sample, schema, _TEAM_GAME_BUDGET if schema.is_game else _TEAM_BUDGET)
        terms.grow(targets := sample.rewards)
        for _ in range(_STAGES):
            policy, _ = self._least_squares(
                terms.basis(), sample, self._stage_gamma, _STAGE_ITERATIONS
            )
            self._advance(1)
            if not terms.grow(targets := _targets(policy, sample, self._stage_gamma)):
                break
        return terms, targets

    def _team(self) -> Found:
        schema = self._schema
        rows = self._sample_rows(_GAME_CELLS if schema.is_game else _STAGE_CELLS)
        sample = self._data[rows].replace(weights=None)
        terms, targets = self._grown(sample, schema)
        if schema.joint_count <= UNFACTORED_ACTIONS and self._has_few_cells():
            cells = Counts(sample, schema).cell_of_row
            if (self._may_stall or terms.falls_short(targets, cells)) and (table := self._table()):
                return table._replace(description=f"{table.description}. It joins all the agents")
        # Values on bins jump at their edges, which would count against any smooth function.
        design = self._better_design(terms, sample, sample.rewards if terms.uses_bins else targets)
        if design is None:
            found = self._small_tables(terms, targets, sample, rows)
        else:
            found = self._with_graph(self._network(design), terms)
        return _unstalled(found) if self._may_stall else found

    @cached_property
    def _may_stall(self) -> bool:
        """Whether a team could stand still for ever, short of rare gains that chance does reach.

        A fixed policy that mistakes one state for another does that, and a random one never.
        """
        data, gamma = self._data, self._stage_gamma
        still = ~data.terminated & ~rows_differ(data.observations, data.next_observations)
        if self._schema.is_game or not still.any():
            return False
        idle = data.rewards[still].max()
        typical = Tally.of(data, self._schema).returns(gamma).typical
        return bool(
            np.mean(data.rewards > idle) < RARE_SHARE
            and idle / (1 - gamma) < typical
            and not steered_agents(data[:: len(data) // _TESTED_ROWS + 1], self._schema)
        )

    def _with_graph(self, found: Found, terms: Terms) -> Found:
        names, findings = self._schema.roles.agents, found.findings
        if groups := [[names[agent] for agent in scope] for scope in sorted(terms.left_out)]:
            findings += (
                f"The actions of {len(groups)} more groups of agents, such as {groups[0]}, matter "
                "to each other, but joining them would make acting too slow. To join them anyway, "
                "pass your own factors.",
            )
        joined = ["+".join(str(names[agent]) for agent in scope) for scope in terms.scopes]
        graph = f"It joins {some(joined, 12)}" if joined else "No agents need to coordinate"
        return found._replace(description=f"{found.description}. {graph}", findings=findings)

    def _small_tables(
        self, terms: Terms, targets: FloatArray, sample: Dataset, rows: IntArray
    ) -> Found:
        """`sample` is those `rows` of the data."""
        schema, evidence = self._schema, []
        if (returns := logged_returns(self._data, self._stage_gamma)) is not None:
            values, advantages = terms.held_out_advantages(targets)
            evidence = [Evidence.of(returns[rows], values, own) for own in advantages]
            if self._may_stall and (found := self._pooled(sample, returns[rows], evidence[0])):
                return found
        data = sample if schema.is_game else self._data
        policy, report, gamma = self._settled(terms.basis(), data)
        description = f"{len(terms.terms)} small tables, with {policy.q.layout.size:,} weights"
        findings = *self._doubts(evidence), *self._shortened(gamma)
        return self._with_graph(Found(policy, report, description, findings), terms)

    def _pooled(self, sample: Dataset, returns: FloatArray, rival: Evidence) -> Found | None:
        """Tables that all agents share, if the team's `returns` bear them out better."""
        schema = self._schema
        if (one := pooled(sample, schema)) is None:
            return None
        terms, targets = self._grown(one, one.schema)
        values, advantages = (
            each.reshape(-1, len(sample)).sum(axis=0) for each in terms.held_out_advantages(targets)
        )
        if (evidence := Evidence.of(returns, values, advantages)).score <= rival.score:
            return None
        own, report, gamma = self._settled(terms.basis(), one)
        basis, seen = for_every_agent(terms.basis(), schema), sample.observations
        policy = linear_policy(basis, schema, seen, own.q.weights, self._selector, self._seed)
        policy.q.support = own.q.support
        description = (
            f"{counted(len(terms.terms), 'small table')} that the agents share, each on its own "
            f"observation and reward, with {policy.q.layout.size:,} weights"
        )
        findings = *self._doubts([evidence]), *self._shortened(gamma)
        return Found(policy, report, description, findings)

    def _doubts(self, evidence: list[Evidence]) -> Iterator[str]:
        """On the way to a rare gain, random play wastes most of what one good step earns."""
        sides = ["the maximisers", "the minimisers"] if self._schema.is_game else ["the team"]
        for side, (share, score) in zip(sides, evidence, strict=False):
            if score < _CLEAR_SCORE or (share < 0.5 and not self._may_stall):
                earned = f"only {share:.0%} of the gain that it expects"
                yield (
                    f"It has learned {'nothing' if score < _CLEAR_SCORE else 'little'} for {side}, "
                    "who may play no better than at random: in held-out rows, the actions that it "
                    f"prefers earned {'no clear gain' if score < _CLEAR_SCORE else earned}. Pass "
                    "features that show what the rewards depend on, or collect more."
                )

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
