"""Verdicts, against simulators and exact planners."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import lspi
from benchmarks.logs import TASKS
from benchmarks.logs.task import Controller
from lspi import Assessor, Batched, Dataset
from lspi.agents import FQI, LSPI
from lspi.cli import main
from lspi.features import Tabular
from lspi.planning import policy_values
from tests.helpers import seeds

CHAIN = "LSPI/ChainWalk20-v0"


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def batched(task, label):
    return Batched(task.pool()[label].probabilities)


def test_a_large_gain_and_a_large_loss_get_their_verdicts_and_select_agrees():
    task = TASKS["CartPole, poor"]
    data = task.log(0, 0.2, 5000)
    assessor, labels = Assessor(data, gamma=0.99, seed=0), ["always left", "tuned", "rule"]
    found = [assessor.assess(batched(task, label)) for label in labels]
    assert [each.verdict for each in found] == ["worse", "better", "unclear"]
    for label, each in zip(labels, found, strict=True):
        assert holds(each.value, task.true_return(task.pool()[label], 300))
    plain = np.mean([e.rewards @ 0.99 ** np.arange(len(e)) for e in data.episodes()[:-1]])
    assert found[0].logged.mean == approx(plain, rel=0.01)
    chosen = lspi.select([batched(task, label) for label in labels], data, gamma=0.99)
    assert chosen.best_index == 1 and chosen.scores.tolist() == [each.score for each in found]


def test_a_policy_whose_ruin_is_not_in_the_log_is_not_approved():
    task = TASKS["Maintenance"]
    assessor = Assessor(task.log(0, 0.0, 8000), gamma=task.gamma, seed=0)
    found = assessor.assess(batched(task, "never maintains"))
    assert found.value.mean > found.logged.high, "the log must tempt, or this tests nothing"
    assert found.verdict == "unclear" and holds(
        found.value, task.true_return(task.pool()["never maintains"], 500)
    )
    assert "leaves the log" in found.reasons[1] and "To learn more" in found.reasons[-1]
    assert assessor.assess(assessor.logger).score > found.score


def test_a_log_with_no_failure_in_it_does_not_vouch_for_an_untried_policy():
    task = TASKS["CartPole, good"]
    found = lspi.assess(lambda state: 0, task.log(0, 0.0, 3000), gamma=0.99, seed=0)
    assert found.verdict == "unclear" and found.outside > 0.9 and found.value.low < 9
    assert any("action 0" in reason for reason in found.reasons)


@pytest.mark.parametrize("kind", ["table", "trees"])
def test_the_data_that_an_agent_was_fitted_on_does_not_flatter_it(kind):
    for seed in range(10 if kind == "table" else 2):
        rng = np.random.default_rng(seed)
        seen = rng.integers(100, size=2000) if kind == "table" else rng.normal(size=(2000, 4))
        data = Dataset(seen, rng.integers(4, size=2000), rng.normal(size=2000), seen, np.ones(2000))
        agent = LSPI(Tabular(), gamma=0) if kind == "table" else FQI(gamma=0, seed=0)
        found = lspi.assess(agent.fit(data), data, seed=0)
        assert found.estimates["wis"] > 0.3, (
            "the rewards are pure noise, which the agent has fitted"
        )
        assert found.verdict == "unclear" and abs(found.gain.mean) < 0.05


def test_intervals_hold_exact_values_about_as_often_as_they_say():
    best, held = lspi.solve(CHAIN), []
    even = policy_values("uniform", CHAIN).mean()
    for seed in range(40):
        found = lspi.assess(best, lspi.collect(CHAIN, episodes=60, seed=seed))
        assert found.verdict == "better" and found.gain.high - found.gain.low < 2
        held.append(
            [
                holds(found.value, best.start_value),
                holds(found.logged, even),
                holds(found.gain, best.start_value - even),
            ]
        )
    assert (np.mean(held, axis=0) >= 0.85).all()


def test_one_long_walk_is_enough():
    task = TASKS["Wet Chicken"]
    assessor = Assessor(task.log(0, 0.5, 30_000), gamma=0.95)
    for label, verdict in (("tuned", "better"), ("worst", "worse")):
        found = assessor.assess(batched(task, label))
        assert found.verdict == verdict and holds(found.value, task.true_return(task.pool()[label]))
    assert found.logged.mean == approx(task.true_return(task.logger(0.5)), abs=1)
    assert "too few whole episodes" in found.reasons[1]


def test_one_long_walk_among_real_numbers_is_enough():
    # x decays by half, and action 1 adds 1. From x = 0 and with γ = ½, always adding earns 4/3.
    rng = np.random.default_rng(0)
    actions, x = rng.integers(2, size=3000), [0.0]
    for action in actions:
        x.append(x[-1] / 2 + action + rng.normal(0, 0.2))
    data = Dataset(np.c_[x[:-1]], actions, x[:-1], np.c_[x[1:]], np.zeros(3000))
    found = lspi.assess(lambda state: 1, data, gamma=0.5, seed=0)
    assert found.verdict == "better" and holds(found.value, 4 / 3) and holds(found.gain, 2 / 3)


def test_the_policy_gets_no_more_steps_than_the_logger_had():
    data = lspi.collect(CHAIN, episodes=500, seed=0, max_episode_steps=5)
    found = lspi.assess("uniform", data, gamma=0.99)
    assert (
        found.horizon == 5
        and found.verdict == "unclear"
        and found.value.mean == approx(0.49, abs=0.12)
    )
    assert "first 5 steps" in found.reasons[1]
    logs = [lspi.collect(CHAIN, episodes=500, seed=seed, max_episode_steps=5) for seed in range(10)]
    unlimited = [lspi.assess("uniform", log, gamma=0.99, horizon=math.inf).value for log in logs]
    assert sum(holds(each, 10) and each.low > 5 for each in unlimited) >= 8


def test_a_model_that_cannot_recover_the_logs_return_says_so():
    # A hidden trait decides both how long an episode lasts and what each step pays.
    rng = np.random.default_rng(0)
    lengths = rng.choice([2, 30], 300)
    ages = np.concatenate([np.arange(n) for n in lengths])
    lasts, zeros = ages == lengths.repeat(lengths) - 1, np.zeros(len(ages), int)
    data = Dataset(
        zeros, rng.integers(2, size=len(ages)), 1.0 * (lengths.repeat(lengths) == 30), zeros, lasts
    )
    found = lspi.assess(lambda state: 1, data, gamma=0.8)
    assert found.verdict == "unclear" and holds(found.value, 2.5)
    assert any("trusted less" in reason for reason in found.reasons)


@given(
    seeds,
    st.integers(1, 60),
    st.booleans(),
    st.sampled_from([0, 0.7, 1]),
    st.sampled_from([0, 0.2, 1]),
)
def test_any_log_gives_ordered_intervals_within_the_possible_returns(
    seed, rows, is_table, gamma, ending
):
    rng = np.random.default_rng(seed)
    seen = rng.integers(4, size=(rows + 1, 1)) if is_table else rng.normal(size=(rows + 1, 2))
    data = Dataset(
        seen[:-1],
        rng.integers(3, size=rows),
        rng.uniform(-1, 2, rows),
        seen[1:],
        rng.random(rows) < ending,
        rng.random(rows) < 0.2,
        weights=rng.integers(1, 4, rows) if seed % 2 else None,
    )
    found = lspi.assess(lambda state: 0, data, gamma=gamma, seed=0)
    steps = found.horizon if gamma == 1 else 1 / (1 - gamma)
    for each in (found.value, found.logged):
        assert -steps <= each.low <= each.mean <= each.high <= 2 * steps
    assert found.gain.low <= found.gain.mean <= found.gain.high
    assert found.gain.mean == approx(found.value.mean - found.logged.mean, abs=1e-9)
    assert all(reason[0].isupper() and reason.endswith(".") for reason in found.reasons)


def test_a_seed_repeats_an_assessment_and_units_do_not_matter():
    task = TASKS["Swing-up"]
    data, policy = task.log(0, 0.5, 2000), task.pool()["tuned"]
    first, again = (
        lspi.assess(Batched(policy.probabilities), data, gamma=0.8, seed=1) for _ in range(2)
    )
    assert first.to_json() == again.to_json()
    scaled = data.replace(
        observations=1024 * data.observations,
        next_observations=1024 * data.next_observations,
        rewards=data.rewards / 1024,
    )
    found = lspi.assess(
        Batched(Controller(lambda s: policy.rule(s / 1024), 3).probabilities),
        scaled,
        gamma=0.8,
        seed=1,
    )
    assert 1024 * found.value.mean == approx(first.value.mean, rel=0.02)


def test_features_give_lstdqs_value():
    best, data = lspi.solve(CHAIN), lspi.collect(CHAIN, episodes=50, seed=0)
    found = lspi.estimate_value(best, data, features=Tabular(), resamples=30, seed=0)
    counted = lspi.assess(best, data, horizon=math.inf).estimates["fqe"]
    assert found.mean == approx(counted) and holds(found, best.start_value)


def test_bad_arguments_are_named():
    data = lspi.collect(CHAIN, episodes=1, seed=0)
    for options, message in (
        ({"estimator": "dr"}, "estimator must be one of"),
        ({"estimator": "wis"}, "too few episodes"),
        ({"horizon": 0}, "horizon"),
        ({"gamma": 2}, "gamma"),
        ({"seed": -1}, "seed"),
    ):
        with pytest.raises(ValueError, match=message):
            lspi.assess("uniform", data, **options)
    with pytest.raises(ValueError, match="pass gamma"):
        lspi.assess("uniform", data.replace(metadata={}))
    with pytest.raises(ValueError, match="either features or an estimator"):
        lspi.estimate_value("uniform", data, features=Tabular(), estimator="fqe")
    with pytest.raises(TypeError, match=r"needs an lspi\.Dataset"):
        lspi.assess(data, "uniform")
    with pytest.raises((ValueError, TypeError), match="assess"):
        lspi.assess("uniform", lspi.collect("LSPI/Soccer-v0", episodes=2, seed=0))


def test_one_faulty_reading_does_no_harm():
    task = TASKS["CartPole, poor"]
    data = task.log(0, 0.5, 3000)
    seen, reached = data.observations.copy(), data.next_observations.copy()
    seen[1005, 2] = reached[1004, 2] = -999
    faulty = data.replace(observations=seen, next_observations=reached)
    found = lspi.assess(batched(task, "always left"), faulty, gamma=0.99, seed=0)
    assert found.verdict == "worse" and holds(found.value, 8.96) and found.value.high < 13


def test_logged_propensities_undo_what_the_logger_knew_and_the_log_does_not_show():
    # The logger favours action 1 when it will pay. Action 1 is worth 0, and looks worth 0.6.
    rng = np.random.default_rng(0)
    pays = rng.choice([-1.0, 1.0], 4000)
    actions = rng.random(4000) < 0.5 + 0.3 * pays
    chances, seen = 0.5 + 0.3 * pays * (2 * actions - 1), np.zeros(4000, int)
    data = Dataset(seen, actions, actions * pays, seen, np.ones(4000), action_probabilities=chances)
    assert lspi.assess(lambda state: 1, data.replace(action_probabilities=None)).verdict == "better"
    found = lspi.assess(lambda state: 1, data)
    assert found.estimates["wis"] == approx(0, abs=0.06)
    assert found.verdict != "better" and holds(found.value, 0)


def test_the_command_reads_a_table_and_speaks_in_its_names(tmp_path, capsys):
    rng, log, saved = np.random.default_rng(0), tmp_path / "log.csv", str(tmp_path / "agent.lspi")
    rows = zip(rng.choice(["new", "old"], 400), rng.choice(["call", "wait"], 400), strict=True)
    lines = [f"{who},{what},{int((who == 'old') == (what == 'call'))}" for who, what in rows]
    log.write_text("\n".join(["state,action,reward", *lines]))
    LSPI().fit(Dataset.from_table(log, terminated=True)).save(saved)
    command = ["assess", saved, str(log), "--terminated", "all"]
    assert main([*command, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["verdict"] == "better" and facts["value"]["mean"] == approx(1, abs=0.02)
    log.write_text("\n".join(["state,action,reward", *(x for x in lines if x != "old,call,1")]))
    assert main(command) == 0
    text = capsys.readouterr().out
    assert "leaves the log" in text and "action 'call'" in text
    assert main(["assess", saved, saved]) == 2 and "no dataset" in capsys.readouterr().err


def test_a_policy_that_refuses_the_models_observations_is_told_so():
    data = lspi.collect("LSPI/InvertedPendulum-v0", steps=400, seed=0)
    logged = {*data.observations[:, 0], *data.next_observations[:, 0]}

    def fussy(rows):
        if not logged.issuperset(rows[:, 0]):
            raise ValueError("no such board")
        return np.zeros(len(rows), int)

    with pytest.raises(ValueError, match=r"made up by the model.*no such board"):
        lspi.assess(lspi.Batched(fussy), data, seed=0)
