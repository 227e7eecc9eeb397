"""Named random streams, so that one seed can serve several purposes without sharing draws."""

import numpy as np
from numpy.random import Generator

_STREAMS = {"episodes": 0, "acting": 1, "states": 1, "player": 2, "learning": 3, "resampling": 4}
"""Acting and drawing start states share a number, so one task must not use both."""


def stream(seed: int | None, purpose: str) -> Generator:
    """A child of `seed`. An env draws from the seed itself, which no stream repeats."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS[purpose],)))
