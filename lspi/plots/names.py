"""What to call an agent's actions in a picture."""

from collections.abc import Sequence
from contextlib import suppress

from lspi.data.schema import Schema
from lspi.envs.inspection import recorded_env, simulator_of


def action_names_of(schema: Schema, column: int = 0) -> list[str]:
    """The data's own names, or else those of our env that it was recorded on, or else numbers."""
    labels = [str(label) for label in schema.action_labels[column]]
    if schema.action_names:
        return labels
    with suppress(ValueError):  # It was recorded elsewhere.
        meanings = getattr(simulator_of(recorded_env(schema.metadata)), "action_meanings", ())
        if len(meanings) >= len(labels):
            return list(meanings[: len(labels)])
    return labels


def texts_or(argument: str, given: Sequence[str] | None, usual: list[str]) -> list[str]:
    """The texts that the user gave, which must be as many as the usual ones that they replace."""
    if given is not None and len(given) != len(usual):
        raise ValueError(f"{argument} has {len(given)} entries, where {len(usual)} are needed")
    return usual if given is None else [str(text) for text in given]
