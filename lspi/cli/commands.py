"""What each command does. Each returns its result twice: as text and as facts for JSON."""

import json
import secrets
import time
import warnings
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from lspi._utils.text import counted, printable
from lspi.agents import LSPI, Agent
from lspi.agents.amounts import logger_of
from lspi.agents.explanation import explain
from lspi.agents.portfolio import fit
from lspi.cli import files, lookup, outputs
from lspi.cli.inspection import agent_facts, as_text, outcome_facts
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.exchange.steps import UnusedRowsWarning
from lspi.data.oddities import SuspectDataWarning
from lspi.data.roles import SIDES
from lspi.data.spaces import choices, is_discrete
from lspi.data.tables.suffixes import is_table_file, table_format
from lspi.envs.inspection import make, step_limit
from lspi.episodes.collection import collect
from lspi.episodes.evaluation import evaluate
from lspi.features.automatic import is_tabular
from lspi.lstd.sources import first_chunk, spread_sample
from lspi.offline.randomness import acts_at_random, amounts_are_random
from lspi.planning import exploitability, solve
from lspi.recipes import RECIPES, recipe
from lspi.reporting.facts import dataset_facts
from lspi.storage.archive import replacing

_USUAL_GAMMA = 0.95


class Result(NamedTuple):
    text: str
    facts: Any
    status: int = 0


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _dataset_result(data: Dataset) -> Result:
    facts = {"transitions": len(data), "episodes": data.n_episodes}
    text = f"{counted(len(data), 'transition')} in {counted(data.n_episodes, 'episode')}"
    return Result(text, facts)


def _fit_result(agent: Agent) -> Result:
    report, mirrored = agent.report_, bool(getattr(agent, "mirror", False))
    name = type(agent).__name__
    facts = {"method": name, "gamma": agent.gamma_, "mirrored": mirrored} | outcome_facts(report)
    text = f"{name}{' on the samples and their mirror images' * mirrored}, {report}"
    if (assessment := getattr(agent, "assessment_", None)) is not None:
        facts["assessment"] = assessment.to_json()
        text += f"\nVerdict: {assessment.verdict}"
    return Result(text, facts)


def _actions_text(space: Any) -> str:
    if not is_discrete(space):
        return f"{space.shape[0]} continuous"
    counts = sorted(Counter(choices(space)[1].tolist()).items())
    return " × ".join(f"{n}^{c}" if c > 1 else str(n) for n, c in counts)


def list_command(arguments: Namespace) -> Result:
    from tabulate import tabulate

    rows = []
    for env_id, methods in RECIPES.items():
        env = make(env_id)
        simulator = env.unwrapped.simulator
        shape = simulator.observation_space.shape
        rows.append(
            {
                "id": env_id,
                "observation": f"{shape[0]} number{'s' * (shape[0] > 1)}"
                if shape
                else str(simulator.observation_space),
                "actions": _actions_text(simulator.action_space),
                "step_limit": step_limit(env),
                "gamma": simulator.gamma,
                "agents": " ".join(methods),
            }
        )
    return Result(tabulate(rows, headers="keys"), rows)


def run_command(arguments: Namespace) -> Result:
    started = time.perf_counter()
    experiment = recipe(arguments.env, arguments.method, **dict(arguments.env_arg))
    seed = secrets.randbelow(10**6) if arguments.seed is None else arguments.seed
    settings = experiment.best_settings | _given(arguments, "gamma", "max_iterations", "mirror")
    agent = experiment.agent(seed=seed, **settings)
    outputs.require_folder(arguments.output or outputs.RUNS)
    data = experiment.collect(arguments.episodes, seed, progress=True)
    agent.fit(data, progress=True)
    folder = outputs.run_folder(arguments.output, experiment.env_id)
    agent.save(agent_path := folder / "agent.lspi")
    score = experiment.evaluate(agent, arguments.eval_episodes, seed + 1, progress=True)
    paths = {"agent": str(agent_path)}
    if experiment.picture is not None:
        experiment.picture(
            experiment, agent, picture_path := folder / experiment.picture_name, seed + 2
        )
        paths["picture"] = str(picture_path)
    exact = {}
    if experiment.is_solvable:
        best = solve(experiment.make_env(), gamma=agent.gamma_)
        exact = {side: exploitability(agent, best, side=side) for side in SIDES}
    seconds = time.perf_counter() - started
    collected, fitted = _dataset_result(data), _fit_result(agent)
    lines = [
        f"{experiment.env_id}, seed {seed}",
        f"Collected: {collected.text}",
        f"Fitted:    {fitted.text}",
        f"Evaluated: {'against a random opponent, ' * score.is_match}{score}",
        *(
            f"Exact:     as {side}, it loses {loss:.4g} to a best response"
            for side, loss in exact.items()
        ),
        f"Thesis:    {experiment.thesis}",
        f"Saved:     {', '.join(paths.values())} ({seconds:.1f} s in all)",
    ]
    facts = {
        "env": experiment.env_id,
        "seed": seed,
        "dataset": collected.facts,
        "fit": fitted.facts,
        "evaluation": score.to_json(),
        **({"exploitability": exact} if exact else {}),
        "thesis": experiment.thesis,
        "files": paths,
        "seconds": seconds,
    }
    return Result("\n".join(lines), facts, int(agent.report_.status == "diverged"))


