"""Pictures, playing in person, replays and exported games."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pygame
import pytest
from pettingzoo.test import render_test
from PIL import Image
from support import DOMINANCE, GAMES, GIGANTOSAURUS, VARIANTS, cli, random_steps

import dino_envs
from dino_envs.arena.replay import load_replay
from dino_envs.envs import rendering
from dino_envs.watch import window_screen


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(rendering, "FPS", 1000)
    monkeypatch.setattr(window_screen, "SECONDS_A_MOVE", 0)


@pytest.mark.parametrize("env_id", GAMES)
def test_pettingzoo_accepts_the_rendering(env_id):
    render_test(lambda render_mode: dino_envs.make(env_id, render_mode=render_mode))


@pytest.mark.parametrize(("env_id", "options"), VARIANTS[-6:], ids=str)
def test_every_stage_of_an_episode_has_its_own_picture(env_id, options):
    result = dino_envs.tournament(env_id, ["greedy", "expert"], 1, **options)
    replay = result.replay(0)
    states = replay.states()[np.linspace(0, len(replay.actions), 4).astype(int)]
    assert len({rendering.draw(replay.game(), state).pixels().tobytes() for state in states}) == 4
    assert len({replay.game().describe(state) for state in states}) == 4


def test_pictures_and_text_show_nothing_hidden():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 4, advanced=True, players=3)
    list(random_steps(batch, 60))
    game, states = batch.game, batch.get_state().states
    guessed, others = game.sample(game.observe(states, 0), seed=1), states.copy()
    for name in ("items", "books", "bullies"):
        others[name] = guessed[name]
    assert (game.key(others) != game.key(states)).all()
    for state, other in zip(states, others):
        assert game.describe(state) == game.describe(other)
        assert np.array_equal(rendering.draw(game, state).pixels(), rendering.draw(game, other).pixels())


@pytest.mark.slow
def test_record_video_works():
    env = gymnasium.wrappers.RecordVideo(
        gymnasium.make(f"dino/{DOMINANCE}", render_mode="rgb_array"), "videos"
    )
    _, info = env.reset(seed=0)
    env.step(info["action_mask"].argmax())
    env.close()
    assert next(Path("videos").glob("*.mp4")).stat().st_size > 1000


EVERY_CELL = "".join(f"{column}{row}\n" for row in range(1, 8) for column in "ABCDEFG")


@pytest.mark.parametrize(
    ("env_id", "moves"), [(DOMINANCE, EVERY_CELL), (GIGANTOSAURUS, "clock\nflip slot 0\n7\nend\n")]
)
def test_a_whole_game_in_the_terminal_survives_wrong_entries(env_id, moves):
    arguments = [
        "--terminal",
        "--seed",
        1,
        "--save",
        "game.json",
        "--against",
        "greedy",
        "--against",
        "random",
    ]
    done = cli("play", env_id, *arguments, typed="\nnonsense\n999\n" + moves * 200)
    assert (
        done.code == 0
        and "'nonsense' is not one of the legal moves" in done.out
        and "Legal moves" in done.out
    )
    replay = load_replay("game.json")
    assert replay.players == ["you", "greedy", "random"] and replay.game().done(replay.states())[-1]


def test_leaving_early_keeps_the_record():
    assert cli("play", DOMINANCE, "--terminal", "--save", "game.json", typed="d4\nq\n").code == 0
    assert load_replay("game.json").actions == [24]


@pytest.mark.parametrize("env_id", GAMES)
def test_the_window_takes_clicks_and_ignores_stray_ones(env_id):
    game = dino_envs.game(env_id)
    state = next(
        state for state in game.initial(9, seed=0) if game.legal_actions(np.array([state])).sum() > 1
    )
    moves = {action: game.action_name(state, action) for action in (0, 2, 3)}
    screen = window_screen.WindowScreen(game)
    for (left, top, right, bottom), action in screen._show(state, moves=moves):
        for spot in ((1, 1), (int(left + right) // 2, int(top + bottom) // 2)):
            pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=spot, button=1))
        assert screen.ask(state, moves, "Your move") == action
    screen.close()


def test_a_tournament_game_becomes_a_record_and_a_gif():
    result = dino_envs.tournament(DOMINANCE, ["greedy", "random"], 4, out="t.json", match=False)
    assert cli("replay", "t.json", "--episode", 3, "--save", "game.json", "--gif", "game.gif").code == 0
    assert load_replay("game.json") == result.replay(3) and Path("game.json").stat().st_size < 1000
    with Image.open("game.gif") as animation:
        assert animation.n_frames == len(result.records[3].actions) + 1
    out = cli("replay", "game.json", "--terminal", typed="\nb\n").out
    assert out.count("Start:") == 2 and " wins" in out


@pytest.mark.parametrize("action", [-1, "a1", None, 1000])
def test_a_damaged_record_names_the_step(action):
    dino_envs.tournament(DOMINANCE, ["greedy", "random"], 2).replay(0).save("game.json")
    data = json.loads(Path("game.json").read_text())
    data["actions"][4] = action
    Path("game.json").write_text(json.dumps(data))
    done = cli("replay", "game.json", "--terminal")
    assert done.code == 2 and "game.json" in done.err and "at step 5" in done.err


def test_exported_arrays_hold_whole_episodes_with_each_seats_rewards():
    assert (
        cli(
            "export",
            GIGANTOSAURUS,
            "greedy",
            "random",
            "--option",
            "players=3",
            "--episodes",
            7,
            "--out",
            "g.npz",
        ).code
        == 0
    )
    data = np.load("g.npz", allow_pickle=False)
    assert data["action_mask"][np.arange(len(data["action"])), data["action"]].all()
    assert data["observation"].shape == (len(data["seat"]), 16, 24)
    assert data["episode"][data["step_terminated"]].tolist() == list(range(7))
    for episode in range(7):
        rows = data["episode"] == episode
        by_seat = np.bincount(data["seat"][rows], data["reward"][rows])
        assert by_seat.tolist() == data["rewards"][rows][-1].tolist() and sorted(by_seat) == [-0.5, -0.5, 1]
