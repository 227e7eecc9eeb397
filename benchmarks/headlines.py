"""The README's table. Each figure of ours is a cell of the results or the performance page."""

import re
from functools import partial
from pathlib import Path

from benchmarks.markdown import markdown_table

_ROOT = Path(__file__).parents[1]
_HEADERS = ["Task", "lspi", "For comparison"]


def _cell(page: str, section: str, row: str, column: str) -> str:
    text = page.partition(f"# {section}\n")[2].partition("\n#")[0]
    lines = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    own = next(line for line in lines if line[1:] and line[1].strip("*").startswith(row))
    return own[next(line for line in lines if line[1:]).index(column)]


def _rows(page: str) -> list[list[object]]:
    cell = partial(_cell, page)
    bicycle = partial(cell, "Bicycle (Figs. 9.16 to 9.21)", column="Success")
    fit, verdicts = partial(cell, "lspi.fit"), partial(cell, "Verdicts", "All logs")
    rival = partial(cell, "lspi.fit beside d3rlpy", "All logs")
    fqe = partial(cell, "Beside d3rlpy's fitted Q evaluation", "All logs")
    soccer = partial(cell, "LSPI/Soccer-v0", column="25,600")
    pendulum = partial(cell, "LSPI/InvertedPendulum-v0", column="800")
    claims, tally = re.findall(r"Of (\d+) claims: (.*)\.", page)[0]
    amounts = partial(cell, "lspi.fit and verdicts on continuous actions", "All logs")
    speed = partial(cell, "LSPI with features given", "Bicycle, 100,000 samples, seed 0")
    poor = "CartPole, poor, ε 0.2"
    return [
        [
            "[`lspi.fit`](docs/fit.md) on controllers' logs of eight tasks",
            f"Harmful fits: {fit('All logs', 'Harmful')}. A pole-balancer's {fit(poor, 'Logger')} "
            f"steps become {fit(poor, 'Return')}",
            f"On one log of each, it gains {rival('lspi.fit')} of the span, and the best of three "
            f"d3rlpy runs {rival('Its best')}",
        ],
        [
            "[Verdicts from a log](docs/assess.md)",
            f"Intervals that hold the truth: {verdicts('Value held')}. Harmful policies approved: "
            f"{verdicts('Harmful: called better').partition(', ')[0]}",
            f"On {fqe('Policies')} policies its error is {fqe('Our error')} of the span, and that "
            f"of d3rlpy's FQE {fqe('Its error')}",
        ],
        [
            "[Continuous actions](docs/actions.md), on logs of four tasks",
            f"{amounts('Of the way')} of the way from the logger to the best known policy",
            "[Beside IQL and TD3+BC](docs/results.md#beside-d3rlpys-iql-and-td3bc)",
        ],
        [
            "[Connect Four](docs/games.md), 20,000 random games, no features",
            f"Moving first, it wins {cell('Connect Four', '20,000 games', 'Wins as first player')} "
            "against random play",
            "",
        ],
        [f"Chapter 9 of the thesis, {claims} claims", tally, ""],
        [
            "Bicycle, 5,000 random episodes",
            f"{bicycle('LSPI, 5,000 episodes')} of rides reach the goal",
            "Thesis: 95%. Q-learning with replay, at a fifth of the thesis's rate: "
            + bicycle("Q-learning with replay at a fifth of the rate, 5,000 episodes"),
        ],
        [
            "Pendulum, 800 samples, the thesis's features",
            f"Return {pendulum('LSPI')}, where a fall is −1",
            f"Tuned DQN wins, with {pendulum('DQN')}",
        ],
        [
            "Soccer, 4×4, 25,600 samples",
            f"Exploitability {soccer('MinimaxLSPI')}",
            f"Tuned DQN: {soccer('DQN')}",
        ],
        [
            "Soccer, 40×40, 5.1 million states",
            "Solved exactly in "
            f"{cell('Soccer, 40×40, solved exactly', 'Transferred player', 'Seconds')} s",
            "Thesis: out of reach",
        ],
        [
            'Tetris, 10×10, the player `"graded-10"`',
            f"{cell('Tetris, given players', 'graded-10, 10×10', 'Rows')} rows",
            "Best published player: 5,000",
        ],
        [
            "An LSPI fit on 100,000 bicycle samples",
            speed("lspi"),
            f"Tuned {speed('Peer').partition(';')[0]}",
        ],
    ]


def updated(readme: str) -> str:
    """The README, with its table as the two pages give it."""
    pages = (_ROOT / "docs" / name for name in ("results.md", "performance.md"))
    page = "\n".join(each.read_text(encoding="utf-8") for each in pages)
    before, _, rest = readme.partition(f"| {' | '.join(_HEADERS)} |\n")
    return before + markdown_table(_rows(page), _HEADERS) + rest[rest.index("\n\n") :]


def rewrite() -> None:
    readme = _ROOT / "README.md"
    readme.write_text(updated(readme.read_text(encoding="utf-8")), encoding="utf-8")
