"""The report, as Chromium shows it."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import lspi
from benchmarks.pictures.report import opened_browser
from tests.deployment import dosing

SCRIPT = '<script>document.title="run"</script>'
IMAGE = '<img src=x onerror="document.title=1">{{ 7*7 }}'
LONG = "Überwachungs" * 12
WIDTHS = {"desktop": 1280, "phone": 360}


@pytest.fixture(scope="module")
def browser():
    with opened_browser() as own:
        yield own


def shown(browser, path, width=1280, scheme="light"):
    page = browser.new_page(
        viewport={"width": width, "height": 740}, color_scheme=scheme, offline=True
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: requests.append(message.text))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    return page


@pytest.fixture(scope="module")
def marked_up():
    """Every name in this log is markup, or too long for a line."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            SCRIPT: rng.choice([IMAGE, "\u202eworn", LONG], 900),
            "</td>": rng.choice([SCRIPT, "</style>&amp;"], 900, p=[0.7, 0.3]),
        }
    )
    table["pay"] = ((table[SCRIPT] == IMAGE) == (table["</td>"] == SCRIPT)) + rng.normal(
        0, 0.1, 900
    )
    with warnings.catch_warnings(action="ignore"):
        log = lspi.Dataset.from_table(
            table, observations=SCRIPT, action="</td>", reward="pay", terminated=True
        )
    return lspi.fit(log, seed=0), log


@pytest.fixture(scope="module")
def written(marked_up, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return path, lspi.report(*marked_up, path, title=f"</title>{SCRIPT}")


@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_the_verdict_comes_first_and_nothing_overflows(browser, marked_up, written, width):
    page, gain = shown(browser, written[0], width), marked_up[0].assessment_.gain
    assert written[1].assessment.gain == gain
    assert page.inner_text("h1") == "Better than current practice"
    assert f"+{gain.low:.3g} to +{gain.high:.3g}" in page.inner_text("#verdict")
    zero, interval = (page.locator(f".axis .{name}").bounding_box() for name in ("zero", "range"))
    assert zero["x"] < interval["x"] and interval["y"] < 740
    sections = page.eval_on_selector_all("section", "all => all.map(each => each.id)")
    assert sections == ["verdict", "actions", "rules", "coverage", "candidates", "log"]
    edges = page.eval_on_selector_all(
        "body *", "all => all.map(each => each.getBoundingClientRect().right)"
    )
    assert max(edges) <= page.evaluate("document.documentElement.scrollWidth") <= width
    rows = page.locator("#actions .bars tbody tr").all()
    lengths = [bar.bounding_box()["width"] for row in rows for bar in row.locator("i").all()]
    shares = np.ravel(list(written[1].explanation.actions_.values()))
    assert np.divide(lengths, max(lengths)) == pytest.approx(shares / shares.max(), abs=0.01)


def test_users_text_stays_text(browser, written):
    page = shown(browser, written[0])
    assert page.title() == f"Policy report: </title>{SCRIPT}"
    assert page.locator("script, img, a, link, iframe").count() == 0
    text = page.inner_text("#rules")
    assert all(each in text for each in (SCRIPT, IMAGE, "</style>&amp;"))
    assert LONG in page.inner_text("#log")


def test_a_notebook_gets_the_same_page(browser, written, tmp_path):
    (tmp_path / "cell.html").write_text(written[1]._repr_html_(), encoding="utf-8-sig")
    frame = shown(browser, tmp_path / "cell.html").frame_locator("iframe")
    assert frame.locator("h1").inner_text() == "Better than current practice"
    assert IMAGE in frame.locator("#rules").inner_text()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_from_the_paper(browser, written, scheme):
    page = shown(browser, written[0], scheme=scheme)

    def luminance(colour):
        parts = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return ((parts + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    inks = page.eval_on_selector_all("body *", "all => all.map(e => getComputedStyle(e).color)")
    assert (paper > 0.5) == (scheme == "light")
    assert all(max(ink / paper, paper / ink) > 4.5 for ink in map(luminance, set(inks)))


def test_a_policy_that_drops_an_action_is_exposed(browser, marked_up, tmp_path):
    log = marked_up[1]
    lspi.report(lambda _: SCRIPT, log, tmp_path / "report.html")
    page = shown(browser, tmp_path / "report.html")
    assert page.inner_text("h1") == "Worse than current practice"
    share = np.mean(log.schema.named(log.actions) != SCRIPT)
    assert f"all but drops </style>&amp; ({share:.0%}" in page.inner_text("#actions .notice")
    assert "it has no fallback" in page.inner_text("#coverage")


def test_a_clone_is_not_cleared(browser, marked_up, tmp_path):
    log = marked_up[1]
    lspi.report(lspi.agents.BehaviourCloning().fit(log), log, tmp_path / "report.html")
    assert "keep current practice" in shown(browser, tmp_path / "report.html").inner_text("h1")


@pytest.mark.parametrize("kind", ["ordered", "continuous"])
def test_amounts_are_shown_by_their_means(browser, kind, tmp_path):
    log, agent = dosing(kind)
    found = lspi.report(agent, log, tmp_path / "report.html")
    page = shown(browser, tmp_path / "report.html", 360)
    assert found.assessment.gain == agent.assessment_.gain
    taken = log.actions[:, 0] if kind == "continuous" else log.schema.named(log.actions)
    assert f"{taken.mean():.4g}" in page.inner_text("#actions .bars")
    assert "falls back" in page.inner_text("#coverage")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
