"""Rows are put in order and joined only where the table says that they follow one another."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from lspi import Dataset
from lspi.agents import LSPI
from lspi.data.exchange.steps import UnusedRowsWarning

pytestmark = pytest.mark.filterwarnings("ignore::lspi.data.exchange.steps.UnusedRowsWarning")
HERE = Path(__file__).parent


def log(obs, **columns):
    return pd.DataFrame({"obs": obs, "action": 0, "reward": 1.0} | columns)


def moves(table, **options):
    data = Dataset.from_table(table, **{"terminated": False} | options)
    return list(zip(data.observations.tolist(), data.next_observations.tolist(), strict=True))


def test_an_ending_flagged_on_the_closing_row():
    data = Dataset.from_table(HERE / "closing_flag.csv")
    assert data.terminated.tolist() == [False, True] and not data.truncated.any()
    agent = LSPI(gamma=0.95).fit(data)
    assert agent.predict(0)[0] == "keep" and agent.q_values(0) == approx([20, 5], rel=1e-3)


def test_a_newest_first_log_without_episodes_is_ordered_by_its_steps():
    assert moves(log([30, 20, 10], step=[3, 2, 1])) == [(10, 20), (20, 30)]


def test_a_gap_is_a_cut_and_is_counted():
    with pytest.warns(UnusedRowsWarning, match="1: steps are missing"):
        data = Dataset.from_table(log([0, 1, 3, 4], step=[0, 1, 3, 4], terminated=[0, 0, 0, 1]))
    assert (data.observations.tolist(), data.n_episodes) == ([0, 3, 4], 2)
    assert data.truncated.tolist() == [True, False, False]
    assert (data.metadata["unused_rows"], *data.reading.cuts.values()) == (1, [1])


@pytest.mark.parametrize(
    ("hours", "options", "cut_after"),
    [
        ([0, 24, 47, 71, 119, 143], {}, [3]),  # A change of the clocks, and then a missing day.
        ([0, 24, 47, 71, 119, 143], {"max_gap": timedelta(days=2)}, []),
        ([0, 1, 4, 6, 13, 17, 117], {}, [5]),  # Irregular events.
        ([0, 1, 4, 6, 13, 17, 117], {"max_gap": 5 * 3600}, [3, 5]),
    ],
)
def test_the_rule_for_a_gap_in_time(hours, options, cut_after):
    times = pd.Timestamp("2026-03-27") + pd.to_timedelta(hours, "h")
    found = moves(log(range(len(hours)), at=times)[::-1], step="at", **options)
    assert found == [(i, i + 1) for i in range(len(hours) - 1) if i not in cut_after]


@pytest.mark.parametrize(
    "times",
    [
        ["2026-10-25T02:30+02:00", "2026-10-25T02:00+01:00", "2026-10-25T02:30+01:00"],
        ["31/01/2026 08:00", "01/02/2026 08:00", "02/02/2026 08:00"],
        ["1/31/2026", "2/1/2026", "2/2/2026"],
        ["31 Jan 2026", "1 Feb 2026", "2 Feb 2026"],
        pd.period_range("2026-01", periods=3, freq="D"),
        ["09:00:00", "10:00:00", "11:00:00"],
        [1767225600 * 10**9 + nanoseconds for nanoseconds in (1, 2, 3)],
    ],
)
def test_times_as_they_are_written(read, times):
    frame = log([0, 1, 2], step=times)[::-1]
    assert moves(frame) == [(0, 1), (1, 2)]
    assert read(frame.to_csv(index=False), terminated=False).observations.tolist() == [0, 1]


def test_a_date_in_doubt_is_refused_until_its_format_is_given():
    frame = log([0, 1], step=["01/02/2026", "02/01/2026"])
    with pytest.raises(ValueError, match=r"day or the month first.*time_format"):
        moves(frame)
    assert moves(frame, time_format="%d/%m/%Y") == [(1, 0)]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (log(range(3), episode=1, step=[0, 1, 1]), "rows 1 and 2 have the same 'step' of one"),
        (log(range(4), episode=7, step=[0, 1, 0, 1]), "reuse their ids"),
        (log(range(4), session_id=list("abab"), step=[0, 0, 1, 1]), "pass episode="),
        (log(range(4), session_id=list("abab")), "episode='session_id'"),
        (log(range(4)).set_axis(list("abab")), "episode='index'"),
        (log(range(4)).set_axis([0, 1, 0, 1]), "episode='index'"),
        (log(range(3), at=pd.date_range("2026", periods=3)[::-1]), "step='at'"),
        (log(range(3), time=[9.5, 7.0, 2.0]), "step='time'"),
        (log(range(2), episode=[1e18, 1e18 + 256]), "store them as text"),
    ],
)
def test_an_order_in_doubt_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        moves(frame)


def test_episodes_that_begin_with_their_endings_are_refused():
    with pytest.raises(ValueError, match="seems to run backwards"):
        Dataset.from_table(log(range(4), episode=[1, 1, 2, 2], terminated=[1, 0, 1, 0]))


def test_the_arguments_that_settle_an_order():
    frame = log(range(4), site=list("aabb"), episode=7, step=[0, 1, 0, 1])
    assert moves(frame, episode=["site", "episode"]) == [(0, 1), (2, 3)]
    frame = log(range(4), shop_id=list("abab"), time=[4, 3, 2, 1])
    assert len(moves(frame, episode=False, step=False)) == 3


def test_a_pandas_index_counts_as_columns():
    frame = log([0, 10, 1, 11], episode=list("abab"), step=[0, 0, 1, 1])
    assert moves(frame.set_index(["episode", "step"])) == [(0, 1), (10, 11)]


def test_steps_may_restart_where_a_flag_ends_the_episode():
    frame = log([0, 1, 10, 11], step=[0, 1, 0, 1], terminated=[0, 1, 0, 1])
    assert moves(frame, terminated=None) == [(0, 1), (1, 1), (10, 11), (11, 11)]


@pytest.mark.parametrize(
    ("own", "successor"),
    [
        ("obs", "obs_next"),
        ("obs", "new_state"),
        ("state", "nextState"),
        ("obs_angle", "obs_angle_next"),
        ("obs_angle", "obs_next_angle"),
        ("observation", "obs'"),
    ],
)
def test_successors_by_their_other_names(own, successor):
    frame = {own: [1, 5], "action": [0, 0], "reward": [0, 0], successor: [2, 6]}
    data = Dataset.from_table(frame, terminated=False)
    assert data.observations.ravel().tolist() == [1, 5]
    assert data.next_observations.ravel().tolist() == [2, 6]


@pytest.mark.parametrize(
    "columns", [["cases", "new_cases"], ["obs_a", "obs_b", "obs_b_next"], ["x", "y", "next_state"]]
)
def test_a_successor_in_doubt_is_refused(columns):
    frame = log([0, 1], **dict.fromkeys(columns, 1))
    with pytest.raises(ValueError, match="next_observations=False"):
        moves(frame, observations=columns[:-1])
    assert len(moves(frame, observations=columns[:-1], next_observations=False)) == 1


@pytest.mark.parametrize(
    "ids", [(10**18 + 1, 10**18 + 2), (10**19 - 1, 10**19 - 2), ("1.1", "1.10"), ("7", "007")]
)
def test_ids_that_a_float_would_merge_stay_apart(read, ids):
    text = log([0, 10, 1, 11], episode=[*ids, *ids]).to_csv(index=False)
    data = read(text, terminated=False)
    assert sorted(data.next_observations - data.observations) == [1, 1] and data.n_episodes == 2


def test_ids_as_they_are_typed():
    assert moves(log(range(3), episode=["１", "1", " 1\0"])) == [(0, 1), (1, 2)]
    with pytest.raises(ValueError, match="row 1, column 'episode': 'n/a' is no id"):
        moves(log(range(3), episode=["1", "n/a", "1"]))


def test_breaks_that_show_only_in_the_next_states():
    frame = log([0, 1] * 12, next_obs=[1, 2] * 12)
    assert Dataset.from_table(frame, terminated=False).n_episodes == 12
    assert Dataset.from_table(frame.assign(step=range(24)), terminated=False).n_episodes == 12
    assert Dataset(frame.obs, frame.action, frame.reward, frame.next_obs, [0] * 24).n_episodes == 12


def test_a_missing_action_or_reward_is_never_made_up():
    frame = log(range(5), action=[0, 0, None, 0, 0], reward=[1, 1, 1, 1, None])
    with pytest.raises(ValueError, match=r"row 2, column 'action'.*skip_incomplete"):
        moves(frame)
    assert moves(frame, skip_incomplete=True) == [(0, 1), (1, 2), (3, 4)]
    data = Dataset.from_table(frame, terminated=False, skip_incomplete=True)
    assert data.reading.left_out == {"its action or reward is missing": [2, 4]}


def test_one_step_decisions_with_propensities():
    frame = log([0, 0, 1, 1], action=list("abab"), reward=[1, 0, 0, 2], propensity=0.5)
    data = Dataset.from_table(frame, terminated=True)
    assert data.n_episodes == 4 and data.action_probabilities.tolist() == [0.5] * 4
    assert LSPI().fit(data).predict([0, 1])[0].tolist() == ["a", "b"]
    assert Dataset.from_table(data.to_table()).action_probabilities.tolist() == [0.5] * 4
    with pytest.raises(ValueError, match=r"row 0, column 'propensity': '50' is not in \(0, 1\]"):
        Dataset.from_table(frame.assign(propensity=50), terminated=True)


@settings(max_examples=40)
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 9))), st.randoms())
def test_any_rows_in_any_order_chain_just_the_steps_that_follow(cells, random):
    rows = sorted(cells | {(0, 0), (0, 1)})
    random.shuffle(rows)
    episode, step = np.array(rows).T
    frame = log(100 * episode + step, episode=episode, step=step)
    data = Dataset.from_table(frame, terminated=False, max_gap=1)
    assert data.observations.tolist() == [
        100 * e + s for e, s in sorted(rows) if (e, s + 1) in rows
    ]
    assert (data.next_observations == data.observations + 1).all()
    assert len(data) + sum(map(len, data.reading.left_out.values())) == len(rows)


@pytest.mark.filterwarnings("ignore::lspi.data.exchange.steps.UnusedRowsWarning")
def test_days_on_which_a_log_never_has_a_row_are_no_gaps():
    days = np.busday_offset("2026-01-05", np.arange(30))
    table = log(np.arange(30), step=days)
    assert moves(table[::-1]) == [(i, i + 1) for i in range(29)]
    assert moves(table.drop(index=[7, 15])) == [
        (i, i + 1) for i in range(29) if i not in (6, 7, 14, 15)
    ]
    assert len(moves(table, max_gap=timedelta(days=1))) == 24
    assert len(moves(table[:10])) == 8  # One weekend shows no calendar.
    hours = (days[:, None] + np.arange(9, 17).astype("timedelta64[h]")).ravel()
    assert len(moves(log(np.arange(240), step=hours.astype("datetime64[s]")))) == 210
