"""A finite model: from a user's arrays, a toy-text env or a simulator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv
from scipy import sparse

from lspi._utils.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    Matrix,
    flags,
    floats,
    refuse_rows,
)
from lspi._utils.checks import check_choice, check_number
from lspi._utils.rows import RowIndex
from lspi._utils.threads import workers
from lspi.data.dataset import Dataset
from lspi.data.roles import Roles, checked_maximisers
from lspi.data.schema import Schema
from lspi.data.spaces import joint_actions, joint_masks
from lspi.envs.inspection import describe, is_plain, make, simulator_of
from lspi.envs.rounds import as_parallel
from lspi.envs.simulator import Simulator
from lspi.learning.counted_tables import counted_tables, require_few_pairs, tables_for
from lspi.learning.counts import Counts, is_deterministic
from lspi.learning.kinds import USUAL_GAMMA, discrete_schema
from lspi.planning.listing import Listing, listed, unrecorded
from lspi.solvers.bellman import Tables
from lspi.solvers.turn_tables import always_ends
from lspi.storage.registry import saved_type

MAX_OUTCOMES = 1_000_000_000
_CHUNK_STEPS = 1 << 18


@saved_type
@dataclass(eq=False, repr=False)
class Model:
    """A finite MDP or game. Build one with `Model.of` or `Model.from_arrays`.

    Parameters
    ----------
    tables
        The transitions, rewards and masks. A team's joint actions count as one axis, in row-major
        order.
    states
        What is observed in each state.
    start
        The probability of starting in each, if that is known.
    observation_space, action_space
        As an env has them.
    metadata
        As a dataset has it.
    """

    tables: Tables
    states: Array
    start: FloatArray | None
    observation_space: Space[Any] | None
    action_space: Space[Any]
    metadata: dict[str, Any]

    def __repr__(self) -> str:
        actions = " against ".join(f"{count:,}" for count in self.tables.rewards.shape[1:])
        return f"Model({self.tables.size:,} states, {actions} actions)"

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        gamma: float | None = None,
        start: Any = None,
        action_masks: ArrayLike | None = None,
        episodic: bool = False,
        layout: str | None = None,
    ) -> Self:
        """A model from its transition probabilities and rewards.

        Parameters
        ----------
        transitions
            (S, A, S), or (S, A, O, S) for a game. If sparse, a row for each entry of `rewards`.
        rewards
            (S, A), or (S, A, O) for a game. An illegal action may have −inf, which in an MDP also
            masks it.
        gamma
            The discount factor to use when none is given.
        start
            The probability of starting in each state. By default uniform.
        action_masks
            For each state, true where an action is legal. A game's two masks lie side by side.
        episodic
            Let rows sum to less than 1. The rest is the chance of ending.
        layout
            "states_first" is as above. "actions_first" is pymdptoolbox's: (A, S, S) transitions or
            a matrix for each action, with rewards of (S, A), (S,) or (A, S, S). The default is the
            first, unless the transitions are a list of sparse matrices. If A equals S, nothing in
            an array tells the two apart.
        """
        check_choice("layout", layout, [None, "states_first", "actions_first"])
        if layout == "actions_first" or (layout is None and _are_sparse_matrices(transitions)):
            transitions, rewards = _states_first(transitions, rewards)
        barred = np.asarray(rewards, np.float64) == -np.inf
        rewards = floats("rewards", np.where(barred, 0.0, rewards))
        if rewards.ndim not in (2, 3) or not rewards.size:
            raise ValueError(f"rewards has shape {rewards.shape}; expected (S, A) or (S, A, O)")
        size, *sizes = rewards.shape
        legal = None
        if action_masks is not None:
            legal = flags("action_masks", action_masks).reshape(size, sum(sizes)).copy()
        if barred.any() and len(sizes) == 1:
            legal = ~barred if legal is None else legal & ~barred
        elif barred.any():
            allowed = True if legal is None else joint_masks(legal, np.array(sizes))
            if np.any(barred.reshape(size, -1) & allowed):
                raise ValueError(
                    "a game's rewards may be −inf only where action_masks bar the move"
                )
        if legal is not None:
            for own in np.split(legal, sizes[:-1], axis=1):
                refuse_rows("action_masks", ~own.any(axis=1), own, "allows no action")
        matrix = _checked_transitions(transitions, rewards.shape, legal, episodic)
        start = np.full(size, 1 / size) if start is None else floats("start", start)
        if start.shape != (size,) or start.min() < 0 or abs(start.sum() - 1) > 1e-6:
            raise ValueError(f"start must be {size} probabilities that sum to 1")
        return cls(
            Tables(matrix, rewards, legal),
            np.arange(size),
            start,
            spaces.Discrete(size),
            spaces.MultiDiscrete(sizes) if len(sizes) == 2 else spaces.Discrete(sizes[0]),
            ({} if gamma is None else {"gamma": gamma})
            | ({"maximisers": [0]} if len(sizes) == 2 else {}),
        )

    @classmethod
    def of(cls, env: Any, maximisers: str | Sequence[Any] | None = None) -> "Model":
        """The model of something whose states can be listed.

        Parameters
        ----------
        env
            An id, an env, a simulator, a plan, a model, a pair of transitions and rewards, or a
            dataset whose states recur.
        maximisers
            In someone else's game, the agents on the maximising side. By default those that a
            recorder would find.
        """
        if isinstance(found := getattr(env, "model", env), Model):
            return found
        if isinstance(env, tuple):
            return cls.from_arrays(*env)
        if isinstance(env, Dataset):
            return _from_dataset(env, maximisers)
        env = make(env) if isinstance(env, str) else env
        env, maximisers = unrecorded(env, maximisers)
        if (simulator := simulator_of(env)) is not None:
            sides = maximisers and {"maximisers": checked_maximisers(maximisers, simulator.agents)}
            if sides and sides["maximisers"] != describe(env)["maximisers"]:
                raise ValueError(f"this env's maximisers are {describe(env)['maximisers']}")
            return _from_simulator(simulator, describe(env))
        if isinstance(as_parallel(env), ParallelEnv):
            return _from_listing(listed(env, maximisers))
        inner = getattr(env, "unwrapped", None)
        # Taxi's fickle passenger changes destination outside of P.
        if not (hasattr(inner, "P") and is_plain(env)) or getattr(inner, "fickle_passenger", False):
            raise ValueError(
                f"{env} has no exact model: use one of our finite envs or a toy-text env, without "
                "wrappers that could change it, or Model.from_arrays"
            )
        return _from_toy_text(inner, describe(env))

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.states)

    def index(self, observations: Array) -> IntArray:
        found = self._index.find(observations)
        refuse_rows("observation", found < 0, observations, "is not a state of this model")
        return found

    @cached_property
    def schema(self) -> Schema:
        own = Schema(
            self.states.shape[1:], self.observation_space, self.action_space, self.metadata
        )
        return own.opposed() if self.tables.is_game else own

    def start_chances(self) -> FloatArray:
        if self.start is None:
            raise ValueError("the simulator does not state its start_chances")
        return self.start

    def legal_pairs(self) -> BoolArray:
        legal, shape = self.tables.legal, self.tables.rewards.shape
        return (
            np.ones(shape, np.bool_) if legal is None else joint_masks(legal, np.array(shape[1:]))
        )

    def discount(self, gamma: float | None) -> float:
        gamma = self.metadata.get("gamma") if gamma is None else gamma
        if gamma is None:
            raise ValueError("the model states no discount factor: pass gamma")
        return check_number("gamma", gamma, 0, 1)

    def to_saved(self) -> dict[str, Any]:
        matrix = self.tables.transitions
        names = ("states", "start", "observation_space", "action_space", "metadata")
        return {name: getattr(self, name) for name in names} | {
            "transitions": [matrix.data, matrix.indices, matrix.indptr],
            "rewards": self.tables.rewards,
            "action_masks": self.tables.legal,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        fields = dict(saved)
        rewards, masks = fields.pop("rewards"), fields.pop("action_masks")
        matrix = sparse.csr_array(tuple(fields.pop("transitions")), (rewards.size, len(rewards)))
        if len(fields["states"]) != len(rewards):
            raise ValueError("the model's states and rewards differ in length")
        tables = cls.from_arrays(matrix, rewards, action_masks=masks, episodic=True).tables
        model = cls(tables, **fields)
        model.tables = tables_for(
            model.schema, model.states, tables.transitions, tables.rewards, tables.legal
        )
        return model


def _are_sparse_matrices(given: Any) -> bool:
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object)
    return is_list and len(given) > 0 and all(map(sparse.issparse, given))


def _states_first(transitions: Any, rewards: Any) -> tuple[Matrix, Array]:
    """From a transition matrix for each action, and rewards in any of pymdptoolbox's forms."""
    matrices = [sparse.csr_array(each, dtype=np.float64) for each in transitions]
    size, actions = matrices[0].shape[-1], len(matrices)
    if wrong := [each.shape for each in matrices if each.shape != (size, size)]:
        raise ValueError(f"each action's transitions must be {size} × {size}, not {wrong[0]}")
    if _are_sparse_matrices(rewards) or np.ndim(rewards) == 3:
        pairs = zip(matrices, rewards, strict=True)
        rewards = np.column_stack([own.multiply(paid) @ np.ones(size) for own, paid in pairs])
    elif np.ndim(rewards) == 1:
        rewards = np.repeat(np.asarray(rewards)[:, None], actions, axis=1)
    if np.shape(rewards) != (size, actions):
        raise ValueError(f"rewards has shape {np.shape(rewards)}; expected {(size, actions)}")
    order = np.arange(size * actions).reshape(actions, size).T.ravel()
    return sparse.vstack(matrices, format="csr")[order], rewards


