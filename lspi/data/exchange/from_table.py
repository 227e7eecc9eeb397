"""A dataset's fields from a table, with an account of how it was read."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi._utils.checks import check_choice
from lspi._utils.threads import workers
from lspi.data.action_boxes import ACTION_KINDS
from lspi.data.action_codes import with_gaps_filled
from lspi.data.columns import impossible
from lspi.data.encoding import KINDS, Column, encoded, laid_out
from lspi.data.exchange.action_layouts import are_agents, laid_out_actions
from lspi.data.exchange.steps import CUT_SHORT, Links, chained, endings, warn_of_unused
from lspi.data.names import plain
from lspi.data.oddities import Outcomes, SuspectDataWarning
from lspi.data.reading import Reading
from lspi.data.schema import Schema, agent_names, described
from lspi.data.spaces import rows_differ
from lspi.data.tables import ordering
from lspi.data.tables.files import Dialect, Wanted
from lspi.data.tables.headings import NAMES, listed, located, required, usual_columns
from lspi.data.tables.logged_actions import Taken, read_actions
from lspi.data.tables.observed import (
    Evidence,
    Observed,
    column_named,
    fitted,
    holders,
    is_missing,
    placed_within,
    read_observed,
)
from lspi.data.tables.sheets import LARGE_TABLE, Sheet, find
from lspi.data.transitions import Fields

_NUMBERS = ("weights", "action_probabilities", "states", "agent_rewards", "local_rewards")
_GYMNASIUMS_FLAGS = ["terminated", "truncated"]
"""A table with both, as `to_table` writes, holds an env's actions, which are counted from 0."""
_AS_ACTION_KIND = {"number": "continuous", "category": "unordered"}
_GAP = "steps are missing after it"


@dataclass
class Request:
    """The arguments of `Dataset.from_table`. `named` has each field's columns."""

    named: dict[str, Any]
    done_means: str | None
    action_names: Sequence[Any] | None
    kinds: Mapping[str, str]
    like: Schema | None
    max_gap: float | timedelta | None
    skip_incomplete: bool
    gamma: float | None
    maximisers: Sequence[str] | None
    action_space: Space[Any] | None
    agents: bool | None

    def __post_init__(self) -> None:
        if not isinstance(self.action_space, spaces.Box | None):
            raise TypeError(
                f"a table's action_space must be a Box, not {self.action_space!r}: list discrete "
                "actions with action_names="
            )
        if self.action_space is not None and self.action_names is not None:
            raise ValueError("pass action_space for continuous actions or action_names, not both")
        if not isinstance(self.agents, bool | None):
            raise TypeError(f"agents must be True or False, not {self.agents!r}")

    def is_header(self, names: list[str]) -> bool:
        rewards = listed(self.named["rewards"]) or NAMES["rewards"]
        return len(names) > 2 and not set(map(plain, rewards)).isdisjoint(map(plain, names))

    def verbatim(self, names: list[str]) -> list[str]:
        texts = [name for name, kind in self.kinds.items() if kind == "category"]
        for field in ("actions", "episode_ids"):
            texts += listed(self.named[field]) or usual_columns(field, names)
        return [name for name in names if plain(name) in set(map(plain, texts))]