def compare_command(arguments: Namespace) -> Result:
    from lspi.comparison import compare

    options = _given(
        arguments, "steps", "runs", "episodes", "algorithms", "trials", "gamma", "seed"
    )
    outputs.require_folder(arguments.output or outputs.RUNS)
    found = compare(arguments.env, progress=True, **options, **dict(arguments.env_arg))
    folder = outputs.run_folder(arguments.output, arguments.env)
    paths = {"points": str(folder / "comparison.json"), "picture": str(folder / "comparison.png")}
    with replacing(paths["points"]) as file:
        file.write(json.dumps(found.to_json(), indent=1).encode())
    found.plot(paths["picture"])
    return Result(f"{found}\nSaved {', '.join(paths.values())}", found.to_json() | {"files": paths})


def _saved(result: Result, arguments: Namespace) -> Result:
    path = str(arguments.output)
    return Result(f"{result.text}\nSaved {path}", result.facts | {"path": path})


def collect_command(arguments: Namespace) -> Result:
    outputs.require_writable(arguments.output, arguments.policy, is_data=True)
    options = _given(arguments, "episodes", "steps", "seed", "epsilon", "max_episode_steps")
    options |= {"policy": lookup.agent_named(arguments.policy), "progress": True}
    kwargs = dict(arguments.env_arg)
    if arguments.env in RECIPES:
        data = recipe(arguments.env, **kwargs).collect(**options)
    else:
        data = collect(make(arguments.env, **kwargs), **options)
    (data.to_table if is_table_file(arguments.output) else data.save)(arguments.output)
    return _saved(_dataset_result(data), arguments)


def _suits_a_recipe(source: Dataset | Chunks) -> bool:
    """On a controller's log, a recipe's basis is no safer than any other."""
    data = spread_sample(source) if isinstance(source, Chunks) else source
    if data.schema.is_continuous:
        return amounts_are_random(data, logger_of(data, 0))
    return data.actions.ndim > 1 or acts_at_random(data, is_tabular(data))


def fit_command(arguments: Namespace) -> Result:
    outputs.require_writable(arguments.output, arguments.dataset)
    settings = _given(arguments, "gamma", "max_iterations", "mirror", "seed")
    if arguments.features is not None:
        settings["features"] = lookup.basis_named(arguments.features)
    data = files.open_log(arguments)
    first = first_chunk(data)
    assumed = arguments.gamma is None and first.metadata.get("gamma") is None
    if assumed and lookup.agent_for(first) is LSPI:  # Games and teams have their own default.
        settings["gamma"] = _USUAL_GAMMA
    experiment = lookup.recipe_behind(first.metadata)
    if (experiment and _suits_a_recipe(data)) or settings.keys() - {"gamma", "seed"}:
        agent = (experiment.agent if experiment else lookup.agent_for(first))(**settings)
        agent.fit(data, progress=True)
    else:
        agent = fit(data, progress=True, **settings)
    text, facts, _ = _fit_result(agent)
    if agent.report_.status == "diverged":
        return Result(f"{text}\nNothing was saved.", facts, status=1)
    agent.save(arguments.output)
    note = f"The data states no discount factor, so it is {agent.gamma_:g}: --gamma sets it.\n"
    return _saved(Result(note * assumed + text, facts), arguments)


