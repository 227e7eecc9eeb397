"""The tutorial's commands run in order, and print the lines that it shows."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from lspi.cli import main

ROOT = Path(__file__).parents[1]


def shape_of(line):
    """Estimates may differ from one processor to another, and so may the order of the rules."""
    return re.sub(r"\d+\.\d*| or unknown", "", line).split()


@pytest.mark.filterwarnings("default::UserWarning")
def test_from_a_log_to_an_exported_policy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    page, printed = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), []
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(block, {})
        elif kind == "text":
            assert [line for line in block.splitlines() if shape_of(line) not in printed] == []
        elif kind == "sh":
            for line in block.replace("\\\n", "").splitlines():
                if line.startswith("lspi "):
                    assert main(shlex.split(line)[1:]) == 0
                else:
                    subprocess.run(line, shell=True, check=True)
            printed = list(map(shape_of, capsys.readouterr().out.splitlines()))
    assert "Better than current practice" in Path("report.html").read_text(encoding="utf-8")
    assert Path("machines.onnx").stat().st_size < 2e6
