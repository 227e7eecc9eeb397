"""Streaming to disk, and fitting from disk and on a cluster."""

import logging
import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from distributed import Client, LocalCluster
from pytest import approx

import lspi
from lspi import Chunks, Dataset
from lspi.agents import LSPI, TeamLSPI, TeamMinimaxLSPI
from lspi.features import Polynomial, Tabular
from lspi.wrappers import ParallelRecorder, Recorder, VectorRecorder
from tests.helpers import assert_same_dataset

PENDULUM = "LSPI/InvertedPendulum-v0"
pytestmark = pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")


def in_chunks(data, folder, parts=5):
    return Chunks.write(
        folder, (data[rows] for rows in np.array_split(np.arange(len(data)), parts))
    )


def taken_values(agent, data):
    """Only these are pinned down: elsewhere, rounding moves Q along a singular direction."""
    if isinstance(agent, TeamLSPI | TeamMinimaxLSPI):
        return agent.q_values(data.observations, data.actions)
    rows = np.arange(len(data))
    return agent.q_values(data.observations)[rows, *data.actions.reshape(len(data), -1).T]


@pytest.mark.parametrize(
    ("recorder", "make"),
    [
        (Recorder, lambda: gym.make("Taxi-v4", max_episode_steps=30)),
        (VectorRecorder, lambda: gym.make_vec("CartPole-v1", 4)),
        (ParallelRecorder, lambda: pettingzoo.make("parallel", "LSPI/Soccer-v0", max_cycles=30)),
    ],
)
def test_streaming_records_what_memory_would(recorder, make, tmp_path):
    streamed, held = recorder(make(), folder=tmp_path, chunk_rows=70), recorder(make())
    for env in (streamed, held):
        lspi.collect(env, steps=500, seed=0)
    assert streamed._log.rows < 70
    streamed.close()
    assert len(Chunks(tmp_path).paths) >= 7
    assert_same_dataset(Dataset.load(tmp_path), held.dataset)


def test_a_killed_recorder_leaves_only_whole_chunks(tmp_path):
    earlier = Chunks.write(tmp_path, [lspi.collect("CartPole-v1", steps=10, seed=0)]).paths[0]
    before = earlier.read_bytes()
    code = (
        "import sys, lspi, gymnasium as gym; from lspi.wrappers import Recorder; "
        "lspi.evaluate(None, Recorder(gym.make('CartPole-v1'), folder=sys.argv[1], chunk_rows=20), "
        "episodes=10**5)"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as child:
        while len(os.listdir(tmp_path)) < 30 and child.poll() is None:  # noqa: PTH208
            time.sleep(0.01)
        child.kill()
    assert len(Dataset.load(tmp_path)) > 400 and earlier.read_bytes() == before


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    env = Recorder(gym.make("LSPI/ChainWalk-v0"), folder=tmp_path, chunk_rows=10)
    env.reset()
    for _ in range(15):
        env.step(0)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError("No space left")))
        for _ in range(5):
            env.step(0)
    assert (len(Dataset.load(tmp_path)), len(env.dataset)) == (10, 20)


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (PENDULUM, {"features": Polynomial(3), "mirror": True, "max_iterations": 4}),
        ("LSPI/ChainWalk20-v0", {"features": None, "average_reward": True}),
        ("LSPI/Soccer-v0", {"max_iterations": 3}),
        ("LSPI/FlowControl-v0", {"features": Tabular()}),
        ("LSPI/SysAdmin-v0", {}),
        ("LSPI/TeamFlowControl-v0", {"max_iterations": 2}),
    ],
)
def test_a_fit_from_disk_equals_one_in_memory(env_id, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("lspi.lstd.sources.ROWS", 100)
    experiment = lspi.recipe(env_id)
    data = experiment.collect(steps=6000, seed=0, max_episode_steps=100)
    held, read = (
        experiment.agent(**settings).fit(each) for each in (data, in_chunks(data, tmp_path))
    )
    values = [taken_values(agent, data[:500]) for agent in (held, read)]
    # Soccer's 900 weights rest on few rows each, which magnifies the order of summation.
    tolerance = 1e-6 if "Soccer" in env_id else 1e-8
    assert values[1] == approx(values[0], abs=tolerance * abs(values[0]).max())


def test_the_no_argument_fit_from_disk(tmp_path):
    agent = LSPI().fit(in_chunks(lspi.collect(PENDULUM, episodes=100, seed=0), tmp_path))
    assert lspi.evaluate(agent, PENDULUM, episodes=5, seed=0, max_episode_steps=300).successes.all()


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_gives_the_same_answer_even_if_a_worker_is_killed(tmp_path):
    experiment = lspi.recipe(PENDULUM)
    data = experiment.collect(steps=70_000, seed=0)
    truth = experiment.agent().fit(data).q_values(data.observations)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        killed = []

        def kill_one(iteration, agent):
            if iteration.number == 2:
                holder = next(worker for worker, keys in client.has_what().items() if keys)
                killed.append(client.run(os.getpid, workers=[holder])[holder])
                os.kill(killed[0], signal.SIGKILL)

        for source, callback in ((in_chunks(data, tmp_path), None), (data, kill_one)):
            agent = experiment.agent().fit(source, client=client, callback=callback)
            assert agent.q_values(data.observations) == approx(truth, abs=1e-8)
    assert killed
