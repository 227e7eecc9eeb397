"""From words on the command line to agents, bases and envs."""

from argparse import Namespace
from typing import Any

from lspi import agents, features
from lspi._utils.checks import check_choice
from lspi.agents import Agent
from lspi.agents.amounts import is_of_one_agent
from lspi.data.dataset import Dataset
from lspi.envs.inspection import describe, is_registered, make
from lspi.learning.kinds import suitable_agent
from lspi.recipes import RECIPES, Recipe, recipe
from lspi.storage.loading import load

_BASES = {
    "auto": lambda: None,
    "tabular": features.Tabular,
    "polynomial": features.Polynomial,
    "rbf": features.RBFGrid,
    "fourier": features.Fourier,
    "tiles": features.TileCoding,
}


def basis_named(text: str) -> Any:
    name, colon, size = text.partition(":")
    kind: Any = _BASES[check_choice("--features", name, _BASES)]
    if colon and (not size.isdigit() or name in ("auto", "tabular")):
        raise ValueError(f"--features {text}: expected a name, or a name and a size such as rbf:5")
    return kind(int(size)) if colon else kind()


def agent_named(text: str) -> Agent | None:
    if text == "random":
        return None
    if not isinstance(agent := load(text), Agent):
        raise ValueError(f"{text} holds a {type(agent).__name__}, not an agent")
    return agent


def agent_for(data: Dataset) -> Any:
    return agents.LSPI if is_of_one_agent(data) else getattr(agents, suitable_agent(data.schema))


def match_options(env: Any, arguments: Namespace) -> dict[str, Any]:
    """In a game the opponent is random unless one is named."""
    facts = describe(env)
    if arguments.opponent is None and facts.get("maximisers") == facts.get("agents"):
        return {"side": arguments.side}
    opponent = agent_named(arguments.opponent or "random") or "uniform"
    return {"side": arguments.side, "opponent": opponent}


def recipe_behind(metadata: dict[str, Any]) -> Recipe | None:
    """The recipe for the env that a dataset was recorded on, less what held only for training."""
    env_id = metadata.get("env_id")
    if env_id not in RECIPES or metadata.get("wrappers"):
        return None
    training = recipe(env_id).training_kwargs.items()
    kwargs = {k: v for k, v in metadata.get("env_kwargs", {}).items() if (k, v) not in training}
    return recipe(env_id, **kwargs)


def env_for(agent: Agent | None, arguments: Namespace, **extra: Any) -> Any:
    """The env named on the command line, or else the one that the agent learned on."""
    given = dict(arguments.env_arg) | extra
    metadata = {} if agent is None else agent.policy_.schema.metadata
    env_id = metadata.get("env_id")
    if arguments.env is None and metadata.get("wrappers"):
        raise ValueError(
            f"this agent learned on {env_id or 'an env'} inside {metadata['wrappers']}: evaluate "
            "it from Python, or name the env if it should play without them"
        )
    if arguments.env not in (None, env_id):
        return make(arguments.env, **given)
    # An id such as "module:Name" would import that module, on the word of a file.
    if not isinstance(env_id, str) or not is_registered(env_id):
        raise ValueError("name the env to play in, after the agent")
    if (own := recipe_behind(metadata)) is not None:
        return own.make_env(**given)
    return make(env_id, **metadata.get("env_kwargs", {}) | given)
