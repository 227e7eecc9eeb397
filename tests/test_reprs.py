"""What a prompt or a notebook shows."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np

import lspi
from lspi import features
from lspi.agents import LSPI
from tests.deployment import awkward_log, fan_and_vent
from tests.released.answers import features_for
from tests.released.test_released import FORMAT_1, HERE


def test_an_agent_shows_what_was_changed_and_how_its_fit_went():
    assert repr(LSPI()) == "LSPI()"
    agent = LSPI(features.RBF(np.ones((50, 2)), 0.5), ridge=0.1, gamma=0.9)
    call = "LSPI(features=RBF(centres=<50×2 array>, width=0.5), gamma=0.9, ridge=0.1)"
    assert repr(agent) == call
    agent.fit(lspi.collect("LSPI/InvertedPendulum-v0", steps=100, seed=0))
    assert repr(agent).splitlines()[:2] == [call, "  observes 2 numbers; 3 actions"]
    assert agent.report_.reason in repr(agent)
    assert repr(agent.policy_) == "QPolicy(observes 2 numbers; 3 actions)"
    assert "\n  verdict better: a gain of 0.8" in repr(lspi.fit(fan_and_vent(), seed=0))


def test_data_shows_its_own_names(tmp_path):
    assert repr(awkward_log()) == (
        "Dataset(1,500 transitions, 1,500 episodes; observes Line, Heat, At, Load, action, Ticket; "
        "actions <b>stop</b>, run, slow)"
    )
    assert repr(fan_and_vent()).endswith("observes room; chooses fan, vent)")
    assert repr(lspi.Chunks.write(tmp_path, [fan_and_vent()])) == f"Chunks(1 file in '{tmp_path}')"
    plan = lspi.solve("LSPI/ChainWalk-v0")
    assert repr(plan).startswith("Plan for Model(4 states, 2 actions)\n  gamma 0.9: the values")


def test_a_users_own_repr_is_kept():
    @dataclass
    class Own(features.Polynomial):
        def __repr__(self):
            return "mine"

    assert repr(LSPI(Own(2))) == "LSPI(features=mine)"


def test_every_kind_of_saved_thing_is_short_and_has_no_address():
    for name in FORMAT_1:
        thing = lspi.load(HERE / "format_1" / f"{name}.lspi", features_for(name))
        for part in (thing, getattr(thing, "policy_", ""), getattr(thing, "report_", "")):
            assert len(text := repr(part)) < 600 and " at 0x" not in text, (name, text)


def test_a_plot_shows_in_a_fresh_notebook():
    cell = """
import sys, lspi
from IPython.core.formatters import DisplayFormatter
shown = DisplayFormatter().format(lspi.plots.learning_curve([1, 2], [[1, 3], [4, 6]]))[0]
print(len(shown["image/png"]) > 5000, "matplotlib.pyplot" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", cell], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "False"]
