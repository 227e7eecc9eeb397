"""One episode as a GIF."""

from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from lspi._utils.checks import check_int
from lspi._utils.docstrings import documented_like
from lspi._utils.progress import progress_bar
from lspi.episodes.evaluation import evaluate
from lspi.episodes.matches import open_match
from lspi.episodes.source import Request
from lspi.policies.adapters import PolicyLike
from lspi.storage.archive import replacing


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
    """Play one episode and save it as a GIF. Returns the counts of steps and frames.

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
    stride = 1
    with (
        open_match(agent, env, max_episode_steps, opponent, side, live=True) as (source, policy),
        progress_bar(progress, "render", "steps") as advance,
    ):
        request = Request(policy, 1, seed=seed, report_steps=advance)
        for _, age, _, ended, _, _ in source.outcomes(request):
            if age % stride == 0 or ended:
                if len(kept) == frames:
                    kept, stride = kept[::2], 2 * stride
                if age % stride == 0 or ended:
                    kept.append(Image.fromarray(env.render()))
    pause = max(1000 // (env.metadata.get("render_fps", 10) * stride), 50)
    with replacing(path) as file:
        pauses = [pause] * (len(kept) - 1) + [1000]
        kept[0].save(file, "GIF", save_all=True, append_images=kept[1:], duration=pauses, loop=0)
    return {"steps": age + 1, "frames": len(kept)}
