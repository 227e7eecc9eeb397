import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import lspi
from lspi import Dataset
from lspi.agents import LSPI
from lspi.features import Fourier, Polynomial, RBFGrid, StateActionFeatures, Tabular, TileCoding
from tests.helpers import assert_same_dataset, identity, random_data

SAVED = Path(__file__).parent / "saved"


def full_dataset():
    return Dataset(
        [{"a": 1, "b": (np.float32([0.5]), np.array([0, 2]))}] * 2,
        [[1, 0], [0, 2]],
        [0.5, -1],
        [{"a": 2, "b": (np.float32([1.5]), np.array([1, 1]))}] * 2,
        [0, 1],
        [1, 0],
        observation_space=spaces.Dict(
            b=spaces.Tuple([spaces.Box(-np.inf, 9, (1,)), spaces.MultiDiscrete([2, 3])]),
            a=spaces.Discrete(2, start=1),
        ),
        action_space=spaces.MultiDiscrete([2, 3]),
        action_masks=np.ones((2, 5)),
        next_action_masks=[[1, 0, 0, 1, 1]] * 2,
        weights=[1, 2.5],
        episode_ids=[7, 3],
        states=np.uint8([[1], [2]]),
        agent_rewards=[[0.5, -0.5], [-1, 1]],
        local_rewards=[[1, 2], [3, 4]],
        metadata={"gamma": 0.9, "agents": ["é", "b"], "odd": {1: (np.inf, None), "$type": "x"}},
    )


def test_every_field_survives(tmp_path):
    data = full_dataset()
    data.save(tmp_path / "no-suffix")
    assert list(tmp_path.iterdir()) == [tmp_path / "no-suffix"]
    for loaded in (Dataset.load(tmp_path / "no-suffix"), lspi.load(SAVED / "v1-dataset.lspi")):
        assert_same_dataset(loaded, data)
        assert loaded.metadata == data.metadata


def test_an_agent_of_format_1_still_opens():
    agent = lspi.load(SAVED / "v1-pendulum.lspi")
    assert agent.report_.status == "converged"
    assert lspi.evaluate(
        agent, agent.policy_.schema.metadata["env_id"], episodes=5, seed=0
    ).successes.all()


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@pytest.mark.parametrize(
    "features",
    [None, Tabular(), Polynomial(2), RBFGrid(2), Fourier(1), TileCoding(2, 2),
     make_pipeline(StandardScaler(), Nystroem(n_components=9))],
)  # fmt: skip
def test_an_agent_comes_back_whole(tmp_path, features):
    data = random_data(np.random.default_rng(0), action_space=spaces.Discrete(4))
    agent = LSPI(features, gamma=0.5, max_iterations=4, seed=3, ridge=0.1).fit(data)
    agent.save(tmp_path / "agent")
    loaded = lspi.load(tmp_path / "agent")
    assert (loaded.q_values(data.observations) == agent.q_values(data.observations)).all()
    assert (loaded.predict(data.observations)[0] == agent.predict(data.observations)[0]).all()
    assert str(loaded.report_) == str(agent.report_)
    assert (loaded.at_iteration(1).weights_ == agent.at_iteration(1).weights_).all()
    assert (loaded.fit(data[:99]).weights_ == agent.fit(data[:99]).weights_).all()


@pytest.mark.parametrize(
    "wrap", [identity, lambda f: StateActionFeatures(lambda x: f(x)[:, :3, None])]
)
def test_a_function_is_asked_for_again_and_checked(tmp_path, wrap):
    agent = LSPI(wrap(np.tanh), gamma=0.2).fit(random_data(np.random.default_rng(0)))
    agent.save(path := tmp_path / "agent")
    assert (lspi.load(path, features=wrap(np.tanh)).weights_ == agent.weights_).all()
    with pytest.raises(ValueError, match="features="):
        lspi.load(path)
    with pytest.raises(ValueError, match="not the features"):
        lspi.load(path, features=wrap(np.sin))


def test_an_estimator_that_names_other_code_must_be_trusted(tmp_path):
    data, path = random_data(np.random.default_rng(0)), tmp_path / "agent"
    LSPI(FunctionTransformer(identity), gamma=0.2).fit(data).save(path)
    with pytest.raises(ValueError, match=r"tests\.helpers\.identity.*trusted"):
        lspi.load(path)
    with pytest.raises(TypeError, match="Lambdas"):
        LSPI(FunctionTransformer(lambda x: x), gamma=0.2).fit(data).save(path)
    assert lspi.load(path, trusted=["tests.helpers.identity"]).gamma_ == 0.2


def test_a_cut_or_flipped_file_is_refused_or_unharmed(tmp_path):
    data, path = full_dataset(), tmp_path / "data"
    data.save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 23):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            lspi.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            assert_same_dataset(lspi.load(path), data)
        except ValueError as error:
            assert "damaged" in str(error)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_foreign_files_run_nothing(tmp_path):
    path, sprung, array = tmp_path / "file", tmp_path / "sprung", io.BytesIO()
    np.save(array, np.array([Trap(str(sprung))]))
    path.write_bytes(pickle.dumps(Trap(str(sprung))))
    with pytest.raises(ValueError, match="not an lspi file"):
        lspi.load(path)
    for version, kind, value, message in [
        (1, "array", 0, "allow_pickle"),
        (1, "os.mkdir", {"path": str(sprung)}, "does not know"),
        (99, "Dataset", {}, "upgrade lspi"),
    ]:
        with zipfile.ZipFile(path, "w") as bundle:
            content = {"$type": kind, "value": value}
            header = {"format": "lspi", "version": version, "content": content}
            bundle.writestr("lspi.json", json.dumps(header))
            bundle.writestr("0.npy", array.getvalue())
        with pytest.raises(ValueError, match=message):
            lspi.load(path)
    assert not sprung.exists()
    with pytest.raises(ValueError, match="holds LSPI, not a Dataset"):
        Dataset.load(SAVED / "v1-pendulum.lspi")


def test_a_failed_save_leaves_the_old_file_and_a_good_one_its_permissions(tmp_path, monkeypatch):
    data, path = full_dataset(), tmp_path / "data"
    data.save(path)
    path.chmod(0o600)
    data.save(path)
    assert path.stat().st_mode & 0o777 == 0o600

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        data[:1].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_dataset(Dataset.load(path), data)
