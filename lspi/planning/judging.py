"""What a model says of any policy: its values, their projections, and its exploitability."""

from typing import Any

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, Matrix, floats, refuse_rows
from lspi._utils.checks import check_choice
from lspi.agents.base import Task
from lspi.agents.least_squares.layouts import layout_for
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES, other_side
from lspi.data.spaces import choices, members
from lspi.features.custom import as_basis
from lspi.planning.model import Model
from lspi.planning.plan import GamePlan, Plan, solve
from lspi.policies.base import Uniform, as_policy
from lspi.policies.sides import side_policy
from lspi.solvers.linear import DenseSolver, require_dense_fit
from lspi.solvers.planners import plan

_CHUNK_STATES = 65_536


def _chances(policy: Any, model: Model, side: str = "max") -> FloatArray:
    """(states, that side's actions), from a policy, a table of actions or a table of chances."""
    tables = model.tables
    space = model.roles.space(side) if tables.is_game else model.action_space
    first, sizes = choices(space)
    total = int(sizes.prod())

    def as_chances(answer: Array) -> FloatArray:
        if answer.shape[1:] != space.shape:
            return floats("policy", answer).reshape(len(answer), total)
        picks = members("policy", answer, space).reshape(len(answer), -1) - first
        chances = np.zeros((len(answer), total))
        chances[np.arange(len(answer)), np.ravel_multi_index(tuple(picks.T), sizes)] = 1
        return chances

    if isinstance(policy, np.ndarray | list):
        chances = as_chances(np.asarray(policy))
        if len(chances) != tables.size:
            raise ValueError(f"the policy has {len(chances)} rows, for {tables.size} states")
    else:
        if tables.is_game:
            actor: Any = side_policy(policy, model.roles, side, model.observation_space)
        else:
            actor = as_policy(policy, model.observation_space, space)
        rng, parts = np.random.default_rng(0), []
        for start in range(0, tables.size, _CHUNK_STATES):
            rows = slice(start, start + _CHUNK_STATES)
            masks = None if tables.legal is None else tables.legal[rows]
            if isinstance(actor, Uniform) and space.shape:  # A team: uniform over joint actions.
                legal = np.ones((len(model.states[rows]), total)) if masks is None else masks
                parts.append(legal / legal.sum(axis=1, keepdims=True))
            else:
                parts.append(as_chances(actor.decide(model.states[rows], masks, rng)))
        chances = np.concatenate(parts)
    wrong = (abs(chances.sum(axis=1) - 1) > 1e-5) | (chances < 0).any(axis=1)
    refuse_rows("policy", wrong, chances, "is not a probability distribution")
    return chances / chances.sum(axis=1, keepdims=True)


def _joint_chances(policy: Any, model: Model, opponent: Any, side: str) -> FloatArray:
    if model.tables.is_game != (opponent is not None):
        raise ValueError("a game needs an opponent, such as 'uniform'; an MDP takes none")
    if opponent is None:
        return _chances(policy, model)
    players = {side: policy, other_side(side): opponent}
    rows, columns = (_chances(players[each], model, each) for each in SIDES)
    return rows[:, :, None] * columns[:, None]


def policy_values(
    policy: Any, env: Any, *, gamma: float | None = None, opponent: Any = None, side: str = "max"
) -> FloatArray:
    """The exact value of each of the model's states, for the maximiser.

    `policy` is anything that `evaluate` takes, or a table of actions or of probabilities by state.
    """
    model = Model.of(env)
    chain = model.tables.under(_joint_chances(policy, model, opponent, side))
    return plan(chain, model.discount(gamma)).values


def exploitability(agent: Any, env: Any, *, gamma: float | None = None, side: str = "max") -> float:
    """What `side` loses to an exact best response, against the game's value, over the start states.

    In an MDP it is the loss against the optimal policy. To judge several agents without solving
    the game each time, pass `lspi.solve(env)` as `env`.
    """
    solved = isinstance(env, Plan | GamePlan) and gamma in (None, env.gamma_)
    best = env if solved else solve(env, gamma=gamma)
    model, sign = best.model, 1 if check_choice("side", side, SIDES) == "max" else -1
    if model.tables.is_game:
        replies = model.tables.against(_chances(agent, model, side), side)
        own = -plan(replies, best.gamma_, start=-sign * best.values).values
    else:
        model.roles.columns(side)
        own = policy_values(agent, model, gamma=best.gamma_)
    return max(float(model.start_chances() @ (sign * best.values - own)), 0.0)


def _pair_features(features: Any, model: Model, gamma: float) -> Matrix:
    """Φ, with a row for each state-action pair."""
    tables = model.tables
    if sparse.issparse(features) or isinstance(features, np.ndarray | list):
        matrix = features if sparse.issparse(features) else floats("features", features)
        return sparse.csr_array(matrix.reshape(tables.rewards.size, -1))
    zeros = np.zeros(tables.size)
    first = np.tile(choices(model.action_space)[0], (tables.size, 1))
    spaces: Any = {"observation_space": model.observation_space, "action_space": model.action_space}
    data = Dataset(model.states, first, zeros, model.states, zeros, **spaces)
    layout = layout_for(as_basis(features).fit(data), Task.of(data, gamma), model.states)
    states, actions = np.divmod(np.arange(tables.rewards.size), layout.actions)
    return sparse.csr_array(layout.expanded(layout.features(model.states)[states], actions))


def project(
    policy: Any,
    env: Any,
    features: Any,
    *,
    method: str = "fixed_point",
    weights: Any = None,
    gamma: float | None = None,
    opponent: Any = None,
    side: str = "max",
) -> FloatArray:
    """The weights of a linear approximation to the policy's Q-function (thesis §4.3).

    "fixed_point" is the Q that its own projected backup leaves unchanged; "bellman_residual"
    minimises ‖Q − TQ‖. `weights` weigh the state-action pairs, by default the legal ones alike.
    `features` is a basis, or Φ itself with a row for each pair.
    """
    check_choice("method", method, ["fixed_point", "bellman_residual"])
    model = Model.of(env)
    tables, gamma = model.tables, model.discount(gamma)
    phi = _pair_features(features, model, gamma)
    require_dense_fit(phi.shape[1])
    if weights is None:
        weights = model.legal_pairs()
    weights = floats("weights", weights).reshape(tables.rewards.size)
    refuse_rows("weights", weights < 0, weights, "is negative")
    chances = _joint_chances(policy, model, opponent, side).ravel()
    pairs = np.arange(len(chances))
    policy_matrix = sparse.csr_array((chances, (pairs // tables.rewards[0].size, pairs)))
    after = gamma * tables.transitions @ (policy_matrix @ phi)
    if method == "bellman_residual":
        phi, after = phi - after, 0 * after
    left = phi.T @ sparse.diags_array(weights)
    solver = DenseSolver((left @ phi).toarray(order="C")[None])
    return solver.solve((left @ after).toarray(order="C"), left @ tables.rewards.ravel()).weights
