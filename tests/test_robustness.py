"""Every agent on every kind of data; and copies, other processes and interruptions."""

import copy
import multiprocessing
import os
import pickle
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from sklearn.base import clone

import lspi
from lspi import agents
from lspi.envs.inspection import make
from lspi.envs.registry import MULTI_AGENT, SINGLE_AGENT
from lspi.features import Polynomial
from lspi.wrappers import FixedOpponent, JointAction, ParallelRecorder, Recorder, VectorRecorder

pytestmark = pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")

ENVS = {
    "labels": lambda: gym.make("LSPI/ChainWalk-v0"),
    "numbers": lambda: gym.make("LSPI/InvertedPendulum-v0", max_episode_steps=30),
    "masks": lambda: gym.make("LSPI/Tetris-v0", width=4, height=4, max_episode_steps=30),
    "tuples": lambda: gym.make("Blackjack-v1"),
    "continuous actions": lambda: gym.make("Pendulum-v1"),
    "team": lambda: make("LSPI/SysAdmin-v0", 20, n_machines=2),
    "game": lambda: make("LSPI/FlowControl-v0", 20, capacity=4),
    "team game": lambda: make("LSPI/TeamFlowControl-v0", 20, wiring=[[0, 1]], capacity=2),
}
KINDS = [*ENVS, "weights", "chunks", "one row"]
FEW = {"max_iterations": 2}
ON_DATA = {
    **dict.fromkeys(["LSPI", "MinimaxLSPI", "TeamLSPI", "TeamMinimaxLSPI", "FQI"], FEW),
    **{name: {} for name in ("LSTD", "RecursiveLSTD", "ApproximateLP")},
    **{name: {} for name in ("Portfolio", "BehaviourCloning")},
    **{
        name: {"passes": 2}
        for name in [
            "TD",
            "QLearning",
            "SARSA",
            "TeamQLearning",
            "MinimaxQ",
            "DistributedReward",
            "DistributedValue",
        ]
    },
}
ROLLING = FEW | {"states": 20, "rollouts": 2, "horizon": 5, "validation_episodes": 2, "gamma": 0.9}
ON_ENVS = {
    "RCPI": ROLLING,
    "CBMPI": ROLLING | {"features": Polynomial(1)},
    "PolicySearch": {"features": Polynomial(1), "generations": 2, "population": 4, "episodes": 2},
    "PolicyGradient": FEW | {"episodes": 3, "gamma": 0.9},
    "LambdaPI": FEW | {"episodes": 3, "gamma": 0.9},
}
HOME = {
    **dict.fromkeys([*ON_DATA, *ON_ENVS], "numbers"),
    **dict.fromkeys(["MinimaxLSPI", "MinimaxQ"], "game"),
    **dict.fromkeys(["TeamLSPI", "TeamQLearning", "ApproximateLP"], "team"),
    **dict.fromkeys(["DistributedReward", "DistributedValue"], "team"),
    "TeamMinimaxLSPI": "team game",
}


@cache
def dataset(kind):
    if kind == "weights":
        return lspi.exact_transitions("LSPI/ChainWalk-v0")
    return lspi.collect(
        ENVS.get(kind, ENVS["numbers"])(), steps=1 if kind == "one row" else 120, seed=0
    )


def unfitted(name, kind):
    if name in ON_DATA:
        discount = {} if name == "BehaviourCloning" else {"gamma": 0.9}
        return getattr(agents, name)(seed=0, **discount, **ON_DATA[name])
    env = ENVS.get(kind, ENVS["labels" if kind == "weights" else "numbers"])()
    return getattr(agents, name)(env, seed=0, **ON_ENVS[name])


def answers(agent, data):
    seen = data.observations[:20]
    if isinstance(agent, agents.TD | agents.LSTD):
        return agent.values(seen)
    masks = None if data.action_masks is None else data.action_masks[:20]
    return agent.policy_.choose(seen, masks, np.random.default_rng(0))


def test_the_tables_cover_every_agent():
    public = (getattr(agents, name) for name in agents.__all__)
    kinds = {each.__name__ for each in public if isinstance(each, type) and hasattr(each, "fit")}
    assert kinds == set(HOME)


