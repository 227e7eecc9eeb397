"""Every experiment, in the order of the results page."""

from benchmarks.experiments import games, own_data, rollouts, single_agent, teams

EXPERIMENTS = [
    *single_agent.EXPERIMENTS,
    *own_data.EXPERIMENTS,
    *rollouts.EXPERIMENTS,
    *games.EXPERIMENTS,
    *teams.EXPERIMENTS,
]
