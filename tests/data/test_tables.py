from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import LSPI, MinimaxLSPI
from lspi.data.exchange.steps import UnusedRowsWarning
from tests.helpers import assert_same_dataset

SAMPLE = Path(__file__).with_name("log.csv")
TEXT = SAMPLE.read_text()
HEADER = "obs_0,action,reward,next_obs_0,terminated,truncated\n"


def test_the_sample():
    data = Dataset.from_table(SAMPLE)
    assert data.next_observations[1].tolist() == [1250.5, -0.125]
    assert (data.actions.tolist(), data.metadata["action_names"]) == (
        [0, 1, 1, 0],
        [["left", "right"]],
    )
    assert (data.terminated.tolist(), data.truncated.argmax()) == ([False, False, True, False], 1)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(",", "\t"),
        TEXT.replace(",", ";").replace(".", ","),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "Trial 4, rewards in euros\n\n" + TEXT,
        TEXT.replace("\n", "\n\n") + ",,,,,,,\n  \n",
        TEXT.upper().replace("_", " "),
        TEXT.replace(",", " , "),
        TEXT.replace("False", "no")
        .replace("True", "1.0")
        .replace("\n4.5,0.25,left", "\n4.5,0.25,LEFT"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert_same_dataset(read(text), Dataset.from_table(SAMPLE))


@pytest.mark.parametrize(("flags", "q"), [("false,True", 10), ("1,0.0", 1), ("True,1", 1)])
def test_a_time_limit_is_not_an_ending(read, flags, q):
    data = read(f"{HEADER}0,0.00000000,1,0,{flags}\n", gamma=0.9)
    assert LSPI().fit(data).q_values([0]) == approx(q)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,0,1,0,0,0\n\n0,inf,1,0,0,0", "row 4, column 'action': 'inf' is not a number"),
        (HEADER + "0,0,,0,0,0", "row 2, column 'reward': the cell is empty"),
        (HEADER + "0,0,1,0,0,0\nabc,0,1,0,0,0", "row 3, column 'obs_0': 'abc' is not a number"),
        (HEADER + "0,0,1,0,0,0\n0,1,1,0,0,0\n0,1O,1,0,0,0", "row 4, column 'action'"),
        (HEADER + "0,0,nan,0,0,0", "row 2, column 'reward'.*finite"),
        (HEADER + "0,0,1,0,2,0", "column 'terminated'.*neither"),
        (HEADER + '0,0,"1,234",0,0,0', "decimal mark or a thousands"),
        (HEADER + "0,0,1", "Expected 6 columns"),
        ("obs,action,reward,next_obs,done\n0,0,1,0,1", "done_means"),
        ("obs,action,reward,next_obs,finished\n0,0,1,0,1", "terminated=False"),
        ("x,action,reward\n0,0,1", "observations="),
        ("", "empty"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_users_own_columns_and_encoding(read):
    text = "Température;Pump;Gain;Next Température;Done\n1;-1;2;3;1\n"
    options = {
        "observations": "Température",
        "action": "Pump",
        "reward": "Gain",
        "encoding": "utf-16",
    }
    for meaning in ("terminated", "truncated"):
        data = read(text, done_means=meaning, **options)
        assert getattr(data, meaning).all() and data.terminated != data.truncated
    assert (data.next_observations.tolist(), data.action_space.start) == ([[3]], -1)


def test_a_step_log_joins_no_episodes(read):
    rows = ["a,0,0,5,0,0", "b,100,0,7,0,0", "a,1,0,6,0,1", "b,101,0,8,1,0"]
    with pytest.warns(UnusedRowsWarning, match="1 of 4 rows"):
        data = read("episode,obs,action,reward,terminated,truncated\n" + "\n".join(rows))
    assert (data.observations.tolist(), data.next_observations[:2].tolist()) == (
        [0, 100, 101],
        [1, 101],
    )
    assert (data.rewards.tolist(), data.terminated.tolist()) == ([5, 7, 8], [False, False, True])
    assert (data.metadata["unused_rows"], data.n_episodes, data.truncated[0]) == (1, 2, True)
    closed = read("episode,step,obs,action,reward,terminated\n1,2,9,,,\n1,0,7,0,1,0\n1,1,8,0,1,0")
    assert closed.next_observations.tolist() == [8, 9]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.parquet", None])
@pytest.mark.parametrize("env_id", ["LSPI/Bicycle-v0", "LSPI/Soccer-v0", "Taxi-v4"])
def test_round_trips_are_exact(tmp_path, name, env_id):
    data = lspi.collect(env_id, steps=300, seed=0)
    table = data.to_table(name and tmp_path / name)
    back = Dataset.from_table(tmp_path / name if name else table.to_pandas())
    assert back.columns.keys() == data.columns.keys()
    assert all(np.array_equal(values, back.columns[key]) for key, values in data.columns.items())


def test_named_actions_are_kept_and_stay_text(tmp_path):
    frame = pd.DataFrame(
        {"obs": [0, 0], "action": ["=1+1", "stay"], "reward": [1, "0"], "terminated": True}
    )
    (data := Dataset.from_table(frame, gamma=0.9)).to_table(tmp_path / "out.csv")
    assert '"\'=1+1"' in (tmp_path / "out.csv").read_text()
    assert Dataset.from_table(tmp_path / "out.csv").metadata["action_names"] == [["=1+1", "stay"]]
    LSPI().fit(data).save(tmp_path / "agent")
    agent = lspi.load(tmp_path / "agent")
    assert agent.predict(0)[0] == "=1+1" and agent.predict([0, 0])[0].tolist() == ["=1+1"] * 2


def test_an_action_column_for_each_agent():
    frame = {
        "obs": [0] * 4,
        "action_me": list("hhtt"),
        "action_you": [0, 1, 0, 1],
        "reward": [1, 2, 0, 0],
        "terminated": [1] * 4,
    }
    agent = MinimaxLSPI(gamma=0.9).fit(Dataset.from_table(frame, maximisers=["me"]))
    assert agent.player().act({"me": 0, "you": 0}) | agent.player("min").act({"me": 0}) == {
        "me": "h",
        "you": 0,
    }


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1,250.5", "2,000"], None, [1250.5, 2000]),
        (["1.250,5", "2.000"], None, [1250.5, 2000]),
        (["0,5", "2,000"], None, [0.5, 2]),
        (["1\xa0250,5", "-3"], None, [1250.5, -3]),
        (["1.250", "2.000"], None, [1.25, 2]),
        (["1.250", "2.000"], ",", [1250, 2000]),
        (["1,250", "2,000"], ".", [1250, 2000]),
    ],
)
def test_thousands_marks_follow_their_column(cells, decimal, values, tmp_path):
    rows = "".join(f"0;0;{cell};0;1\n" for cell in cells)
    (path := tmp_path / "log.csv").write_text(
        "obs;action;reward;next_obs;terminated\n" + rows, encoding="utf-8"
    )
    assert Dataset.from_table(path, decimal=decimal).rewards.tolist() == values
