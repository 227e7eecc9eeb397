"""Datasets from and to tables: which column is what."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from lspi._utils.arrays import Array
from lspi._utils.checks import check_choice
from lspi.data.exchange.sheets import Sheet, plain, write_table
from lspi.data.exchange.steps import chained, endings
from lspi.data.transitions import Fields, Transitions

# For each field, what its column is called, or what its columns' names begin with. The first is
# the one written.
_NAMES = {
    "observations": ("obs", "observation", "observations"),
    "next_observations": ("next_obs", "next_observation", "next_observations"),
    "actions": ("action", "actions"),
    "rewards": ("reward", "rewards"),
    "terminated": ("terminated", "terminal", "terminals"),
    "truncated": ("truncated", "timeout", "timeouts"),
    "done": ("done", "dones"),
    "episode_ids": ("episode", "episode_id"),
    "step": ("step", "timestep"),
    "weights": ("sample_weight",),
    "action_masks": ("mask", "action_mask"),
    "next_action_masks": ("next_mask", "next_action_mask"),
    "states": ("sim_state",),
    "agent_rewards": ("agent_reward",),
    "local_rewards": ("local_reward",),
}
_ONE_COLUMN = ("rewards", "terminated", "truncated", "done", "episode_ids", "step", "weights")


def usual_columns(field: str, present: Sequence[str]) -> list[str]:
    """Numbered columns come in the order of their numbers, and named ones as they stand."""
    for stem in _NAMES[field]:
        if stem in present:
            return [stem]
        if field not in _ONE_COLUMN and (
            found := [n for n in present if re.match(f"{stem}(_|\\d)(?!mask)", n)]
        ):
            tails = [name[len(stem) :].lstrip("_") for name in found]
            numbered = all(tail.isdigit() for tail in tails)
            return [found[i] for i in np.argsort(list(map(int, tails)))] if numbered else found
    return []


def _listed(names: Any) -> list[str]:
    return [plain(name) for name in ([names] if isinstance(names, str | int) else names)]


def _located(named: dict[str, Any], present: list[str]) -> dict[str, list[str]]:
    found = {
        field: usual_columns(field, present)
        if named.get(field) is None
        else _listed(named[field] or [])
        for field in _NAMES
    }
    if named.get("next_observations") is None:
        # Each observation's own successor, whatever the order of the columns.
        own = [f"next_{name}" for name in found["observations"]]
        if any(name in present for name in own):
            found["next_observations"] = own
    for field, argument in (
        ("observations", "observations"),
        ("actions", "action"),
        ("rewards", "reward"),
    ):
        if not found[field]:
            raise ValueError(f"name the column of {field} with {argument}=...; there are {present}")
    return found


def _block(sheet: Sheet, field: str, names: list[str], optional: Any = False) -> Array:
    if field.endswith("masks"):
        return np.column_stack([sheet.flags(name, optional) for name in names])
    values = sheet.stacked(names, optional)
    return values[:, 0] if len(names) == 1 and names[0] in _NAMES[field] else values


def _actions(
    sheet: Sheet, name: str, idle: Array, known: Sequence[str] | None
) -> tuple[Array, Any]:
    """Numbers as they are, or else names, in the given order or the alphabet's."""
    if known is None and not sheet.holds_names(name):
        values = sheet.numbers(name, idle)
        sheet.refuse(
            name, values % 1 != 0, "is not a whole number: continuous actions cannot be learned"
        )
        return values.astype(np.int64), None
    sheet.refuse(name, sheet.blanks(name) & ~idle, "")
    texts, codes = sheet.labels(name)
    spellings = {text.casefold(): text for text in reversed(texts) if text}
    names = (
        [spellings[key] for key in sorted(spellings)] if known is None else list(map(str, known))
    )
    places = {each.casefold(): place for place, each in enumerate(names)} | {"": 0}
    values = np.array([places.get(text.casefold(), -1) for text in texts])[codes]
    sheet.refuse(name, values < 0, f"is not one of {names}")
    return values, names


def _flags(
    sheet: Sheet, found: dict[str, list[str]], named: dict[str, Any], idle: Array, done_means: Any
) -> dict[str, Array]:
    given = {
        f: sheet.flags(found[f][0], idle) for f in ("terminated", "truncated", "done") if found[f]
    }
    done = given.pop("done", None)
    if done is not None and not given and named.get("terminated") is not False:
        return endings(done, done_means, f"the column {found['done'][0]!r}")
    if done is not None:  # Whatever is done and not the one is the other.
        given.setdefault(
            "terminated" if "truncated" in given else "truncated",
            done & ~next(iter(given.values()), idle & False),
        )
    if "terminated" not in given and named.get("terminated") is not False:
        raise ValueError(
            "name the column that marks true endings with terminated=..., or pass "
            f"terminated=False if there are none; there are {list(sheet.columns)}"
        )
    return dict.fromkeys(("terminated", "truncated"), idle & False) | given


