"""What every public name promises: its signature, its docstring and, for agents, their settings."""

import inspect
from importlib import import_module

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem

import lspi
from docs.build_api import MODULES, public_methods
from lspi import agents
from lspi.agents import LSPI, NotFittedError
from lspi.features import Polynomial
from tests.helpers import identity, random_data

OPEN_ENDED = {"env_kwargs", "params", "changes", "settings", "details", "kwargs"}
"""Their keys belong to an env, an agent of any class, or another library."""


def public_callables():
    for module in (import_module(f"lspi{suffix}") for suffix in MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
                continue
            yield name, value
            for method, function in public_methods(value) if inspect.isclass(value) else ():
                yield f"{name}.{method}", function
    yield "save_gif", lspi.animation.save_gif
    yield "iteration_rides", lspi.recipes.bicycle.iteration_rides
    yield "tetris.player", lspi.recipes.tetris.player


CALLABLES = {value: name for name, value in reversed(list(public_callables()))}


@pytest.mark.parametrize("value", CALLABLES, ids=CALLABLES.get)
def test_every_parameter_is_explicit_and_described(value):
    parameters = [
        p for p in inspect.signature(value).parameters.values() if p.name not in ("self", "cls")
    ]
    entries = NumpyDocString(inspect.getdoc(value) or "")["Parameters"]
    described = {
        name.strip("* "): entry.desc for entry in entries for name in entry.name.split(",")
    }
    assert set(described) == {p.name for p in parameters} and all(described.values())
    open_ended = {p.name for p in parameters if p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    assert open_ended <= OPEN_ENDED or value.__name__ == "close"  # Gymnasium's own signature.


def test_no_agent_is_a_tower_of_classes():
    for kind in (getattr(agents, name) for name in agents.__all__):
        if inspect.isclass(kind):
            assert sum(each.__module__.startswith("lspi.") for each in kind.__mro__) <= 4, kind


def test_settings_follow_scikit_learn():
    data = random_data(np.random.default_rng(0))
    agent = LSPI(Nystroem(n_components=5), gamma=0.5, seed=0).fit(data)
    assert agent.get_params()["features__n_components"] == 5
    twin = clone(agent)
    with pytest.raises(NotFittedError):
        twin.predict(data.observations)
    assert (twin.fit(data).weights_ == agent.weights_).all()
    assert twin.set_params(features__n_components=7, gamma=0.1).fit(data).weights_.size == 21
    assert twin.gamma_ == 0.1 and agent.features.n_components == 5
    with pytest.raises(ValueError, match="no setting 'gama'"):
        agent.set_params(gama=1)
    with pytest.raises(ValueError, match="tol"):
        agent.set_params(tol=-1).fit(data)


class Counting(LSPI):
    def __init__(self, features=None, label="mine", **settings):
        super().__init__(features, **settings)
        self.label = label

    def fit(self, dataset):
        self.rows_ = len(dataset)
        return super().fit(dataset)


class Contrary(LSPI):
    def predict(self, observation):
        return self.q_values(observation).argmin(axis=-1), None


def test_a_users_subclass_is_saved_and_needs_its_class_only_if_it_acts_in_its_own_way(
    tmp_path, monkeypatch
):
    data = random_data(np.random.default_rng(0))
    counting = Counting(identity, "theirs", gamma=0.3).fit(data)
    contrary = Contrary(Polynomial(1), gamma=0.3).fit(data)
    counting.save(tmp_path / "counting")
    contrary.save(tmp_path / "contrary")
    loaded = lspi.load(tmp_path / "counting", identity)
    assert (type(loaded), loaded.label, loaded.gamma, loaded.rows_) == (
        Counting,
        "theirs",
        0.3,
        300,
    )
    expected = contrary.predict(data.observations)[0]
    assert (lspi.load(tmp_path / "contrary").predict(data.observations)[0] == expected).all()

    walk = lspi.collect("LSPI/ChainWalk-v0", steps=500, seed=0)
    assert lspi.exploitability(Contrary().fit(walk), "LSPI/ChainWalk-v0") > 5

    for kind in (Counting, Contrary):  # As in a program that has not defined them.
        monkeypatch.setattr(kind, "__module__", "elsewhere")
    plain = lspi.load(tmp_path / "counting", identity)
    assert type(plain) is LSPI and (plain.weights_ == counting.weights_).all()
    with pytest.raises(ValueError, match=r"Contrary.*import that class"):
        lspi.load(tmp_path / "contrary")
