"""Replays as web pages. The slow tests drive them in Chromium."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DOMINANCE, GAMES, GIGANTOSAURUS, cli

import dino_envs
from dino_envs.arena.story import shown_states
from dino_envs.envs.rendering import draw

MARKUP = '</script><img src=x onerror="document.title=1">&amp;'
COORDINATE_SIZE = 20  # in the pictures' pixels


def replay_of(env_id, **options):
    return dino_envs.tournament(env_id, {MARKUP: "random", "other": "random"}, 2, **options).replay(0)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it had no error and asked for no other file."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))

    def opened(file, fragment=""):
        page.goto(Path(file).resolve().as_uri() + fragment)
        return page

    yield opened
    assert not errors and len([url for url in requests if not url.startswith("data:")]) == 1
    page.close()


def shown_picture(page):
    data = page.evaluate("document.querySelector('canvas').toDataURL()").partition(",")[2]
    return np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"), int)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", GAMES)
def test_the_slider_the_keys_and_the_buttons_show_each_steps_picture(visit, env_id):
    replay = replay_of(env_id, **({"max_turns": 15} if env_id == GIGANTOSAURUS else {}))
    replay.save_html("page.html")
    page, game, states, last = visit("page.html"), replay.game(), replay.states(), len(replay.actions)
    for do, step in [
        (lambda: page.keyboard.press("ArrowLeft"), 0),
        (lambda: page.keyboard.press("End"), last),
        (lambda: page.get_by_label("Previous step").click(), last - 1),
        (lambda: page.get_by_role("slider").fill("7"), 7),
        (lambda: page.get_by_role("slider").press("ArrowRight"), 8),
    ]:
        do()
        assert page.locator("output").inner_text() == f"Step {step} of {last}"
        assert (
            np.abs(shown_picture(page) - draw(game, shown_states(game, states)[step]).pixels()).max() < 40
        )  # 255 colours
    assert page.locator("#caption").inner_text().startswith(f"player_{states[7].player}: ")
    assert MARKUP in page.locator("#players").inner_text() and not page.locator("img").count()


def match_of(env_id):
    agents = ["expert", "champion-v1" if env_id == DOMINANCE else "random"]
    return dino_envs.tournament(env_id, agents, 4).replay(1)


def caption_of(page):
    return page.locator("#caption").inner_text()


@pytest.mark.slow
@pytest.mark.parametrize("env_id", GAMES)
def test_the_captions_give_the_charts_chances_and_the_chart_leads_to_the_costly_moves(visit, env_id):
    match_of(env_id).save("game.json")
    assert cli("replay", "game.json", "--html", "page.html", "--analyse").code == 0
    page = visit("page.html")
    curve = [point.split(",") for point in page.locator("polyline.seat-0").get_attribute("points").split()]
    for step, height in curve:
        assert page.locator("output").inner_text().startswith(f"Step {step} ")
        told = re.search(r"Winning chances: player_0 (\d+)%", caption_of(page))[1]
        assert int(told) == pytest.approx(100 * (1 - float(height)), abs=0.6)
        page.keyboard.press("ArrowRight")

    chart = page.locator("#chart")
    chart.click(position={"x": chart.bounding_box()["width"] / 4, "y": 1})
    assert int(page.get_by_role("slider").input_value()) == pytest.approx(len(curve) / 4, abs=1)
    assert page.locator("#costly a").count() == page.locator(".costly").count() > 0
    (link := page.locator("#costly a").first).click()
    assert page.locator("output").inner_text().startswith(link.inner_text()) and "gave away" in caption_of(
        page
    )


@pytest.mark.slow
def test_a_linked_step_that_ends_a_game_shows_the_winning_position(visit):
    replay = match_of(DOMINANCE)
    replay.save_html("page.html")
    game, states = replay.game(), replay.states()
    step = int(np.argmax(states["games_left"] == 0))
    page = visit("page.html", f"#step-{step}")
    page.get_by_text(f"Step {step} of").wait_for()
    assert re.fullmatch(r"player_\d: .*\nThe \w+ win game 1, and player_\d scores \d\.", caption_of(page))
    won = draw(game, shown_states(game, states)[step]).pixels()
    assert (
        np.abs(shown_picture(page) - won).max() < 40 < np.abs(won - draw(game, states[step]).pixels()).max()
    )
    page.keyboard.press("ArrowRight")
    page.wait_for_url(f"**#step-{step + 1}")


@pytest.mark.slow
@pytest.mark.parametrize("env_id", GAMES)
@pytest.mark.parametrize(("width", "height", "scheme"), [(390, 844, "dark"), (1366, 650, "light")])
def test_the_board_is_legible_and_its_caption_in_view(visit, env_id, width, height, scheme):
    replay_of(env_id, **({"max_turns": 5} if env_id == GIGANTOSAURUS else {})).save_html("page.html")
    page = visit("page.html")
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(color_scheme=scheme)
    page.keyboard.press("End")
    picture, caption = page.locator("#position canvas"), page.locator("#caption").bounding_box()
    assert picture.bounding_box()["width"] / int(picture.get_attribute("width")) * COORDINATE_SIZE > 11
    assert caption["y"] + caption["height"] < height
    assert page.evaluate("document.documentElement.scrollWidth") == width
    brightness = np.array(Image.open(io.BytesIO(page.screenshot())).convert("L")).mean()
    assert (brightness < 90) == (scheme == "dark")


@pytest.mark.slow
def test_in_a_notebook_a_game_without_pictures_steps_as_text(visit):
    import egg_race  # noqa: F401

    replay = replay_of("egg-race-v0")
    Path("notebook.html").write_text(replay._repr_html_(), "utf-8")
    frame = visit("notebook.html").frame_locator("iframe")
    frame.get_by_label("Next step").click()
    assert frame.locator("pre").text_content() == replay.game().describe(replay.states()[1])


def test_the_command_writes_a_page_and_refuses_flags_without_effect():
    replay_of(DOMINANCE, size=5, match=False).save("game.json")
    assert cli("replay", "game.json", "--html", "page.html").code == 0
    page = Path("page.html").read_text("utf-8")
    assert "data:image/png" in page and "<img" not in page and page.count("</script>") == 1
    for flags, cause in [
        ("--analyse", "give --html"),
        ("--html page.html --agent mcts:5", "without --analyse"),
        ("--html same --gif same", "a file of their own"),
    ]:
        assert cause in cli("replay", "game.json", *flags.split()).err


def test_a_leaderboard_links_each_result_to_an_episode_if_asked():
    dino_envs.evaluate("random", "dominance-2p-v0", name="../a|b", episodes=2, out="results/mine.json")
    assert cli("leaderboard", "--replays").code == 0
    (link,) = re.findall(
        r"\[Watch an episode\]\((.*?)\)", Path("leaderboard/leaderboard.md").read_text("utf-8")
    )
    assert "../a|b" in Path("leaderboard", link).read_text("utf-8")
    assert f'href="{link}"' in Path("leaderboard/index.html").read_text("utf-8")
