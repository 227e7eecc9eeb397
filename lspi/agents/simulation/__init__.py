"""Agents that learn from an env or a simulator."""
