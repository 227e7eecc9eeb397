"""`lspi.load`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from lspi.storage import archive
from lspi.storage.codec import Encoder


def load(path: str | PathLike[str], features: object = None, *, trusted: Sequence[str] = ()) -> Any:
    """Open a saved agent or dataset. No code from the file is run.

    Parameters
    ----------
    path
        The file.
    features
        For an agent built on your own function, the same features again. They are checked to give
        the Q-values that they gave when it was saved.
    trusted
        Names of types, beyond scikit-learn's and NumPy's, that a saved estimator may import.
    """
    supplied = Encoder()
    supplied.encode(features)
    return archive.read(path, functions=supplied.functions, trusted=trusted)
