"""Tetris on bitboards: the rules, the features of a move, and greedy play on them.

A column is an integer whose bit r is the cell in row r, counted from the bottom. A padded board has
a full column at each end.
"""

from typing import Any

import numpy as np
from numba import types

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import allocation_free, inlined, kernel, primitive

PIECES = "IOTSZJL"
_PICTURES = ["####", "##/##", "###/.#.", ".##/##.", "##./.##", "#../###", "..#/###"]
NINE, RICH, THESIS, BERTSEKAS, LOOKAHEAD = range(5)
RICH_EXTRAS = 16
# Rows of the scratch table, after five running totals. "Left" and "right" include the column.
_STEPS, _STEPS_LEFT, _STEPS_RIGHT, _FULL_LEFT, _FULL_RIGHT, _BOARD, _CLEARED, _SCRATCH = range(
    5, 13
)


def _shape_tables() -> tuple[IntArray, IntArray, IntArray]:
    """Each piece's number of rotations, and each rotation's columns and their lowest cells."""
    rotations, (columns, bottoms) = np.zeros(7, np.int64), np.zeros((2, 7, 4, 4), np.int64)
    for piece, picture in enumerate(_PICTURES):
        cells = np.array([[mark == "#" for mark in row] for row in picture.split("/")])
        turns = [np.rot90(cells, -turn)[::-1] for turn in range(4)]
        rotations[piece] = len({(each.shape, each.tobytes()) for each in turns})
        for turn, shape in enumerate(turns):
            columns[piece, turn, : shape.shape[1]] = (1 << np.arange(len(shape))) @ shape
            bottoms[piece, turn, : shape.shape[1]] = shape.argmax(axis=0)
    return rotations, columns, bottoms


ROTATIONS, COLUMNS, _BOTTOMS = _shape_tables()
WIDTHS = np.count_nonzero(COLUMNS, axis=2)
_HEIGHTS = np.frexp(COLUMNS.max(axis=2))[1].astype(np.int64)


def _fit_table() -> IntArray:
    """By the next three steps in height, each from -3 to 3: the pieces that leave no hole there."""
    steps = np.indices((7, 7, 7)).reshape(3, -1).T - 3
    table = np.zeros(len(steps), np.int64)
    for piece, turn in np.ndindex(7, 4):
        needed = np.diff(_BOTTOMS[piece, turn, : WIDTHS[piece, turn]])
        table |= (steps[:, : len(needed)] == needed).all(axis=1) << piece
    return table


_FITS = _fit_table()


