"""A matrix game solved in whole numbers, for ties too near for any floating-point tolerance."""

from fractions import Fraction

import numpy as np

from lspi._utils.arrays import FloatArray


def solve_exactly(game: FloatArray) -> tuple[float, FloatArray, FloatArray]:
    """The value and both strategies, by Bland's rule on a fraction-free tableau."""
    rows, columns = game.shape
    payoffs = [Fraction(payoff) for payoff in game.ravel().tolist()]
    unit, shift = max(each.denominator for each in payoffs), min(payoffs) - 1
    table = np.full((rows + 1, columns + 1), 1, object)
    whole = [int((each - shift) * unit) for each in payoffs]
    table[:-1, :-1] = np.array(whole, object).reshape(rows, columns)
    table[-1] = [-1] * columns + [0]
    outside, basic, divisor = np.arange(columns), columns + np.arange(rows), 1
    while len(gaining := np.flatnonzero(table[-1, :-1] < 0)):
        j = gaining[outside[gaining].argmin()]
        limits = np.flatnonzero(table[:-1, j] > 0)
        i = min((Fraction(table[k, -1], table[k, j]), basic[k], k) for k in limits)[2]
        pivot, row, column = table[i, j], table[i], table[:, j]
        table = (table * pivot - np.outer(column, row)) // divisor
        table[i], table[:, j] = row, -column
        table[i, j], divisor = divisor, pivot
        outside[j], basic[i] = basic[i], outside[j]
    total, mixes = table[-1, -1], np.zeros(columns + rows)
    mixes[outside[outside >= columns]] = table[-1, :-1][outside >= columns] / total
    mixes[basic[basic < columns]] = table[:-1, -1][basic < columns] / total
    return float(Fraction(divisor, total * unit) + shift), mixes[columns:], mixes[:columns]
