"""A dataset's fields from a table, with an account of how it was read."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi._utils.checks import check_choice
from lspi._utils.threads import workers
from lspi.data.action_boxes import ACTION_KINDS
from lspi.data.action_codes import with_gaps_filled
from lspi.data.columns import impossible
from lspi.data.encoding import KINDS, Column, encoded, laid_out
from lspi.data.exchange.action_layouts import are_agents, laid_out_actions
from lspi.data.exchange.steps import Links, warn_of_unused
from lspi.data.exchange.table_links import Linker
from lspi.data.exchange.table_request import Request
from lspi.data.names import plain
from lspi.data.oddities import Outcomes, SuspectDataWarning
from lspi.data.reading import Reading
from lspi.data.schema import TABLE_KEY, Schema, agent_names, described
from lspi.data.spaces import rows_differ
from lspi.data.tables.files import Dialect, Wanted
from lspi.data.tables.headings import NAMES, listed, located, required
from lspi.data.tables.logged_actions import Taken, read_actions
from lspi.data.tables.observed import (
    Evidence,
    Observed,
    column_named,
    fitted,
    holders,
    placed_within,
    read_observed,
)
from lspi.data.tables.sheets import LARGE_TABLE, Sheet, find
from lspi.data.transitions import Fields

_NUMBERS = ("weights", "action_probabilities", "states", "agent_rewards", "local_rewards")
_GYMNASIUMS_FLAGS = ["terminated", "truncated"]
"""A table with both, as `to_table` writes, holds an env's actions, which are counted from 0."""
_AS_ACTION_KIND = {"number": "continuous", "category": "unordered"}


