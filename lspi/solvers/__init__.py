"""Numerical solvers. They know arrays only."""

from lspi.solvers.matrix_games import GameSolutions, solve_matrix_games
from lspi.solvers.team_games import TeamGame

__all__ = ["GameSolutions", "TeamGame", "solve_matrix_games"]
