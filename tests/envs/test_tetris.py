"""The bitboards against a plain grid of cells."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sb3_contrib import MaskablePPO

import lspi
from benchmarks.splitting import mean_rows
from lspi.agents import LinearPolicy
from lspi.envs.tetris import Tetris
from lspi.features import TetrisBasis
from lspi.recipes.tetris import player
from lspi.storage.migration import from_format_1
from tests.helpers import seeds

PIECES = [[[1, 1, 1, 1]], [[1, 1], [1, 1]], [[1, 1, 1], [0, 1, 0]], [[0, 1, 1], [1, 1, 0]],
          [[1, 1, 0], [0, 1, 1]], [[1, 0, 0], [1, 1, 1]], [[0, 0, 1], [1, 1, 1]]]  # fmt: skip


def heights(board):
    return np.array([max(np.flatnonzero(column) + 1, default=0) for column in board.T])


def drop(board, piece, turns, column):
    """The board after, the landing height, the rows cleared and the eroded cells; None if lost."""
    shape = np.rot90(PIECES[piece], -turns)[::-1]
    tall, wide = shape.shape
    board, row = np.vstack([board, np.zeros((4, board.shape[1]), int)]), len(board)
    while row and not (board[row - 1 : row - 1 + tall, column : column + wide] & shape).any():
        row -= 1
    board[row : row + tall, column : column + wide] |= shape
    if board[-4:].any():
        return None
    full = board.all(axis=1)
    eroded = full.sum() * shape[full[row : row + tall]].sum()
    return np.vstack([board[~full], 0 * board[full]])[:-4], row + (tall - 1) / 2, full.sum(), eroded


def seven_features(board):
    walled = np.pad(board, [(0, 0), (1, 1)], constant_values=1)
    holes = (board == 0) & (np.arange(len(board))[:, None] < heights(board))
    wells = 0
    for j in range(board.shape[1]):
        run = 0
        for left, cell, right in walled[::-1, j : j + 3]:
            run = 0 if cell else run + bool(run or (left and right))
            wells += run
    floored = np.vstack([np.ones(board.shape[1]), board, np.zeros(board.shape[1])])
    depth = (board * (np.cumsum(board == 0, axis=0) > 0)).sum()
    steps = {b - a for a, b in pairwise(heights(board))} & {-2, -1, 0, 1, 2}
    changes = [abs(np.diff(walled, axis=1)).sum(), abs(np.diff(floored, axis=0)).sum()]
    return [*changes, holes.sum(), wells, depth, holes.any(axis=1).sum(), len(steps)]


def outline(board):
    top = heights(board)
    return np.array([top.max(), top.sum() - board.sum(), abs(np.diff(top)).sum(), top.mean()])


@given(seeds, st.integers(4, 11), st.sampled_from([4, 7, 20, 58]))
def test_rules_and_features_match_a_plain_grid(seed, width, height):
    rng, game = np.random.default_rng(seed), Tetris(width, height)
    board = (rng.random((height, width)) < 0.9) & (
        np.arange(height)[:, None] < rng.integers(height + 1, size=width)
    )
    board = board * 1
    board[board.all(axis=1), rng.integers(width)] = 0
    piece = rng.integers(7)
    observation = np.append(board, np.eye(7, dtype=int)[piece])
    states = game.as_states(observation)
    assert (game.observe(states)[0] == observation).all()
    bases = {
        kind: TetrisBasis(kind, width, height)([observation])[0]
        for kind in ("nine", "rich", "thesis", "bertsekas")
    }
    assert (bases["rich"][:, :9] == bases["nine"]).all()
    for action, legal in enumerate(game.action_masks(states)[0]):
        moved = drop(board, piece, *divmod(action, width)) if legal else None
        step = game.step(states, [action], [0.5])
        if moved is None:
            assert not any(features[action].any() for features in bases.values())
            assert not legal or (step.terminated[0], step.rewards[0]) == (True, 0)
            continue
        after, landing, rows, eroded = moved
        assert (game.observe(step.states)[0] == np.append(after, np.eye(7)[3])).all()
        assert (step.terminated[0], step.rewards[0]) == (False, rows)
        assert bases["nine"][action] == approx([landing, eroded, *seven_features(after)])
        assert bases["thesis"][action] == approx(
            [*outline(board), *outline(after) - outline(board), rows, 1]
        )
        top = heights(after)
        assert bases["bertsekas"][action] == approx(
            [1, *top, *abs(np.diff(top)), *outline(after)[:2]]
        )


def test_masks_and_illegal_moves():
    game = Tetris()
    states = np.c_[np.zeros((7, 10), int), np.arange(7)]
    assert game.action_masks(states).sum(axis=1).tolist() == [17, 9, 34, 17, 17, 34, 34]
    for illegal, nearest in ((9, 6), (35, 15)):
        moves = game.step(states[[0, 0]], [illegal, nearest], [0, 0]).states
        assert (moves[0] == moves[1]).all()
    env = gym.make("LSPI/Tetris-v0")
    assert (env.reset(seed=0)[1]["action_mask"] == env.unwrapped.action_masks()).all()
    recorded = lspi.wrappers.Recorder(env)
    MaskablePPO("MlpPolicy", recorded, n_steps=64, seed=0).learn(64)
    assert recorded.dataset.action_masks[np.arange(64), recorded.dataset.actions].all()


def test_the_compiled_player_plays_as_predict_does():
    env = gym.make("LSPI/Tetris-v0", height=6)
    game, agent = env.unwrapped.simulator, player("DT-10", env)
    states = lspi.collect(env, steps=3000, policy=agent, seed=0).states
    played = agent.policy_.play(game, states, np.arange(3000), 1, 1.0)
    step = game.step(states, agent.predict(game.observe(states))[0], np.zeros(3000))
    assert step.terminated.any() and (played.terminated == step.terminated).all()
    assert (played.states[:, :-1] == step.states[:, :-1]).all()
    assert np.bincount(played.states[:, -1]) / 3000 == approx([1 / 7] * 7, abs=0.025)
    stepped = lspi.collect(env, episodes=600, policy=agent, seed=0).rewards.sum() / 600
    assert lspi.evaluate(agent, env, episodes=3000, seed=0).returns.mean() == approx(
        stepped, rel=0.12
    )


@pytest.mark.parametrize(("name", "published"), [("BCTS", 3800), ("DT-10", 5000)])
def test_published_players_score_about_as_published(name, published):
    score = lspi.evaluate(player(name), gym.make("LSPI/Tetris-v0", height=10), episodes=150, seed=0)
    assert score.returns.mean() == approx(published, rel=0.25)


def test_lspi_beats_a_few_hundred_rows(tmp_path):
    experiment = lspi.recipe("LSPI/Tetris-v0")
    experiment.agent().fit(data := experiment.collect(seed=0)).save(tmp_path / "agent")
    assert len(data) == 10_000
    assert experiment.evaluate(lspi.load(tmp_path / "agent"), 30, 0).returns.mean() > 500


def test_a_rich_player_carries_over_to_a_tall_board():
    low, tall = (gym.make("LSPI/Tetris-v0", height=height) for height in (10, 20))
    agent, options = player("rich-10", low), {"episodes": 8, "seed": 0, "max_episode_steps": 20_000}
    assert not lspi.evaluate(agent, tall, **options).terminated.any()
    assert not lspi.evaluate(player("graded-10", low), tall, **options).terminated.any()
    all_the_room = LinearPolicy(tall, TetrisBasis("rich", headroom=20), agent.weights_)
    assert lspi.evaluate(all_the_room, tall, **options).terminated.any()


@pytest.mark.parametrize(("kind", "height"), [("rich", 20), ("graded", 10), ("graded", 20)])
def test_the_compiled_player_and_the_features_agree(kind, height):
    env = gym.make("LSPI/Tetris-v0", height=height)
    agent, game = player(f"{kind}-10", env), env.unwrapped.simulator
    data = lspi.collect(env, steps=300, policy=agent, epsilon=0.2, seed=0)
    states = game.as_states(data.observations)
    actions, _ = agent.predict(data.observations, action_masks=data.action_masks)
    reached = agent.policy_.play(game, states, np.arange(300), 1, 1.0).states
    assert (reached == game.step(states, actions, np.zeros(300)).states)[:, :-1].all()


def test_a_released_tall_basis_keeps_its_features():
    saved = {"kind": "rich", "width": 10, "height": 20}
    assert TetrisBasis(**from_format_1("TetrisBasis", saved)).headroom == 20


def test_splitting_agrees_with_whole_games():
    env = gym.make("LSPI/Tetris-v0", height=8)
    agent, rng = player("DT-10", env), np.random.default_rng(0)
    played = lspi.evaluate(agent, env, episodes=600, seed=0).returns.mean()
    assert mean_rows(agent.policy_, env.unwrapped.simulator, 500, 300, rng) == approx(played, 0.15)
