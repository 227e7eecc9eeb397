import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lspi
from lspi.agents import LSPI
from lspi.cli import main
from lspi.recipes import RECIPES

PENDULUM = "LSPI/InvertedPendulum-v0"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        assert main([*line.split(), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return command


def test_the_demo(run):
    facts = run("run LSPI/Bicycle-v0 --seed 0")
    assert facts["fit"]["mirrored"] and "95%" in facts["thesis"]
    assert facts["evaluation"]["episodes"] == 100
    assert facts["evaluation"]["success_rate"]["mean"] > 0.9
    with Image.open(facts["files"]["picture"]) as picture:
        assert picture.width > 600
    # The agent is scored from the upright start, not from the one it was trained on.
    again = run(f"evaluate {facts['files']['agent']} --seed 1")
    assert again == facts["evaluation"]


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@pytest.mark.parametrize("env_id", RECIPES)
def test_every_recipe_runs_and_keeps_earlier_runs(run, env_id):
    assert env_id in [row["id"] for row in run("list")]
    if "Bicycle" not in env_id:
        first, second = (
            run(f"run {env_id} --seed 1 --eval-episodes 2 --episodes 2 --max-iterations 3")
            for _ in range(2)
        )
        assert first["evaluation"] == second["evaluation"]
        assert first["files"]["agent"] != second["files"]["agent"]


def test_collect_fit_evaluate_render(run):
    assert run(f"collect {PENDULUM} -o data --seed 0 -e noise=0")["episodes"] == 1000
    assert run("fit data -o agent --mirror")["status"] in ("converged", "cycle")
    assert run("evaluate agent --episodes 5 --seed 0")["length"]["mean"] == 3000
    made = run("render agent -o a.gif --frames 20 --max-episode-steps 90 --seed 0")
    with Image.open("a.gif") as gif:
        assert made["steps"] == 90 and 10 <= gif.n_frames <= made["frames"] <= 20


def test_third_party_envs(run):
    run("collect FrozenLake-v1 -o data --steps 5000 --seed 0 -e is_slippery=False")
    assert run("fit data -o agent")["gamma"] == lspi.load("agent").gamma_ == 0.95
    run("fit data -o agent --gamma 0.9 --features tabular")
    assert run("evaluate agent --episodes 3")["return"]["mean"] == 1


def test_mistakes_are_one_line_and_lose_nothing(run):
    run(f"collect {PENDULUM} -o data --episodes 50 --seed 0")
    for line, message in [
        ("fit data -o data", "would be lost"),
        ("fit data -o nowhere/agent", "no folder"),
        ("fit missing -o agent", "missing"),
        ("fit data -o agent --features rbf:x", "--features"),
        ("evaluate data", "not an agent"),
        ("evaluate random", "name the env"),
        ("run LSPI/Bicycle-v0 -e start=sideways", "start must be one of"),
        ("evaluate random Nothing-v0", "Nothing"),
    ]:
        assert message in run(line, status=2)
    assert lspi.load("data").n_episodes == 50


def test_an_env_id_in_a_file_imports_nothing(run):
    data = lspi.Dataset([0], [0], [0], [0], [1], metadata={"env_id": "this:Env-v0"})
    LSPI(gamma=0.5).fit(data).save("agent")
    assert "name the env" in run("evaluate agent", status=2)
    assert "this" not in sys.modules


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, lspi; print({'numba', 'scipy', 'sklearn', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("env_id", ["LSPI/ChainWalk-v0", PENDULUM, "LSPI/Bicycle-v0"])
def test_rcpi_recipes(run, env_id):
    facts = run(f"run {env_id} --agent rcpi --seed 0 --eval-episodes 2 --max-iterations 1")
    assert isinstance(lspi.load(facts["files"]["agent"]), lspi.agents.RCPI)


def test_a_game_on_the_command_line(run):
    run("collect LSPI/Soccer-v0 -o data --seed 0")
    assert run("fit data -o agent")["method"] == "MinimaxLSPI"
    assert run("evaluate agent --side min --seed 0")["win_rate"]["mean"] > 0.8
    assert run("render agent -o a.gif --opponent agent --max-episode-steps 9")["steps"] <= 9


def test_a_wrapped_envs_data_is_not_taken_for_the_plain_envs(run):
    env = gym.make(PENDULUM)
    doubled = gym.wrappers.TransformObservation(env, lambda x: 2 * x, env.observation_space)
    (data := lspi.collect(doubled, episodes=300, seed=0)).save("data")
    run("fit data -o agent --features polynomial:1")
    assert "TransformObservation" in run("evaluate agent", status=2)
    with pytest.raises(ValueError, match="plain LSPI env"):
        LSPI(use_model=True).fit(data)


def test_from_a_table_to_predictions(run, tmp_path):
    (tmp_path / "log.csv").write_text(
        "Level,Valve,Gain,Done\n1,open,1,1\n1,shut,0,1\n2,open,0,1\n2,shut,1,1\n"
    )
    (tmp_path / "states.csv").write_text("note;level\na;2\nb;1\n")
    columns = "--observations level --action valve --reward gain"
    assert "done_means" in run(f"fit log.csv -o agent --gamma 0.9 {columns}", status=2)
    run(f"fit log.csv -o agent --gamma 0.9 {columns} --done-means terminated")
    assert run("predict agent states.csv") == {"action": ["shut", "open"]}
    run("predict agent states.csv -o out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ['"action"', '"shut"', '"open"']
    assert run("inspect agent")["action_names"] == [["open", "shut"]]
    assert run(f"inspect log.csv {columns} --done-means terminated")["transitions"] == 4


def test_a_folder_of_chunks(run):
    lspi.Chunks.write(
        "chunks", (lspi.collect(PENDULUM, steps=3000, seed=seed) for seed in range(3))
    )
    assert run("inspect chunks")["transitions"] == 9000
    assert run("fit chunks -o agent")["method"] == "LSPI"


def test_a_random_first_chunk_does_not_pass_for_random_play(run):
    parts = (
        lspi.collect("LSPI/ChainWalk-v0", policy=lambda state: 0, epsilon=share, steps=500, seed=0)
        for share in (1, 0.1, 0.1)
    )
    lspi.Chunks.write("chunks", parts)
    assert run("fit chunks -o agent --seed 0")["method"] == "Portfolio"


def test_a_reader_that_leaves_early_gets_no_traceback():
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "lspi", "list"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


@pytest.mark.filterwarnings("ignore::lspi.agents.ConvergenceWarning")
@pytest.mark.parametrize(
    ("domain", "method", "name"),
    [
        ("InvertedPendulum", "q-replay", "QLearning"),
        ("Bicycle", "q-learning", "QLearning"),
        ("Tetris", "lambda-pi --max-iterations 2", "LambdaPI"),
        ("SysAdmin", "lp", "ApproximateLP"),
        ("SysAdmin", "distributed-reward", "DistributedReward"),
        ("PowerGrid", "distributed-value", "DistributedValue"),
        ("FlowControl", "minimax-q", "MinimaxQ"),
    ],
)
def test_the_other_methods_run_and_are_saved(run, domain, method, name):
    facts = run(f"run LSPI/{domain}-v0 --agent {method} --seed 0 --episodes 2 --eval-episodes 2")
    assert facts["fit"]["method"] == run(f"inspect {facts['files']['agent']}")["kind"] == name


def test_a_table_of_doses_from_inspect_to_predict(run):
    rng = np.random.default_rng(0)
    x, dose, fan = rng.uniform(-1, 1, 400), rng.uniform(0, 10, 400), rng.integers(2, size=400)
    paid = fan - (dose - 5 - 2 * x) ** 2
    pd.DataFrame({"x": x, "dose": dose, "fan": fan, "reward": paid}).to_csv("log.csv", index=False)
    log = "log.csv --observations x --terminated all --action"
    assert run(f"inspect {log} dose fan")["action_kind"] == "continuous"
    assert run(f"inspect {log} fan")["action_kind"] == "unordered"
    assert run(f"inspect {log} fan --kinds fan=continuous")["action_kind"] == "continuous"
    for columns, name in (("dose", "action"), ("dose fan", "action_dose")):
        run(f"fit {log} {columns} --features polynomial:2 -o agent")
        found = run("predict agent log.csv")
        assert found[name] == pytest.approx(5 + 2 * x, abs=0.1)
    assert set(found["action_fan"]) == {1}


def test_a_controllers_log_of_forces_is_not_given_the_recipe(run, monkeypatch):
    env = "LSPI/InvertedPendulumContinuous-v0"
    lspi.collect(env, steps=500, seed=0).save("random")
    assert run("fit random -o agent")["mirrored"]
    steady = lambda seen: np.clip([2 * seen[0] + seen[1]], -1, 1)  # noqa: E731
    lspi.collect(env, policy=steady, steps=500, seed=0).save("controlled")
    monkeypatch.setattr("lspi.offline.box_q_learning._ROUNDS", 2)
    assert run("fit controlled -o agent")["method"] == "Portfolio"


@pytest.mark.parametrize(("sides", "gamma"), [([0, 1], 0.9), ([0], 0.99)])
def test_games_and_teams_get_the_gamma_that_python_gives_them(run, sides, gamma):
    states, actions = np.random.default_rng(0).integers(2, size=(2, 200, 2))
    stated = {"agents": [0, 1], "maximisers": sides}
    data = lspi.Dataset(states, actions, actions[:, 0], states, states[:, 0], metadata=stated)
    data.save("data.npz")
    assert run("fit data.npz -o agent")["gamma"] == lspi.fit(data).gamma_ == gamma
