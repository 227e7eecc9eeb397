"""Agents for zero-sum games, between two players or two teams."""
