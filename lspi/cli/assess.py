"""`lspi assess`."""

from argparse import Namespace

from lspi.cli import files, lookup
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.offline.assessment import Assessment, assess


def assessment_from(arguments: Namespace) -> Assessment:
    agent, data = lookup.agent_named(arguments.agent), files.open_any(arguments.dataset, arguments)
    if isinstance(data, Chunks):
        data = data.load()
    if not isinstance(data, Dataset):
        raise ValueError(
            f"{arguments.dataset} holds no dataset. The agent comes first, then the log"
        )
    return assess(
        agent,
        data,
        gamma=arguments.gamma,
        seed=arguments.seed,
        horizon=arguments.horizon,
        estimator=arguments.estimator,
    )
