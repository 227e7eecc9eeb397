"""From an export to decisions, as an analyst types it."""

import json
import shlex
import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import lspi
from lspi import Chunks, Dataset
from lspi.agents import LSPI
from lspi.cli import main
from lspi.features import Tabular
from tests.deployment import feed, opened

pytestmark = pytest.mark.filterwarnings("default::lspi.data.exchange.steps.UnusedRowsWarning")
COLUMNS = (
    "--observations Condition Line Humidity --action Decision --reward Profit "
    '--episode "Machine ID" --step "Logged at" --terminated none'
)
BEST = ["run", "service", "replace"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copy(Path(__file__).with_name("machines.csv"), tmp_path)
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return command


@pytest.mark.filterwarnings("default:the log had nothing like")
def test_the_machines(run):
    run(f"fit machines.csv -o m.lspi {COLUMNS} --gamma 0.9")
    states = pd.DataFrame(
        [
            {"Humidity": humidity, "Note": "=x", "Line": line, "Condition": condition}
            for humidity in (40, 55, None)
            for line in ("North", "Süd", "East 2", "a new line")
            for condition in ("new", "worn", "failing")
        ]
    )
    states.to_csv("states.csv", index=False)
    answers = run("predict m.lspi states.csv --json")
    assert answers == {"action": BEST * 12, "supported": list(states.Line != "a new line")}
    values = lspi.load("m.lspi").q_values(states).max(axis=1).reshape(-1, 3)
    assert values.mean(axis=0) == approx([86.79, 79.45, 63.11], rel=0.02)
    run("predict m.lspi machines.csv -o out.xlsx")
    assert len(pd.read_excel("out.xlsx", engine="openpyxl")) == 1619
    states.rename(columns={"Line": "Site"}).to_csv("states.csv")
    assert "['Line'] are missing" in run("predict m.lspi states.csv", status=2)


def test_inspect_shows_what_was_understood(run):
    frame = pd.read_csv("machines.csv")
    frame.drop(index=4).to_csv("machines.csv", index=False)  # A day of M-003.
    facts = run(f"inspect machines.csv {COLUMNS} --json")
    assert {c["name"]: (c["role"], c["kind"]) for c in facts["columns"]} == {
        "Condition": ("observation", "category"),
        "Line": ("observation", "category"),
        "Humidity": ("observation", "number"),
        "Machine ID": ("episode", "category"),
        "Logged at": ("step", "time"),
        "Decision": ("action", "category"),
        "Profit": ("reward", "number"),
        "Remark": ("unused", ""),
    }
    assert [c["name"] for c in facts["columns"] if c.get("idle")] == ["Line", "Humidity"]
    assert (facts["episodes"], facts["cuts"]) == (31, {"steps are missing after it": [9]})
    left_out = sorted(row for rows in facts["left_out"].values() for row in rows)
    kept = pd.read_csv("machines.csv").drop(index=[row - 2 for row in left_out])
    assert len(kept) == facts["transitions"]
    assert facts["return"]["mean"] == approx(kept.Profit.sum() / 31)
    assert facts["action_shares"] == [approx(kept.Decision.value_counts(normalize=True).to_dict())]
    text = run(f"inspect machines.csv {COLUMNS}")
    assert "East 2, North, Süd" in text and "Cut at 1 (steps are missing after it): row 9" in text


def test_an_error_names_the_flag_that_settles_it(run):
    columns = COLUMNS.replace('--step "Logged at"', "")
    assert "(here: --step;" in run(f"inspect machines.csv {columns}", status=2)


def test_one_answer_for_each_row(run):
    Path("log.csv").write_text("obs:action:reward\n" + "0:10:1\n0:50:0\n9:10:0\n9:50:1\n" * 2)
    run("fit log.csv -o agent --terminated all --delimiter : --header-row 1")
    Path("states.csv").write_text("obs\n9\n\n9\n")
    assert run("predict agent states.csv --json") == {"action": [50, 10, 50]}


def test_unknown_suffixes_are_refused(run):
    assert ".gif" in run("render random LSPI/ChainWalk-v0 -o a.mp4", status=2)
    Path("log.docx").write_text("obs,action,reward")
    assert "names no table format" in run("inspect log.docx", status=2)
    run("collect LSPI/ChainWalk-v0 --steps 20 -o log.jsonl")
    assert run("inspect log.jsonl --json")["transitions"] == 20


def test_a_fit_never_damages_its_folder(run):
    (path,) = Chunks.write("folder", [lspi.collect("LSPI/ChainWalk-v0", steps=99, seed=0)]).paths
    before = path.read_bytes()
    assert "holds data, which would be lost" in run(f"fit folder -o folder/{path.name}", status=2)
    for _ in range(2):
        run("fit folder -o folder/agent.lspi")
    assert path.read_bytes() == before and len(Dataset.load("folder")) == 99


def test_chunks_from_tables_that_were_read_apart(tmp_path):
    rows = [("red", "stop", 1), ("red", "wait", 0), ("green", "go", 2), ("green", "stop", 0)]
    frame = pd.DataFrame(rows, columns=["obs", "action", "reward"])
    parts = (Dataset.from_table(part, terminated=True) for part in (frame[:2], frame[2:]))
    agent = LSPI().fit(Chunks.write(tmp_path, parts))
    assert agent.predict(["red", "green"])[0].tolist() == ["stop", "go"]


def test_an_agent_is_explained_reported_and_exported_with_the_flags_of_its_fit(run):
    run(f"fit machines.csv -o m.lspi {COLUMNS.replace(' Humidity', '')} --gamma 0.9 --seed 0")
    verdict = lspi.load("m.lspi").assessment_.to_json()
    facts = run("explain m.lspi machines.csv -o rules.lspi --json")
    assert facts["importances"]["Condition"] > 0.3 > facts["importances"]["Line"]
    assert "If Condition is" in run("explain m.lspi machines.csv --max-leaves 3")
    assert run("report m.lspi machines.csv -o m.html --json")["assessment"] == verdict
    assert "m.lspi on machines.csv" in Path("m.html").read_text(encoding="utf-8")
    assert "input   Condition: string [rows]" in run("export rules.lspi -o m.onnx --deterministic")
    states = pd.DataFrame({"Condition": ["new", "worn", "failing"], "Line": "North"})
    session = opened("m.onnx")
    assert session.run(["action"], feed(session, states))[0].tolist() == BEST
    newer = pd.read_csv("machines.csv").query("Line != 'North' and Condition != 'failing'")
    newer.to_csv("newer.csv", index=False)
    assert run("report m.lspi newer.csv -o m.html --json")["assessment"] != verdict
    before = Path("machines.csv").read_bytes()
    for command in ("report", "explain"):
        run(f"{command} m.lspi machines.csv -o machines.csv", status=2)
    assert Path("machines.csv").read_bytes() == before
    assert "needs a saved agent" in run("export random -o random.onnx", status=2)
    pd.read_csv("machines.csv").drop(columns="Profit").to_csv("other.csv")
    assert "Profit" in run("report m.lspi other.csv -o m.html", status=2)


@pytest.mark.filterwarnings("default:the log had nothing like")
def test_predict_marks_the_rows_that_the_log_had_nothing_like(run):
    log = lspi.collect("CartPole-v1", steps=300, seed=0)
    LSPI(lspi.features.Polynomial(1), gamma=0.9).fit(log).save("pole.lspi")
    rows = pd.DataFrame(log.observations[:3], columns=[f"obs_{i}" for i in range(4)])
    rows.to_csv("usual.csv", index=False)
    rows.assign(obs_1=[0, 1e6, 0]).to_csv("odd.csv", index=False)
    assert run("predict pole.lspi odd.csv --json")["supported"] == [True, False, True]
    assert list(run("predict pole.lspi usual.csv --json")) == ["action"]
    assert run("predict pole.lspi usual.csv --supported --json")["supported"] == [True] * 3
    assert list(run("predict pole.lspi odd.csv --no-supported --json")) == ["action"]


def test_predict_obeys_a_tables_masks(run):
    rows = pd.DataFrame(
        {"obs_0": [0, 0, 1, 1] * 5, "action": [0, 1] * 10, "mask_0": 1, "mask_1": 1}
    )
    rows.assign(reward=rows.action, terminated=1).to_csv("log.csv", index=False)
    run("fit log.csv -o a.lspi --gamma 0 --terminated all --features tabular")
    rows[:2].assign(mask_1=[1, 0]).to_csv("states.csv", index=False)
    assert run("predict a.lspi states.csv --json")["action"] == [1, 0]
    rows[:2][["obs_0"]].to_csv("bare.csv", index=False)
    assert "--no-masks" in run("predict a.lspi bare.csv", status=2)
    assert run("predict a.lspi bare.csv --no-masks --json")["action"] == [1, 1]
    assert "log.csv holds data" in run("export a.lspi -o log.csv", status=2)
    assert "a.lspi holds no dataset" in run("fit a.lspi -o b.lspi", status=2)


@pytest.mark.filterwarnings("default::lspi.data.oddities.SuspectDataWarning")
def test_an_agent_fitted_in_python_remembers_how_its_table_was_read(run):
    table = pd.read_csv("machines.csv")
    table.loc[40, "Decision"] = "run."
    table.to_csv("slip.csv", index=False)
    data = Dataset.from_table(
        "slip.csv", observations=pd.Index(["Condition", "Line"]), action="Decision",
        reward="Profit", episode="Machine ID", step="Logged at", terminated=False,
        max_gap=timedelta(days=2),
    )  # fmt: skip
    (agent := LSPI(Tabular(), gamma=0.9).fit(data)).save("m.lspi")
    verdict = lspi.assess(agent, data, seed=0).to_json()
    assert run("assess m.lspi slip.csv --seed 0 --json") == verdict
