"""Which column of a table is what."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lspi.data.names import plain
from lspi.data.tables.sheets import find

# For each field, what its column is called, or what its columns' names begin with. The first is
# the one written.
NAMES = {
    "observations": ("obs", "observation", "observations", "state"),
    "next_observations": ("next_obs", "next_observation", "next_observations"),
    "actions": ("action", "actions"),
    "rewards": ("reward", "rewards"),
    "terminated": ("terminated", "terminal", "terminals"),
    "truncated": ("truncated", "timeout", "timeouts"),
    "done": ("done", "dones"),
    "episode_ids": ("episode", "episode_id"),
    "step": ("step", "timestep"),
    "weights": ("sample_weight",),
    "action_probabilities": ("action_probability", "action_prob", "propensity"),
    "action_masks": ("mask", "action_mask"),
    "next_action_masks": ("next_mask", "next_action_mask"),
    "states": ("sim_state",),
    "agent_rewards": ("agent_reward",),
    "local_rewards": ("local_reward",),
}
_ONE_COLUMN = ("rewards", "terminated", "truncated", "done", "step", "weights")
_WHOLE_NAME = (*_ONE_COLUMN, "episode_ids", "action_probabilities")
_REQUIRED = {"observations": "observations", "actions": "action", "rewards": "reward"}
_SURELY_LATER = {"next", "prime", "'", "′", "successor"}
_PERHAPS_LATER = {"new", "after"}
_ID_WORDS = {"id", "uuid", "session", "episode", "ep", "trajectory", "traj", "run", "trial"}
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "day", "t"}


def _words(name: str) -> list[str]:
    """With one spelling of "obs", so that `nextState` can follow `observation`."""
    words = re.findall(r"\d+|[^\W\d_]+|['′]", plain(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))
    return ["obs" if word in NAMES["observations"] else word for word in words]


def _earlier(name: str, markers: set[str]) -> list[list[str]]:
    """What the column would be the successor of."""
    words = _words(name)
    return [words[:i] + words[i + 1 :] for i, word in enumerate(words) if word in markers]


def looks_like_id(name: str) -> bool:
    return bool(_ID_WORDS & set(_words(name)[-1:]))


def looks_like_time(name: str) -> bool:
    return plain(name) in _TIME_WORDS


def usual_columns(field: str, present: Sequence[str]) -> list[str]:
    """Numbered columns come in the order of their numbers, and named ones as they stand."""
    names = {name: plain(name) for name in present}
    for stem in NAMES[field]:
        if stem in names.values():
            return [find(stem, present) or stem]
        pattern = re.compile(f"{stem}(_|\\d)(?!mask|prob(ability)?$)")
        if field in _WHOLE_NAME or not (found := [n for n in present if pattern.match(names[n])]):
            continue
        if field == "observations":
            own, later = set(map(tuple, map(_words, found))), _SURELY_LATER | _PERHAPS_LATER
            found = [n for n in found if own.isdisjoint(map(tuple, _earlier(n, later)))]
        tails = {name: names[name][len(stem) :].lstrip("_") for name in found}
        numbered = all(tail.isdecimal() for tail in tails.values())
        return sorted(found, key=lambda name: int(tails[name])) if numbered else found
    return []


def listed(names: Any) -> list[Any]:
    """True, False and None name no column."""
    if names is None or isinstance(names, bool):
        return []
    return [names] if isinstance(names, str | int) else list(names)


def required(name: Any, present: Sequence[str]) -> str:
    if (found := find(name, present)) is None:
        raise ValueError(f"there is no column {name!r}; the columns are {list(present)}")
    return found


def _successors(observed: Sequence[str], spare: Sequence[str]) -> list[str]:
    """Each observation's own, whatever the order of the columns, or none for a log of steps."""
    advice = (
        "Name every successor with next_observations=, or pass next_observations=False if each "
        "row leads to the next"
    )
    later: dict[tuple[str, ...], str] = {}
    for markers in (_PERHAPS_LATER, _SURELY_LATER):
        later |= {tuple(words): name for name in spare for words in _earlier(name, markers)}
    exact = {plain(name): name for name in spare}
    found = {n: exact.get(f"next_{plain(n)}") or later.get(tuple(_words(n))) for n in observed}
    for name, successor in found.items():
        words = set(_words(successor or "next"))
        if not words & (_SURELY_LATER | {"obs"}):  # `new_cases` need not follow `cases`.
            raise ValueError(f"the column {successor!r} may be what follows {name!r}. {advice}")
    lacking = [name for name, successor in found.items() if successor is None]
    strays = [name for words, name in later.items() if words[:1] == ("obs",)]
    usual = usual_columns("next_observations", spare)
    if len(lacking) == len(observed) == len(usual):
        return usual
    if lacking and (shown := next(filter(None, [*found.values(), *strays]), None)):
        raise ValueError(f"{shown!r} looks like a successor, but {lacking} have none. {advice}")
    return list(filter(None, found.values()))


def located(named: Mapping[str, Any], present: Sequence[str]) -> dict[str, list[str]]:
    """Each field's columns: those that the user named, or else those with the usual names."""
    found = {
        field: [required(name, present) for name in listed(named.get(field))] for field in NAMES
    }
    claimed = {name for names in found.values() for name in names}
    for field in NAMES:
        if named.get(field) is None and field != "next_observations":
            # A step, an episode or an ending may be observed as well.
            shared = field in ("step", "episode_ids", "terminated", "truncated", "done")
            found[field] = usual_columns(field, [n for n in present if shared or n not in claimed])
        if field in _ONE_COLUMN and len(found[field]) > 1:
            raise ValueError(f"{field} must be one column, not {found[field]}")
    for field, argument in _REQUIRED.items():
        if not found[field]:
            raise ValueError(f"name the column of {field} with {argument}=...; there are {present}")
    if named.get("next_observations") is None and named.get("terminated") is not True:
        used = {name for names in found.values() for name in names}
        spare = [name for name in present if name not in used]
        found["next_observations"] = _successors(found["observations"], spare)
    return found