def _checked_transitions(given: Any, shape: tuple[int, ...], legal: Any, episodic: bool) -> Matrix:
    expected = (math.prod(shape), shape[0]) if sparse.issparse(given) else (*shape, shape[0])
    given = given if sparse.issparse(given) else floats("transitions", given)
    if given.shape != expected:
        is_swapped = given.shape == (shape[1], shape[0], shape[0])
        advice = ". For (actions, states, states), pass layout='actions_first'" * is_swapped
        raise ValueError(f"transitions has shape {given.shape}; expected {expected}{advice}")
    matrix = sparse.csr_array(given.reshape(-1, shape[0]), dtype=np.float64, copy=True)
    matrix.check_format(full_check=True)
    sums = matrix @ np.ones(shape[0])
    counted = True if legal is None else joint_masks(legal, np.array(shape[1:])).ravel()
    wrong = ~(sums <= 1 + 1e-6) | (matrix.minimum(0) @ np.ones(shape[0]) < 0)
    wrong |= (sums < 1 - 1e-6) & counted & (not episodic)
    if wrong.any():
        state, *actions = map(int, np.unravel_index(wrong.argmax(), shape))
        raise ValueError(
            f"transitions from state {state} under action {', '.join(map(str, actions))} are not "
            f"probabilities that sum to 1, but to {sums[wrong.argmax()]:g}. If the rest is the "
            "chance of ending, pass episodic=True"
        )
    # Rounding, as of float32 input, is not a chance of ending.
    matrix.data /= np.repeat(np.where(abs(sums - 1) <= 1e-6, sums, 1.0), np.diff(matrix.indptr))
    return matrix


