"""Every experiment, in the order of the results page."""

from benchmarks.experiments import (
    amounts,
    bicycle,
    causes,
    chains,
    deployment,
    games,
    improvement,
    logs,
    online,
    others,
    own_data,
    pendulum,
    rollouts,
    team_flow,
    teams,
    tetris,
)

_DOMAINS = (chains, pendulum, bicycle, tetris, teams, games, team_flow)
THESIS = [experiment for domain in _DOMAINS for experiment in domain.THESIS]
PARTS = {
    "Logs made by controllers": [*improvement.EXPERIMENTS, *logs.EXPERIMENTS],
    "Continuous and ordered actions": amounts.EXPERIMENTS,
    "From an agent to production": deployment.EXPERIMENTS,
    "Games and teams with no features": others.EXPERIMENTS,
    "Beside Stable-Baselines3": online.EXPERIMENTS,
    "Chapter 9": THESIS,
    "Why some results differ": causes.EXPERIMENTS,
    "Beyond the thesis": [
        *own_data.EXPERIMENTS,
        *rollouts.EXPERIMENTS,
        *(
            experiment
            for domain in (bicycle, tetris, teams, games, team_flow)
            for experiment in domain.BEYOND
        ),
    ],
}
