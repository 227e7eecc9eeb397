"""Datasets of transitions."""