def _saved_agent(arguments: Namespace) -> Agent:
    if (agent := lookup.agent_named(arguments.agent)) is None:
        raise ValueError(f"{arguments.command} needs a saved agent")
    return agent


def predict_command(arguments: Namespace) -> Result:
    from lspi.cli.prediction import predictions
    from lspi.data.tables.files import Dialect, write_table

    if arguments.output is not None:
        outputs.require_writable(arguments.output, arguments.agent, arguments.states, is_data=True)
        table_format(arguments.output, writing=True)
    dialect = Dialect(**_given(arguments, *files.LAYOUT_OPTIONS))
    columns = predictions(_saved_agent(arguments), arguments, dialect)
    rows = list(zip(*columns.values(), strict=True))
    if arguments.output is not None:
        write_table(columns, arguments.output)
        return _saved(Result(counted(len(rows), "action"), {"rows": len(rows)}), arguments)
    return Result("\n".join("\t".join(map(str, row)) for row in [list(columns), *rows]), columns)


def inspect_command(arguments: Namespace) -> Result:
    with warnings.catch_warnings():  # The result says the same, and more.
        for category in (UnusedRowsWarning, SuspectDataWarning):
            warnings.simplefilter("ignore", category)
        found = files.open_any(arguments.dataset, arguments)
    facts = agent_facts(found) if isinstance(found, Agent) else dataset_facts(found)
    return Result(as_text(facts), facts)


def assess_command(arguments: Namespace) -> Result:
    from lspi.offline.assessment import assess

    options = _given(arguments, "gamma", "seed", "horizon", "estimator")
    assessment = assess(*files.agent_and_log(arguments), **options)
    return Result(str(assessment), assessment.to_json())


def explain_command(arguments: Namespace) -> Result:
    if arguments.output is not None:
        outputs.require_writable(arguments.output, arguments.agent, arguments.dataset)
    options = _given(arguments, "gamma", "seed", "max_leaves")
    rules = explain(*files.agent_and_log(arguments), **options)
    result = Result(str(rules), rules.to_json())
    if arguments.output is None:
        return result
    rules.save(arguments.output)
    return _saved(result, arguments)


def report_command(arguments: Namespace) -> Result:
    from lspi.reporting.page import report

    outputs.require_writable(arguments.output, arguments.agent, arguments.dataset)
    options: dict[str, Any] = {"title": f"{Path(arguments.agent).name} on {arguments.dataset.name}"}
    page = report(
        *files.agent_and_log(arguments),
        arguments.output,
        **(options | _given(arguments, "gamma", "seed", "max_leaves", "title")),
    )
    found = page.assessment
    facts = {"assessment": found.to_json(), "explanation": page.explanation.to_json()}
    return _saved(
        Result(f"Verdict: {found.verdict}, a gain of {found.gain:,.4g}", facts), arguments
    )


def export_command(arguments: Namespace) -> Result:
    outputs.require_writable(arguments.output, arguments.agent)
    options = _given(arguments, "masks", "deterministic")
    facts = _saved_agent(arguments).export(arguments.output, **options)
    lines = [
        f"{side[:-1]:<7} {printable(name)}: {form}"
        for side in ("inputs", "outputs")
        for name, form in facts[side].items()
    ]
    return _saved(Result("\n".join(lines), facts), arguments)


def evaluate_command(arguments: Namespace) -> Result:
    agent = lookup.agent_named(arguments.agent)
    env = lookup.env_for(agent, arguments, **_given(arguments, "max_episode_steps"))
    options: dict[str, Any] = {"episodes": 100} | _given(
        arguments, "episodes", "seed", "gamma", "max_episode_steps"
    )
    score = evaluate(agent, env, progress=True, **options, **lookup.match_options(env, arguments))
    return Result(str(score), score.to_json())


def render_command(arguments: Namespace) -> Result:
    from lspi.animation import save_gif

    outputs.require_writable(arguments.output, arguments.agent, arguments.opponent or "random")
    agent = lookup.agent_named(arguments.agent)
    limit = _given(arguments, "max_episode_steps")
    env = lookup.env_for(agent, arguments, render_mode="rgb_array", **limit)
    options = limit | _given(arguments, "seed", "frames") | lookup.match_options(env, arguments)
    facts = save_gif(agent, env, arguments.output, progress=True, **options)
    return _saved(Result("{steps:,} steps in {frames} frames".format(**facts), facts), arguments)
