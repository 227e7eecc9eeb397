"""What a fitted policy is, beneath the policies that wrap it."""

from collections.abc import Iterator
from typing import Any

from lspi.policies.box import BoxClone
from lspi.policies.recoded import RecodedPolicy
from lspi.policies.supported import ClonePolicy, DeferringPolicy, GuardedPolicy, SupportedPolicy


def _layers(policy: Any) -> Iterator[Any]:
    """From the outside to the one that decides in the states that the log covers."""
    yield policy
    if isinstance(policy, DeferringPolicy):
        yield from _layers(policy.acting)
    elif isinstance(policy, GuardedPolicy | RecodedPolicy | SupportedPolicy):
        yield from _layers(policy.policy)


def draws(policy: Any) -> bool:
    """Whether it may draw its action in a state that the log covers."""
    *_, own = _layers(policy)
    return bool(getattr(getattr(own, "selector", own), "draws", False))


def is_clone(policy: Any) -> bool:
    *_, own = _layers(policy)
    return isinstance(own, ClonePolicy | BoxClone) and own.draws


def falls_back(policy: Any) -> bool:
    """Whether it acts as the logger's clone does wherever the log has nothing like a state."""
    return is_clone(policy) or any(isinstance(own, GuardedPolicy) for own in _layers(policy))
