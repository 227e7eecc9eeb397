"""Judging policies from a dataset alone."""
