"""Agents for a team with one reward."""
