"""Numerical solvers. They know arrays only."""

from lspi.solvers.matrix_games import GameSolutions, solve_matrix_games

__all__ = ["GameSolutions", "solve_matrix_games"]
