"""The manual as a web site, with its leaderboard, in Chromium."""

import functools
import http.server
import subprocess
import sys
import threading

import pytest
from support import ROOT

pytestmark = pytest.mark.slow
WIDTHS = (390, 1366)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The site's address. It has to build without a warning, and is served because its search reads pages."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-c", "import build, sys; sys.exit(build.build(sys.argv[1]))", folder]
    subprocess.run(command, cwd=ROOT / "docs/tools", check=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def opened(browser, address, width=1366, scheme="light"):
    page = browser.new_page(viewport={"width": width, "height": 700}, color_scheme=scheme)
    page.goto(address)
    return page


def is_in_view(locator):
    return locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            return box.left >= 0 && box.right <= innerWidth && box.top >= 0 && box.top < innerHeight;
        }"""
    )


def is_in_view_across(locator):
    locator.evaluate("element => scrollBy(0, element.getBoundingClientRect().top - 200)")
    locator.page.wait_for_timeout(1000)  # the theme scrolls smoothly
    return is_in_view(locator)


def check_the_menu_has_every_page(browser, site):
    menu = opened(browser, f"{site}/glossary.html").locator(".sidebar-tree a").all_text_contents()
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/api/*.md")]
    titles = [page.read_text("utf-8").partition("# ")[2].partition("\n")[0] for page in pages]
    assert [title for title in titles if title not in menu] == ["dino-envs"]


def check_a_search_leads_to_the_very_row(browser, site):
    for word in ("correct_luck", "gae_lambda", "--stop-when-decided", "seat_advantages"):
        page = opened(browser, f"{site}/search.html?q={word}")
        # Sphinx searches for a flag's words one by one, so pages that have one in a title come before it.
        page.locator("ul.search li a", has_text=word if word.startswith("--") else None).first.click()
        target = page.locator(":target")
        page.wait_for_function("document.querySelector(':target')?.getBoundingClientRect().top < 200")
        assert word in target.inner_text().partition("\n")[0] and is_in_view(target)


def check_the_index_has_names_and_arguments(browser, site):
    index = opened(browser, f"{site}/genindex.html").locator("article").inner_text()
    assert all(word in index for word in ("Result.nash", "correct_luck", "argument of tournament"))


def check_the_leaderboard_fits_and_keeps_its_names_in_view(browser, site):
    for width in WIDTHS:
        for address, reveal in [("leaderboard.html", "summary"), ("board/index.html", "input")]:
            page = opened(browser, f"{site}/{address}", width)
            overflows = "tables => tables.map(table => table.getBoundingClientRect().right > innerWidth)"
            of_the_suite, *of_tracks = page.locator("table:visible").evaluate_all(overflows)
            assert not any(of_tracks) and of_the_suite == (width == 390)  # where it scrolls
            page.get_by_text("Each seed's score").scroll_into_view_if_needed()
            assert is_in_view(page.get_by_text("Each seed's score"))
            assert is_in_view(page.get_by_text("Method", exact=True))
            assert is_in_view_across(page.locator("table").get_by_text("partial").first)

            page.locator(f"section {reveal}").first.click()
            table = page.locator("table", has_text="Shaping").first
            table.get_by_text("Scripted opponents").scroll_into_view_if_needed()
            assert is_in_view(table.get_by_text("Scripted opponents"))
            assert is_in_view(table.get_by_text("Agent", exact=True))


def check_the_leaderboard_follows_dark_mode(browser, site):
    colours = (
        "() => ['color', 'backgroundColor'].map(key => getComputedStyle(document.body)[key].match(/\\d+/)[0])"
    )
    for scheme in ("light", "dark"):
        ink, paper = map(int, opened(browser, f"{site}/board/index.html", scheme=scheme).evaluate(colours))
        assert (ink - paper if scheme == "dark" else paper - ink) > 150


def check_an_entry_leads_to_its_config_and_an_episode(browser, site):
    page = opened(browser, f"{site}/board/index.html")
    page.get_by_role("link", name="alphazero-raw").click()
    description = page.locator(":target + dd")
    description.get_by_text("Its config").click()
    assert "algorithm: alphazero" in description.inner_text()

    page.goto(f"{site}/leaderboard.html")
    episodes = page.get_by_role("link", name="Watch an episode")
    links = episodes.evaluate_all("links => links.map(link => link.href)")
    assert len(set(links)) == len(links) > 50 and all(page.request.head(link).ok for link in links)
    episodes.first.click()
    page.get_by_role("link", name="Leaderboard").click()
    assert page.locator(":target").inner_text() == "core-self-play-v0"


def test_the_site(browser, site):
    """One test, since each worker that ran a part of it would build the site again."""
    check_the_menu_has_every_page(browser, site)
    check_a_search_leads_to_the_very_row(browser, site)
    check_the_index_has_names_and_arguments(browser, site)
    check_the_leaderboard_fits_and_keeps_its_names_in_view(browser, site)
    check_the_leaderboard_follows_dark_mode(browser, site)
    check_an_entry_leads_to_its_config_and_an_episode(browser, site)
