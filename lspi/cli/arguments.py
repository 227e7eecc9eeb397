"""The command line's grammar."""

import argparse
import json
import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from lspi import __version__


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:  # Python's spelling of True and False would otherwise be text, and text is truthy.
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


def _action(text: str) -> Any:
    is_number = re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text)
    return json.loads(text) if is_number else text


_RECIPES = "default: the recipe's"


def _env(command: ArgumentParser, required: bool = True) -> None:
    text = "an env id, as `lspi list` shows" if required else "default: the one it learned on"
    command.add_argument(
        "env", metavar="ID", nargs=None if required else "?", help=text,
        type=lambda env_id: env_id.removeprefix("lspi:"),
    )  # fmt: skip
    command.add_argument(
        "-e", "--env-arg", type=_setting, action="append", default=[], metavar="NAME=VALUE",
        help="an argument of the env; may be repeated",
    )  # fmt: skip


def _agent(command: ArgumentParser) -> None:
    command.add_argument("agent", metavar="AGENT", help="a saved agent, or the word random")


def _output(command: ArgumentParser, optional: str | None = None) -> None:
    text = optional or "the file to write"
    command.add_argument("-o", "--output", type=Path, required=not optional, help=text)


def _gamma(command: ArgumentParser) -> None:
    command.add_argument("--gamma", type=float, help="the discount factor")


def _limit(command: ArgumentParser) -> None:
    command.add_argument("--max-episode-steps", type=int, help="-1 lifts the limit")


def _learning(command: ArgumentParser) -> None:
    _gamma(command)
    command.add_argument("--max-iterations", type=int, help="default: 100")
    command.add_argument(
        "--mirror",
        action=argparse.BooleanOptionalAction,
        help="also use each sample's mirror image",
    )


def _playing(command: ArgumentParser) -> None:
    _agent(command)
    _env(command, required=False)
    _limit(command)
    command.add_argument("--opponent", help="in a game, a saved agent; default: random")
    command.add_argument("--side", choices=["max", "min"], default="max", help="the agent's")


def _text_table(command: ArgumentParser) -> None:
    layout = command.add_argument_group("the layout of a table")
    layout.add_argument("--decimal", choices=[".", ","], help="where the cells leave it unclear")
    layout.add_argument("--time-format", help="where the cells leave it unclear, as %%d/%%m/%%Y")
    layout.add_argument("--delimiter", type=lambda text: text.replace(r"\t", "\t"), help=r"or \t")
    layout.add_argument("--header-row", type=int, help="counted from 1")
    layout.add_argument("--sheet", help="of a workbook; default: the first")
    layout.add_argument("--encoding", default="utf-8", help="of a text file")


def _data(command: ArgumentParser, metavar: str, text: str) -> None:
    command.add_argument("dataset", metavar=metavar, type=Path, help=text)
    columns = command.add_argument_group("the columns of a table")
    for flag in ("--observations", "--action"):
        columns.add_argument(flag, nargs="+", metavar="COLUMN")
    for flag in ("--next-observations", "--episode"):
        columns.add_argument(flag, nargs="+", metavar="COLUMN", help="or the word none")
    for flag in ("--reward", "--truncated", "--done", "--weight", "--action-probability"):
        columns.add_argument(flag, metavar="COLUMN")
    columns.add_argument("--step", metavar="COLUMN", help="numbers or times; or the word none")
    columns.add_argument(
        "--terminated", metavar="COLUMN", help="or the word none, or all for one-step decisions"
    )
    columns.add_argument(
        "--kinds", type=_setting, nargs="+", metavar="COLUMN=KIND",
        help="number, flag, category or time; for an action, unordered, ordered or continuous",
    )  # fmt: skip
    columns.add_argument("--action-names", type=_action, nargs="+", metavar="ACTION")
    columns.add_argument(
        "--action-bounds", type=float, nargs="+", metavar="LIMIT",
        help="the least and the most of each continuous action column",
    )  # fmt: skip
    _switch(columns, "--agents", "whether each action column is another agent's")
    columns.add_argument("--max-gap", type=float, help="between two steps; for times, in seconds")
    columns.add_argument(
        "--skip-incomplete",
        action="store_true",
        default=None,
        help="leave out rows without action or reward",
    )
    columns.add_argument(
        "--done-means", choices=["terminated", "truncated"], help="a lone done column"
    )
    _text_table(command)


