"""How a fit's Q-function moves towards the exact one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi._utils.checks import check_choice, check_int
from lspi.envs.inspection import recorded_env
from lspi.planning import policy_values, solve
from lspi.plots.canvas import COLOURS, Target, finish, new_figure
from lspi.plots.names import action_names_of, texts_or

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS, _MOST_STATES = 4, 2000
_STROKES: dict[str, Any] = {"learned": "-", "exact": ":"}


def _evaluated_q(agent: Any, number: int, plan: Any) -> FloatArray:
    """The exact Q of the policy that this iteration evaluated."""
    if number > 1:
        policy = agent.at_iteration(number - 1)
    else:
        policy = "uniform" if getattr(agent, "mirror", False) else np.zeros(len(plan.states), int)
    values = policy_values(policy, plan.model, gamma=plan.gamma)
    return plan.model.tables.q_values(values, plan.gamma, np.arange(len(values)))


def _draw(axes: Any, places: Any, learned: FloatArray, exact: FloatArray, colours: Any) -> None:
    for colour, own, truth in zip(colours, learned.T, exact.T, strict=True):
        axes.plot(places, own, color=colour)
        axes.plot(places, truth, ":", color=colour)
    low, high = axes.get_ylim()
    for level, q in ((0.06, learned), (0.14, exact)):
        stripe = np.array(colours)[q.argmax(axis=1)]
        axes.bar(places, 0.06 * (high - low), 1, low - level * (high - low), color=stripe)
    axes.xaxis.get_major_locator().set_params(integer=True)


def q_iterations(
    agent: Any,
    env: Any = None,
    *,
    exact: str = "optimal",
    most: int = 8,
    action_names: Sequence[str] | None = None,
    path: Target = None,
) -> "Figure":
    """Each iteration's Q in every state of a small MDP, with the exact Q dotted beside it.

    Below the curves, the upper stripe is the learned Q's best action and the lower the exact Q's.

    Parameters
    ----------
    agent
        A fitted single agent that has `at_iteration`, such as `LSPI`.
    env
        Anything that `lspi.solve` takes, with up to 2,000 states. By default the one of our envs
        that the data was recorded on.
    exact
        "optimal" for Q*, or "evaluated" for the Q of the policy that each iteration of `LSPI`
        evaluated, if it was given no initial policy.
    most
        How many of the first iterations to show.
    action_names
        For the legend. By default the data's or the env's.
    path
        A file to save the figure to, in the format of its suffix.
    """
    from matplotlib.lines import Line2D

    schema = agent.policy_.schema
    check_choice("exact", exact, ["optimal", "evaluated"])
    if not hasattr(agent, "at_iteration") or schema.action_space.shape != ():
        raise ValueError("this plot needs a single agent with at_iteration, such as LSPI")
    if env is None and "env_id" not in schema.metadata:
        raise ValueError("the data names no env to solve: pass env")
    plan = solve(recorded_env(schema.metadata) if env is None else env, gamma=agent.gamma_)
    if len(states := plan.states) > _MOST_STATES:
        raise ValueError(f"{len(states):,} states are over this plot's limit of {_MOST_STATES:,}")
    places = states.ravel() if states.size == len(states) else np.arange(len(states))
    names = texts_or("action_names", action_names, action_names_of(schema))
    colours = [COLOURS[action % len(COLOURS)] for action in range(schema.joint_count)]
    shown = min(agent.report_.iterations, check_int("most", most))
    rows, columns = -(-shown // _COLUMNS), min(shown, _COLUMNS)
    figure, grid = new_figure(max(2.75 * columns, 6.4), 0.6 + 2.3 * rows, columns, rows)
    for number, axes in enumerate(np.ravel(grid), 1):
        if number > shown:
            axes.remove()
            continue
        truth = plan.q_values(states) if exact == "optimal" else _evaluated_q(agent, number, plan)
        _draw(axes, places, agent.at_iteration(number).q_values(states), truth, colours)
        axes.set(title=f"iteration {number}", xlabel="state", ylabel="Q" * (number % _COLUMNS == 1))
    lines = {
        f"{name}, {kind}": Line2D([], [], color=colour, linestyle=stroke)
        for name, colour in zip(names, colours, strict=True)
        for kind, stroke in _STROKES.items()
    }
    figure.legend([*lines.values()], [*lines], loc="outside lower center", ncols=_COLUMNS)
    return finish(figure, path)
