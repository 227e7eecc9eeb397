"""The policy that a fit yields, its probabilities, and the search behind it."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete
from pytest import approx

import lspi
from lspi import Dataset
from lspi.agents import LSPI, TeamMinimaxLSPI
from lspi.envs.inspection import make
from lspi.features import Tabular, team_flow_basis


def test_the_search_can_be_read_and_is_saved(tmp_path):
    data = lspi.collect("LSPI/InvertedPendulum-v0", episodes=30, seed=0)
    agent = LSPI().fit(data)
    search = agent.search_
    assert search.best is agent.policy_ and len(search.names) == len(search.candidates) > 20
    assert search.names[search.best_index] in str(search).splitlines()[1]
    agent.save(tmp_path / "agent")
    assert str(lspi.load(tmp_path / "agent").search_) == str(search)
    fixed = agent.set_params(ridge=1e-3, max_iterations=1000).fit(data)
    assert fixed.search_ is None and "since ridge was given" in fixed.report_.reason


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
def test_a_teams_probabilities_are_those_of_its_draws():
    env = make("LSPI/TeamFlowControl-v0", 20, wiring=[[0, 1], [1, 2]], capacity=3)
    data = lspi.collect(env, episodes=30, seed=0)
    agent = TeamMinimaxLSPI(team_flow_basis(env, "BFR"), max_iterations=2, seed=0).fit(data)
    probabilities = agent.probabilities(data.observations)
    mixed = np.count_nonzero(probabilities > 0.01, axis=1).argmax()
    draws = agent.predict(data.observations[[mixed] * 4000])[0]
    assert probabilities[mixed].max() < 0.99
    assert np.bincount(draws @ [2, 1], minlength=4) / 4000 == approx(probabilities[mixed], abs=0.03)


def test_a_policy_is_matched_to_another_log_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.integers(2, size=400), "b": rng.integers(3, size=400)})
    frame["action"] = rng.choice(["go", "stay"], 400)
    frame = frame.assign(reward=(frame.action == "go") == frame.a, terminated=1, gamma=0.9)

    def log(columns, names):
        return Dataset.from_table(frame, observations=columns, action_names=names, gamma=0.9)

    agent = LSPI().fit(log(["a", "b"], ["go", "stay"]))
    assert lspi.estimate_value(agent, log(["b", "a"], ["stay", "go"]), resamples=20).mean == approx(
        1
    )
    by_name = lspi.estimate_value(
        lambda x: ["stay", "go"][int(x[0])], log(["a", "b"], None), resamples=20
    )
    assert by_name.mean == approx(1)
    with pytest.raises(ValueError, match=r"'a'"):
        lspi.estimate_value(agent, log(["b"], None))


def test_an_action_that_the_other_data_cannot_hold_is_named():
    wide = Dataset([0, 0], [0, 2], [0, 1], [0, 0], [0, 0], action_space=Discrete(3))
    agent = LSPI(gamma=0.5).fit(wide)
    with pytest.raises(ValueError, match="takes action 2"):
        lspi.agents.lstdq(wide[:1].replace(action_space=Discrete(2)), Tabular(), agent, gamma=0.5)
