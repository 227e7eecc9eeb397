"""Rollout classification policy iteration (thesis §8.3, §8.4)."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.checks import check_int, check_number
from lspi._utils.intervals import mean_interval
from lspi.agents import methods
from lspi.agents.base import estimator
from lspi.agents.simulation.base import RolloutAgent
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.episodes.evaluation import Evaluation
from lspi.learning.classifiers import as_estimator, train
from lspi.learning.examples import Examples, raced, tested
from lspi.learning.report import Round
from lspi.learning.rounds import Attempt, by_validation, keep_best
from lspi.learning.simulation import Simulation, merit
from lspi.policies.adapters import PolicyLike, Predicts
from lspi.policies.base import Policy
from lspi.policies.classifiers import ClassifierPolicy, Mixture, MixturePolicy
from lspi.policies.sides import Match
from lspi.storage.registry import saved_type


@saved_type
@estimator
class RCPI(RolloutAgent):
    """Learns a policy as a classifier from states to the actions that rollouts find best.

    On a zero-sum game it learns the maximiser's best deterministic policy, and the reply to it.

    Parameters
    ----------
    classifier
        "svm", which is the default, "network", or any scikit-learn classifier.
    confidence
        Of the test that calls an action worse than the best. None labels by the best mean.
    early_stopping
        Stop rolling out what is already decided.
    per_action
        Train a binary classifier for each action, which can use negative examples. By default true
        unless the classifier is a network.
    alpha
        The new classifier's share in a mixture with the policy before.
    patience
        Stop after so many iterations without a significant gain, or once every validation episode
        succeeds. None does neither.
    tol
        Stop once the new classifier differs on at most this share of the states.
    """

    classifier: str | Predicts | None = None
    _: KW_ONLY
    confidence: float | None = 0.95
    early_stopping: bool = False
    per_action: bool | None = None
    alpha: float = 1.0
    patience: int | None = 3
    tol: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, 1e-9, 1)
        check_number("tol", self.tol, 0, 1)
        if self.patience is not None:
            self.patience = check_int("patience", self.patience)
        if self.confidence is not None or self.early_stopping:
            check_number("confidence", self.confidence, 0.5, 1)

    player = methods.player

    def _examples(self, simulation: Simulation, states: Array, policy: Policy) -> list[Examples]:
        """For each side."""
        rollouts, schema, roles = simulation.rollouts, simulation.schema, simulation.schema.roles
        if not roles.is_game and self.early_stopping and self.confidence:

            def roll(wanted: BoolArray, repeats: int) -> FloatArray:
                return rollouts.returns(states, policy, repeats, simulation.rng, wanted)

            return [raced(roll, rollouts.legal(states), self.rollouts, self.confidence)]
        returns = rollouts.returns(states, policy, self.rollouts, simulation.rng)
        if not roles.is_game:
            return [tested(returns, self.confidence)]
        order = np.concatenate([roles.columns(side) for side in SIDES])
        returns = returns.reshape(len(states), *schema.action_counts, -1).transpose(
            0, *order + 1, -1
        )
        own = int(schema.action_counts[roles.columns("max")].prod())
        returns = returns.reshape(len(states), own, -1, self.rollouts)
        replies = np.nan_to_num(returns.mean(axis=3), nan=np.inf).argmin(axis=2)
        worst = np.take_along_axis(returns, replies[:, :, None, None], axis=2)[:, :, 0]
        faced = returns[np.arange(len(states)), np.nanargmax(worst.mean(axis=2), axis=1)]
        return [tested(worst, self.confidence), tested(-faced, self.confidence)]

    def _improved(
        self,
        simulation: Simulation,
        policy: Mixture,
        observations: Array,
        masks: Any,
        examples: Examples,
    ) -> tuple[Mixture, str | None]:
        """The next policy, and the reason to stop if there is one."""
        new = ClassifierPolicy.untrained(
            observations, policy.observation_space, policy.action_space
        )
        inputs = new.inputs(observations)
        estimator = as_estimator(self.classifier, inputs.shape[1])
        new.scorer = train(
            estimator, inputs, examples, self.per_action, int(simulation.rng.integers(2**31))
        )
        if new.scorer is None:
            return policy, None
        reason = None
        if isinstance(old := policy.policies[-1], ClassifierPolicy) and self.alpha == 1:
            before = old.indices(observations, masks)
            if not examples.negative[np.arange(len(before)), before].any():
                reason = "the policy already agreed with every example"
            elif np.mean(before != new.indices(observations, masks)) <= self.tol:
                reason = f"the new classifier differs on at most tol = {self.tol:g} of the states"
        return policy.moved_toward(new, self.alpha), reason

    def _attempts(
        self, simulation: Simulation, initial_policy: PolicyLike, tried: list[list[Mixture]]
    ) -> Iterator[Attempt[list[Mixture]]]:
        schema, simulator = simulation.schema, simulation.rollouts.simulator
        sides, scores = SIDES[: 1 + schema.is_game], []
        players = [
            Mixture(
                [initial_policy if side == "max" else None],
                [1.0],
                schema.observation_space,
                actions,
            )
            for side in sides
            for actions in [schema.roles.space(side) if schema.is_game else schema.action_space]
        ]
        while True:
            joint = (
                Match(dict(zip(sides, players, strict=True)), schema)
                if schema.is_game
                else players[0]
            )
            found = self._examples(simulation, states := simulation.states(joint), joint)
            seen, masks = simulator.observe(states), simulator.action_masks(states)
            improvements = [
                self._improved(simulation, player, seen, own, examples)
                for side, player, examples in zip(sides, players, found, strict=True)
                for own in [None if masks is None else masks[:, schema.roles.mask_columns(side)]]
            ]
            tried.append(players := [player for player, _ in improvements])
            scores.append(simulation.validate(*players))
            counts = (int(each.sum()) for each in found[0])
            record = Round(len(tried), simulation.rollouts.steps, *merit(scores[-1]), *counts)
            settled = all(why for _, why in improvements) and improvements[0][1]
            reason = settled or (not schema.is_game and self._stalled(scores))
            yield Attempt(players, record, ("converged", reason) if reason else None)

    def _stalled(self, scores: list[Evaluation]) -> str | None:
        if self.patience is None:
            return None
        if merit(scores[-1])[0] == 1:
            return "every validation episode succeeded"
        earlier, recent = scores[: -self.patience], scores[-self.patience :]
        if not earlier:
            return None
        record = max(earlier, key=merit)
        gains = (mean_interval(s.discounted_returns - record.discounted_returns) for s in recent)
        if max(merit(s)[0] for s in recent) > merit(record)[0] or any(g.low > 0 for g in gains):
            return None
        return f"no significant gain in {self.patience} iterations"

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        initial_policy: PolicyLike = None,
        callback: Callable[[Round, Policy], object] | None = None,
        progress: bool = False,
    ) -> Self:
        """Roll out, label, train and validate in turn, and keep the iteration that does best.

        Parameters
        ----------
        dataset
            Its states are rolled out from, in place of `distribution`. Nothing else of it is used.
        initial_policy
            Any policy. By default the uniform one.
        callback
            Called after each iteration, with its record and its policy.
        progress
            Show a progress bar.
        """
        simulation, tried = self._prepare(dataset), list[list[Mixture]]()

        def against_best_reply(attempt: Attempt[list[Mixture]]) -> tuple[float, float]:
            return min(merit(simulation.validate(attempt.policy[0], reply)) for _, reply in tried)

        players, report = keep_best(
            self._attempts(simulation, initial_policy, tried),
            self.max_iterations,
            lambda record, players: callback and callback(record, players[0]),
            progress,
            against_best_reply if simulation.schema.is_game else by_validation,
            "it was still changing",
        )
        if not any(record.negative for record in report.history):
            report.reason = (
                "no rollout told two actions apart, so nothing was learned: try a longer horizon"
            )
        self.policy_ = MixturePolicy(simulation.schema, players, self.seed)
        self.gamma_, self.report_ = simulation.rollouts.gamma, report
        return self
