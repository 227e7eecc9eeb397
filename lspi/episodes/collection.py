"""`lspi.collect`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lspi._utils.checks import check_int, check_number
from lspi._utils.progress import progress_bar
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.envs.inspection import EnvLike
from lspi.episodes.matches import fitted_maximisers
from lspi.episodes.opening import Seating, open_source
from lspi.episodes.source import Request, Source
from lspi.policies.adapters import PolicyLike
from lspi.policies.sb3 import has_memory
from lspi.policies.sides import match, whole_policy
from lspi.policies.uniform import Exploring

_MOST_BYTES = 32e9


def collect(
    env: EnvLike,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    policy: PolicyLike | Mapping[str, PolicyLike] = None,
    seed: int | None = None,
    options: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
    epsilon: float = 0.0,
    maximisers: str | Sequence[Any] | None = None,
    progress: bool = False,
) -> Dataset:
    """Run a policy and record its transitions, until `episodes` or `steps` is reached.

    Parameters
    ----------
    env
        An id, a Gymnasium env or vector env, a PettingZoo parallel or AEC env, or a `Simulator`.
    episodes
        How many episodes to play.
    steps
        How many steps to take. An episode that this cuts short is marked as truncated.
    policy
        An agent, an SB3 model, a classifier or a function. By default uniform over the legal
        actions. In a game, a game agent plays both sides, and `{"max": ..., "min": ...}` gives each
        its own policy.
    seed
        The same seed gives the same episodes.
    options
        Passed to each reset.
    max_episode_steps
        Replaces the step limit of an id or of one of our plain envs, and can only shorten that of
        any other. -1 lifts it.
    epsilon
        The share of uniformly random moves to mix in.
    maximisers
        In a PettingZoo env, the agents on the maximising side. By default those that a recorder
        around it or the env itself names, and then those that a player was fitted with.
    progress
        Show a progress bar.
    """
    if episodes is None and steps is None:
        raise ValueError("say how much to collect: pass episodes or steps")
    most_episodes = math.inf if episodes is None else check_int("episodes", episodes)
    most_steps = math.inf if steps is None else check_int("steps", steps)
    players = list(policy.values()) if isinstance(policy, Mapping) else [policy]
    seating = Seating(maximisers, fitted_maximisers(players))
    with (
        open_source(env, max_episode_steps, any(map(has_memory, players)), seating) as source,
        progress_bar(progress, "collect", "steps", steps) as advance,
    ):
        _require_room(min(most_episodes, most_steps), source)
        if isinstance(policy, Mapping):
            policy = match({**dict.fromkeys(SIDES), **policy}, source.schema.opposed())
        actor = whole_policy(policy, source.schema)
        if check_number("epsilon", epsilon, 0, 1):
            actor = Exploring(actor, source.action_space, epsilon)
        data = source.dataset(Request(actor, most_episodes, most_steps, seed, options, advance))
    return _trimmed(data, most_episodes, most_steps)


def _require_room(rows: float, source: Source) -> None:
    """A row holds two observations, and about 26 bytes besides."""
    space = source.observation_space
    itemsize = getattr(getattr(space, "dtype", None), "itemsize", 1)
    size = rows * (2 * math.prod(getattr(space, "shape", None) or ()) * itemsize + 26)
    if size > _MOST_BYTES:
        raise ValueError(
            f"{rows:,} rows need {size / 1e9:,.0f} GB or more, over collect's limit of "
            f"{_MOST_BYTES / 1e9:.0f} GB: ask for fewer, or give a Recorder a folder to write to"
        )


def _trimmed(data: Dataset, episodes: float, steps: float) -> Dataset:
    assert data.episode_ids is not None
    rows = int(min(int(np.count_nonzero(data.episode_ids < episodes)), steps))
    data = data[:rows]
    assert data.episode_ids is not None
    last = np.flatnonzero(np.diff(data.episode_ids, append=-1))
    cut = last[~data.terminated[last] & ~data.truncated[last]]
    if not len(cut):
        return data
    truncated = data.truncated.copy()
    truncated[cut] = True
    return Dataset.from_saved(data.to_saved() | {"truncated": truncated})