def _from_toy_text(env: Any, metadata: dict[str, Any]) -> Model:
    size, actions = int(env.observation_space.n), int(env.action_space.n)
    row, probability, target, reward, ended = np.array(
        [
            (state * actions + action, *outcome)
            for state in range(size)
            for action in range(actions)
            for outcome in env.P[state][action]
        ]
    ).T
    cells = (row.astype(np.int64), target.astype(np.int64))
    model = Model.from_arrays(
        sparse.csr_array((probability * (1 - ended), cells), (size * actions, size)),
        np.bincount(cells[0], probability * reward, size * actions).reshape(size, actions),
        start=getattr(env, "initial_state_distrib", None),
        episodic=True,
    )
    model.metadata = metadata
    return model


def _counted(counts: Counts, schema: Schema, states: Array, start: FloatArray, doubt: str) -> Model:
    """`doubt` is why it may not be exact, even if no cell lacks data."""
    transitions, rewards, missing = counted_tables(counts)
    tables = tables_for(schema, states, transitions, rewards, counts.legal)
    metadata = dict(schema.metadata)
    if doubt := f"{missing:,} legal actions were never tried" if missing else doubt:
        metadata["estimated"] = doubt
    if metadata.get("gamma") is None and schema.stated_agents:
        metadata["gamma"] = 1.0 if always_ends(tables) else USUAL_GAMMA
    return Model(tables, states, start, schema.observation_space, schema.action_space, metadata)


