"""Every transition of someone else's game or team task, found by playing it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.spaces import choices, is_discrete
from lspi.envs.inspection import wrappers_of
from lspi.envs.rounds import Rounds, as_parallel, hides_information, openspiel_game
from lspi.episodes.collection import collect
from lspi.learning.counts import is_deterministic
from lspi.wrappers.joint import view_of
from lspi.wrappers.joint_log import JointRecording
from lspi.wrappers.log import keeper

MOST_STATES = 100_000
MOST_REPLAYS, MOST_CLONES = 200_000, 5_000_000
"""State-action pairs. Each costs an env's reset and several steps, or one copy of a state."""
_PROBED_STEPS, _PROBED_STARTS = 8000, 1000


class Unlistable(ValueError):
    """The env's states cannot all be visited."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"this env has no exact model: {reason}. If its states are few, pass a large dataset "
            "from lspi.collect in its place"
        )


class _Node(NamedTuple):
    row: Array
    mask: BoolArray | None
    handle: Any
    """What gets back to this state."""


class _Outcome(NamedTuple):
    probability: float
    reward: float
    node: _Node | None
    """None after an ending."""


class _Replays:
    """A state is reached again by a seed and a list of actions, so the moves must be certain."""

    most = MOST_REPLAYS

    def __init__(self, env: Any, maximisers: Sequence[Any]) -> None:
        self._env, self._view = env, view_of(env, maximisers)
        space = self._view.observation_space
        self._keep: Callable[[Any], Any] = np.array if space is None else keeper(space)
        self.maximisers = maximisers

    def _node(self, observations: Any, infos: Any, handle: Any) -> _Node:
        row = np.asarray(self._keep(self._view.observation(observations)))
        return _Node(row, self._view.mask(observations, infos), handle)

    def _reset(self, seed: int) -> _Node:
        observations, infos = self._env.reset(seed=seed)
        self._view.begin()
        return self._node(observations, infos, (seed,))

    def starts(self) -> Iterator[_Outcome]:
        return (_Outcome(1 / _PROBED_STARTS, 0, self._reset(s)) for s in range(_PROBED_STARTS))

    def outcomes(self, node: _Node, action: Any) -> Iterator[_Outcome]:
        view, (seed, *path) = self._view, node.handle
        self._reset(seed)
        for each in (*path, action):
            observations, rewards, *flags, infos = self._env.step(view.actions(each))
            terminated, truncated = view.ending(*flags)
            after = self._node(observations, infos, None if truncated else (*node.handle, action))
        yield _Outcome(1.0, view.reward(rewards, self.maximisers), None if terminated else after)


class _Clones(_Replays):
    """OpenSpiel copies its states, and tells the probabilities of chance's moves."""

    most = MOST_CLONES

    def _settled(self, state: Any, probability: float, before: Any) -> Iterator[_Outcome]:
        if state.is_chance_node():
            for outcome, share in state.chance_outcomes():
                yield from self._settled(state.child(outcome), probability * share, before)
            return
        agents, gained = self._view.agents, np.subtract(state.returns(), before)
        reward = self._view.reward(dict(zip(agents, gained, strict=True)), self.maximisers)
        if state.is_terminal():
            yield _Outcome(probability, reward, None)
            return
        has_own = state.get_game().get_type().provides_observation_tensor
        tensor = state.observation_tensor if has_own else state.information_state_tensor
        observations, infos = {}, {}
        for player in [state.current_player()] if self._env.takes_turns else range(len(agents)):
            mask = np.zeros(state.num_distinct_actions(), np.bool_)
            mask[state.legal_actions(player)] = True
            observations[agents[player]] = np.array(tensor(player))
            infos[agents[player]] = {"action_mask": mask}
        yield _Outcome(probability, reward, self._node(observations, infos, state))

    def starts(self) -> Iterator[_Outcome]:
        return self._settled(openspiel_game(self._env).new_initial_state(), 1.0, 0.0)

    def outcomes(self, node: _Node, action: Any) -> Iterator[_Outcome]:
        state = node.handle.clone()
        if state.is_simultaneous_node():
            state.apply_actions(list(action))
        else:
            state.apply_action(action if self._env.takes_turns else action[state.current_player()])
        return self._settled(state, 1.0, node.handle.returns())


def _legal_actions(node: _Node, space: Any) -> Iterator[Any]:
    first, sizes = choices(space)
    mask = np.ones(sizes.sum(), np.bool_) if node.mask is None else node.mask
    parts = zip(np.split(mask, sizes.cumsum()[:-1]), first, strict=True)
    own = [(np.flatnonzero(part) + lowest).tolist() for part, lowest in parts]
    return itertools.product(*own) if space.shape else iter(own[0])


