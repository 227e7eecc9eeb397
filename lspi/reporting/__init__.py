"""Accounts of a log, and of a policy on it, for people to read."""