def _from_dataset(data: Dataset, maximisers: str | Sequence[Any] | None) -> Model:
    schema = discrete_schema(data)
    if maximisers is not None:
        chosen = checked_maximisers(maximisers, schema.roles.agents)
        if schema.stated_maximisers not in (None, chosen):
            raise ValueError(f"this data's rewards are those of {schema.stated_maximisers}")
        schema = replace(schema, metadata=schema.metadata | {"maximisers": chosen})
    require_few_pairs(schema.joint_count)
    counts = Counts(data, schema)
    is_sure = not counts.lost.any() and (data.weights is not None or is_deterministic(data))
    doubt = "" if is_sure else "its probabilities are frequencies in the data"
    return _counted(counts, schema, counts.states, counts.start, doubt)


def _from_listing(listing: Listing) -> Model:
    data = listing.transitions
    schema = replace(data.schema, observation_space=listing.observation_space)
    counts = Counts(data, schema)
    start = np.array([listing.start.get(state, 0.0) for state in counts.states.tolist()])
    doubt = "" if listing.is_start_exact else "its starts were sampled"
    return _counted(counts, schema, listing.states[counts.states], start / start.sum(), doubt)


def _from_simulator(simulator: Simulator, metadata: dict[str, Any]) -> Model:
    roles = Roles.of(metadata, simulator.action_space, opposed=False)
    shape, states = roles.table_shape, simulator.all_states()
    require_few_pairs(pairs := len(states) * math.prod(shape))
    probabilities, noise = simulator.noise_cases()
    if pairs * len(probabilities) > MAX_OUTCOMES:
        raise ValueError(
            f"{pairs * len(probabilities):,} outcomes are over the limit of {MAX_OUTCOMES:,}"
        )
    joint = joint_actions(simulator.action_space)
    joint = joint[np.argsort(roles.table_cells(joint))]
    index, rewards = RowIndex(states), np.empty((len(states), len(joint)))
    each = len(joint) * len(probabilities)
    chunk = min(max(_CHUNK_STEPS // each, 1), len(states))
    actions = np.concatenate([joint.repeat(len(probabilities), axis=0)] * chunk)
    noise = np.tile(noise, (chunk * len(joint), 1))

    def rows(first: int) -> Matrix:
        here = states[first : first + chunk].repeat(each, axis=0)
        step = simulator.step(here, actions[: len(here)], noise[: len(here)])
        targets = np.where(step.terminated, 0, index.find(step.states)).astype(np.int32)
        refuse_rows("a next state", targets < 0, step.states, "is missing from all_states")
        rewards[first : first + chunk] = (
            step.rewards.reshape(-1, len(joint), len(probabilities)) @ probabilities
        )
        going_on = (~step.terminated.reshape(-1, len(probabilities)) * probabilities).ravel()
        starts = np.arange(0, len(here) + 1, len(probabilities), dtype=np.int32)
        matrix = sparse.csr_array((going_on, targets, starts), (len(starts) - 1, len(states)))
        matrix.sum_duplicates()
        return matrix.copy()  # Lets go of the room that the duplicates took.

    firsts = range(0, len(states), chunk)
    with workers(None if simulator.is_thread_safe else 1, len(firsts)) as run:
        transitions = sparse.vstack(list(run(rows, firsts)), format="csr")
    legal = simulator.action_masks(states)
    legal = None if legal is None else roles.table_masks(legal)
    return Model(
        Tables(transitions, rewards.reshape(len(states), *shape), legal),
        simulator.observe(states),
        simulator.start_chances(states),
        simulator.observation_space,
        simulator.action_space,
        metadata,
    )
