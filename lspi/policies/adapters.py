"""Users' functions and other libraries' models, each behind `Policy`."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats, numbers, refuse_rows
from lspi._utils.threads import users_code
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.spaces import choices, flatten_rows, is_structured
from lspi.policies.base import Policy, draw, one_hot
from lspi.policies.sb3 import has_memory, normaliser
from lspi.policies.uniform import Uniform, batch_size, stacked

_PROBED_ROWS = 256
_SAMPLED_ROWS = 100_000
_MOST_DRAWS = 2000


@dataclass(frozen=True)
class Batched:
    """Marks a policy function as taking a whole batch of observations, which is far faster.

    Parameters
    ----------
    function
        From a batch of observations to an action for each, or to a row of probabilities for each.
    """

    function: Callable[[Any], Any]


@runtime_checkable
class Predicts(Protocol):
    """An agent of ours or of SB3, or a scikit-learn classifier."""

    def predict(self, observation: Any, /) -> Any: ...


PolicyLike: TypeAlias = Policy | Predicts | Batched | Callable[[Any], Any] | str | None
"""Anything that `as_policy` takes."""


class Adapter(Policy):
    """Checks the answers of someone else's code: actions, or probabilities of one agent's."""

    def __init__(self, policy: Any, schema: Schema) -> None:
        self.policy, self.schema, self.action_space = policy, schema, schema.action_space
        self._draws: bool | None = None

    @abstractmethod
    def ask(self, observations: Any, masks: BoolArray | None) -> Any: ...

    def _answer(self, observations: Any, masks: BoolArray | None) -> tuple[Any, FloatArray | None]:
        """The actions or the probabilities, whichever it gave, and None for the other."""
        if isinstance(observations, np.ndarray):
            observations = observations.copy()  # They are about to be recorded.
        answer, space = self.ask(observations, masks), self.action_space
        if is_structured(space):
            return answer, None
        answer, rows = np.asarray(answer), batch_size(observations)
        if isinstance(space, spaces.Discrete) and answer.shape == (rows, space.n) and space.n > 1:
            return None, checked_probabilities("the policy's answer", answer)
        shape = (rows, *(space.shape or ()))
        if answer.size != math.prod(shape):
            raise ValueError(
                f"the policy gave shape {answer.shape} for {rows} observations; expected {shape}. "
                "A plain function gets one observation at a time, lspi.Batched(function) a batch"
            )
        if self.schema.is_continuous:
            return numbers("the policy's actions", answer.reshape(shape)), None
        actions = self.schema.coded(answer.reshape(shape))
        return actions.astype(np.int64) if actions.dtype == np.bool_ else actions, None

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions, probabilities = self._answer(observations, masks)
        if probabilities is None:
            return actions
        return self.schema.actions_at(draw(probabilities, rng))

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        batch = stacked(self.schema.observation_space, [observation])
        actions = self.choose(batch, None if mask is None else mask[None], rng)
        if is_structured(self.action_space):
            return next(iterate(batch_space(self.action_space), actions))
        return actions[0]

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        """Code that is found to draw its own actions is asked many times, and averaged."""
        actions, probabilities = self._answer(observations, masks)
        if probabilities is not None:
            return probabilities
        first, rows = one_hot(actions, self.action_space), len(actions)

        def again(picks: IntArray) -> FloatArray:
            seen, legal = observations[picks], None if masks is None else masks[picks]
            return Policy.probabilities(self, seen, legal, rng)

        if self._draws is None:
            picks = np.arange(_PROBED_ROWS) * rows // _PROBED_ROWS
            self._draws = not np.array_equal(again(picks), first[picks])
        if not self._draws or not (repeats := min(_SAMPLED_ROWS // rows, _MOST_DRAWS)):
            return first
        return again(np.tile(np.arange(rows), repeats)).reshape(repeats, *first.shape).mean(axis=0)


class _Function(Adapter):
    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        space = self.schema.observation_space
        if space is not None and not isinstance(observations, np.ndarray):
            observations = iterate(batch_space(space), observations)
        return stacked(self.action_space, [self.policy(one) for one in observations])


class _BatchFunction(Adapter):
    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        return self.policy.function(observations)


class _Classifier(Adapter):
    """A scikit-learn classifier, which takes a flat row for each observation."""

    def flat(self, observations: Any) -> Array:
        space = self.schema.observation_space
        rows = observations if space is None else flatten_rows(space, observations)
        return rows.reshape(len(rows), -1)

    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        return self.policy.predict(self.flat(observations))


class _ClassProbabilities(_Classifier):
    """Its `predict_proba`, whose columns are only the classes that it was fitted on."""

    def _answer(self, observations: Any, masks: BoolArray | None) -> tuple[Any, FloatArray | None]:
        classes = one_hot(self.schema.coded(self.policy.classes_), self.action_space)
        probabilities = self.policy.predict_proba(self.flat(observations)) @ classes
        if masks is not None:  # Where it gives no legal action a chance, all are equally likely.
            probabilities = (probabilities + 1e-300) * masks
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return None, probabilities


class Predicting(Adapter):
    """An SB3 model, or anything else with a `predict` of that form."""

    def _scaled(self, observations: Any) -> Any:
        return observations if self._normaliser is None else self._normaliser(observations)

    @cached_property
    def _normaliser(self) -> Callable[[Any], Any] | None:
        return normaliser(self.policy)

    @cached_property
    def _parameters(self) -> set[str]:
        return set(inspect.signature(self.policy.predict).parameters)

    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        options = {"deterministic": True} | ({} if masks is None else {"action_masks": masks})
        if "kwargs" not in self._parameters:
            options = {name: value for name, value in options.items() if name in self._parameters}
        answer = self.policy.predict(self._scaled(observations), **options)
        return answer[0] if isinstance(answer, tuple) else answer


class _Recurrent(Predicting):
    """Carries the model's memory from step to step, and clears it where an episode starts."""

    has_memory = True
    _memory: Any = None
    _starting: BoolArray | None = None

    def begin(self, starting: BoolArray) -> None:
        self._starting = starting

    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        if self._starting is None:
            raise ValueError(
                "a recurrent model acts on whole episodes, not on single rows: it can be given to "
                "collect and evaluate"
            )
        actions, self._memory = self.policy.predict(
            self._scaled(observations), self._memory, self._starting, deterministic=True
        )
        self._starting = np.zeros_like(self._starting)
        return actions


