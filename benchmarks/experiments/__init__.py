"""Every experiment, in the order of the results page."""

from benchmarks.experiments import games, single_agent, teams

EXPERIMENTS = [*single_agent.EXPERIMENTS, *games.EXPERIMENTS, *teams.EXPERIMENTS]
