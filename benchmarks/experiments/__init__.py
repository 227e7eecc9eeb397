"""Every experiment, in the order of the results page."""

from benchmarks.experiments import single_agent

EXPERIMENTS = [*single_agent.EXPERIMENTS]
