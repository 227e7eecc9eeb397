"""An assessment's reasons, as sentences."""

import math
from collections.abc import Iterator

import numpy as np

from lspi.data.schema import Schema
from lspi.offline.box_behaviour import DEPARTURES
from lspi.offline.intervals import Intervals
from lspi.offline.log import Log
from lspi.offline.readings import Answers, Outside

NOTABLE_SHARE = 0.01
_NAMES = {
    "model": "the learned model",
    "fqe": "fitted Q evaluation",
    "wis": "importance sampling",
    "wdr": "doubly robust sampling",
}


def _column_name(schema: Schema, position: int) -> str:
    for column in schema.columns or ():
        if position in column.positions:
            return repr(column.name)
    return f"column {position}"


def _action_name(schema: Schema, index: int) -> str:
    if schema.is_continuous:
        column, way = divmod(index, len(DEPARTURES))
        name = repr(names[column]) if (names := schema.action_columns) else "the action"
        name += f"'s column {column}" * (not names and schema.action_size > 1)
        return f"{DEPARTURES[way]} of {name}"
    return f"action {np.asarray(schema.named(schema.first_actions[0] + index)).item()!r}"


def leaving(log: Log, outside: Outside) -> str:
    """How a policy leaves the log, as a clause."""
    if outside.action is not None:
        way = f"by taking {_action_name(log.schema, outside.action)} where the log never does"
    elif outside.column is not None:
        name, values = _column_name(log.schema, outside.column), log.points[:, outside.column]
        way = f"by reaching states that differ from all the logged ones, above all in {name}"
        if not values.min() <= outside.place <= values.max():
            logged = f"{values.min():,.4g} to {values.max():,.4g}"
            way += f" (near {outside.place:,.4g}; the log has {logged})"
    else:
        way = "by taking an action in a state where the log never does"
    return (
        f"the policy leaves the log with a discounted chance of {outside.share:.0%}, mostly {way}. "
        f"What it earns from there on could lower its value by {outside.down:,.4g}, or raise it by "
        f"{outside.up:,.4g}"
    )


def reasons(
    log: Log, verdict: str, found: Intervals, outside: Outside, readings: Answers
) -> list[str]:
    clauses = _clauses(log, verdict, found, outside, readings)
    return [f"{clause[0].upper()}{clause[1:]}." for clause in clauses]


def _clauses(
    log: Log, verdict: str, found: Intervals, outside: Outside, readings: Answers
) -> Iterator[str]:
    side = {"better": "lies above", "worse": "lies below", "unclear": "includes"}[verdict]
    yield f"the gain over the logger is {found.gain:,.4g}, and that interval {side} zero"
    if log.returns is None:
        yield (
            "the log has too few whole episodes to show its own return, so that is estimated too, "
            "and the estimators cannot be checked against it"
        )
    elif 1 < log.horizon < math.inf and log.gamma**log.horizon > 0.05 and not log.ended.all():
        yield f"only the first {log.horizon:.0f} steps count, for the policy and the logger alike"
    late = getattr(readings.get("model"), "late", 0.0)
    if abs(late) > NOTABLE_SHARE * (found.value.high - found.value.low) + found.chance:
        yield (
            f"its episodes outlast the log's longest, of {log.possible_limit} steps, so a "
            f"time limit could move its value by {-late:+,.4g}. Give the horizon to settle that"
        )
    if outside.share >= NOTABLE_SHARE:
        yield leaving(log, outside)
    for name, miss in found.misses.items():
        yield (
            f"{_NAMES[name]} puts the logger's return at {found.logged.mean + miss:,.4g}, where "
            f"the log shows {found.logged.mean:,.4g}, so it is trusted less. The observation "
            "may lack something that matters"
        )
    for name, gain in found.dissent.items():
        yield f"{_NAMES[name]} puts the gain at {gain:,.4g} instead, which widens the interval"
    if verdict == "unclear":
        for name, why in readings.items():
            if isinstance(why, str) and name != "wdr":
                yield f"{_NAMES[name]} cannot help, because {why}"
        yield _next_step(log, found, outside)


def _next_step(log: Log, found: Intervals, outside: Outside) -> str:
    gain = found.gain.mean
    at_stake = outside.down if gain >= 0 else outside.up
    if at_stake > found.chance and outside.share >= NOTABLE_SHARE:
        if outside.action is not None:
            return (
                "to learn more, keep the logger in charge, and let it try "
                f"{_action_name(log.schema, outside.action)} "
                "on a few single steps in a hundred, where one such step can do no lasting harm"
            )
        return (
            "to learn more, run the policy only while its states resemble logged ones, and hand "
            "back to the logger at their edge. Move that edge a little at a time"
        )
    if found.chance > abs(gain) > found.chance / 10:
        factor = math.ceil((1.5 * found.chance / gain) ** 2)
        return f"a gain of this size would show in about {factor} times as much of the same data"
    if found.chance >= abs(gain):
        return "the two are too alike for more data from the same logger to be likely to part them"
    return (
        "more data from the same logger is safe to collect. It helps most if it records all that "
        "the logger acts on, and the probability of each action taken"
    )
