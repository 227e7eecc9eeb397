"""Columns of every kind keep their names and meanings, from a table to `predict`."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import LSPI
from lspi.data.oddities import SuspectDataWarning

HERE = Path(__file__).parent
SHOP = pd.DataFrame(
    {
        "Price": [1.0, None, 3.0, 8.0],
        "Town": ["Süd", "North", "North", "North"],
        "Open": [True, False, True, True],
    }
)


def decisions(frame, action=0, reward=0.0, **options):
    frame = pd.DataFrame(frame)
    options = {"observations": list(frame), "terminated": True} | options
    return Dataset.from_table(frame.assign(action=action, reward=reward), **options)


def encode(data, values):
    return data.schema.observations(values)[0].tolist()


def test_each_kind_has_its_positions():
    data = decisions(SHOP)
    assert [(c.name, c.kind, list(c.positions)) for c in data.schema.columns] == [
        ("Price", "number", [0, 1]),
        ("Town", "category", [2, 3]),
        ("Open", "flag", [4]),
    ]
    assert data.observations[:2].tolist() == [[1, 0, 0, 1, 1], [3, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame[["Open", "Town", "Price"]].assign(extra=[[1], [], [2], None]),
        lambda frame: frame.rename(columns=str.upper).astype({"TOWN": "category"}),
        lambda frame: pl.from_pandas(frame).cast({"Town": pl.Categorical}),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.set_index("Town"),
        lambda frame: decisions(frame).to_table(),
        lambda frame: decisions(frame).observations,
    ],
)
def test_any_table_is_read_by_name(form):
    assert encode(data := decisions(SHOP), form(SHOP)) == data.observations.tolist()


def test_one_row_is_one_observation():
    schema = decisions(SHOP).schema
    for row in (SHOP.iloc[0], SHOP.iloc[0].to_dict(), [1, "Süd", True]):
        batch, single = schema.observations(row)
        assert single and batch.tolist() == [[1, 0, 0, 1, 1]]


def test_what_the_log_never_held():
    data = decisions(SHOP)
    asked = {"Price": [None], "Town": ["West"], "Open": [None]}
    assert encode(data, asked) == [[3, 1, 0.75, 0.25, 1]]
    asked["Town"] = [unicodedata.normalize("NFD", " SÜD")]
    assert encode(data, asked)[0][2:4] == [0, 1]
    with pytest.raises(ValueError, match=r"\['Town'\] are missing"):
        encode(data, SHOP.drop(columns="Town"))
    with pytest.raises(ValueError, match="row 0, column 'Price': 'dear' is not a number"):
        encode(data, asked | {"Price": ["dear"]})


def test_a_saved_agent_predicts_by_name(tmp_path):
    frame = pd.DataFrame({"a": [0, 0, 1, 1] * 10, "b": [1, 1, 0, 0] * 10})
    actions, rewards = [0, 1, 0, 1] * 10, [1, 0, 0, 1] * 10
    from_arrays = Dataset(frame, actions, rewards, frame[["b", "a"]], [1] * 40)
    assert np.array_equal(from_arrays.next_observations, frame)
    for data in (decisions(frame, actions, rewards), from_arrays):
        LSPI(gamma=0.9).fit(data).save(tmp_path / "agent")
        agent = lspi.load(tmp_path / "agent")
        assert agent.predict(frame[["b", "a"]][1:3])[0].tolist() == [0, 1]
        assert agent.predict({"b": 0, "a": 1})[0] == 1


@pytest.mark.parametrize("states", [["new", "worn"], [10**17, 10**17 + 1], [10**19, 10**19 + 1]])
def test_states_that_are_labels(read, states):
    rows = [f"{states[s]},{a},{int(s == a)}\n" for s in (0, 1) for a in (0, 1)]
    agent = LSPI().fit(read("obs,action,reward\n" + "".join(rows * 5), terminated=True))
    assert [agent.predict(state)[0] for state in states] == [0, 1]
    assert agent.predict(states[::-1])[0].tolist() == [1, 0]
    assert agent.predict({"obs": "never seen"})[0] in (0, 1)


@pytest.mark.parametrize(
    "cells",
    [
        [[1.5, 2], [3, None]],
        [np.array([1.5, 2]), np.array([3, np.nan])],
        [{"x": 1.5, "y": 2}, {"x": 3}],
    ],
)
def test_a_vector_or_a_mapping_in_a_cell(read, cells):
    frame = pd.DataFrame({"obs": cells, "action": 0, "reward": 0, "unused": [{"a": [1]}, [2]]})
    expected = [[1.5, 2, 0], [3, 2, 1]]
    for data in (
        Dataset.from_table(frame, terminated=True),
        read(frame.to_csv(index=False), terminated=True),
    ):
        assert data.observations.tolist() == encode(data, frame) == expected
        assert encode(data, {"obs": cells[1]}) == expected[1:]


def test_vectors_must_keep_their_length():
    with pytest.raises(ValueError, match="column 'v': its vectors differ in length"):
        decisions({"v": [[1, 2], [3]]})
    with pytest.raises(ValueError, match="vectors of 3, not of 2"):
        encode(decisions({"v": [[1, 2], [3, 4]]}), {"v": [1, 2, 3]})


def test_a_cell_runs_no_code(read, tmp_path):
    with pytest.raises(ValueError, match="not a mapping of plain values"):
        read(f"obs;action;reward\n{{'a': open(r'{tmp_path}/x', 'w')}};0;0", terminated=True)
    assert not (tmp_path / "x").exists()


def test_a_time_keeps_the_cycles_that_matter():
    times = pd.Series(pd.date_range("2026-01-05", periods=1000, freq="5h"))
    weekend, actions = times.dt.day_of_week >= 5, np.random.default_rng(0).integers(2, size=1000)
    data = decisions({"at": times}, actions, 1.0 * (actions == weekend))
    assert data.schema.columns[0].cycles == ("week",)
    later = {"at": ["2027-06-02 12:00", "2027-06-05 20:00"]}
    assert LSPI().fit(data).predict(later)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    "cells",
    [
        pd.date_range("2026", periods=150, freq="7h"),
        1.7e9 + 0.1 * np.arange(150),
        np.random.default_rng(1).permutation(150) + 1000,
        [f"order {number}" for number in range(150)],
    ],
)
def test_an_id_or_a_clock_is_named_and_ignored(cells):
    x = np.random.default_rng(0).normal(size=150)
    with pytest.warns(SuspectDataWarning, match="'odd' looks like .* ignored"):
        data = decisions({"x": x, "odd": cells}, reward=x)
    assert data.observations.tolist() == encode(data, {"x": x}) == [[each, 0] for each in x]
    assert encode(data, np.array([2.0, 1.8e9])) == [[2, 0]]
    kinds = {"odd": data.schema.columns[1].kind}
    assert decisions({"x": x, "odd": cells}, reward=x, kinds=kinds).observations[:, 1:].any()


def test_a_sorted_column_that_matters_is_kept():
    x = np.linspace(0, 1, 200)
    with pytest.warns(SuspectDataWarning, match="It is kept"):
        assert decisions({"x": x, "y": x % 0.01}, reward=x).observations[:, 0] == approx(x)


def test_a_wild_cell_is_named():
    x = np.random.default_rng(0).normal(size=300)
    x[17] = -999
    with pytest.warns(SuspectDataWarning, match="'x' .* -999 in row 17"):
        decisions({"x": x})


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="column 'note' has 201 categories, over the limit of 200"):
        decisions({"x": 0, "note": [f"n{i}" for i in range(201)]})
    with pytest.raises(ValueError, match="column 'note' has 10,001 categories"):
        decisions({"note": [f"n{i}" for i in range(10_001)]})


def test_codes_are_categories_if_the_user_says_so(read):
    text = "obs_zip,obs_x,action,reward\n01,0,0,0\n1,0,0,0\n"
    data = read(text, terminated=True, kinds={"obs_zip": "category"})
    assert data.schema.columns[0].categories == ("01", "1")


def test_thousands_points_follow_the_other_columns(read):
    data = Dataset.from_table(HERE / "thousands_points.csv")
    assert data.observations[:, 1].tolist() == [1200, 1350, 1100, 800, 1020]
    assert data.next_observations[:, 0].tolist() == [22.125, 20.75, 19.5, 19, 18.5]
    with pytest.raises(ValueError, match=r"'1.200' may have a decimal mark or a thousands"):
        read("obs;action;reward\n1.200;0;0\n800;0;0", terminated=True)


def test_numbers_with_units_are_never_labels():
    data = decisions({"price": ["$1,200.50", "-$3"], "share": ["12%", "7,5 %"]})
    assert data.observations.tolist() == [[1200.5, 0.12], [-3, 0.075]]
    with pytest.raises(ValueError, match="'0 kg' is not a number"):
        decisions({"mass": [f"{number} kg" for number in range(30)]})


def test_a_table_read_like_another():
    data, other = decisions(SHOP, ["a", "b", "c", "a"]), SHOP[["Town", "Open", "Price"]][2:]
    alike = decisions(other, "c", like=data.schema, observations=None)
    assert np.array_equal(alike.observations, data.observations[2:])
    assert alike.actions.tolist() == [2, 2] and alike.action_space == data.action_space


def test_tables_that_disagree_on_a_kind_do_not_join():
    with pytest.raises(ValueError, match=r"column 'x' is a .* like="):
        decisions({"x": [1.5], "y": 0}) + decisions({"x": ["low"], "y": 0})


def test_dict_spaces_are_matched_by_key():
    parts = [("a", spaces.Box(0, 9, (1,))), ("b", spaces.Box(0, 9, (2,)))]
    seen = [{"a": [1], "b": [2, 3]}]
    first, second = (
        Dataset(seen, [0], [0], seen, [1], observation_space=spaces.Dict(order))
        for order in (parts, parts[::-1])
    )
    assert second.observations.tolist() == [[2, 3, 1]]
    assert (first + second).observations.tolist() == [[1, 2, 3]] * 2


ROW = st.fixed_dictionaries(
    {
        "size": st.none() | st.floats(-1e6, 1e6),
        "colour": st.sampled_from(["red", "Red", "=1+1", "été", "a,b", 'x"y']),
        "action": st.sampled_from(["go", "stop", "-"]),
    }
)


@settings(max_examples=25)
@given(st.lists(ROW, max_size=6), st.lists(ROW, max_size=6))
def test_joined_tables_hold_the_cells_of_both(first, second):
    usual = {"size": 1.0, "colour": "red", "action": "go"}
    tables = [[usual, *first], [*second, usual]]
    parts = [
        Dataset.from_table(
            [row | {"reward": 0} for row in rows], observations=names, terminated=True
        )
        for rows, names in zip(tables, (["size", "colour"], ["colour", "size"]), strict=True)
    ]
    written = Dataset.concatenate(parts).to_table().select(["obs_size", "obs_colour", "action"])
    assert written.rename_columns(list(usual)).to_pylist() == tables[0] + tables[1]
