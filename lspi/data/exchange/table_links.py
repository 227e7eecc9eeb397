"""Which rows of a table make transitions, what each leads to, and how its episode ends."""

from collections.abc import Mapping, Sequence

import numpy as np

from lspi._utils.arrays import Array, BoolArray
from lspi.data.exchange.steps import CUT_SHORT, Links, chained, endings
from lspi.data.exchange.table_request import Request
from lspi.data.reading import Reading
from lspi.data.tables import ordering
from lspi.data.tables.logged_actions import Taken
from lspi.data.tables.observed import Observed, is_missing
from lspi.data.tables.sheets import Sheet

_GAP = "steps are missing after it"


class Linker:
    """`found` has each field's columns. Every row that is left out or cut goes in `reading`."""

    def __init__(
        self, sheet: Sheet, request: Request, found: Mapping[str, list[str]], reading: Reading
    ) -> None:
        self.sheet, self.request, self.found, self.reading = sheet, request, found, reading
        self.is_one_step = request.named["terminated"] is True
        self.is_log = not (found["next_observations"] or self.is_one_step)
        self.has_episodes = bool(found["episode_ids"])
        self.unused: dict[str, int] = {}
        """How many rows were left out for each reason."""

    def links(
        self, observed: Sequence[Observed], taken: Mapping[str, Taken], rewards: Array
    ) -> tuple[Links, BoolArray]:
        """The transitions, and which of the table's rows have an action and a reward."""
        no_action = np.all([own.places < 0 for own in taken.values()], 0)
        idle = no_action & np.isnan(rewards) & self.is_log
        usable = self._usable(taken, rewards, idle)
        flags = self._flags(~usable)
        if self.is_log:
            links = self._log_links(flags, idle, usable)
        else:
            links = self._row_links(flags, observed, usable)
        if not len(links.rows):
            reasons = "; ".join(reason for reason, count in self.unused.items() if count)
            raise ValueError(
                f"the table is empty of transitions, as each row is left out ({reasons}). If each "
                "is a decision of its own, pass terminated=True"
            )
        return links, usable

    def _leave_out(self, reason: str, rows: Array) -> None:
        self.reading.leave_out(reason, lines := np.sort(self.sheet.lines[rows]))
        self.unused[reason] = len(lines)

    def _usable(self, taken: Mapping[str, Taken], rewards: Array, idle: BoolArray) -> BoolArray:
        """The rows with an action and a reward. Neither is ever made up."""
        usable = ~idle
        for name, own in taken.items():
            for text, rows in own.slips.items():
                if (rows := rows & usable).any():
                    self._leave_out(f"its action {text!r} is probably a slip", rows)
                    self.reading.notes.append(
                        f"The action {text!r} in column {name!r}, first in row "
                        f"{self.sheet.lines[rows][0]}, is probably a slip, and is left out. If it "
                        "is meant, list every action in action_names=."
                    )
                    usable = usable & ~rows
        missing = [own.places < 0 for own in taken.values()] + [np.isnan(rewards)]
        if not self.request.skip_incomplete:
            advice = ". Fill it in, or leave such rows out with skip_incomplete=True"
            for name, rows in zip([*taken, *self.found["rewards"]], missing, strict=True):
                self.sheet.refuse(name, rows & usable, "", advice)
        self._leave_out("its action or reward is missing", lacking := usable & np.any(missing, 0))
        return usable & ~lacking

    def _flags(self, optional: BoolArray) -> dict[str, BoolArray]:
        never, found = np.zeros_like(optional), self.found
        if self.is_one_step:
            return {"terminated": ~never, "truncated": never}
        fields = ("terminated", "truncated", "done")
        given = {f: self.sheet.flags(found[f][0], optional) for f in fields if found[f]}
        done, has_endings = given.pop("done", None), self.request.named["terminated"] is not False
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

    def _log_links(self, flags: dict[str, BoolArray], idle: BoolArray, usable: BoolArray) -> Links:
        """For a table in which each row leads to the next."""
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
        self._leave_out(CUT_SHORT, order[lost & ~gaps])
        self._leave_out(f"{_GAP}, so the next observation is unknown", order[lost & gaps])
        self._leave_out("it has no action or reward, and closes no episode", order[idle & ~reached])
        self.reading.cut(_GAP, sheet.lines[order[gaps]])
        skipped = joined & ~gaps & ~usable & reached & ~ended[order]
        self.reading.cut("it gives no transition", sheet.lines[order[skipped & self.has_episodes]])
        links = links._replace(rows=order[links.rows], after=order[links.after])
        moves = links.rows[going := links.rows != links.after], links.after[going]
        used = {name for names in self.found.values() for name in names}
        spare = [name for name in sheet.names if name not in used]
        if self.request.named["episode_ids"] is None and not self.has_episodes:
            ordering.check_episodes(sheet, spare, *moves)
        if self.request.named["step"] is None and not self.found["step"]:
            ordering.check_direction(sheet, spare + self.found["observations"], *moves)
            ordering.check_endings(terminated & self.has_episodes, joined)
        return links

    def _row_links(
        self, flags: dict[str, BoolArray], observed: Sequence[Observed], usable: BoolArray
    ) -> Links:
        """For a table in which each row is a whole transition."""
        sheet, ended = self.sheet, flags["terminated"] | flags["truncated"]
        rows = np.flatnonzero(usable)
        episodes = np.arange(len(rows))
        if not self.is_one_step:
            unseen = np.all([is_missing(own.later) for own in observed if own.later is not None], 0)
            if unseen.any() and not np.all([is_missing(own.cells) for own in observed], 0).any():
                unseen &= usable & ~flags["terminated"]
                self._leave_out("its next observation is missing", unseen)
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