@primitive(lambda bits: (int(bits) % 2**64).bit_count())
def _count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@primitive(lambda bits: int(bits).bit_length())
def _height(typing: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = builder.ctlz(values[0], context.get_constant(types.boolean, False))
        return builder.sub(zeros.type(64), zeros)

    return types.int64(types.int64), build


@inlined
def _landing(board: IntArray, first: int, piece: int, turn: int) -> int:
    row = 0
    for j in range(WIDTHS[piece, turn]):
        row = max(row, _height(board[np.uint64(first + j)]) - _BOTTOMS[piece, turn, j])
    return row


@inlined
def _stamp(board: IntArray, first: int, piece: int, turn: int, row: int) -> None:
    """Add the piece, or take it away again."""
    for j in range(WIDTHS[piece, turn]):
        board[np.uint64(first + j)] ^= COLUMNS[piece, turn, j] << row


@inlined
def _clear(board: IntArray, first: int, last: int, full: int) -> None:
    while full:
        below = (1 << (_height(full) - 1)) - 1
        for j in range(first, last):
            board[j] = (board[j] & below) | (board[j] >> 1 & ~below)
        full &= below


@inlined
def advance(
    parameters: IntArray, state: IntArray, action: int, noise: FloatArray
) -> tuple[float, bool, bool]:
    width, height = parameters[0], parameters[1]
    piece = state[width]
    turn = action // width % ROTATIONS[piece]
    column = min(action % width, width - WIDTHS[piece, turn])
    row = _landing(state, column, piece, turn)
    over, full = row + _HEIGHTS[piece, turn] > height, 0
    if not over:
        _stamp(state, column, piece, turn, row)
        full = -1
        for j in range(width):
            full &= state[j]
        _clear(state, 0, width, full)
    state[width] = min(max(int(7 * noise[0]), 0), 6)
    return float(_count(full)), over, False


@kernel
def observe(states: IntArray, height: int) -> Array:
    width = states.shape[1] - 1
    observations = np.zeros((len(states), width * height + 7), np.int8)
    for i in range(len(states)):
        for row in range(height):
            for j in range(width):
                observations[i, row * width + j] = states[i, j] >> row & 1
        observations[i, width * height + states[i, width]] = 1
    return observations


@kernel
def read_states(observations: Array, width: int, height: int, states: IntArray) -> bool:
    """Fills zeroed `states`. True if all are sound: zeros and ones, no full row, and one piece."""
    sound = True
    for i in range(len(states)):
        for cell in observations[i]:
            sound &= (cell == 0) | (cell == 1)
        for row in range(height):
            for j in range(width):
                states[i, j] |= np.int64(observations[i, row * width + j] != 0) << row
        full, pieces = -1, observations[i, width * height :]
        for j in range(width):
            full &= states[i, j]
        states[i, width] = np.argmax(pieces)
        sound &= (full == 0) & (pieces.sum() == 1)
    return sound


@inlined
def _scan(board: IntArray, first: int, last: int) -> tuple[int, int, int, int, int, int, int]:
    """Over those padded columns: row and column transitions, holes, wells and hole depth; and as
    sets of bits, the rows with a hole and the small steps in height to the left."""
    across = up = holes = wells = depth = holed_rows = steps = 0
    for j in range(first, last + 1):
        left, column = board[np.uint64(j - 1)], board[np.uint64(j)]
        right, top = board[np.uint64(j + 1)], _height(column)
        gaps = ~column & ((1 << top) - 1)
        across += _count(left ^ column) + _count(column ^ right)
        up += _count(column ^ (column << 1 | 1))
        holes += _count(gaps)
        depth += _count(column & (column + 1))
        holed_rows |= gaps
        steps |= (j > 1) << ((top - _height(left) + 2) & 63)
        walled = left & right & ~column
        while walled:
            brim = _height(walled)
            floor = _height(column & ((1 << brim) - 1))
            wells += (brim - floor) * (brim - floor + 1) >> 1
            walled &= (1 << floor) - 1
    return across, up, holes, wells, depth, holed_rows, steps & 31


@inlined
def _outline(board: IntArray, width: int) -> tuple[int, int, int]:
    """The greatest height, the sum of heights, and the sum of steps between them."""
    tallest = total = rough = 0
    for j in range(1, width + 1):
        top = _height(board[j])
        tallest, total = max(tallest, top), total + top
        rough += (j > 1) * abs(top - _height(board[j - 1]))
    return tallest, total, rough


@allocation_free
def _rich_features(board: IntArray, height: int, holed_rows: int, out: FloatArray, at: Any) -> None:
    """Which pieces still fit, how near the ceiling is, and how hard the top hole is to reach."""
    width, row = len(board) - 2, np.uint64(at)
    tallest, total, rough = _outline(board, width)
    fits = low_fits = places = deep = cliffs = crowded = cover = missing = 0
    top_hole = _height(holed_rows)
    for j in range(1, width + 1):
        top = _height(board[j])
        index, before = 0, top
        for ahead in range(j + 1, j + 4):
            after = _height(board[ahead]) if ahead <= width else before + 3
            index, before = 7 * index + min(max(after - before, -3), 3) + 3, after
        fits |= _FITS[index]
        low_fits |= _FITS[index] * (top <= height - 4)
        places += _count(_FITS[index])
        deep += min(_height(board[j - 1]), _height(board[j + 1])) - top >= 3
        cliffs += (j > 1) * (abs(top - _height(board[j - 1])) >= 3)
        crowded += max(top - height + 4, 0) ** 2
        if top_hole and top > top_hole and not board[j] >> (top_hole - 1) & 1:
            cover = max(cover, top - top_hole)
        missing += max(tallest - top, 0) ** 2
    mean = total / width
    values = (
        float(tallest), mean, float(rough), float(7 - _count(fits)), float(7 - _count(low_fits)),
        1.0 - (fits >> 1 & 1), float(places), float(deep), 1.0 * (deep > 1), float(cliffs),
        float(crowded), float(top_hole), float(cover), missing / width,
        (height - mean) * _count(holed_rows),
        _height(board[1]) + _height(board[width]) - 2 * mean,
    )  # fmt: skip
    for k in range(RICH_EXTRAS):
        out[row, 9 + k] = values[k]


@inlined
def _write(
    board: IntArray, height: int, kind: int, counts: Any, landing: float, eroded: int, rows: int,
    before: Any, out: FloatArray, at: Any,
) -> None:  # fmt: skip
    width = len(board) - 2
    across, up, holes, wells, depth, holed_rows, steps = counts
    if kind <= RICH:
        # `_scan` sees an inner boundary from both of its sides, and a wall's from one.
        across += _count(board[0] ^ board[1]) + _count(board[0] ^ board[np.uint64(width)])
        out[at, 0], out[at, 1], out[at, 2], out[at, 3] = landing, eroded, across >> 1, up
        out[at, 4], out[at, 5], out[at, 6] = holes, wells, depth
        out[at, 7], out[at, 8] = _count(holed_rows), _count(steps)
        if kind == RICH:
            _rich_features(board, height, holed_rows, out, at)
        return
    tallest, total, rough = _outline(board, width)
    if kind == THESIS:
        now = (float(tallest), float(holes), float(rough), total / width)
        for k in range(4):
            out[at, k], out[at, 4 + k] = before[k], now[k] - before[k]
        out[at, 8], out[at, 9] = rows, 1.0
        return
    for j in range(1, width + 1):
        out[at, j] = _height(board[j])
        out[at, width + j] = abs(_height(board[j + 1]) - _height(board[j]))
    out[at, 0], out[at, 2 * width], out[at, 2 * width + 1] = 1.0, tallest, holes
    if kind == LOOKAHEAD:
        out[at, 2 * width + 2] = rows


@allocation_free
def _moves(
    state: IntArray, height: int, kind: int, work: IntArray, out: FloatArray, actions: IntArray
) -> Any:
    """Write the features and action of each move that does not lose, and return their number.

    A move that clears nothing changes a few columns, so only those are scanned again. The rest
    comes from running totals over the old board, kept in the rows of `work`.
    """
    width = len(state) - 1
    board, cleared, piece = work[_BOARD], work[_CLEARED], state[width]
    board[0] = board[width + 1] = cleared[0] = cleared[width + 1] = (1 << height) - 1
    for j in range(width):
        board[j + 1] = state[j]
    holed_rows = 0
    work[_FULL_LEFT, 0] = work[_FULL_RIGHT, width + 1] = -1
    for j in range(1, width + 1):
        counts = _scan(board, j, j)
        for k in range(5):
            work[k, j] = work[k, j - 1] + counts[k]
        holed_rows |= counts[5]
        work[_STEPS, j], work[_STEPS_LEFT, j] = counts[6], work[_STEPS_LEFT, j - 1] | counts[6]
        work[_FULL_LEFT, j] = work[_FULL_LEFT, j - 1] & board[j]
    for j in range(width, 0, -1):
        work[_STEPS_RIGHT, j] = work[_STEPS_RIGHT, j + 1] | work[_STEPS, j]
        work[_FULL_RIGHT, j] = work[_FULL_RIGHT, j + 1] & board[j]
    tallest, total, rough = _outline(board, width) if kind == THESIS else (0, 0, 0)
    before = (float(tallest), float(work[2, width]), float(rough), total / width)

    moves = np.uint64(0)
    for turn in range(ROTATIONS[piece]):
        span, tall = WIDTHS[piece, turn], _HEIGHTS[piece, turn]
        for first in range(1, width - span + 2):
            row = _landing(board, first, piece, turn)
            if row + tall > height:
                continue
            _stamp(board, first, piece, turn, row)
            full = (
                work[_FULL_LEFT, np.uint64(first - 1)] & work[_FULL_RIGHT, np.uint64(first + span)]
            )
            for j in range(span):
                full &= board[np.uint64(first + j)]
            landing = row + (tall - 1) / 2
            if full:
                own = 0
                for j in range(span):
                    own += _count(COLUMNS[piece, turn, j] << row & full)
                for j in range(1, width + 1):
                    cleared[j] = board[j]
                _clear(cleared, 1, width + 1, full)
                counts, rows = _scan(cleared, 1, width), _count(full)
                _write(cleared, height, kind, counts, landing, rows * own, rows, before, out, moves)
            else:
                low, high = max(first - 1, 1), min(first + span, width)
                near = _scan(board, low, high)
                a, b, end = np.uint64(low - 1), np.uint64(high), np.uint64(width)
                counts = (
                    near[0] + work[0, end] - work[0, b] + work[0, a],
                    near[1] + work[1, end] - work[1, b] + work[1, a],
                    near[2] + work[2, end] - work[2, b] + work[2, a],
                    near[3] + work[3, end] - work[3, b] + work[3, a],
                    near[4] + work[4, end] - work[4, b] + work[4, a],
                    near[5] | holed_rows,
                    near[6] | work[_STEPS_LEFT, a] | work[_STEPS_RIGHT, np.uint64(high + 1)],
                )
                _write(board, height, kind, counts, landing, 0, 0, before, out, moves)
            _stamp(board, first, piece, turn, row)
            actions[moves] = turn * width + first - 1
            moves += np.uint64(1)
    return np.int64(moves)


@kernel
def move_features(states: IntArray, height: int, kind: int, size: int) -> FloatArray:
    """(n, actions, size). A move that is illegal or loses has all zeros."""
    total = 4 * (states.shape[1] - 1)
    features, work = (
        np.zeros((len(states), total, size)),
        np.zeros((_SCRATCH, total // 4 + 2), np.int64),
    )
    out, actions = np.empty((total, size)), np.empty(total, np.int64)
    for i in range(len(states)):
        for move in range(_moves(states[i], height, kind, work, out, actions)):
            for k in range(size):
                features[i, actions[move], k] = out[move, k]
    return features


@kernel
def board_features(states: IntArray, height: int, kind: int, size: int) -> FloatArray:
    """The nine or the rich features of the boards as they are, with no move."""
    width = states.shape[1] - 1
    features, board = np.empty((len(states), size)), np.full(width + 2, (1 << height) - 1)
    for i in range(len(states)):
        for j in range(width):
            board[j + 1] = states[i, j]
        unused = (0.0, 0.0, 0.0, 0.0)
        _write(board, height, kind, _scan(board, 1, width), 0.0, 0, 0, unused, features, i)
    return features


@inlined
def _uniform(seed: Any, draw: int) -> float:
    """The `draw`-th number of a SplitMix64 stream."""
    z = np.uint64(seed) + np.uint64(draw) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ z >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@kernel
def play(
    parameters: IntArray, kind: int, weights: FloatArray, gamma: float, limit: int, budget: int,
    seeds: IntArray, states: IntArray, returns: FloatArray, discounted: FloatArray,
    lengths: IntArray, ended: BoolArray,
) -> bool:  # fmt: skip
    """Go on with each game, in place, for `budget` pieces in all. True once all are over.

    `weights` has a row for each total of the columns' heights.
    """
    width, height = parameters[0], parameters[1]
    work, noise = np.zeros((_SCRATCH, width + 2), np.int64), np.empty(1)
    out, actions = np.empty((4 * width, weights.shape[1])), np.empty(4 * width, np.int64)
    for i in range(len(states)):
        state, discount = states[i], gamma ** float(lengths[i])
        while not ended[i] and lengths[i] != limit:
            if budget == 0:
                return False
            top, action, filled = -np.inf, 0, np.uint64(0)
            for j in range(width):
                filled += np.uint64(_height(state[j]))
            for move in range(_moves(state, height, kind, work, out, actions)):
                value = 0.0
                for k in range(weights.shape[1]):
                    value += weights[filled, k] * out[move, k]
                action, top = actions[move] if value > top else action, max(value, top)
            lengths[i] += 1
            noise[0] = _uniform(seeds[i], lengths[i])
            reward, ended[i], _ = advance(parameters, state, action, noise)
            returns[i] += reward
            discounted[i] += discount * reward
            discount, budget = discount * gamma * (discount > 1e-290), budget - 1
    return True
