"""A long batch is answered in blocks: the same answers, in memory that does not grow with it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lspi
from lspi.agents import FQI, LSPI, BehaviourCloning
from lspi.features import RBFGrid
from tests.games import Nim

PENDULUM = "LSPI/InvertedPendulum-v0"


@pytest.fixture(scope="module")
def data():
    return lspi.collect(PENDULUM, steps=600, seed=0)


@pytest.mark.parametrize(
    "agent", [LSPI(RBFGrid(12), ridge=1e-3), FQI("kernel", seed=0), BehaviourCloning(draws=False)]
)
@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
def test_memory_is_that_of_a_block(agent, data):
    agent.fit(data)
    rng = np.random.default_rng(0)
    batch, masks = rng.normal(size=(150_000, 2)), rng.random((150_000, 3)) < 0.5
    masks[:, 0] |= ~masks.any(axis=1)
    tracemalloc.start()
    actions, _ = agent.predict(batch, action_masks=masks)
    probabilities = agent.probabilities(batch, masks)
    supported = agent.supported(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    for row in range(0, len(batch), 7001):
        assert actions[row] == agent.predict(batch[row], action_masks=masks[row])[0]
        assert probabilities[row] == pytest.approx(agent.probabilities(batch[row], masks[row]))
        assert supported[row] == agent.supported(batch[row])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_long_frame_is_read_by_name(form):
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=40_000), rng.choice(["north", "south"], 40_000)
    action = rng.choice(["up", "down"], 40_000)
    best = np.where(shop == "north", "up", "down")
    log = pd.DataFrame({"x": x, "shop": shop, "action": action, "reward": 1.0 * (action == best)})
    agent = LSPI(RBFGrid(6), gamma=0.0, ridge=1e-3)
    agent.fit(lspi.Dataset.from_table(log[:2000], observations=["x", "shop"], terminated=True))
    assert (agent.predict(form({"shop": shop, "x": x.clip(-2, 2)}))[0] == best).all()


def test_an_error_says_where_in_the_batch_it_lies(data):
    agent, batch = BehaviourCloning(draws=False).fit(data), np.zeros((10_000, 2))
    with pytest.raises(ValueError, match="9,999 rows, for 10,000"):
        agent.predict(batch, action_masks=np.ones((9999, 3)))
    batch[4070, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 6\b.*from row 4,064"):
        agent.predict(batch)


def test_a_long_batch_is_never_converted_whole(data):
    agent, batch = LSPI(RBFGrid(2)).fit(data), np.zeros((1_000_000, 2), np.float32)
    agent.supported(batch[0])
    tracemalloc.start()
    assert agent.supported(batch).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < batch.nbytes / 2


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("count", [2, 20_000])
def test_a_player_takes_every_row_for_its_own_move(form, count):
    agent = lspi.fit(lspi.collect(Nim(limits=(3, 2)), episodes=300, seed=0))
    for side in ("max", "min"):
        player = agent.player(side)
        alone = [player.predict(stones)[0] for stones in range(1, 7)]
        assert player.predict(form([*range(1, 7)] * count))[0].tolist() == alone * count
