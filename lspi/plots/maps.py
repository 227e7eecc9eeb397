"""An agent's values and actions over a slice of its observations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, floats
from lspi._utils.docstrings import documented_like
from lspi.plots.canvas import COLOURS, Target, finish, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS = 200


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
    values, first = agent.q_values(observations), agent.policy_.schema.first_actions[0]
    figure, axes = new_figure()
    if len(lines) == 1:
        for action, line in enumerate(values.T):
            colour = COLOURS[action % len(COLOURS)]
            axes.plot(lines[0], line, ".-", color=colour, label=f"action {action + first}")
        axes.set(ylabel="Q")
        axes.legend()
    else:
        own = values[np.arange(len(values)), agent.policy_.choose(observations, None, None) - first]
        figure.colorbar(axes.pcolormesh(*lines, own.reshape(_GRID_POINTS, -1)), label="value")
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
    path: Target = None,
) -> "Figure":
    """The agent's action, over the same slices as `value_map`.

    Parameters
    ----------
    action_names
        For the colour bar. By default the data's.
    """
    from matplotlib.colors import ListedColormap

    lines, observations = _slice(agent, low, high, dimensions, at)
    first, total = agent.policy_.schema.first_actions[0], int(agent.policy_.schema.action_counts[0])
    actions = agent.policy_.choose(observations, None, None) - first
    flat = len(lines) == 1
    figure, axes = new_figure(height=2.0 if flat else 4.2)
    palette = ListedColormap(COLOURS[:total]) if total <= len(COLOURS) else "turbo"
    mesh = axes.pcolormesh(
        *([lines[0], [0, 1]] if flat else lines),
        np.tile(actions, (2, 1)) if flat else actions.reshape(_GRID_POINTS, -1),
        cmap=palette, vmin=-0.5, vmax=total - 0.5,
    )  # fmt: skip
    names = action_names or list(map(str, agent.policy_.schema.named(first + np.arange(total))))
    figure.colorbar(mesh, label="action").set_ticks(range(total), labels=names)
    if flat:
        axes.set_yticks([])
    _label(axes, dimensions, labels, flat)
    return finish(figure, path)
