"""One episode as a GIF."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lspi._utils.arrays import Array
from lspi._utils.checks import check_int
from lspi._utils.docstrings import documented_like
from lspi._utils.progress import progress_bar
from lspi.envs.drawing.canvas import BLUE, GREY, INK, ORANGE, Canvas
from lspi.episodes.evaluation import evaluate
from lspi.episodes.matches import open_match
from lspi.episodes.source import Request
from lspi.policies.adapters import PolicyLike
from lspi.storage.archive import replacing

_CAPTION_HEIGHT, _LONGEST_NAME = 44, 22


def _name_of(player: Any) -> str:
    if player is None or isinstance(player, str):
        return "random"
    name = getattr(player, "__name__", type(player).__name__)
    return "a function" if name == "<lambda>" else name[:_LONGEST_NAME]


def _captioned(frame: Array, players: list[Any], step: int, score: float) -> Image.Image:
    """In a game, the maximiser is on the left in blue, as our envs draw it."""
    width, is_game = frame.shape[1], len(players) == 2
    strip = Canvas(width, _CAPTION_HEIGHT)
    for seat, player in enumerate(players):
        middle, colour = (
            width * (seat + 0.5) / len(players),
            (BLUE, ORANGE)[seat] if is_game else INK,
        )
        own = 0.0 - score if seat else score
        strip.text((middle, 12), f"{_name_of(player)}: {own:,.5g}", colour)
    strip.text((width / 2, 31), f"score after step {step:,}", GREY, 12)
    return Image.fromarray(np.vstack([frame, strip.pixels()]))


@documented_like(evaluate)
def save_gif(
    agent: PolicyLike,
    env: Any,
    path: str | PathLike[str],
    *,
    seed: int | None = None,
    frames: int = 200,
    max_episode_steps: int | None = None,
    opponent: PolicyLike = None,
    side: str = "max",
    progress: bool = False,
) -> dict[str, int]:
    """Play one episode and save it as a GIF, with the players and their scores below it.

    Returns the counts of steps and frames.

    Parameters
    ----------
    env
        An env that was made with `render_mode="rgb_array"`.
    path
        The file to write.
    frames
        A long episode is thinned evenly to at most so many, its last step included.
    """
    frames = check_int("frames", frames, 2)
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"an episode is saved as a GIF, so {path} must end in .gif")
    if getattr(env, "render_mode", None) != "rgb_array":
        raise ValueError("make the env with render_mode='rgb_array'")
    kept: list[Image.Image] = []
    stride, score = 1, 0.0
    players = [agent] if opponent is None else [agent, opponent][:: 1 if side == "max" else -1]
    with (
        open_match(agent, env, max_episode_steps, opponent, side, live=True) as (source, policy),
        progress_bar(progress, "render", "steps") as advance,
    ):
        request = Request(policy, 1, seed=seed, report_steps=advance)
        for _, age, reward, ended, _, _ in source.outcomes(request):
            score += float(reward)
            if age % stride == 0 or ended:
                if len(kept) == frames:
                    kept, stride = kept[::2], 2 * stride
                if age % stride == 0 or ended:
                    kept.append(_captioned(env.render(), players, age + 1, score))
    pause = max(1000 // (env.metadata.get("render_fps", 10) * stride), 50)
    with replacing(path) as file:
        pauses = [pause] * (len(kept) - 1) + [1000]
        kept[0].save(file, "GIF", save_all=True, append_images=kept[1:], duration=pauses, loop=0)
    return {"steps": age + 1, "frames": len(kept)}
