"""Replays as web pages. The slow tests drive them in Chromium."""

import base64
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DOMINANCE, GAMES, GIGANTOSAURUS, ROOT, cli

import dino_envs
from dino_envs.envs.rendering import draw

MARKUP = '</script><img src=x onerror="document.title=1">&amp;'
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def replay_of(env_id, **options):
    return dino_envs.tournament(env_id, {MARKUP: "random", "other": "random"}, 2, **options).replay(0)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it had no error and asked for no other file."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))

    def opened(file):
        page.goto(Path(file).resolve().as_uri())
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
        assert np.abs(shown_picture(page) - draw(game, states[step]).pixels()).max() < 40  # 255 colours
    assert page.locator("#caption").inner_text().startswith(f"player_{states[7].player}: ")
    assert MARKUP in page.locator("#players").inner_text() and not page.locator("img").count()


@pytest.mark.slow
def test_an_analysed_page_has_the_chances(visit):
    replay_of(DOMINANCE, match=False).save("game.json")
    assert cli("replay", "game.json", "--html", "page.html", "--analyse", "--agent", "mcts:50").code == 0
    page = visit("page.html")
    page.keyboard.press("End")
    assert re.search(r"wins\.\n.*winning chance of 100%", page.locator("#caption").inner_text())
    assert page.locator("polyline").count() == 2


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
    (link,) = re.findall(r"\[watch\]\((.*?)\)", Path("leaderboard/leaderboard.md").read_text("utf-8"))
    assert "../a|b" in Path("leaderboard", link).read_text("utf-8")
    assert f'href="{link}"' in Path("leaderboard/index.html").read_text("utf-8")


def test_each_of_our_entries_links_to_an_episode():
    lines = (ROOT / "leaderboard/leaderboard.md").read_text("utf-8").splitlines()
    entries = [line for line in lines if re.search(r"\d \[\d", line) and "opponent only" not in line]
    links = {ROOT / "leaderboard" / re.search(r"\[watch\]\((.*?)\)", line)[1] for line in entries}
    assert len(links) == len(entries) > 50
    assert links == set(ROOT.glob("leaderboard/episodes/*/*.html"))
