import numpy as np
import pytest
from distributed import LocalCluster

from benchmarks import claims, headlines, page, reproduce
from benchmarks.experiment import RESULTS
from benchmarks.experiments import PARTS
from lspi._utils.intervals import Estimate

KNOWN = {each.name: each for experiments in PARTS.values() for each in experiments}


def measured(folder):
    return [row | {"cpu seconds": 0} for row in KNOWN["flow"].stored(folder / "rows")]


def test_a_run_resumes_and_gives_the_committed_rows(tmp_path):
    reproduce.main(["flow", "--quick", "--jobs", "1", "--output", str(tmp_path)])
    whole, path = measured(tmp_path), tmp_path / "rows" / "flow.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:6]))
    reproduce.main(["flow", "--quick", "--jobs", "1", "--output", str(tmp_path)])
    assert measured(tmp_path) == whole
    assert "too few runs" in (tmp_path / "results.md").read_text(encoding="utf-8")
    label = "LSPI, 100 episodes"
    ours, committed = (
        KNOWN["flow"].stored(f).values(label, "router") for f in (path.parent, RESULTS)
    )
    assert ours == pytest.approx(committed[:2], rel=1e-4)


def test_no_setting_and_seed_is_stored_twice(tmp_path):
    flow, path = KNOWN["flow"], tmp_path / "flow.csv"
    for measure in (1.0, 2.0):
        flow.store(tmp_path, next(iter(flow.settings)), 0, 0, dict.fromkeys(flow.formats, measure))
    header, row = path.read_text().splitlines(keepends=True)
    path.write_text(header + row + row)
    with pytest.raises(ValueError, match="twice"):
        flow.stored(tmp_path)


def test_dask_workers_give_the_same_rows(tmp_path):
    options = {
        "processes": False,
        "dashboard_address": None,
        "host": "127.0.0.1",
        "protocol": "tcp",
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        dask = ["--dask", cluster.scheduler_address]
        reproduce.main(["flow", "--quick", *dask, "--output", str(tmp_path / "dask")])
    reproduce.main(["flow", "--quick", "--jobs", "1", "--output", str(tmp_path / "local")])
    assert measured(tmp_path / "dask") == measured(tmp_path / "local")


def test_the_page_is_the_one_that_the_rows_give():
    written = (reproduce.ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert written == page.render(RESULTS) and "too few runs" not in written
    for picture in (picture for each in KNOWN.values() for picture in each.pictures):
        assert (reproduce.ROOT / "docs" / "images" / picture.name).is_file()


def test_the_readme_has_the_figures_of_the_rows():
    readme = (reproduce.ROOT / "README.md").read_text(encoding="utf-8")
    assert headlines.updated(readme.replace("54 claims", "5 claims")) == readme
    gains = [float(row["gain"]) for row in KNOWN["fit"].stored(RESULTS)]
    assert f"Harmful fits: {sum(gain < -0.05 for gain in gains)} of {len(gains)}" in readme


@pytest.mark.parametrize(
    ("stated", "better", "outcome"),
    [
        (11, 0, "reproduced"),
        (5, 1, "better"),
        (5, -1, "not reproduced"),
        (Estimate(13, 11, 15), 0, "reproduced"),
        ((10.5, 15), 0, "not reproduced"),
    ],
)
def test_a_claim_is_judged_by_its_interval(stated, better, outcome):
    assert claims.meets(np.array([9.0, 10, 11]), stated, ".1f", better).outcome == outcome
