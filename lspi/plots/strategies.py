"""The probability of each action, state by state."""

import math
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from lspi.data.roles import SIDES
from lspi.data.schema import Schema
from lspi.plots.canvas import COLOURS, Target, finish, new_figure
from lspi.plots.names import action_names_of, texts_or
from lspi.plots.slices import grid_over, whole_bounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_STATES, _MOST_TICKS, _MOST_ACTIONS = 2000, 12, 32
_HATCHES = ["", "//", "..", "xx"]


def _names(schema: Schema, side: str) -> list[str]:
    if schema.takes_turns:
        return action_names_of(schema)
    columns = schema.roles.columns(side)
    if np.prod(schema.action_counts[columns], dtype=float) > _MOST_ACTIONS:
        raise ValueError(f"a side has more joint actions than this plot's limit of {_MOST_ACTIONS}")
    return [", ".join(each) for each in product(*(action_names_of(schema, c) for c in columns))]


def mixed_strategies(
    agent: Any,
    observations: Any = None,
    *,
    labels: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    path: Target = None,
) -> "Figure":
    """A bar for each observation, divided among the actions by their probabilities.

    A game gets a panel for each side or, if its players take turns, one for the mover.

    Parameters
    ----------
    agent
        A fitted agent or a plan, with up to 32 actions on each side.
    observations
        One, or a batch of up to 2,000. If a state is one whole number, by default all of them.
    labels
        A text for each bar. By default its observation.
    action_names
        For the legends. By default the data's or the env's.
    path
        A file to save the figure to, in the format of its suffix.
    """
    schema = agent.policy_.schema
    if schema.is_continuous:
        raise ValueError("continuous actions have no probabilities: use policy_map")
    if observations is None:
        if math.prod(schema.observation_shape) > 1 or whole_bounds(schema) is None:
            raise ValueError("say which observations to plot: pass observations")
        observations = grid_over(agent, None, None, [0], 0)[1]
    batch = schema.observations(observations)[0]
    if len(batch) > _MOST_STATES:
        raise ValueError(f"over this plot's limit of {_MOST_STATES:,} observations: pass fewer")
    cells = [" ".join(f"{cell:.3g}" for cell in np.ravel(each)[:8]) for each in batch]
    labels = texts_or("labels", labels, cells)
    has_sides = schema.is_game and not schema.takes_turns
    sides, places = SIDES[: 1 + has_sides], np.arange(len(batch))
    ticks = places[:: -(-len(batch) // _MOST_TICKS)]
    figure, grid = new_figure(7.2, 0.8 + 2.4 * len(sides), rows=len(sides))
    for side, axes in zip(sides, np.ravel(grid), strict=True):
        names = texts_or("action_names", action_names, _names(schema, side))
        acting = agent.policy_ if schema.takes_turns else agent.policy_.player(side)
        shares = acting.probabilities(batch, None)
        bars = [
            axes.bar(
                places, own, 0.8 if len(batch) <= _MOST_TICKS else 1.0, top - own,
                color=COLOURS[action % len(COLOURS)], hatch=_HATCHES[action // len(COLOURS) % 4],
            )
            for action, (own, top) in enumerate(zip(shares.T, shares.cumsum(axis=1).T, strict=True))
        ]  # fmt: skip
        axes.legend(bars[::-1], names[::-1], loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set_xticks(ticks, [labels[tick] for tick in ticks], fontsize="small")
        title = ", ".join(map(str, schema.roles.names(side))) if has_sides else ""
        axes.set(title=title, ylabel="probability", ylim=(0, 1))
    axes.set(xlabel="observation")
    return finish(figure, path)
