"""Rollout classification policy iteration (thesis §8.3, §8.4)."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.checks import check_int, check_number
from lspi._utils.intervals import mean_interval
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.base import Task
from lspi.agents.classification.agent import SimulatingAgent, Workshop, merit
from lspi.agents.classification.classifiers import as_estimator, train
from lspi.agents.classification.examples import Examples, raced, tested
from lspi.agents.classification.policies import ClassifierPolicy, Mixture
from lspi.agents.players import MultiAgent
from lspi.agents.report import Report, Round, Status
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.episodes.evaluation import Evaluation
from lspi.policies.base import Policy
from lspi.policies.sides import Match
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False, init=False)
class RCPI(SimulatingAgent, MultiAgent):
    """Learns a policy as a classifier from states to the actions that rollouts find best.

    `env` is an id, an env or a `Simulator`; `classifier` is "svm", "network" or any scikit-learn
    classifier. The other settings are described in docs/rcpi.md. On a zero-sum game it learns the
    maximiser's best deterministic policy, along with the reply to it.
    """

    opposed = False  # Sides come from the simulator.

    classifier: Any = None
    _: KW_ONLY
    confidence: float | None = 0.95
    early_stopping: bool = False
    per_action: bool | None = None
    alpha: float = 1.0
    patience: int | None = 3
    tol: float = 0.0

    def __init__(self, env: Any, classifier: Any = None, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - self.__dataclass_fields__.keys()):
            raise TypeError(f"RCPI has no setting {unknown[0]!r}")
        vars(self).update(settings, env=env, classifier=classifier)
        self.__post_init__()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, 1e-9, 1)
        check_number("tol", self.tol, 0, 1)
        check_int("patience", 1 if self.patience is None else self.patience)
        if self.confidence is not None or self.early_stopping:
            check_number("confidence", self.confidence, 0.5, 1)

    def _examples(
        self, shop: Workshop, task: Task, states: Array, policy: Policy
    ) -> list[Examples]:
        """For each side."""
        rollouts, roles = shop.rollouts, task.roles(False)
        if not roles.is_game and self.early_stopping and self.confidence:

            def roll(wanted: BoolArray, repeats: int) -> FloatArray:
                return rollouts.returns(states, policy, repeats, shop.rng, wanted)

            return [raced(roll, rollouts.legal(states), self.rollouts, self.confidence)]
        returns = rollouts.returns(states, policy, self.rollouts, shop.rng)
        if not roles.is_game:
            return [tested(returns, self.confidence)]
        order = np.concatenate([roles.columns(side) for side in SIDES])
        returns = returns.reshape(len(states), *task.action_counts, -1).transpose(0, *order + 1, -1)
        own = int(task.action_counts[roles.columns("max")].prod())
        returns = returns.reshape(len(states), own, -1, self.rollouts)
        replies = np.nan_to_num(returns.mean(axis=3), nan=np.inf).argmin(axis=2)
        worst = np.take_along_axis(returns, replies[:, :, None, None], axis=2)[:, :, 0]
        faced = returns[np.arange(len(states)), np.nanargmax(worst.mean(axis=2), axis=1)]
        return [tested(worst, self.confidence), tested(-faced, self.confidence)]

    def _improved(
        self, shop: Workshop, policy: Mixture, observations: Array, masks: Any, examples: Examples
    ) -> tuple[Mixture, str | None]:
        """The next policy, and the reason to stop if there is one."""
        new = ClassifierPolicy.untrained(
            observations, policy.observation_space, policy.action_space
        )
        inputs = new.inputs(observations)
        estimator = as_estimator(self.classifier, inputs.shape[1])
        new.scorer = train(
            estimator, inputs, examples, self.per_action, int(shop.rng.integers(2**31))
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

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        initial_policy: Any = None,
        callback: Callable[[Round, Policy], Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """Only the states of `dataset` are used. `initial_policy` is uniform by default."""
        task, shop = self._prepare(dataset)
        roles, space = task.roles(False), task.observation_space
        sides = SIDES[: 1 + roles.is_game]
        players = [
            Mixture([initial_policy if side == "max" else None], [1.0], space, actions)
            for side in sides
            for actions in [roles.space(side) if roles.is_game else task.action_space]
        ]
        history: list[Round] = []
        tried: list[list[Mixture]] = []
        scores: list[Evaluation] = []
        status: Status = "converged"
        with (
            serial_blas,
            progress_bar(progress, "fit", "iterations", self.max_iterations) as advance,
        ):
            while True:
                joint = (
                    Match(dict(zip(sides, players, strict=True)), roles, space)
                    if roles.is_game
                    else players[0]
                )
                states = shop.states(joint)
                found = self._examples(shop, task, states, joint)
                seen, masks = (
                    shop.rollouts.simulator.observe(states),
                    shop.rollouts.simulator.action_masks(states),
                )
                improvements = [
                    self._improved(
                        shop,
                        player,
                        seen,
                        None if masks is None else masks[:, roles.mask_columns(side)],
                        examples,
                    )
                    for side, player, examples in zip(sides, players, found, strict=True)
                ]
                tried.append(players := [player for player, _ in improvements])
                scores.append(shop.validate(*players))
                counts = (int(each.sum()) for each in found[0])
                history.append(Round(len(tried), shop.rollouts.steps, *merit(scores[-1]), *counts))
                advance(1)
                if callback is not None:
                    callback(history[-1], players[0])
                settled = all(why for _, why in improvements) and improvements[0][1]
                if reason := settled or (not roles.is_game and self._stalled(scores)):
                    break
                if len(history) == self.max_iterations:
                    status, reason = "max_iterations", "it was still changing"
                    break
            merits = list(map(merit, scores))
            if roles.is_game:  # A policy is only as good as it is against the best reply found.
                merits = [
                    min(merit(shop.validate(own, reply)) for _, reply in tried) for own, _ in tried
                ]
        best = max(range(len(tried)), key=lambda i: (merits[i], i))
        if not any(each.negative for each in history):
            reason = (
                "no rollout told two actions apart, so nothing was learned: try a longer horizon"
            )
        self.task_, self._players = task, tried[best]
        self.report_ = Report(
            status, f"{reason}; iteration {best + 1} did best", best + 1, history, len(history)
        )
        return self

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

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        roles = self.roles_
        own = None if masks is None else masks[:, roles.mask_columns(side)]
        actions = self._players[SIDES.index(side)].choose(observations, own, rng)
        return actions.reshape(len(actions), -1) - self.task_.first_actions[roles.columns(side)]

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        joint = super()._act(observations, masks, rng)
        return joint.reshape(len(joint), *self.task_.action_space.shape or ())

    def to_saved(self) -> dict[str, Any]:
        fitted = {"task": self.task_.to_saved(), "players": self._players, "report": self.report_}
        return {"settings": self._settings(), **fitted}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        agent = cls(**saved["settings"])
        agent.task_, agent._players, agent.report_ = (
            Task(**saved["task"]),
            saved["players"],
            saved["report"],
        )
        return agent
