"""An agent's values and actions over a slice of its observations."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array
from lspi._utils.checks import check_choice
from lspi._utils.docstrings import documented_like
from lspi.data.action_boxes import limits
from lspi.data.schema import Schema
from lspi.plots.canvas import COLOURS, Target, finish, new_figure
from lspi.plots.names import action_names_of, texts_or
from lspi.plots.slices import grid_over
from lspi.policies.layers import draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TICKS = 20


def _label(axes: Any, schema: Schema, shown: Sequence[int], labels: Sequence[str] | None) -> None:
    own = [name for column in schema.columns or () for name in column.position_names]
    is_alone = math.prod(schema.observation_shape or ()) == 1
    usual = [own[i] if own else "observation" + f"[{i}]" * (not is_alone) for i in shown]
    names = usual if labels is None else labels
    axes.set(**dict(zip(["xlabel", "ylabel"], names, strict=False)))


def _actions(agent: Any, observations: Array) -> Array:
    """(observations, action columns): amounts, or places counted from 0."""
    policy = agent.policy_
    if policy.schema.is_continuous:
        return agent.predict(observations, deterministic=True)[0].reshape(len(observations), -1)
    if policy.schema.is_one_agent and draws(policy):  # A draw would speckle the map.
        actions = policy.schema.actions_at(agent.probabilities(observations).argmax(axis=1))
    else:
        actions = policy.choose(observations, None, None)
    return actions.reshape(len(observations), -1) - policy.schema.first_actions


def _own_values(agent: Any, observations: Array) -> Array:
    actions = _actions(agent, observations)
    if agent.policy_.schema.is_continuous:
        return agent.q_values(observations, actions)
    return agent.q_values(observations)[np.arange(len(actions)), *actions.T]


def value_map(
    agent: Any,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    dimensions: Sequence[int] = (0, 1),
    at: ArrayLike = 0.0,
    labels: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    path: Target = None,
) -> "Figure":
    """The value of the agent's own action over two dimensions, or each action's Q over one.

    Over one dimension, continuous, ordered or several-column actions also get only that value.

    Parameters
    ----------
    agent
        A fitted single agent.
    low, high
        The range to show in each of `dimensions`. Whole numbers in a stated space need none.
    dimensions
        Which columns of the observation to vary.
    at
        An observation whose values the other columns keep, or one number for all.
    labels
        The axes' texts. By default the columns' names.
    action_names
        For the legend. By default the data's or the env's.
    path
        A file to save the figure to, in the format of its suffix.
    """
    lines, observations = grid_over(agent, low, high, dimensions, at)
    if not hasattr(agent, "q_values"):
        raise ValueError(f"a {type(agent).__name__} has no values to show: use policy_map")
    schema, (figure, axes) = agent.policy_.schema, new_figure()
    if len(lines) == 2:
        own = _own_values(agent, observations).reshape(-1, len(lines[0]))
        figure.colorbar(axes.pcolormesh(*lines, own), label="value")
    elif schema.action_kind != "unordered" or schema.action_size > 1:
        axes.plot(lines[0], _own_values(agent, observations), color=COLOURS[0])
        axes.set(ylabel="value")
    else:
        for action, line in enumerate(agent.q_values(observations).T):
            axes.plot(lines[0], line, ".-", color=COLOURS[action % len(COLOURS)])
        axes.set(ylabel="Q")
        names = texts_or("action_names", action_names, action_names_of(schema))
        axes.legend(axes.lines, names, title="action")
    _label(axes, schema, dimensions[: len(lines)], labels)
    return finish(figure, path)


@documented_like(value_map)
def policy_map(
    agent: Any,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    dimensions: Sequence[int] = (0, 1),
    at: ArrayLike = 0.0,
    labels: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    column: int = 0,
    path: Target = None,
) -> "Figure":
    """The agent's action, or its likeliest if it draws, over the same slices as `value_map`.

    Parameters
    ----------
    action_names
        For the colour bar. By default the data's or the env's. Those of a continuous action are
        spread evenly over its range.
    column
        Which to show, if an action has several.
    """
    from matplotlib.colors import ListedColormap

    lines, observations = grid_over(agent, low, high, dimensions, at)
    schema, flat = agent.policy_.schema, len(lines) == 1
    column = int(check_choice("column", column, range(schema.action_size)))
    actions = _actions(agent, observations)[:, column]
    palette: Any = "viridis"
    if schema.is_continuous:
        ends = [end[column] for end in limits(schema.action_space)]
        least, most = ends if np.isfinite(ends).all() else (actions.min(), actions.max())
        names = [] if action_names is None else list(action_names)
        ticks = np.linspace(least, most, len(names))
    else:
        total = int(schema.action_counts[column])
        least, most, ticks = -0.5, total - 0.5, np.arange(0, total, math.ceil(total / _MOST_TICKS))
        every = texts_or("action_names", action_names, action_names_of(schema, column))
        names = np.take(every, ticks).tolist()
        palette = ListedColormap(COLOURS[:total]) if total <= len(COLOURS) else "turbo"
    figure, axes = new_figure(height=2.0 if flat else 4.2)
    mesh = axes.pcolormesh(
        *([lines[0], [0, 1]] if flat else lines),
        np.tile(actions, (2, 1)) if flat else actions.reshape(-1, len(lines[0])),
        cmap=palette, vmin=least, vmax=most,
    )  # fmt: skip
    bar = figure.colorbar(mesh, label=(schema.action_columns or ["action"] * (column + 1))[column])
    if names:
        bar.set_ticks(ticks.tolist(), labels=names)
    if flat:
        axes.set_yticks([])
    _label(axes, schema, dimensions[: len(lines)], labels)
    return finish(figure, path)