@pytest.mark.parametrize("name", HOME)
@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_works_or_says_which_to_use(name, kind, tmp_path):
    data = dataset(kind)
    source = lspi.Chunks.write(tmp_path, [data[:60], data[60:]]) if kind == "chunks" else data
    try:
        agent = unfitted(name, kind).fit(source)
    except (ValueError, TypeError) as error:
        assert kind != HOME[name]
        advised = re.search(r"use (\w*LSPI|Stable-Baselines3)", str(error))
        assert advised, error
        if advised[1] in ON_DATA:
            assert advised[1] != name and unfitted(advised[1], kind).fit(source).report_.iterations
        return
    given = answers(agent, data)
    assert len(given) == len(data.observations[:20]) and np.isfinite(given).all()
    if not isinstance(agent, agents.TD | agents.LSTD):
        assert all(action in data.action_space for action in given)
        if agent.policy_.schema.is_continuous:
            with pytest.raises(ValueError, match="use predict"):
                agent.probabilities(data.observations[:20])
        elif not agent.policy_.schema.is_game:
            masks = None if data.action_masks is None else data.action_masks[:20]
            probabilities = agent.probabilities(data.observations[:20], masks)
            assert probabilities.sum(axis=1) == pytest.approx(1)
            taken = agent.policy_.schema.action_indices(given)
            assert probabilities[np.arange(len(taken)), taken].all()


def _fit_and_answer(agent, fitted, data):
    return answers(agent.fit(data), data), answers(fitted, data)


@pytest.mark.parametrize("name", HOME)
def test_an_agent_survives_copies_and_files(name, tmp_path):
    data = dataset(HOME[name])
    agent = pickle.loads(pickle.dumps(unfitted(name, HOME[name]))).fit(data)
    agent.save(tmp_path / "agent")
    for twin in (
        copy.deepcopy(agent),
        pickle.loads(pickle.dumps(agent)),
        lspi.load(tmp_path / "agent"),
        clone(agent).fit(data),
    ):
        np.testing.assert_array_equal(answers(twin, data), answers(agent, data))
        assert type(twin) is type(agent) and str(twin.report_) == str(agent.report_)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_agents_fit_and_act_in_other_processes(method):
    jobs = [
        (unfitted(name, kind), unfitted(name, kind).fit(dataset(kind)), dataset(kind))
        for name, kind in HOME.items()
    ]
    with multiprocessing.get_context(method).Pool(1) as pool:
        results = pool.starmap_async(_fit_and_answer, jobs).get(300)
    for (_, fitted, data), result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result, [answers(fitted, data)] * 2)


def _steps(env):
    if isinstance(env, pettingzoo.ParallelEnv):
        return [env.step(dict.fromkeys(env.agents, 1))[:2] for _ in range(2)]
    return [env.step(np.ones(env.action_space.shape, int))[:2] for _ in range(2)]


def _started():
    soccer, network = make("LSPI/Soccer-v0"), make("LSPI/SysAdmin-v0")
    envs = [
        *map(make, SINGLE_AGENT | MULTI_AGENT),
        *(gym.make_vec(env_id, 3) for env_id in SINGLE_AGENT),
        Recorder(make("LSPI/Tetris-v0")),
        VectorRecorder(gym.make_vec("LSPI/Bicycle-v0", 2)),
        ParallelRecorder(make("LSPI/PowerGrid-v0")),
        FixedOpponent(soccer),
        JointAction(network),
    ]
    for env in envs:
        env.reset(seed=0)
    return envs


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["deepcopy", "fork", "spawn"])
def test_a_running_env_goes_on_from_where_it_was_copied(method):
    envs = _started()
    if method == "deepcopy":
        found = [_steps(copy.deepcopy(env)) for env in envs]
    else:
        with multiprocessing.get_context(method).Pool(1) as pool:
            found = pool.map_async(_steps, envs).get(300)
    np.testing.assert_equal(found, [_steps(env) for env in envs])


def test_a_read_only_install_compiles_in_memory(tmp_path):
    # Files stand where the cache folders would go, which stops even the superuser.
    package = tmp_path / "lspi"
    shutil.copytree(
        Path(lspi.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (blocked := tmp_path / "home").touch()
    settings = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    settings |= {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    script = "import lspi; print(lspi.__file__, len(lspi.collect('LSPI/ChainWalk-v0', steps=7)))"
    out = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=settings, text=True
    )
    assert out.split() == [str(package / "__init__.py"), "7"] and not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("name", ["LSPI", "QLearning", "RCPI", "PolicyGradient"])
def test_an_interrupted_fit_leaves_the_agent_as_it_was(name):
    data = dataset("numbers")
    agent = unfitted(name, "numbers").fit(data)
    before = answers(agent, data)

    def interrupt(*progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agent.fit(data[:50], callback=interrupt)
    np.testing.assert_array_equal(answers(agent, data), before)
