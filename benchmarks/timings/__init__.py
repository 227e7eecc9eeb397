"""Groups of timings, in the order of the performance page. A docstring is its section's text."""

from benchmarks.timings import (
    agents,
    amounts,
    data,
    deployment,
    envs,
    fits,
    functions,
    games,
    interrupts,
    own_data,
    rollouts,
    sizes,
    startup,
    tables,
    teams,
)

GROUPS = [
    agents.every_agent,
    agents.predictions,
    functions.every_function,
    functions.command_line,
    fits.given_features,
    fits.largest,
    fits.scaling,
    fits.whole_fits,
    own_data.own_data,
    own_data.assessing,
    amounts.amounts,
    deployment.deploying,
    data.data_in,
    tables.exports,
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
    interrupts.interrupts,
]
HEADERS = {
    "amounts": ["Job", "Fit", "One `predict`"],
    "every_agent": sizes.HEADERS,
    "every_function": sizes.HEADERS,
    "command_line": ["Command", "100 rows", "100,000 rows", "1,000,000 rows"],
}
"""For the groups whose rows are not a `Row`."""
