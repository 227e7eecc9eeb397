"""A recorder with a folder loses no good row."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from lspi import Chunks, Dataset
from lspi.agents import LSPI
from lspi.data.exchange.steps import UnusedRowsWarning
from lspi.wrappers import Recorder
from tests.helpers import counter

UNCLOSED = """
import os, sys, gymnasium as gym
from lspi.wrappers import Recorder, VectorRecorder
env = Recorder(gym.make("MountainCar-v0"), folder=sys.argv[1], chunk_rows=20)
many = VectorRecorder(gym.make_vec("MountainCar-v0", 2), folder=sys.argv[2])
env.reset(), many.reset()
for _ in range(50):
    env.step(0), many.step([0, 0])
if hasattr(os, "fork") and os.fork():  # The child ends normally too, and must repeat no row.
    os.wait()
"""


def run(env, steps):
    env.reset()
    for _ in range(steps):
        if any(env.step(0)[2:4]):
            env.reset()
    return env


def test_a_program_that_ends_without_close(tmp_path):
    folders = [tmp_path / "one", tmp_path / "many"]
    subprocess.run([sys.executable, "-c", UNCLOSED, *folders], check=True)
    assert [len(Dataset.load(folder)) for folder in folders] == [50, 100]


def test_a_recorder_and_its_copy_that_are_dropped(tmp_path):
    env = run(Recorder(counter(), folder=tmp_path), 7)
    run(copy.deepcopy(env), 3)
    run(env, 2)
    del env
    assert len(Dataset.load(tmp_path)) == 12


@pytest.mark.parametrize("chunk_rows", [1, 10])
def test_one_bad_row_costs_only_itself(tmp_path, chunk_rows):
    env = gym.wrappers.TransformReward(counter(), lambda r: np.nan if r == 201 else r)
    with pytest.warns(UnusedRowsWarning, match="1 of .* rewards were not finite"):
        data = run(Recorder(env, folder=tmp_path, chunk_rows=chunk_rows), 30).dataset
    whole = run(Recorder(counter()), 30).dataset
    assert data.rewards.tolist() == [reward for reward in whole.rewards if reward != 201]
    assert data.metadata["unused_rows"] == 1


def test_other_files_do_not_break_a_folder_but_a_damaged_chunk_does(tmp_path):
    data = run(Recorder(counter(), folder=tmp_path), 30).dataset
    (tmp_path / "._x.lspi").write_bytes(b"\0\5\26\7")
    LSPI(gamma=0.5).fit(data).save(tmp_path / "agent.lspi")
    assert len(Chunks(tmp_path).load()) == 30
    (tmp_path / "x.lspi").write_bytes(b"PK")
    with pytest.raises(ValueError, match="damaged"):
        Dataset.load(tmp_path)
