"""What a model says of any policy: its values, their projections, and its exploitability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pettingzoo import AECEnv, ParallelEnv
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix, floats, refuse_rows
from lspi._utils.checks import check_choice
from lspi._utils.docstrings import documented_like
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES, other_side
from lspi.data.spaces import choices
from lspi.episodes.matches import fitted_maximisers
from lspi.episodes.opening import Seating
from lspi.features.custom import Features, as_basis
from lspi.planning.best_responses import BestResponses
from lspi.planning.listing import Unlistable
from lspi.planning.model import Model
from lspi.planning.plan import GamePlan, Plan, solve
from lspi.policies.adapters import PolicyLike, as_policy, checked_probabilities
from lspi.policies.base import one_hot
from lspi.policies.q_policy import linear_policy
from lspi.policies.sides import match, side_policy
from lspi.solvers.linear import DenseSolver, require_dense_fit
from lspi.solvers.planners import plan
from lspi.solvers.turn_tables import TurnTables

_CHUNK_STATES = 65_536


def _probabilities(policy: Any, model: Model, side: str = "max") -> FloatArray:
    """(states, that side's actions), from a policy, or a table of actions or of probabilities."""
    tables, schema = model.tables, model.schema
    space = schema.roles.space(side) if tables.is_game else schema.action_space
    if isinstance(policy, np.ndarray | list):
        given = np.asarray(policy)
        found = one_hot(given, space) if given.shape[1:] == space.shape else given
        if len(found) != tables.size:
            raise ValueError(f"the policy has {len(found)} rows, for {tables.size} states")
        found = found.reshape(tables.size, choices(space)[1].prod())
    else:
        found = _asked(policy, model, side)
    found = checked_probabilities("policy", found)
    if schema.takes_turns and tables.legal is not None:
        is_own = schema.roles.signs[schema.roles.movers(model.states)] == (
            1 if side == "max" else -1
        )
        illegal = ((found > 0) & ~tables.legal).any(axis=1) & is_own
        refuse_rows("the policy, in the model's states", illegal, found, "makes an illegal move")
    return found / found.sum(axis=1, keepdims=True)


def _asked(policy: Any, model: Model, side: str) -> FloatArray:
    tables, schema, actor = model.tables, model.schema, None
    roles, states = schema.roles, np.arange(tables.size)
    if schema.takes_turns:  # Nobody is asked on the other side's move.
        actor, states = (
            match({side: policy}, schema),
            states[np.isin(roles.movers(model.states), roles.columns(side))],
        )
    elif tables.is_game:
        actor = side_policy(policy, schema, side)
    actor, rng = actor or as_policy(policy, schema), np.random.default_rng(0)
    count = tables.rewards.shape[1 if side == "max" else -1]
    found = np.full((tables.size, count), 1 / count)
    for start in range(0, len(states), _CHUNK_STATES):
        rows = states[start : start + _CHUNK_STATES]
        masks = None if tables.legal is None else roles.agent_masks(tables.legal[rows])
        found[rows] = actor.probabilities(model.states[rows], masks, rng)
    return found


def _joint_probabilities(policy: Any, model: Model, opponent: Any, side: str) -> FloatArray:
    if model.tables.is_game != (opponent is not None):
        raise ValueError("a game needs an opponent, such as 'uniform'; an MDP takes none")
    if opponent is None:
        return _probabilities(policy, model)
    players = {side: policy, other_side(side): opponent}
    rows, columns = (_probabilities(players[each], model, each) for each in SIDES)
    if isinstance(model.tables, TurnTables):
        return np.where(model.tables.signs[:, None] > 0, rows, columns)
    return rows[:, :, None] * columns[:, None]


@documented_like(solve)
def policy_values(
    policy: PolicyLike | ArrayLike,
    env: Any,
    *,
    gamma: float | None = None,
    opponent: PolicyLike | ArrayLike = None,
    side: str = "max",
) -> FloatArray:
    """The exact value of each of the model's states, for the maximiser.

    Parameters
    ----------
    policy
        Anything that `evaluate` takes, or a table of actions or of probabilities by state.
    opponent
        In a game, the policy that plays the other side.
    side
        In a game, the side that the policy plays: "max" or "min".
    """
    model = Model.of(env)
    chain = model.tables.under(_joint_probabilities(policy, model, opponent, side))
    return plan(chain, model.discount(gamma)).values


class Exploitability(float):
    """A number that also says how it was found. Printing it adds that, unless it is exact.

    `kind` is "exact", "estimate" or "lower bound", and `note` gives the reason for the last two.
    """

    kind, note = "exact", ""

    @classmethod
    def of(cls, loss: float, kind: str, note: str) -> "Exploitability":
        found = cls(max(loss, 0.0))
        found.kind, found.note = kind, note
        return found

    def __repr__(self) -> str:
        return (
            float.__repr__(self)
            if self.kind == "exact"
            else f"{self:.4g} ({self.kind}: {self.note})"
        )


@documented_like(policy_values, solve)
def exploitability(
    agent: PolicyLike | ArrayLike,
    env: Any,
    *,
    gamma: float | None = None,
    side: str = "max",
    maximisers: str | Sequence[Any] | None = None,
    value: float | None = None,
    steps: int = 40_000,
    seed: int | None = 0,
) -> Exploitability:
    """What a side loses to a best response, against the game's value.

    It is averaged over the start states. In an MDP it is the loss against the optimal policy. Where
    a game's states cannot be listed, the best response is learned, and the result is a lower bound
    with 95% confidence. Its `kind` tells which.

    Parameters
    ----------
    agent
        Anything that `policy_values` takes as a policy.
    env
        Anything that `Model.of` takes, or any other PettingZoo game. Pass `lspi.solve(env)` to
        judge several agents without solving the game each time.
    value
        For a lower bound: the game's value to the maximiser, such as 0 in a symmetric game. Without
        it the agent plays both sides, and the bound is on the mean of their two losses.
    steps
        For a lower bound: how many steps each best response is learned from.
    seed
        For a lower bound: the same seed gives the same one.
    """
    sign = 1 if check_choice("side", side, SIDES) == "max" else -1
    try:
        solved = isinstance(env, Plan | GamePlan) and gamma in (None, env.gamma_)
        best = env if solved else solve(env, gamma=gamma, maximisers=_sides(agent, env, maximisers))
    except Unlistable:
        sides = [side] if value is not None else SIDES
        judge = BestResponses(agent, env, gamma, _sides(agent, env, maximisers), steps, seed)
        note = "from a learned best response" + ", on the mean of both sides" * (value is None)
        return Exploitability.of(judge.least_loss(sides, value or 0.0), "lower bound", note)
    model = best.model
    if model.tables.is_game:
        replies = model.tables.against(_probabilities(agent, model, side), side)
        own = -plan(replies, best.gamma_, start=-sign * best.values).values
    else:
        model.schema.roles.columns(side)  # Refuses a side that is not there.
        own = policy_values(agent, model, gamma=best.gamma_)
    loss, doubt = (
        model.start_chances() @ (sign * best.values - own),
        model.metadata.get("estimated"),
    )
    return Exploitability.of(float(loss), "estimate" if doubt else "exact", doubt or "")


def _sides(agent: Any, env: Any, given: Any) -> Any:
    """As in `evaluate`."""
    if not isinstance(env, ParallelEnv | AECEnv):
        return given
    return Seating(given, fitted_maximisers([agent])).maximisers(env)[0]


def _pair_features(features: Any, model: Model) -> Matrix:
    """Φ, with a row for each state-action pair."""
    tables = model.tables
    if sparse.issparse(features) or isinstance(features, np.ndarray | list):
        matrix = features if sparse.issparse(features) else floats("features", features)
        return sparse.csr_array(matrix.reshape(tables.rewards.size, -1))
    zeros = np.zeros(tables.size)
    first = np.tile(choices(model.action_space)[0], (tables.size, 1))
    spaces: Any = {"observation_space": model.observation_space, "action_space": model.action_space}
    data = Dataset(model.states, first, zeros, model.states, zeros, **spaces)
    layout = linear_policy(as_basis(features).fit(data), model.schema, model.states).q.layout
    states, actions = np.divmod(np.arange(tables.rewards.size), layout.actions)
    return sparse.csr_array(layout.expanded(layout.features(model.states)[states], actions))


@documented_like(policy_values)
def project(
    policy: PolicyLike | ArrayLike,
    env: Any,
    features: Features | ArrayLike,
    *,
    method: str = "fixed_point",
    weights: Any = None,
    gamma: float | None = None,
    opponent: PolicyLike | ArrayLike = None,
    side: str = "max",
) -> FloatArray:
    """The weights of a linear approximation to the policy's Q-function (thesis §4.3).

    Parameters
    ----------
    features
        A basis, or Φ itself with a row for each state-action pair.
    method
        "fixed_point" finds the Q that its own projected backup leaves unchanged. "bellman_residual"
        minimises ‖Q − TQ‖.
    weights
        How much each state-action pair counts. By default the legal ones count alike.
    """
    check_choice("method", method, ["fixed_point", "bellman_residual"])
    model = Model.of(env)
    tables, gamma = model.tables, model.discount(gamma)
    phi = _pair_features(features, model)
    require_dense_fit(phi.shape[1])
    if weights is None:
        weights = model.legal_pairs()
    weights = floats("weights", weights).reshape(tables.rewards.size)
    refuse_rows("weights", weights < 0, weights, "is negative")
    probabilities = _joint_probabilities(policy, model, opponent, side).ravel()
    pairs = np.arange(len(probabilities))
    policy_matrix = sparse.csr_array((probabilities, (pairs // tables.rewards[0].size, pairs)))
    after = gamma * tables.transitions @ (policy_matrix @ phi)
    if method == "bellman_residual":
        phi, after = phi - after, 0 * after
    left = phi.T @ sparse.diags_array(weights)
    solver = DenseSolver((left @ phi).toarray(order="C")[None])
    return solver.solve((left @ after).toarray(order="C"), left @ tables.rewards.ravel()).weights
