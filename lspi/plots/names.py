"""What to call an agent's actions in a picture."""

from contextlib import suppress

from lspi.data.schema import Schema
from lspi.envs.inspection import recorded_env, simulator_of


def action_names_of(schema: Schema, column: int = 0) -> list[str]:
    """The data's own names, or else those of our env that it was recorded on, or else numbers."""
    labels = [str(label) for label in schema.action_labels[column]]
    with suppress(ValueError):  # It was recorded elsewhere.
        meanings = getattr(simulator_of(recorded_env(schema.metadata)), "action_meanings", ())
        if not schema.action_names and len(meanings) >= len(labels):
            return list(meanings[: len(labels)])
    return labels
