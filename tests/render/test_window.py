"""The window, on SDL's dummy display."""

import numpy as np
import pygame
import pytest

from dino_envs import UserError
from dino_envs.render.window import CLOSED, Window

PICTURE = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)


@pytest.fixture
def window():
    window = Window("a test")
    window.show(PICTURE)
    pygame.event.clear()
    yield window
    window.close()


def post(kind, **details):
    pygame.event.post(pygame.event.Event(kind, **details))


def test_it_shows_the_picture_the_right_way_round(window):
    shown = pygame.surfarray.array3d(window._window.get_surface())
    assert np.array_equal(shown.swapaxes(0, 1), PICTURE)


def test_it_reports_left_clicks_and_keys_and_nothing_else(window):
    post(pygame.MOUSEBUTTONDOWN, pos=(1, 2), button=pygame.BUTTON_RIGHT)
    post(pygame.MOUSEBUTTONDOWN, pos=(3, 4), button=pygame.BUTTON_LEFT)
    post(pygame.KEYUP, key=pygame.K_a)
    post(pygame.KEYDOWN, key=pygame.K_LEFT)
    assert [window.next_event(), window.next_event(), window.next_event(0.05)] == [(3, 4), "left", None]


def test_once_closed_it_stays_closed(window):
    post(pygame.WINDOWCLOSE)
    assert window.next_event() == CLOSED
    window.show(PICTURE)
    assert window.closed and window._window is None


def test_a_display_that_cannot_be_opened_points_to_the_terminal(monkeypatch):
    def fail():
        raise pygame.error("no video device")

    monkeypatch.setattr(pygame.display, "init", fail)
    with pytest.raises(UserError, match="no video device.*Use the terminal"):
        Window("a test")
