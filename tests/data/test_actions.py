"""Actions are the values that a log holds, and come back as it wrote them."""

import unicodedata

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import LSPI
from lspi.data.exchange.steps import UnusedRowsWarning
from lspi.data.oddities import SuspectDataWarning

CODES = [[1, 2], [0, 10, 50], [101, 102], [5_000_000, 5_000_020], [-5, 5], ["no", "yes"]]


def best_is_own(codes):
    """In state i, the i-th action pays 1 and the others lose 1."""
    rows = [
        (s, code, 1 if s == a else -1) for s in range(len(codes)) for a, code in enumerate(codes)
    ]
    return rows * 10


def text_of(rows):
    return "obs,action,reward\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def assert_takes(data, codes, tmp_path):
    LSPI(gamma=0.9).fit(data).save(tmp_path / "agent")
    agent, states = lspi.load(tmp_path / "agent"), np.arange(len(codes))
    chosen = agent.predict(states)[0].tolist()
    assert chosen == codes and list(map(type, chosen)) == list(map(type, codes))
    assert agent.q_values(states).shape == (len(codes), len(codes))
    assert set(data.to_table()["action"].to_pylist()) == set(codes)
    assert lspi.estimate_value(lambda state: codes[state], data, gamma=0.9).mean == approx(1, 0.01)


@pytest.mark.parametrize(
    "codes",
    [
        *CODES,
        [0, 2],
        ["01", "02"],
        ["1.1", "1.10"],
        ["10%", "5%"],
        [0.5, 1.0, 2.5],
        ["None", "all"],
    ],
)
def test_a_tables_actions(read, codes, tmp_path):
    assert_takes(read(text_of(best_is_own(codes)), terminated=True), codes, tmp_path)


@pytest.mark.parametrize("codes", CODES)
def test_an_arrays_actions(codes, tmp_path):
    states, actions, rewards = zip(*best_is_own(codes), strict=True)
    assert_takes(Dataset(states, actions, rewards, states, np.ones(len(states))), codes, tmp_path)


def test_small_numbers_in_an_array_stay_an_envs_actions():
    data = Dataset([0, 0], [0, 2], [0, 0], [0, 0], [1, 1])
    assert (data.actions.tolist(), data.action_space) == ([0, 2], Discrete(3))


def test_masks_count_actions_that_were_never_taken(read):
    data = read("obs,action,reward,mask_0,mask_1,mask_2\n0,2,0,1,0,1", terminated=True)
    assert (data.actions.tolist(), data.action_space) == ([2], Discrete(3))


@pytest.mark.parametrize("slip", ["left.", "N/A", "lefr"])
def test_a_slip_is_named_and_never_chosen(read, slip):
    text = text_of([*best_is_own(["left", "right"]) * 15, (0, slip, 5)])
    with (
        pytest.warns(UnusedRowsWarning),
        pytest.warns(SuspectDataWarning, match=f"{slip!r} .* row 602, is probably a slip"),
    ):
        data = read(text, terminated=True)
    assert LSPI().fit(data).predict(0)[0] == "left"
    assert len(read(text, terminated=True, action_names=["left", "right", slip])) == 601


def test_one_unknown_action_among_numbers_is_left_out(read):
    with pytest.warns(UnusedRowsWarning), pytest.warns(SuspectDataWarning, match="'N/A'"):
        data = read(text_of([*best_is_own([1, 2]) * 15, (0, "N/A", 5)]), terminated=True)
    assert (len(data), data.action_space) == (600, Discrete(2, start=1))


def test_a_rare_action_that_is_like_no_other_stays(read):
    rows = [*best_is_own(["order 10", "wait"]) * 15, (0, "order 11", 0), (0, "scrap", 0)]
    assert read(text_of(rows), terminated=True).action_space == Discrete(4)


@pytest.mark.parametrize(
    ("common", "rare", "times"),
    [
        ("plan A", "plan B", 1),
        ("load", "unload", 1),
        ("dose 2.5", "dose 25", 1),
        ("hold", "fold", 3),
    ],
)
def test_a_rare_word_of_its_own_is_no_slip(read, common, rare, times):
    rows = [(0, common, 1), (1, "wait", 1)] * 2000 + [(0, rare, 0)] * times
    assert len(read(text_of(rows), terminated=True)) == len(rows)


def test_accents_match_however_they_are_composed(read):
    rows = [(0, unicodedata.normalize(form, "arrêt"), 0) for form in ("NFD", "NFC")]
    assert read(text_of(rows), terminated=True).schema.action_labels == [["arrêt"]]


def test_too_many_actions_are_refused(read):
    with pytest.raises(ValueError, match="1,001 different actions, over the limit of 1,000"):
        read(text_of((0, number, 0) for number in range(1001)), terminated=True)


@pytest.mark.parametrize(
    ("first", "second"), [(["go", "stay"], ["halt", "GO"]), ([0, 10], [10, 50]), ([1, 2], [0, 1])]
)
def test_joined_logs_keep_each_rows_action(read, first, second):
    parts = [read(text_of((0, a, 0) for a in each), terminated=True) for each in (first, second)]
    written = Dataset.concatenate(parts).to_table()["action"].to_pylist()
    assert [str(each) for each in written] == [str(each).lower() for each in first + second]


def test_an_agent_is_valued_on_a_log_with_other_names_and_orders():
    rows = [
        {"obs_x": x, "obs_sky": sky, "action": action, "reward": int(action == best)}
        for x, sky, best in [(0, "rain", "stay"), (1, "sun", "go")]
        for action in ("go", "stay")
    ]
    agent = LSPI().fit(Dataset.from_table(rows * 10, terminated=True))
    other = Dataset.from_table(
        [*rows * 10, rows[1] | {"obs_sky": "hail", "obs_x": 0}, rows[0] | {"action": "abort"}],
        observations=["obs_sky", "obs_x"],
        terminated=True,
    )
    assert lspi.estimate_value(agent, other).mean == approx(1, abs=0.05)