class _Reader:
    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request, self.named = sheet, request, dict(request.named)
        self.reading = Reading(len(sheet.lines))
        self.reading.leave_out("empty", sheet.drop_empty_rows())
        if not len(sheet.lines):
            raise ValueError("the table is empty: it has no rows")
        self.known_columns = request.like.columns if request.like else None
        if self.known_columns and self.named["observations"] is None:
            found = zip(self.known_columns, holders(self.known_columns, sheet.names), strict=True)
            self.named["observations"] = list(dict.fromkeys(n or c.name for c, n in found))
        self.found = located(self.named, sheet.names)
        self.is_one_step = self.named["terminated"] is True
        self.is_log = not (self.found["next_observations"] or self.is_one_step)
        self.threads = None if len(sheet.lines) > LARGE_TABLE else 1
        self.unused: dict[str, int] = {}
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

    def leave_out(self, reason: str, rows: Array) -> None:
        self.reading.leave_out(reason, lines := np.sort(self.sheet.lines[rows]))
        self.unused[reason] = len(lines)

    def observed(self) -> list[Observed]:
        sheet, names, later = (
            self.sheet,
            self.parts("observations"),
            self.parts("next_observations"),
        )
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
        if like is not None and self.request.action_names is None:
            known = [None] * like.action_size if like.is_continuous else like.action_labels
        if len(known) != len(names):
            raise ValueError(f"like= has {len(known)} action columns, but the table has {names}")
        taken = [
            read_actions(self.sheet, name, own, self.action_kinds.get(name))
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

    def usable(self, taken: Sequence[Taken], rewards: Array, idle: BoolArray) -> BoolArray:
        """The rows with an action and a reward. Neither is ever made up."""
        usable = ~idle
        for name, own in zip(self.parts("actions"), taken, strict=True):
            for text, rows in own.slips.items():
                if (rows := rows & usable).any():
                    self.leave_out(f"its action {text!r} is probably a slip", rows)
                    self.reading.notes.append(
                        f"The action {text!r} in column {name!r}, first in row "
                        f"{self.sheet.lines[rows][0]}, is probably a slip, and is left out. If it "
                        "is meant, list every action in action_names=."
                    )
                    usable = usable & ~rows
        missing = [own.places < 0 for own in taken] + [np.isnan(rewards)]
        if not self.request.skip_incomplete:
            advice = ". Fill it in, or leave such rows out with skip_incomplete=True"
            for name, rows in zip(
                self.parts("actions") + self.found["rewards"], missing, strict=True
            ):
                self.sheet.refuse(name, rows & usable, "", advice)
        self.leave_out("its action or reward is missing", lacking := usable & np.any(missing, 0))
        return usable & ~lacking

    def flags(self, optional: BoolArray) -> dict[str, BoolArray]:
        never, found = np.zeros_like(optional), self.found
        if self.is_one_step:
            return {"terminated": ~never, "truncated": never}
        fields = ("terminated", "truncated", "done")
        given = {f: self.sheet.flags(found[f][0], optional) for f in fields if found[f]}
        done, has_endings = given.pop("done", None), self.named["terminated"] is not False
        if done is not None and not given and has_endings:
            return endings(done, self.request.done_means, f"the column {found['done'][0]!r}")
        if done is not None:  # Whatever is done and not the one is the other.
            other = "terminated" if "truncated" in given and has_endings else "truncated"
            given.setdefault(other, done & ~next(iter(given.values()), never))
        if "terminated" not in given and has_endings:
            raise ValueError(
                "name the column that marks true endings with terminated=..., or pass "
                "terminated=False if there are none, or terminated=True if each row is a decision "
                f"of its own; there are {self.sheet.names}"
            )
        return {"terminated": never, "truncated": never} | given

    def log_links(self, flags: dict[str, BoolArray], idle: BoolArray, usable: BoolArray) -> Links:
        sheet, ended = self.sheet, flags["terminated"] | flags["truncated"]
        order, joined, gaps = ordering.ordered(
            sheet, self.found, ended | idle, self.request.max_gap
        )
        columns = flags["terminated"], flags["truncated"], idle, usable
        terminated, truncated, idle, usable = (each[order] for each in columns)
        links = chained(terminated, truncated, joined & ~gaps, idle, usable)
        lost, reached = usable.copy(), np.zeros_like(usable)
        lost[links.rows], reached[links.after] = False, True
        gaps = gaps & ~ended[order]
        self.leave_out(CUT_SHORT, order[lost & ~gaps])
        self.leave_out(f"{_GAP}, so the next observation is unknown", order[lost & gaps])
        self.leave_out("it has no action or reward, and closes no episode", order[idle & ~reached])
        self.reading.cut(_GAP, sheet.lines[order[gaps]])
        skipped = joined & ~gaps & ~usable & reached & ~ended[order]
        self.reading.cut("it gives no transition", sheet.lines[order[skipped & self.has_episodes]])
        links = links._replace(rows=order[links.rows], after=order[links.after])
        moves = links.rows[going := links.rows != links.after], links.after[going]
        used = {name for names in self.found.values() for name in names}
        spare = [name for name in sheet.names if name not in used]
        if self.named["episode_ids"] is None and not self.has_episodes:
            ordering.check_episodes(sheet, spare, *moves)
        if self.named["step"] is None and not self.found["step"]:
            ordering.check_direction(sheet, spare + self.found["observations"], *moves)
            ordering.check_endings(terminated & self.has_episodes, joined)
        return links

    @property
    def has_episodes(self) -> bool:
        return bool(self.found["episode_ids"])

    def row_links(
        self, flags: dict[str, BoolArray], observed: Sequence[Observed], usable: BoolArray
    ) -> Links:
        """For a table in which each row is a whole transition."""
        sheet, ended = self.sheet, flags["terminated"] | flags["truncated"]
        rows = np.flatnonzero(usable)
        episodes = np.arange(len(rows))
        if not self.is_one_step:
            unseen = np.all([is_missing(own.later) for own in observed if own.later is not None], 0)
            if unseen.any() and not np.all([is_missing(own.cells) for own in observed], 0).any():
                self.leave_out(
                    "its next observation is missing",
                    unseen := unseen & usable & ~flags["terminated"],
                )
                rows = np.flatnonzero(usable := usable & ~unseen)
            if self.found["step"]:
                order, joined, gaps = ordering.ordered(
                    sheet, self.found, ended, self.request.max_gap
                )
                self.reading.cut(_GAP, sheet.lines[order[gaps & ~ended[order]]])
                last = ~joined | gaps | ended[order] | ~usable[order]
                rows, episodes = order[usable[order]], (np.cumsum(last) - last)[usable[order]]
            elif self.has_episodes:
                episodes = ordering.episode_numbers(sheet, self.found["episode_ids"])[rows]
            else:
                episodes = np.cumsum(ended[rows]) - ended[rows]
        return Links(rows, rows, flags["terminated"][rows], flags["truncated"][rows], episodes)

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
        if self.is_log and (masks := fields.get("action_masks")) is not None:
            unknown = ~usable[links.after] & ~masks[links.after].any(axis=1)
            picked["next_action_masks"] = masks[links.after] | unknown[:, None]
        return picked

    def fields(self) -> Fields:
        observed, taken = self.observed(), self.actions()
        rewards = self.sheet.numbers(self.found["rewards"][0])
        idle = np.all([own.places < 0 for own in taken], 0) & np.isnan(rewards) & self.is_log
        usable = self.usable(taken, rewards, idle)
        flags = self.flags(~usable)
        links = (
            self.log_links(flags, idle, usable)
            if self.is_log
            else self.row_links(flags, observed, usable)
        )
        if not len(links.rows):
            reasons = "; ".join(reason for reason, count in self.unused.items() if count)
            raise ValueError(
                f"the table is empty of transitions, as each row is left out ({reasons}). If each "
                "is a decision of its own, pass terminated=True"
            )
        request, named = self.request, dict(zip(self.parts("actions"), taken, strict=True))
        actions, space, facts = laid_out_actions(
            self.sheet, named, links.rows, request.action_space, request.like
        )
        outcomes = Outcomes(actions, rewards[links.rows] * 1.0, links.terminated, links.episodes)
        columns = self.encoding(observed, links, outcomes)
        fields = self.optional_fields(links, usable, space)
        fields |= self.observations(columns, observed, links)
        if self.is_log or self.has_episodes or self.found["step"]:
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
        if self.is_log or self.has_episodes:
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
        if space.shape and not several:
            metadata["action_columns"] = actors
        if len(kinds := set(self.action_kinds.values())) == 1 and kinds != {"continuous"}:
            metadata["action_kind"] = kinds.pop()
        if request.gamma is not None or self.is_one_step:  # Nothing follows such a decision.
            metadata["gamma"] = request.gamma or 0.0
        if self.is_log or any(self.unused.values()):
            metadata["unused_rows"] = sum(self.unused.values())
        return metadata


def _largest(labels: Sequence[Any]) -> int:
    return max((label for label in labels if isinstance(label, int)), default=len(labels) - 1)


def _picked(values: Array, rows: IntArray) -> Array:
    is_all = len(rows) == len(values) and np.array_equal(rows, np.arange(len(rows)))
    return values if is_all else values.take(rows, axis=0)


def from_table(source: Any, request: Request, dialect: Dialect) -> Fields:
    reader = _Reader(Sheet(source, dialect, Wanted(request.is_header, request.verbatim)), request)
    fields = reader.fields()
    warn_of_unused(reader.unused, len(reader.sheet.lines))
    for note in reader.reading.notes:
        warnings.warn(note, SuspectDataWarning, stacklevel=3)
    return fields
