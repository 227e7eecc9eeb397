"""What a Stable-Baselines3 model needs beyond its `predict`: its input scaling and its memory."""

from collections.abc import Callable
from typing import Any


def has_memory(model: Any) -> bool:
    """Whether it is recurrent, and so must see each episode's observations in order."""
    return hasattr(getattr(model, "policy", model), "lstm_actor")


def normaliser(model: Any) -> Callable[[Any], Any] | None:
    """A model trained under `VecNormalize` takes observations scaled as they were there."""
    if not hasattr(model, "get_vec_normalize_env"):
        return None
    if (wrapper := model.get_vec_normalize_env()) is not None:
        return wrapper.normalize_obs
    if getattr(model, "_last_original_obs", None) is not None:  # SB3 keeps it only under one.
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics its file does not hold: "
            "load it with env=VecNormalize.load(...), or pass a function that scales and predicts"
        )
    return None
