"""Numerical solvers. They know arrays only."""
