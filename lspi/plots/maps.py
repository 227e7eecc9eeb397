"""An agent's values and actions over a slice of its observations."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, floats
from lspi._utils.checks import check_choice
from lspi._utils.docstrings import documented_like
from lspi.data.action_boxes import limits
from lspi.plots.canvas import COLOURS, Target, finish, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS, _MOST_TICKS = 200, 20


def _slice(
    agent: Any, low: Any, high: Any, dimensions: Sequence[int], at: Any
) -> tuple[list[Array], Array]:
    """The values along each plotted dimension, and the observations on their grid."""
    schema = agent.policy_.schema
    space, size = schema.observation_space, int(np.prod(schema.observation_shape))
    if isinstance(space, spaces.Discrete) and low is None and high is None:
        states = space.start + np.arange(space.n)
        return [states], states
    if low is None or high is None:
        raise ValueError("say which observations to plot: pass low and high")
    shown = list(dimensions[:size])
    ends = zip(floats("low", low).ravel(), floats("high", high).ravel(), strict=True)
    lines = [np.linspace(first, last, _GRID_POINTS) for first, last in ends]
    if len(lines) != len(shown):
        raise ValueError(f"low and high need one number for each of dimensions {shown}")
    grid = np.zeros((_GRID_POINTS ** len(shown), size)) + np.ravel(at)
    grid[:, shown] = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*lines)])
    return lines, grid.reshape(len(grid), *schema.observation_shape)


def _label(axes: Any, dimensions: Sequence[int], labels: Sequence[str] | None, flat: bool) -> None:
    names = labels or (["observation"] if flat else [f"observation[{i}]" for i in dimensions])
    axes.set(**dict(zip(["xlabel", "ylabel"], names, strict=False)))


def _actions(agent: Any, observations: Array) -> Array:
    """(observations, action columns): amounts, or places counted from 0."""
    policy = agent.policy_
    if policy.schema.is_continuous:
        return agent.predict(observations, deterministic=True)[0].reshape(len(observations), -1)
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
    path: Target = None,
) -> "Figure":
    """The value of the agent's own action over two dimensions, or each action's Q over one.

    Over one dimension, continuous, ordered or several-column actions also get only that value.

    Parameters
    ----------
    agent
        A fitted single agent.
    low, high
        The range to show in each of `dimensions`. Discrete observations need none.
    dimensions
        Which columns of the observation to vary.
    at
        An observation whose values the other columns keep, or one number for all.
    labels
        The axes' texts.
    path
        A file to save the figure to, in the format of its suffix.
    """
    lines, observations = _slice(agent, low, high, dimensions, at)
    schema, (figure, axes) = agent.policy_.schema, new_figure()
    if len(lines) == 2:
        own = _own_values(agent, observations).reshape(_GRID_POINTS, -1)
        figure.colorbar(axes.pcolormesh(*lines, own), label="value")
    elif schema.action_kind != "unordered" or schema.action_size > 1:
        axes.plot(lines[0], _own_values(agent, observations), color=COLOURS[0])
        axes.set(ylabel="value")
    else:
        for action, line in enumerate(agent.q_values(observations).T, schema.first_actions[0]):
            colour = COLOURS[(action - schema.first_actions[0]) % len(COLOURS)]
            axes.plot(lines[0], line, ".-", color=colour, label=f"action {action}")
        axes.set(ylabel="Q")
        axes.legend()
    _label(axes, dimensions, labels, len(lines) == 1)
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
    """The agent's action, over the same slices as `value_map`.

    Parameters
    ----------
    action_names
        For the colour bar. By default the data's. Those of a continuous action are spread evenly
        over its range.
    column
        Which to show, if an action has several.
    """
    from matplotlib.colors import ListedColormap

    lines, observations = _slice(agent, low, high, dimensions, at)
    schema, flat = agent.policy_.schema, len(lines) == 1
    column = int(check_choice("column", column, range(schema.action_size)))
    actions, names = _actions(agent, observations)[:, column], list(action_names or ())
    palette: Any = "viridis"
    if schema.is_continuous:
        ends = [end[column] for end in limits(schema.action_space)]
        least, most = ends if np.isfinite(ends).all() else (actions.min(), actions.max())
        ticks = np.linspace(least, most, len(names))
    else:
        total = int(schema.action_counts[column])
        least, most, ticks = -0.5, total - 0.5, np.arange(0, total, math.ceil(total / _MOST_TICKS))
        names = [str((names or schema.action_labels[column])[tick]) for tick in ticks]
        palette = ListedColormap(COLOURS[:total]) if total <= len(COLOURS) else "turbo"
    figure, axes = new_figure(height=2.0 if flat else 4.2)
    mesh = axes.pcolormesh(
        *([lines[0], [0, 1]] if flat else lines),
        np.tile(actions, (2, 1)) if flat else actions.reshape(_GRID_POINTS, -1),
        cmap=palette, vmin=least, vmax=most,
    )  # fmt: skip
    bar = figure.colorbar(mesh, label=(schema.action_columns or ["action"] * (column + 1))[column])
    if names:
        bar.set_ticks(ticks.tolist(), labels=names)
    if flat:
        axes.set_yticks([])
    _label(axes, dimensions, labels, flat)
    return finish(figure, path)
