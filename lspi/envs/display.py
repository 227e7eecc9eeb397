"""The two render modes, for every adapter."""

from typing import Any

from gymnasium.error import DependencyNotInstalled

from lspi._utils.arrays import Array
from lspi._utils.checks import check_choice

RENDER_MODES = ["human", "rgb_array"]


class Display:
    """Returns frames in "rgb_array" mode, and shows them in a window in "human" mode."""

    def __init__(self, mode: str | None, fps: int) -> None:
        self._mode = check_choice("render_mode", mode, [None, *RENDER_MODES])
        self._fps = fps
        self._window: Any = None
        self._clock: Any = None

    def present(self, frame: Array) -> Array | None:
        if self._mode != "human":
            return frame
        try:
            import pygame
        except ImportError as error:
            raise DependencyNotInstalled(
                "render_mode='human' needs pygame-ce: install the 'window' extra"
            ) from error
        if self._window is None or not pygame.display.get_init():
            pygame.display.init()
            pygame.display.set_caption("lspi")
            self._window = pygame.display.set_mode(frame.shape[1::-1])
            self._clock = pygame.time.Clock()
        pygame.display.get_surface().blit(  # type: ignore[union-attr]
            pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0)
        )
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._fps)
        return None

    def close(self) -> None:
        if self._window is not None:
            import pygame

            pygame.display.quit()
            self._window = self._clock = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Display, (self._mode, self._fps)  # A copy opens its own window.