def checked_probabilities(name: str, values: Any) -> FloatArray:
    rows = floats(name, values)
    wrong = (abs(rows.sum(axis=1) - 1) > 1e-5) | (rows < 0).any(axis=1)
    refuse_rows(name, wrong, rows, "is not a probability distribution")
    return rows


@singledispatch
def adapted(policy: Any, schema: Schema) -> Policy:
    """The `Policy` behind a user's argument. A type with one of its own registers here."""
    if policy is None or (isinstance(policy, str) and policy in ("uniform", "random")):
        return Uniform(schema.action_space)
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, Batched):
        return _BatchFunction(policy, schema)
    if has_memory(policy):
        return _Recurrent(policy, schema)
    if isinstance(policy, Predicts):
        return (_Classifier if hasattr(policy, "n_features_in_") else Predicting)(policy, schema)
    owner = getattr(policy, "__self__", None)
    if hasattr(owner, "classes_") and policy == getattr(owner, "predict_proba", None):
        return _ClassProbabilities(owner, schema)
    if callable(policy):
        return _Function(policy, schema)
    raise TypeError(
        f"a policy is an agent, something with predict, a function or 'uniform', not {policy!r}"
    )


def as_policy(policy: PolicyLike, schema: Schema) -> Policy:
    """What acts for `policy` on the data or the env that `schema` describes."""
    return adapted(policy, schema).suited_to(schema)


def next_probabilities(policy: Policy, data: Dataset, rng: Generator) -> FloatArray:
    """π(a | s′) for each row. It is 0 after an ending, where a policy need not be defined."""
    going, masks = np.flatnonzero(~data.terminated), data.next_action_masks
    probabilities = np.zeros((len(data), math.prod(choices(policy.action_space)[1].tolist())))
    if len(going):
        with users_code:
            probabilities[going] = policy.probabilities(
                data.next_observations[going], None if masks is None else masks[going], rng
            )
    return probabilities
