"""Every experiment, in the order of the results page."""

from benchmarks.experiments import games, rollouts, single_agent, teams

EXPERIMENTS = [
    *single_agent.EXPERIMENTS,
    *rollouts.EXPERIMENTS,
    *games.EXPERIMENTS,
    *teams.EXPERIMENTS,
]
