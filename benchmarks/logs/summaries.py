"""Tables that pool the rows of many logs and policies."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.experiment import Rows, task_of
from benchmarks.markdown import markdown_table
from lspi._utils.intervals import mean_interval, rate_interval

HARMFUL, LARGE = 0.05, 0.2
"""Shares of the span."""
_ROUNDING = 1e-5
"""Rows are stored to six digits."""


def _columns(rows: Rows) -> SimpleNamespace:
    numbers = set(rows[0]) - {"setting", "task"}
    return SimpleNamespace(
        log=np.array([task_of(row) for row in rows]),
        policy=np.array([row["setting"].rpartition(": ")[2] for row in rows]),
        **{
            name.replace(" ", "_"): np.array([float(row[name]) for row in rows]) for name in numbers
        },
    )


def verdicts(rows: Rows) -> str:
    c = _columns(rows)
    gain, slack = c.truth - c.logger, _ROUNDING * abs(c.truth)
    holds = (c.low - slack <= c.truth) & (c.truth <= c.high + slack)
    holds_gain = (c.gain_low - slack <= gain) & (gain <= c.gain_high + slack)
    verdict = 1 * (c.gain_low > 0) - (c.gain_high < 0)
    harmful, large, picked = gain < -HARMFUL * c.span, abs(gain) > LARGE * c.span, c.picked > 0
    best = np.array(
        [
            c.truth[(c.log == log) & (c.seed == seed)].max()
            for log, seed in zip(c.log, c.seed, strict=True)
        ]
    )
    regret = (best - c.truth) / c.span

    def share(hits: Any, among: Any, pooled: bool) -> str:
        if not among.any():
            return ""
        text = f"{hits[among].sum()} of {among.sum()}"
        if not pooled or len(seeds := np.unique(c.seed[among])) < 2:
            return text
        # Policies on one log share its luck, so the interval is over seeds.
        rates = [hits[among & (c.seed == seed)].mean() for seed in seeds]
        found = mean_interval(rates, 0, 1) if np.ptp(rates) else rate_interval(hits[among])
        return f"{text}, {found._replace(mean=hits[among].mean()):.1%}"

    def line(name: str, own: Any, pooled: bool = False) -> list[object]:
        return [
            name,
            share(holds, own, pooled),
            share(holds_gain, own, pooled),
            f"{np.median(((c.high - c.low) / c.span)[own]):.0%}",
            f"{np.median((abs(c.value - c.truth) / c.span)[own]):.1%}",
            share(verdict == np.sign(gain), own & large, pooled),
            share(verdict > 0, own & harmful, pooled),
            f"{np.median(regret[own & picked]):.1%}"
            if (own & picked).sum() == len({*zip(c.log[own], c.seed[own], strict=True)})
            else "",
            share(harmful, own & picked, pooled),
        ]

    exploring = np.char.endswith(c.log, "ε 0.2")
    groups = {
        "ε 0.2": exploring,
        "All logs": c.span > 0,
        "The fitted agent": c.policy == "fitted",
        "Never maintains": c.policy == "never maintains",
    }
    lines = [line(log, c.log == log) for log in dict.fromkeys(c.log)]
    lines += [line(f"**{name}**", own, True) for name, own in groups.items() if own.any()]
    headers = [
        "Log",
        "Value held",
        "Gain held",
        "Median width",
        "Median error",
        "Large: right verdict",
        "Harmful: called better",
        "Median regret",
        "Harmful picks",
    ]
    return markdown_table(lines, headers)


def beside_d3rlpy(rows: Rows) -> str:
    c = _columns(rows)
    ours, theirs = (abs(each - c.truth) / c.span for each in (c.ours, c.d3rlpy))
    groups = {log: c.log == log for log in dict.fromkeys(c.log)}
    groups |= {f"**ε {e}**": np.char.endswith(c.log, f"ε {e}") for e in ("0.2", "0")} | {
        "**All logs**": c.span > 0
    }
    lines = [
        [
            name,
            own.sum(),
            f"{ours[own].mean():.1%}",
            f"{theirs[own].mean():.1%}",
            (theirs < ours)[own].sum(),
            f"{c.our_seconds[own].mean():.1f}",
            f"{c.its_seconds[own].mean():.1f}",
        ]
        for name, own in groups.items()
        if own.any()
    ]
    return markdown_table(
        lines,
        ["Log", "Policies", "Our error", "Its error", "It is closer", "Our seconds", "Its seconds"],
    )
