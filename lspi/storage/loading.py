"""`lspi.load`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from lspi.storage import archive
from lspi.storage.codec import Encoder


def load(path: str | PathLike[str], features: Any = None, *, trusted: Sequence[str] = ()) -> Any:
    """Open a saved agent or dataset. No code from the file is run.

    An agent built on your own function needs the same `features` again, and checks that they give
    the Q-values they gave when it was saved. `trusted` names types, beyond scikit-learn's and
    NumPy's, that a saved estimator may import.
    """
    supplied = Encoder()
    supplied.encode(features)
    return archive.read(path, functions=supplied.functions, trusted=trusted)
