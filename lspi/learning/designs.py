"""The ways in which a network might look at a team."""

from collections.abc import Iterator

import numpy as np

from lspi.data.dataset import Dataset
from lspi.data.positions import own_columns
from lspi.data.schema import Schema
from lspi.learning.network_q import Design
from lspi.learning.terms import Terms


def whole_view(data: Dataset, scopes: list[tuple[int, ...]]) -> Design:
    return Design("the whole observation", np.arange(data.observations[0].size)[None], [scopes])


def _hosted(scopes: list[tuple[int, ...]], agents: int) -> list[list[tuple[int, ...]]]:
    """Each table goes to its agent that has the fewest so far, and lists that one first."""
    hosted: list[list[tuple[int, ...]]] = [[] for _ in range(agents)]
    for scope in sorted(scopes, key=lambda scope: (max(scope) - min(scope), scope)):
        host = min(scope, key=lambda agent: len(hosted[agent]))
        hosted[host].append((host, *(agent for agent in scope if agent != host)))
    return [own or [(agent,)] for agent, own in enumerate(hosted)]


def _by_agent(name: str, own: list[list[int]], scopes: list[tuple[int, ...]]) -> Design:
    """An agent sees its own columns, and then those of the agents in its tables."""
    hosted, width = _hosted(scopes, len(own)), max(map(len, own))
    padded = np.array([*([*each, *[-1] * (width - len(each))] for each in own), [-1] * width])
    seen = [list(dict.fromkeys(agent for scope in each for agent in scope)) for each in hosted]
    most = max(map(len, seen))
    views = np.array([padded[[*each, *[-1] * (most - len(each))]].ravel() for each in seen])
    return Design(name, views, hosted)


def designs(data: Dataset, schema: Schema, terms: Terms) -> Iterator[Design]:
    """One network that every agent applies to its own part, then one on the whole observation."""
    scopes, agents = terms.scopes, range(terms.agents)
    if (stated := own_columns(schema)) is not None:
        yield _by_agent("each agent's own observation", [c.tolist() for c in stated], scopes)
    elif all(own := [terms.columns_of(agent) for agent in agents]):
        yield _by_agent("the columns that concern each agent", own, scopes)
    alone = [(agent,) for agent in agents if not any(agent in scope for scope in scopes)]
    yield whole_view(data, [*scopes, *alone])
