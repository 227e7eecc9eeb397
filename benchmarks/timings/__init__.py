"""Groups of timings, in the order of the performance page. A docstring is its section's text."""

from benchmarks.timings import data, envs, fits, games, own_data, rollouts, startup, teams

GROUPS = [
    fits.given_features,
    fits.largest,
    fits.scaling,
    fits.whole_fits,
    own_data.own_data,
    data.data_in,
    data.from_disk,
    data.cluster,
    envs.stepping,
    rollouts.tetris_and_rcpi,
    games.matrix_games,
    games.planners,
    games.two_player_games,
    teams.teams,
    teams.team_games,
    startup.startup,
]