class _Reader:
    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request, named = sheet, request, dict(request.named)
        self.reading = Reading(len(sheet.lines))
        self.reading.leave_out("empty", sheet.drop_empty_rows())
        if not len(sheet.lines):
            raise ValueError("the table is empty: it has no rows")
        self.known_columns = request.like.columns if request.like else None
        if self.known_columns and named["observations"] is None:
            found = zip(self.known_columns, holders(self.known_columns, sheet.names), strict=True)
            named["observations"] = list(dict.fromkeys(n or c.name for c, n in found))
        self.found = located(named, sheet.names)
        self.linker = Linker(sheet, request, self.found, self.reading)
        self.threads = None if len(sheet.lines) > LARGE_TABLE else 1
        self.action_kinds = self.stated_action_kinds()

    def stated_action_kinds(self) -> dict[str, str]:
        request, like = self.request, self.request.like
        usual = like and ("continuous" if like.is_continuous else like.stated_action_kind)
        usual = usual if request.action_space is None else "continuous"
        stated = dict.fromkeys(self.parts("actions"), usual) if usual else {}
        for name, given in request.kinds.items():
            if column := find(name, self.found["actions"]):
                kind = _AS_ACTION_KIND.get(given, given)
                check_choice(f"kinds[{name!r}]", kind, ACTION_KINDS)
                stated |= dict.fromkeys(self.sheet.parts(column), kind)
        return stated

    def parts(self, field: str) -> list[str]:
        return [part for name in self.found[field] for part in self.sheet.parts(name)]

    def observed(self) -> list[Observed]:
        sheet = self.sheet
        names, later = self.parts("observations"), self.parts("next_observations")
        if not names or (later and len(later) != len(names)):
            raise ValueError(f"the observations are {names}, but the next observations {later}")
        stated = {column_named(c.name, names): c.kind for c in self.known_columns or ()}
        for name, kind in self.request.kinds.items():
            if find(name, self.found["actions"]):
                continue
            for part in sheet.parts(required(name, [*names, *self.found["observations"]][::-1])):
                stated[part] = check_choice(f"kinds[{name!r}]", kind, KINDS)

        def read(place: int) -> Observed:
            name, successor = names[place], later[place] if later else None
            return read_observed(sheet, name, successor, stated.get(name), len(names) == 1)

        with workers(self.threads, len(names)) as each:
            return list(each(read, range(len(names))))

    def actions(self) -> list[Taken]:
        names, like = self.parts("actions"), self.request.like
        known: list[Any] = [self.request.action_names] * len(names)
        is_listed = self.request.action_names is not None
        if like is not None and not is_listed:
            known = [None] * like.action_size if like.is_continuous else like.action_labels
        if len(known) != len(names):
            raise ValueError(f"like= has {len(known)} action columns, but the table has {names}")
        taken = [
            read_actions(self.sheet, name, own, self.action_kinds.get(name), is_listed)
            for name, own in zip(names, known, strict=True)
        ]
        width = len(self.parts("action_masks") or self.parts("next_action_masks"))
        if any(known) or any(own.is_amount for own in taken):
            return taken
        if width not in (0, sum(len(own.labels) for own in taken)):
            # Masks also have columns for actions that were never taken, so the actions are places.
            known = [range(width if len(taken) == 1 else _largest(own.labels) + 1) for own in taken]
        elif not width and self.found["terminated"] + self.found["truncated"] == _GYMNASIUMS_FLAGS:
            are_numbers = (all(type(each) is int for each in own.labels) for own in taken)
            known = [
                with_gaps_filled(own.labels) if is_whole and own.labels else None
                for own, is_whole in zip(taken, are_numbers, strict=True)
            ]
        return [
            read_actions(self.sheet, name, labels) if isinstance(labels, range) else own
            for name, labels, own in zip(names, known, taken, strict=True)
        ]

    def encoding(self, observed: list[Observed], links: Links, outcomes: Outcomes) -> list[Column]:
        """It also puts `observed` in the order of the columns."""
        if self.known_columns:
            by_name = {own.name: own for own in observed}
            names = [column_named(column.name, list(by_name)) for column in self.known_columns]
            if set(names) != set(by_name):
                known = [column.name for column in self.known_columns]
                raise ValueError(f"like= observes {known}, but the table {list(by_name)}")
            observed[:] = [by_name[name] for name in filter(None, names)]
            return self.known_columns
        going = links.rows[~links.terminated]
        evidence = Evidence(links.rows, going, outcomes, self.sheet.lines, len(observed) == 1)
        with workers(self.threads, len(observed)) as each:
            columns, notes = zip(*each(lambda own: fitted(own, evidence), observed), strict=True)
        self.reading.notes += filter(None, notes)
        homes = [name for name in self.found["observations"] for _ in self.sheet.parts(name)]
        return laid_out(map(placed_within, columns, homes))

    def observations(self, columns: list[Column], observed: list[Observed], links: Links) -> Fields:
        seen = later = encoded(columns, [own.cells for own in observed])
        if self.found["next_observations"]:
            later = encoded(columns, [own.later for own in observed if own.later is not None])
        observed.clear()
        self.sheet.release(self.found["observations"] + self.found["next_observations"])
        is_bare = plain(columns[0].name) in NAMES["observations"] or columns[0].indexed
        if seen.shape[1] == 1 and is_bare:
            seen, later = seen[:, 0], later[:, 0]
        with workers(self.threads, 2) as each:
            picked = each(lambda pair: _picked(*pair), [(seen, links.rows), (later, links.after)])
            return dict(zip(("observations", "next_observations"), picked, strict=True))

    def optional_fields(self, links: Links, usable: BoolArray, space: Space[Any]) -> Fields:
        fields, sheet = {}, self.sheet
        for field in (*_NUMBERS, "action_masks", "next_action_masks"):
            if names := self.parts(field):
                read = sheet.flags if field.endswith("masks") else sheet.complete
                values = np.column_stack([read(name, ~usable) for name in names])
                is_bare = len(names) == 1 and field == "states" and plain(names[0]) in NAMES[field]
                fields[field] = values[:, 0] if is_bare else values
        if (probabilities := fields.get("action_probabilities")) is not None:
            wrong, problem = impossible(probabilities, space)
            sheet.refuse(self.parts("action_probabilities")[0], wrong.any(axis=1) & usable, problem)
        picked = {field: values[links.rows] for field, values in fields.items()}
        if self.linker.is_log and (masks := fields.get("action_masks")) is not None:
            unknown = ~usable[links.after] & ~masks[links.after].any(axis=1)
            picked["next_action_masks"] = masks[links.after] | unknown[:, None]
        return picked

    def fields(self) -> Fields:
        observed, taken = self.observed(), self.actions()
        rewards = self.sheet.numbers(self.found["rewards"][0])
        named = dict(zip(self.parts("actions"), taken, strict=True))
        links, usable = self.linker.links(observed, named, rewards)
        request, linker = self.request, self.linker
        actions, space, facts = laid_out_actions(
            self.sheet, named, links.rows, request.action_space, request.like
        )
        outcomes = Outcomes(actions, rewards[links.rows] * 1.0, links.terminated, links.episodes)
        columns = self.encoding(observed, links, outcomes)
        fields = self.optional_fields(links, usable, space)
        fields |= self.observations(columns, observed, links)
        if linker.is_log or linker.has_episodes or self.found["step"]:
            fields["episode_ids"] = self.episode_ids(links, fields)
        metadata = self.metadata(columns, space) | facts
        self.describe(Schema(None, None, space, metadata))
        return fields | {
            "actions": actions,
            "rewards": outcomes.rewards,
            "terminated": links.terminated,
            "truncated": links.truncated,
            "action_space": space,
            "action_space_given": not (request.action_names is request.action_space is None),
            "observation_space": Schema.space_of(columns),
            "metadata": metadata,
        }

    def describe(self, schema: Schema) -> None:
        sheet, found = self.sheet, self.found
        self.reading.describe(sheet.names, found)
        action = "category" if schema.action_kind == "unordered" else schema.action_kind
        kinds = {"actions": action, "episode_ids": "category"}
        kinds |= dict.fromkeys(("rewards", "weights", "action_probabilities"), "number")
        kinds |= dict.fromkeys(("terminated", "truncated", "done"), "flag")
        self.reading.kinds = {name: kind for field, kind in kinds.items() for name in found[field]}
        for name in set(found["step"]) & set(sheet.columns):
            self.reading.kinds[name] = "time" if sheet.holds_times(name) else "number"

    def episode_ids(self, links: Links, fields: Fields) -> IntArray:
        if self.linker.is_log or self.linker.has_episodes:
            return links.episodes
        jumps = rows_differ(fields["observations"][1:], fields["next_observations"][:-1])
        return np.append(0, np.cumsum(jumps | (np.diff(links.episodes) != 0)))

    def metadata(self, columns: list[Column], space: Space[Any]) -> dict[str, Any]:
        request, actors = self.request, self.parts("actions")
        maximisers = [plain(name) for name in listed(request.maximisers)]
        several = request.agents
        if several is None and request.like is not None:
            several = not request.like.is_one_agent
        has_sides = bool(maximisers or self.found["agent_rewards"] or self.found["local_rewards"])
        several = are_agents(actors, space, has_sides, several)
        agents = agent_names(actors) * several
        metadata = described(columns, None, agents, maximisers) | {"reading": self.reading}
        if request.stated:
            metadata[TABLE_KEY] = request.stated
        if space.shape and not several:
            metadata["action_columns"] = actors
        if len(kinds := set(self.action_kinds.values())) == 1 and kinds != {"continuous"}:
            metadata["action_kind"] = kinds.pop()
        if request.gamma is not None or self.linker.is_one_step:  # Nothing follows such a decision.
            metadata["gamma"] = request.gamma or 0.0
        if self.linker.is_log or any(self.linker.unused.values()):
            metadata["unused_rows"] = sum(self.linker.unused.values())
        return metadata


def _largest(labels: Sequence[Any]) -> int:
    return max((label for label in labels if isinstance(label, int)), default=len(labels) - 1)


def _picked(values: Array, rows: IntArray) -> Array:
    is_all = len(rows) == len(values) and np.array_equal(rows, np.arange(len(rows)))
    return values if is_all else values.take(rows, axis=0)


def from_table(source: Any, arguments: Mapping[str, Any]) -> Fields:
    """`arguments` are those of `Dataset.from_table`."""
    request = Request.of(arguments)
    dialect = Dialect(**{each.name: arguments[each.name] for each in dataclasses.fields(Dialect)})
    reader = _Reader(Sheet(source, dialect, Wanted(request.is_header, request.verbatim)), request)
    fields = reader.fields()
    warn_of_unused(reader.linker.unused, len(reader.sheet.lines))
    for note in reader.reading.notes:
        warnings.warn(note, SuspectDataWarning, stacklevel=3)
    return fields
