"""Progress bars that appear only on a terminal, and only once work has taken a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(
    wanted: bool, description: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], Any]]:
    """Yields a function that advances the bar by a count."""
    if not wanted:
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=description, unit=f" {unit}", total=total, delay=0.5, leave=False, disable=None,
        miniters=0,
    ) as bar:  # fmt: skip
        yield bar.update
