"""Every Python example in the docs runs. A page's examples share their variables."""

import re
from pathlib import Path

import pytest

from docs import build_api

ROOT = Path(__file__).parents[1]
PAGES = {
    p: p.read_text(encoding="utf-8") for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
EXAMPLES = {
    page.name: blocks
    for page, text in PAGES.items()
    if (blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}
del EXAMPLES["tutorial.md"]  # It needs its shell commands, so it has a test of its own.
EXAMPLES |= {f"example {i}": [block] for i, block in enumerate(EXAMPLES.pop("examples.md"))}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), {"__name__": "example"})


def test_the_reference_is_the_one_that_the_docstrings_give():
    assert PAGES[build_api.PAGE] == build_api.render(), "run python docs/build_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.is_file(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
