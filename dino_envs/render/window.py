"""A window that shows pictures and reports clicks and keys."""

import time

import numpy as np
import pygame

from dino_envs.common.errors import UserError

CLOSED = "closed"
Event = tuple[int, int] | str  # a click, a key's name, or CLOSED


class Window:
    def __init__(self, title: str) -> None:
        try:
            pygame.display.init()
        except pygame.error as error:
            raise UserError(f"cannot open a window ({error}). Use the terminal, or rgb_array.") from None
        self._title = title
        self._window: pygame.Window | None = None
        self.closed = False

    def show(self, pixels: np.ndarray) -> None:
        if self.closed:
            return
        if self._window is None:
            self._window = pygame.Window(self._title, (pixels.shape[1], pixels.shape[0]))
        self._window.get_surface().blit(pygame.surfarray.make_surface(pixels.swapaxes(0, 1)), (0, 0))
        self._window.flip()

    def next_event(self, seconds: float = float("inf")) -> Event | None:
        """Wait for a click, a key or the closing of the window. After `seconds` without one, return None."""
        deadline = time.monotonic() + seconds
        while not self.closed and time.monotonic() < deadline:
            event = pygame.event.wait(20)  # briefly, so that Ctrl-C gets through
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                self.close()
            elif event.type == pygame.WINDOWEXPOSED and self._window is not None:
                self._window.flip()
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                return event.pos
            elif event.type == pygame.KEYDOWN:
                return pygame.key.name(event.key)
        return CLOSED if self.closed else None

    def pause(self, seconds: float) -> None:
        """Wait while staying responsive. Clicks and keys in that time are dropped."""
        deadline = time.monotonic() + seconds
        while not self.closed and time.monotonic() < deadline:
            self.next_event(deadline - time.monotonic())

    def close(self) -> None:
        self.closed = True
        if self._window is not None:
            self._window.destroy()
            self._window = None