def _switch(command: argparse._ActionsContainer, flag: str, text: str) -> None:
    """It is None unless the flag, or its --no- form, is given."""
    command.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)


def _explaining(command: ArgumentParser) -> None:
    _agent(command)
    _data(command, "LOG", "a file, table or folder")
    _gamma(command)
    command.add_argument("--max-leaves", type=int, help="the most rules; default: 16")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="lspi", description="Batch reinforcement learning.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--seed", type=int, help="the same seed gives the same result")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        return command

    add("list", "show the envs")

    _env(run := add("run", "collect, fit, evaluate and save, as in the thesis"))
    _output(run, "default: a new folder under runs/")
    run.add_argument("--agent", dest="method", help="the method; default: the thesis's LSPI")
    run.add_argument("--episodes", type=int, help=_RECIPES)
    run.add_argument("--eval-episodes", type=int, help=_RECIPES)
    _learning(run)

    _env(compare := add("compare", "train Stable-Baselines3's agents and ours, and plot both"))
    _output(compare, "default: a new folder under runs/")
    compare.add_argument("--steps", type=int, help="samples for each run; default: 12,800 or more")
    compare.add_argument("--runs", type=int, help="seeds for each agent; default: 3")
    compare.add_argument("--eval-episodes", type=int, dest="episodes", help="default: 20")
    compare.add_argument("--algorithms", nargs="+", help="of SB3; default: all that apply")
    compare.add_argument("--trials", type=int, help="settings to try for each; 1 keeps SB3's own")
    _gamma(compare)

    _env(collect := add("collect", "record a dataset"))
    _output(collect)
    collect.add_argument("--episodes", type=int, help=_RECIPES)
    collect.add_argument("--steps", type=int, help="stop at this many transitions")
    collect.add_argument("--policy", default="random", help="a saved agent to collect with")
    collect.add_argument("--epsilon", type=float, default=0.0, help="its share of random moves")
    _limit(collect)

    _data(fit := add("fit", "fit an agent to a dataset"), "DATASET", "a file, table or folder")
    _output(fit)
    bases = "auto, tabular, polynomial:N, rbf:N, fourier:N or tiles:N"
    fit.add_argument("--features", help=f"{bases}; {_RECIPES}")
    _learning(fit)

    _agent(assess := add("assess", "say whether an agent is better than whatever made a log"))
    _data(assess, "DATASET", "a file, table or folder")
    _gamma(assess)
    assess.add_argument(
        "--horizon", type=float, help="steps, or inf; default: the log's time limit"
    )
    assess.add_argument("--estimator", help="model, fqe, wis or wdr; default: all of them")

    _explaining(explain := add("explain", "print a few rules that imitate an agent"))
    _output(explain, "save the rules as an agent")

    _explaining(report := add("report", "write a page for the person who signs off"))
    _output(report)
    report.add_argument("--title", help="default: the files' names")

    _agent(export := add("export", "write an agent as an ONNX file"))
    _output(export)
    _switch(export, "--masks", "whether it takes action_masks; default: if its log had masks")
    _switch(export, "--deterministic", "take the likeliest action, even if the agent draws")

    _agent(predict := add("predict", "give an agent's action for each row"))
    predict.add_argument("states", metavar="TABLE", type=Path, help="a row for each observation")
    _output(predict, "a table to write; default: print")
    _switch(
        predict,
        "--supported",
        "add a column for whether the log had anything like the row; default: if any is false",
    )
    _switch(predict, "--masks", "whether to obey mask_0, mask_1, ...; default: if its log had them")
    _text_table(predict)

    _data(add("inspect", "summarise a dataset or an agent"), "FILE", "a dataset, table or agent")

    _playing(evaluate := add("evaluate", "score an agent"))
    evaluate.add_argument("--episodes", type=int, help="default: 100")
    _gamma(evaluate)

    _playing(render := add("render", "save one episode as a GIF"))
    _output(render)
    render.add_argument("--frames", type=int, default=200, help="at most this many")
    return parser
