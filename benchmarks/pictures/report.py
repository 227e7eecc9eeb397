"""A report's first screens, as Chromium shows them."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

import lspi

_WIDTHS, _HEIGHT, _GAP = (900, 375), 1030, 16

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


def machines() -> lspi.Dataset:
    """The tutorial's log."""
    with warnings.catch_warnings(action="ignore"):  # Each machine's last row has no outcome.
        return lspi.Dataset.from_table(
            Path(__file__).parents[2] / "tests" / "data" / "machines.csv",
            observations=["Condition", "Line", "Humidity"], action="Decision", reward="Profit",
            episode="Machine ID", step="Logged at", terminated=False,
        )  # fmt: skip


def draw_report(path: Path, quick: bool) -> None:
    log = machines()
    text = lspi.report(lspi.fit(log, gamma=0.9, seed=0), log, title="machines.csv").html
    picture, left = Image.new("RGB", (sum(_WIDTHS) + _GAP, _HEIGHT), "#dde2e9"), 0
    with opened_browser() as browser:
        for width in _WIDTHS:
            page = browser.new_page(viewport={"width": width, "height": _HEIGHT}, offline=True)
            page.set_content(text)
            picture.paste(Image.open(BytesIO(page.screenshot())), (left, 0))
            left += width + _GAP
    picture.quantize(128).save(path, optimize=True)
