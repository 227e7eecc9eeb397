"""Checks, compilation, threads and seeds."""
