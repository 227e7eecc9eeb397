"""Checks of single settings, whose errors name the setting."""

import math
from numbers import Integral, Real
from typing import Any

MOST_ROWS = 100_000_000
"""The limit on a setting that says how many episodes, states or copies are held at once."""


def check_int(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    whole = isinstance(value, (int, Integral)) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value > most:
        raise ValueError(f"{name} is {int(value):,}, over the limit of {most:,}")
    return int(value)


def check_number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    if not (
        isinstance(value, (float, Real)) and math.isfinite(value) and low <= float(value) <= high
    ):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Any) -> Any:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
