"""A report's first screens, as Chromium shows them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@contextmanager
def opened_browser() -> Iterator[Any]:
    """The one that `CHROMIUM` names, or else the one on the path. It makes no calls of its own."""
    from playwright.sync_api import sync_playwright

    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        raise FileNotFoundError("install Chromium, or set CHROMIUM to its path")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_QUIET) as own,
    ):
        yield own
