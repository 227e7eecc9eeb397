"""One wild cell, a skewed column or a clock does not ruin the default features."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import LSPI
from lspi.features import RBFGrid
from lspi.features.relevance import idle_columns
from lspi.features.scaling import Standardiser

PENDULUM = "LSPI/InvertedPendulum-v0"
DATA = lspi.collect(PENDULUM, steps=1700, seed=4)
SPREAD, ROWS = DATA.observations.std(axis=0), np.arange(len(DATA))


def wild(rows, times):
    return np.where((times == 500)[:, None] & [True, False], -999, rows)


def skewed(rows, times):
    return np.column_stack([np.exp(6 * rows[:, 0] / SPREAD[0]), rows[:, 1]])


def clocked(rows, times):
    return np.column_stack([rows, 1.7e9 + 0.1 * times])


def spoilt(change):
    seen, reached = change(DATA.observations, ROWS), change(DATA.next_observations, ROWS + 1)
    return DATA.replace(observations=seen, next_observations=reached, observation_space=None)


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (wild, "Column 0 .* -999 in row 500"),
        (skewed, "Column 0 .* skewed"),
        (clocked, "2 .* clock"),
    ],
)
def test_the_pendulum_is_balanced_and_the_column_named(change, finding, tmp_path):
    LSPI(seed=0).fit(spoilt(change)).save(tmp_path / "agent")
    agent = lspi.load(tmp_path / "agent")
    policy = lspi.Batched(lambda rows: agent.predict(change(rows, np.full(len(rows), 10**6)))[0])
    score = lspi.evaluate(policy, PENDULUM, episodes=20, max_episode_steps=500, seed=1)
    assert score.lengths.mean() > 450
    assert re.search(finding, " ".join(agent.report_.diagnosis))


def test_a_box_leaves_out_a_wild_cell():
    assert RBFGrid(3).fit(spoilt(wild)).low == approx(RBFGrid(3).fit(DATA).low)


@given(st.integers(0, 100), st.floats(1e3, 1e12), st.sampled_from([-1, 1]))
def test_one_cell_hardly_moves_the_others(seed, size, sign):
    rows = np.random.default_rng(seed).normal(size=(500, 2))
    scaled = Standardiser.of(np.vstack([rows, [sign * size, 0]])).apply(rows)
    assert scaled == approx(Standardiser.of(rows).apply(rows), abs=0.1)


def test_which_columns_are_idle():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 4)), columns=["pay", "cause", "sign", "noise"])
    frame["site"], frame["shift"] = rng.choice(["a", "b"], (2, 2000))
    later = frame.assign(pay=frame.cause).add_prefix("next_")
    reward = frame.pay + np.sign(frame.sign) * np.where(frame.site == "a", 1, -1)
    table = frame.join(later).assign(action=0, reward=reward)
    data = Dataset.from_table(table, observations=list(frame), terminated=False)
    assert [column.name for column in idle_columns(data, data.schema.columns)] == ["noise", "shift"]


def test_state_ids_beyond_a_floats_precision_stay_apart():
    states = 10**17 + np.array([0, 0, 1, 1])
    agent = LSPI(gamma=0.9).fit(Dataset(states, [0, 1, 0, 1], [1, 0, 0, 1], states, [1] * 4))
    assert agent.predict(states[1:3])[0].tolist() == [0, 1]
