"""Every file format, in and out."""

import gzip
import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

from lspi import Dataset
from tests.helpers import assert_same_dataset

pytestmark = pytest.mark.filterwarnings("ignore::lspi.data.exchange.steps.UnusedRowsWarning")
MACHINES = Path(__file__).with_name("machines.csv")
COLUMNS = {
    "observations": ["Condition", "Line", "Humidity"],
    "action": "Decision",
    "reward": "Profit",
    "episode": "Machine ID",
    "step": "Logged at",
    "terminated": False,
}
FRAME = pd.read_csv(MACHINES, parse_dates=["Logged at"])[:300]
FRAME.loc[FRAME["Machine ID"] == "M-003", "Logged at"] = FRAME["Logged at"].dt.normalize()
WRITERS = {
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, index=False),
    "a.csv.gz": FRAME.to_csv,
    "a.tsv.bz2": lambda path: FRAME.to_csv(path, sep="\t"),
    "records.json": lambda path: FRAME.to_json(path, orient="records", date_format="iso"),
    "columns.json": lambda path: FRAME.to_json(path, date_format="iso"),
    "a.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.PARQUET": FRAME.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_pandas_writes_is_read_alike(name, tmp_path):
    WRITERS[name](tmp_path / name)
    data = Dataset.from_table(tmp_path / name, **COLUMNS)
    assert_same_dataset(data, Dataset.from_table(FRAME, **COLUMNS))


def test_polars_and_pandas_agree_with_the_file():
    data = Dataset.from_table(MACHINES, **COLUMNS)
    assert (len(data), data.n_episodes, data.observations.shape[1]) == (1589, 30, 8)
    for frame in (pl.read_csv(MACHINES, try_parse_dates=True), pd.read_csv(MACHINES, dtype=str)):
        assert_same_dataset(Dataset.from_table(frame, **COLUMNS), data)


@pytest.mark.parametrize("suffix", ["xlsx", "json", "jsonl", "csv.gz", "tsv.zst", "parquet"])
def test_text_that_is_written_stays_text(suffix, tmp_path):
    texts = ["=1+1", "+cmd", "@x", "'=y", "http://a.b", "007", "Süd"]
    table = {"obs_note": texts, "obs_x": [None, *range(6)], "action": texts, "reward": [0.1] * 7}
    data = Dataset.from_table(table, terminated=True)
    data.to_table(path := tmp_path / f"out.{suffix}")
    assert Dataset.from_table(path).to_table().equals(data.to_table())
    if suffix == "xlsx":
        cells = [row[0] for row in openpyxl.load_workbook(path).active.iter_rows(min_row=2)]
        assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
            (t, "s", None) for t in texts
        ]
    elif suffix == "json":
        assert [row["action"] for row in json.loads(path.read_bytes())] == texts
    elif suffix == "csv.gz":
        assert gzip.decompress(path.read_bytes()).splitlines()[1].startswith(b'"\'=1+1"')


@pytest.mark.parametrize("name", ["a.docx", "a", "a.xlsx.gz", "a.csv.xz"])
def test_an_unknown_suffix_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match="names no table format"):
        Dataset([0], [0], [0], [0], [1]).to_table(tmp_path / name)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="names no table format"):
        Dataset.from_table(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.json", "a.jsonl", "a.csv.gz", "a.parquet"])
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_text("obs,action,reward\n")
    with pytest.raises(ValueError, match=name):
        Dataset.from_table(tmp_path / name)


def test_the_layout_can_be_stated(read, tmp_path):
    text = "obs:action:reward\n" * 60 + "3:0:1\n"
    assert read(text, delimiter=":", header_row=60, terminated=True).observations.tolist() == [3]
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        FRAME[:0].to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Log")
    assert Dataset.from_table(path, sheet="Log", **COLUMNS).reading.rows == 300
    with pytest.raises(ValueError, match="sheet must be one of 'Cover', 'Log'"):
        Dataset.from_table(path, sheet="Logs", **COLUMNS)


def test_blank_rows_keep_their_places(read, tmp_path):
    schema = read("obs_a,obs_b,action,reward\n1,2,0,0", terminated=True).schema
    (path := tmp_path / "states.csv").write_text("obs_b,obs_a\n5,6\n\n,\n  \n7,8\n")
    assert schema.observations(path)[0].tolist() == [[6, 5], [1, 2], [1, 2], [1, 2], [8, 7]]
    with pytest.raises(ValueError, match="row 4, column 'reward'"):
        read("obs,action,reward\n1,0,0\n  \n1,0,x", terminated=True)
