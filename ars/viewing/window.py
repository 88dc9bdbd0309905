"""A window that shows frames."""

from __future__ import annotations

import os
import sys

from ars.common.arrays import Array
from ars.common.errors import InputError, import_extra

NO_WINDOW_FIX = "Record a video instead: `ars play --video out.mp4`, or `ars train --movie 1`."


class WindowClosed(Exception):
    """The user has seen enough."""


def has_display() -> bool:
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))


class Window:
    def __init__(self, title: str, first: Array, width: int | None) -> None:
        self.held: set[str] = set()  # The names of the keys that are down.
        self._pygame = pygame = import_extra("pygame", "viz", "a window")
        height, own_width, _ = first.shape
        size = (width, max(1, round(height * width / own_width))) if width else (own_width, height)
        # SDL would otherwise draw with OpenGL, and take the context from a simulator that does too.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        try:
            pygame.display.init()
            # With no display to reach, SDL settles for a driver that shows nothing.
            if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("the display does not answer")
            pygame.display.set_caption(title)
            pygame.display.set_mode(size, pygame.RESIZABLE)
        except pygame.error as error:
            raise InputError(f"no window can be opened ({error}). {NO_WINDOW_FIX}") from None

    def retitle(self, title: str) -> None:
        if self._pygame.display.get_caption()[:1] != (title,):
            self._pygame.display.set_caption(title)

    def add(self, frame: Array) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise WindowClosed
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                (self.held.add if event.type == pygame.KEYDOWN else self.held.discard)(pygame.key.name(event.key))
        screen = pygame.display.get_surface()
        picture = pygame.image.frombuffer(frame.tobytes(), frame.shape[1::-1], "RGB")
        place = picture.get_rect().fit(screen.get_rect())
        screen.fill("black")
        screen.blit(pygame.transform.smoothscale(picture, place.size), place)
        pygame.display.flip()
