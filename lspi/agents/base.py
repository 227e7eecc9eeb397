"""What every agent has in common."""

import inspect
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self, TypeVar, cast, dataclass_transform

from numpy.typing import ArrayLike

from lspi._utils.arrays import BoolArray, FloatArray, floats
from lspi._utils.docstrings import documented_like
from lspi._utils.reprs import as_call
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.basis import Basis
from lspi.learning.report import Report
from lspi.offline.search import fitted_on
from lspi.policies.adapters import adapted
from lspi.policies.base import Policy, Predictor
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import LinearQPolicy
from lspi.storage import archive
from lspi.storage.codec import NeedsUser
from lspi.storage.registry import SAVED_TYPES, saved_type
from lspi.values.box_q import LinearBoxQ
from lspi.values.q_functions import LinearQ
from lspi.values.region import Region

A = TypeVar("A", bound="type[Agent]")


class NotFittedError(ValueError, AttributeError):
    """The agent was used before `fit`."""


@saved_type
class Agent:
    """Holds settings and, after `fit`, results. Their names end in an underscore.

    The results are `policy_`, which does all the acting, `gamma_` and `report_`. An agent that
    learns from a dataset also has `region_`, which says where that has observations.
    """

    policy_: FittedPolicy
    gamma_: float
    report_: Report
    region_: Region

    def __getattr__(self, name: str) -> Any:
        if (_is_result(name) or name == "_linear") and "policy_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit(dataset)")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        """The settings that were changed and, once it is fitted, how that went."""
        results, lines = vars(self), [as_call(self)]
        if "policy_" in results:
            lines.append(self.policy_.schema.summary)
        if (report := results.get("report_")) is not None:
            lines.append(f"{report.status}: {report.reason}")
        if (found := results.get("assessment_")) is not None:
            lines.append(f"verdict {found.verdict}: a gain of {found.gain:,.4g} over the logger")
        return "\n  ".join(lines)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name, as in scikit-learn.

        Parameters
        ----------
        deep
            Also give those of any estimator among them, as `features__n_components`.
        """
        found = {name: getattr(self, name) for name in _setting_names(type(self))}
        for name, value in list(found.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                found |= {f"{name}__{key}": each for key, each in value.get_params().items()}
        return found

    def set_params(self, **params: Any) -> Self:
        """Change settings for the next `fit`, which checks them.

        Parameters
        ----------
        **params
            New values, under the names that `get_params` gives.
        """
        names = _setting_names(type(self))
        if unknown := [key for key in params if key.partition("__")[0] not in names]:
            raise ValueError(f"{type(self).__name__} has no setting {unknown[0]!r}; it has {names}")
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    @documented_like(Predictor.predict)
    def predict(
        self,
        observation: Any,
        state: None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, None]:
        return self.policy_.predict(observation, state, episode_start, deterministic, action_masks)

    @documented_like(Predictor.predict)
    def probabilities(self, observations: Any, action_masks: ArrayLike | None = None) -> FloatArray:
        """The probability that `predict` takes each action: (n, actions) for a batch.

        A team's joint actions come in row-major order. In a game they are the maximiser's.

        Parameters
        ----------
        observations
            One observation, or a batch of them.
        """
        return self.policy_.probabilities(observations, action_masks)

    def supported(self, observations: Any) -> BoolArray:
        """Whether the data that it learned from had anything like each observation: (n,).

        Parameters
        ----------
        observations
            One observation, or a batch of them.
        """
        policy = self.policy_
        if "region_" not in vars(self):
            raise ValueError(
                f"this {type(self).__name__} has no record of a log's observations. Agents keep "
                "one when they learn a policy from a dataset, unless they come from a format 1 file"
            )
        return policy.by_blocks(lambda batch, _: self.region_.contains(batch), observations)

    def transfer(self, env: Any) -> Self:
        """The same agent, for an env of another size. `evaluate` does this by itself.

        Parameters
        ----------
        env
            A soccer pitch or a Tetris board other than the one that it learned on.
        """
        moved = copy(self)
        moved.policy_ = self.policy_.transferred(
            getattr(env, "state_space", None) or env.observation_space
        )
        return moved

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted agent, atomically. `lspi.load` opens it.

        Parameters
        ----------
        path
            The file to write.
        """
        archive.write(path, self)

    def export(
        self,
        path: str | PathLike[str],
        *,
        masks: bool | None = None,
        deterministic: bool | None = None,
    ) -> dict[str, Any]:
        """Write an ONNX file that acts as `predict` does, and describe its inputs and outputs.

        It needs the `onnx` extra. If the agent cannot be exported, a ValueError says why.

        Parameters
        ----------
        path
            The file to write.
        masks
            Whether it takes `action_masks`. By default it does if the agent's data had masks.
        deterministic
            As in `predict`. By default the file draws if the agent does so in the states that its
            log covers, since its verdict is on that policy, and otherwise it never draws.
        """
        from lspi.export.graph import NotExportable
        from lspi.export.model import export

        policy, region = self.policy_, vars(self).get("region_")
        if not self._acts_alike:
            raise NotExportable(f"your class {type(self).__name__} acts by code of its own")
        return export(
            policy, region, getattr(self, "assessment_", None), path, masks, deterministic
        )

    @property
    def _acts_alike(self) -> bool:
        """Whether it acts as the nearest of our own classes does."""
        own, ours = type(self), self.saved_as
        return all(getattr(own, name, None) is getattr(ours, name, None) for name in _ACTING)

    @property
    def _linear(self) -> LinearQPolicy:
        if not isinstance(getattr(self.policy_, "q", None), LinearQ | LinearBoxQ):
            raise AttributeError
        return cast(LinearQPolicy, self.policy_)

    @property
    def weights_(self) -> FloatArray:
        """The weights, if the policy is linear in features."""
        return self._linear.q.weights

    @weights_.setter
    def weights_(self, weights: ArrayLike) -> None:
        self.policy_ = self._linear.with_weights(floats("weights", weights))

    @property
    def features_(self) -> Basis:
        """The basis as fitted to the data, if the policy is linear in features."""
        q = self._linear.q
        return q.basis if isinstance(q, LinearBoxQ) else q.layout.basis

    def _unfitted(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(
            {name: value for name, value in vars(self).items() if not _is_result(name)}
        )
        return twin

    def _take_results(self, fitted: "Agent") -> None:
        """All at once, so that an interrupted fit leaves none."""
        vars(self).update({name: each for name, each in vars(fitted).items() if _is_result(name)})

    def _holding(self, policy: FittedPolicy, gamma: float) -> Self:
        """A copy that acts by `policy`, for a callback."""
        twin = self._unfitted()
        twin.policy_, twin.gamma_ = policy, gamma
        return twin

    @property
    def saved_as(self) -> type:
        """The nearest of our own classes."""
        return next(kind for kind in type(self).__mro__ if SAVED_TYPES.get(kind.__name__) is kind)

    def _saved_settings(self) -> dict[str, Any]:
        """A file holds no env."""
        names = [*_setting_names(self.saved_as), *_setting_names(type(self))]
        return {
            name: None if name == "env" else getattr(self, name)
            for name in names
            if hasattr(self, name)
        }

    def to_saved(self) -> dict[str, Any]:
        own, ours = type(self), self.saved_as
        results = {"policy_": self.policy_} | {k: v for k, v in vars(self).items() if _is_result(k)}
        saved: dict[str, Any] = {"settings": self._saved_settings(), "results": results}
        if own is not ours:
            saved["subclass"] = {"name": _full_name(own), "acts_alike": self._acts_alike}
        return saved

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """A user's subclass is used only if the program has defined it: a file imports nothing."""
        kind, settings, results = cls, saved["settings"], saved["results"]
        if subclass := saved.get("subclass"):
            kind = {_full_name(each): each for each in _descendants(cls)}.get(subclass["name"], cls)
            if kind is cls and not subclass["acts_alike"]:
                raise NeedsUser(
                    f"this agent is of your class {subclass['name']}, which acts in its own way, "
                    "and files hold no code: import that class before you load it"
                )
        if not isinstance(results["policy_"], FittedPolicy) or not all(map(_is_result, results)):
            raise ValueError("these are not the results of a fit")
        if any(
            inspect.isfunction(getattr(cls, name, None)) or name[:1] == "_" for name in settings
        ):
            raise ValueError(f"these are not the settings of {cls.__name__}")
        agent = object.__new__(kind)
        vars(agent).update(settings | results)
        return agent


_ACTING = ("predict", "probabilities", "q_values", "values", "strategy", "player")


def _is_result(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _setting_names(kind: type) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _descendants(kind: Any) -> list[Any]:
    return [each for child in kind.__subclasses__() for each in (child, *_descendants(child))]


@adapted.register
def _(agent: Agent, schema: Schema) -> Policy:
    """A subclass with a `predict` of its own is judged by that, like another library's agent."""
    if type(agent).predict is Agent.predict or agent.policy_.schema.is_game:
        return agent.policy_
    return adapted.dispatch(object)(agent, schema)


@fitted_on.register
def _(agent: Agent, dataset: Dataset) -> Agent:
    return agent if "policy_" in vars(agent) else copy(agent).fit(dataset)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def estimator(kind: A) -> A:
    """Make the annotated attributes the settings, and describe those of its bases as they do."""
    dataclass(eq=False, repr=False)(kind)
    return documented_like(*kind.__mro__[1:])(kind)