def _require_few(probe: Dataset, most_pairs: int) -> None:
    """By Chao's estimate, from how many states were seen once and twice. It errs low."""
    firsts, state = RowIndex(probe.observations).groups()
    once, twice = np.bincount(np.bincount(state), minlength=3)[1:3]
    states = len(firsts) + once * (once - 1) / (2 * (twice + 1))
    sizes = probe.schema.action_counts
    if probe.action_masks is not None:
        sizes = np.add.reduceat(probe.action_masks[firsts] * 1.0, sizes.cumsum() - sizes, axis=1)
    if states > MOST_STATES or states * np.prod(sizes * 1.0, axis=-1).mean() > most_pairs:
        raise _too_large(most_pairs)


def _too_large(most_pairs: int) -> Unlistable:
    return Unlistable(f"it has over {MOST_STATES:,} states or {most_pairs:,} state-action pairs")


def _walk(game: _Replays, probe: Dataset) -> tuple[Dataset, dict[int, float], Array]:
    """Breadth first, so that a state is first met as far as can be from any time limit."""
    nodes: list[_Node] = []
    numbers: dict[bytes, int] = {}

    def number(node: _Node | None) -> int:
        if node is None:
            return -1
        if (found := numbers.setdefault(node.row.tobytes(), len(nodes))) == len(nodes):
            nodes.append(node)
        return found

    start: dict[int, float] = {}
    for probability, _, node in game.starts():
        start[number(node)] = start.get(number(node), 0.0) + probability
    rows, pairs = [], 0
    for state, node in enumerate(nodes):  # The list grows meanwhile.
        for action in () if node.handle is None else _legal_actions(node, probe.action_space):
            rows += [
                (state, action, o.probability, o.reward, number(o.node))
                for o in game.outcomes(node, action)
            ]
            if (pairs := pairs + 1) > game.most or len(nodes) > MOST_STATES:
                raise _too_large(game.most)
    before, actions, probabilities, rewards, after = map(np.array, zip(*rows, strict=True))
    width = int(probe.schema.action_counts.sum())
    masks = np.array([np.ones(width, np.bool_) if n.mask is None else n.mask for n in nodes])
    # Numbers stand for the states, whose rows may be long.
    listed = Dataset(
        before, actions, rewards, after, after < 0, weights=probabilities, copy=False,
        action_masks=masks[before], action_space=probe.action_space, metadata=probe.metadata,
    )  # fmt: skip
    return listed, start, np.array([node.row for node in nodes])


class Listing(NamedTuple):
    transitions: Dataset
    """Weighted by their probabilities. Its observations are places in `states`."""
    start: dict[int, float]
    states: Array
    observation_space: Any
    is_start_exact: bool


def unrecorded(env: Any, maximisers: Any) -> tuple[Any, Any]:
    """The env without a recorder that only watches it, and the sides that the recorder was told."""
    while isinstance(env, JointRecording):
        if env.reward_function is not None:
            raise Unlistable("its reward is a function of yours")
        env, maximisers = env.env, maximisers or env.maximisers  # type: ignore[attr-defined]
    return env, maximisers


def listed(env: Any, maximisers: str | Sequence[Any] | None) -> Listing:
    """Raises `Unlistable` in moments if the env is too large, or leaves its moves to chance."""
    if hides_information(env):
        raise ValueError(
            "this game has hidden information, which is outside the method: its players' "
            "observations are not states"
        )
    probe = collect(env, steps=_PROBED_STEPS, seed=0, maximisers=maximisers)
    if not is_discrete(probe.action_space):
        raise Unlistable("its actions are not discrete")
    agents = probe.schema.roles.agents
    sides = probe.schema.stated_maximisers or agents[: 1 if len(agents) == 2 else None]
    probe.metadata["maximisers"] = sides
    env = as_parallel(env)
    is_bare = all(isinstance(each, Rounds) for each in wrappers_of(env))
    clones = openspiel_game(env) is not None and is_bare
    game = (_Clones if clones else _Replays)(env, sides)
    _require_few(probe, game.most)
    chancy = Unlistable("its moves are left to chance, or depend on more than is observed")
    if not (clones or is_deterministic(probe)):
        raise chancy
    transitions, start, states = _walk(game, probe)
    if not clones:
        index = RowIndex(states)
        seen, reached = index.find(probe.observations), index.find(probe.next_observations)
        played = Dataset(
            seen, probe.actions, probe.rewards, reached, probe.terminated,
            action_space=probe.action_space,
        )  # fmt: skip
        if seen.min() < 0 or not is_deterministic(played + transitions.replace(weights=None)):
            raise chancy
    return Listing(transitions, start, states, probe.observation_space, clones or len(start) == 1)
