"""The results page, from the stored rows."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.claims import OUTCOMES, UNDECIDED, estimate
from benchmarks.curves import split
from benchmarks.experiment import CPU, Experiment, Rows, task_of
from benchmarks.experiments import PARTS, THESIS
from benchmarks.markdown import contents, markdown_table

_INTRODUCTION = """# Results

{contents}

`python -m benchmarks.reproduce --all` runs every experiment, and writes this page from the rows
that it stores in `benchmarks/results/`, one for each seed. Without `--all` it runs only those of
chapter 9 of the thesis, which take {minutes:.0f} minutes of processor time. `--quick` does a little
of each and writes to `runs/quick/`, and `--dask ADDRESS` uses a cluster.

Each run draws its own dataset. A cell is the mean over runs, with its 95% interval. That is
Student's, or Wilson's where a run says only yes or no. The runs use seeds from 0, and a picture
of one run shows seed 0. Settings were tuned on other seeds, unless a section says otherwise. Times
are from the machine described in [Performance](performance.md), and were taken under other load.
"""

_CLAIMS = """## The thesis's claims

{tally}.

A stated figure is reproduced if our interval meets it, and a comparison if the interval of the
difference excludes zero. "Better" means a better policy: fewer iterations than the thesis needed
count as reproduced. Where the thesis gives only words, the last column says what we required.
Figs. 9.1, 9.2, 9.31 and 9.38 are diagrams, which [Domains](domains.md) replaces.

{table}
"""


def _cell(rows: Rows, label: str, measure: str, style: str) -> str:
    values = rows.values(label, measure)
    if np.isnan(values).all():
        return ""
    if not np.ptp(values):
        return format(values[0], style)
    return format(estimate(values, style, rows.limits.get(measure)), style)


def table(experiment: Experiment, rows: Rows) -> str:
    if experiment.summary:
        return experiment.summary(rows)
    if experiment.pivot:
        measure, style = next(iter(experiment.formats.items()))
        names, columns = (
            list(dict.fromkeys(part)) for part in zip(*map(split, rows.labels), strict=True)
        )
        grid = [[n, *(_cell(rows, f"{n}, {c}", measure, style) for c in columns)] for n in names]
        runs = len(rows.values(rows.labels[0], measure))
        return markdown_table(grid, [f"{measure.capitalize()}, {runs} runs", *columns])
    body = [
        [label, len(rows.values(label, "seed"))]
        + [_cell(rows, label, name, style) for name, style in experiment.formats.items()]
        for label in rows.labels
    ]
    names = [n if n.startswith("lspi.") else n[0].upper() + n[1:] for n in experiment.formats]
    return markdown_table(body, ["Setting", "Runs", *names])


def _section(experiment: Experiment, rows: Rows) -> str:
    pictures = [f"![{p.caption}](images/{p.name})\n\n*{p.caption}*" for p in experiment.pictures]
    parts = [
        f"### {experiment.title}",
        experiment.method.strip(),
        *pictures,
        table(experiment, rows),
    ]
    return "\n\n".join(parts) + "\n"


def _judged(experiment: Experiment, rows: Rows) -> Iterator[list[object]]:
    """Only the full number of runs decides a claim."""
    runs = {len(rows.values(label, "seed")) for label in rows.labels}
    even = set(map(task_of, rows)) == set(experiment.settings) and len(runs) == 1
    for claim in experiment.claims:
        figure, outcome = claim.judge(rows) if even else ("", UNDECIDED)
        if runs == {experiment.runs} and even:
            yield [claim.source, claim.text, figure, outcome, claim.reason]
        else:
            yield [claim.source, claim.text, figure, UNDECIDED, ""]


def render(folder: Path) -> str:
    stored = {e.name: e.stored(folder) for experiments in PARTS.values() for e in experiments}
    claims = [row for experiment in THESIS for row in _judged(experiment, stored[experiment.name])]
    outcomes = Counter(claim[3] for claim in claims)
    tally = ", ".join(f"{outcomes[name]} {name}" for name in OUTCOMES if outcomes[name])
    parts = []
    for title, experiments in PARTS.items():
        if experiments is THESIS:
            headers = ["Where", "The thesis", "Ours", "Outcome", "Rule and reason"]
            judged = markdown_table(claims, headers)
            parts.append(_CLAIMS.format(tally=f"Of {len(claims)} claims: {tally}", table=judged))
        if sections := [_section(e, stored[e.name]) for e in experiments if stored[e.name]]:
            parts += [f"## {title}\n", *sections]
    body = "\n".join(parts)
    minutes = sum(float(row[CPU]) for e in THESIS for row in stored[e.name]) / 60
    return _INTRODUCTION.format(contents=contents(body), minutes=minutes) + "\n" + body