def from_table(
    source: Any,
    named: dict[str, Any],
    done_means: str | None,
    action_names: Sequence[str] | None,
    gamma: float | None,
    maximisers: Sequence[str] | None,
    decimal: str | None,
    encoding: str,
) -> Fields:
    """`named` has, for each field, the columns that the user gave it."""
    rewards = _listed(named["rewards"]) if named["rewards"] else _NAMES["rewards"]
    check_choice("decimal", decimal, [None, ".", ","])
    sheet = Sheet.read(
        source, lambda names: len(names) > 2 and any(r in names for r in rewards), encoding, decimal
    )
    if not len(sheet.lines):
        raise ValueError("the table is empty: it has no rows")
    found = _located(named, list(sheet.columns))
    is_log = not found["next_observations"]
    if is_log and found["step"] and found["episode_ids"]:
        sheet = sheet.keeping(np.argsort(sheet.numbers(found["step"][0]), kind="stable"))
    # A log may close an episode with a row that holds only the last observation.
    idle = is_log & np.logical_and.reduce(
        [sheet.blanks(n) for n in found["actions"] + found["rewards"]]
    )

    columns = _flags(sheet, found, named, idle, done_means)
    for field in _NAMES.keys() - {
        "actions",
        "terminated",
        "truncated",
        "done",
        "step",
        "episode_ids",
    }:
        if found[field]:
            columns[field] = _block(sheet, field, found[field], idle & (field != "observations"))
    if found["episode_ids"]:
        sheet.refuse(name := found["episode_ids"][0], sheet.blanks(name), "")
        columns["episode_ids"] = (
            np.unique(sheet.numbers(name), return_inverse=True)[1]
            if not sheet.holds_names(name)
            else sheet.labels(name)[1]
        )
    taken, names = zip(
        *(_actions(sheet, n, idle, action_names) for n in found["actions"]), strict=True
    )
    columns["actions"] = np.column_stack(taken)

    metadata: dict[str, Any] = {"observation_columns": found["observations"]}
    if len(taken) > 1:
        metadata["agents"] = [re.sub(r"^actions?_", "", name) for name in found["actions"]]
    stated = {
        "gamma": gamma,
        "maximisers": maximisers and _listed(maximisers),
        "action_names": any(names) and list(names),
    }
    metadata |= {
        key: value for key, value in stated.items() if value is not None and value is not False
    }
    if is_log:
        columns, metadata["unused_rows"] = chained(columns, ~idle)
    return columns | {
        "action_space": _action_space(columns["actions"], names),
        "metadata": metadata,
    }


def _action_space(actions: Array, names: Sequence[Any]) -> Any:
    """None leaves it to be inferred, so that such datasets can still be concatenated."""
    first = actions.min(axis=0, initial=0)
    if not (first.any() or any(names)):
        return None
    last = actions.max(axis=0, initial=0)
    sizes = [len(own) if own else last[i] - first[i] + 1 for i, own in enumerate(names)]
    return (
        spaces.MultiDiscrete(sizes, start=first)
        if len(sizes) > 1
        else spaces.Discrete(sizes[0], start=first[0])
    )


def action_columns(actions: Array, agents: Sequence[Any] | None) -> dict[str, Array]:
    """`actions` are numbers, or names already."""
    if actions.ndim == 1:
        return {"action": actions}
    return {
        f"action_{agent}": actions[:, i]
        for i, agent in enumerate(agents or range(actions.shape[1]))
    }


def to_table(dataset: Transitions, path: Any = None) -> Any:
    table: dict[str, Array] = {}
    for field, values in dataset.columns.items():
        stem = _NAMES[field][0]
        if field == "actions":
            names = dataset.schema.action_names or [None] * values[0].size
            own = action_columns(values, dataset.schema.stated_agents)
            for (name, column), known in zip(own.items(), names, strict=True):
                table[name] = np.array(known)[column] if known else column
        elif values.ndim == 1:
            table[stem] = values
        else:
            table |= {
                f"{stem}_{i}": column for i, column in enumerate(values.reshape(len(values), -1).T)
            }
    if path is not None:
        write_table(table, path)
    return pa.table(table)


def read_observations(source: Any, metadata: dict[str, Any], **options: Any) -> Array:
    """The columns that an agent learned from or, if it knows none, those with the usual names."""
    known = metadata.get("observation_columns")

    def wanted(names: list[str]) -> list[str]:
        return known if known and known[0] in names else usual_columns("observations", names)

    sheet = Sheet.read(source, lambda names: bool(wanted(names)), **options)
    if not (names := wanted(list(sheet.columns))):
        raise ValueError(f"expected the columns {known or 'obs_0, ...'}, not {list(sheet.columns)}")
    return sheet.stacked(names)
