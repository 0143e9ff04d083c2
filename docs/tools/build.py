"""Write the reference pages from the code, and build the manual into site/."""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from api_page import SECTIONS, api_pages, page_of
from command_page import command_page
from config_page import config_page

from dino_envs.benchmarking.leaderboard import with_suite
from dino_envs.common.files import write_file
from dino_envs.leaderboard.pages import write_pages
from dino_envs.leaderboard.ranking import build_leaderboard
from dino_envs.leaderboard.tracks import is_saturated

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
NOTICE = "<!-- Generated from the code by `python3 bootstrap.py docs`. Edit the code, not this page. -->\n\n"
LEADERBOARD = "../leaderboard/leaderboard.md"


def generated_pages() -> dict[str, str]:
    pages = {**api_pages(), "commands.md": command_page(), "config.md": config_page()}
    return {name: NOTICE + page for name, page in pages.items()}


def _toctree(pages: list[str], caption: str = "") -> str:
    lines = [":hidden:", *([f":caption: {caption}"] if caption else []), "", *pages]
    return "\n```{toctree}\n" + "\n".join(lines) + "\n```\n"


def _add_menus(source: Path) -> None:
    """Make the site's menu repeat the sections of index.md, which stays plain Markdown."""
    index = (source / "index.md").read_text("utf-8")
    for section in index.split("\n## ")[1:]:
        pages = re.findall(r"^- \[[^]]*\]\(([\w-]+)\.md\)", section, re.MULTILINE)
        index += _toctree([*pages, "genindex"] if "api" in pages else pages, section.splitlines()[0])
    write_file(source / "index.md", index)
    write_file(
        source / "api.md", (source / "api.md").read_text("utf-8") + _toctree([*map(page_of, SECTIONS)])
    )


def _add_leaderboard(source: Path) -> None:
    """Make the leaderboard a page of the manual, with its full-width twin and an episode of each entry."""
    tracks = [folder for folder in (ROOT / "results").iterdir() if not is_saturated(folder.name)]
    markdown, _ = write_pages(
        with_suite(build_leaderboard(tracks)), source / "_extra/board", with_episodes=True, link_configs=True
    )
    board = re.sub(
        r"\[([\w ]+)\]\((episodes/.*?)\)", r'<a href="board/\2">\1</a>', markdown.read_text("utf-8")
    )
    markdown.unlink()
    with_charts = '<a href="board/index.html">The full-width leaderboard</a> also has charts and heat maps.'
    write_file(source / "leaderboard.md", board.replace("\n\n", f"\n\n{with_charts}\n\n", 1))
    for page in source.glob("*.md"):
        write_file(page, page.read_text("utf-8").replace(LEADERBOARD, "leaderboard.md"))


def _stage(folder: Path) -> Path:
    """Copy the pages beside the files that they link to, and add what only the site has."""
    source = folder / "docs"
    shutil.copytree(DOCS, source, ignore=shutil.ignore_patterns("tools"))
    for linked in ("training", "configs", "benchmarks", "dino_envs", "tests"):
        shutil.copytree(ROOT / linked, folder / linked, ignore=shutil.ignore_patterns("__pycache__"))
    _add_leaderboard(source)
    _add_menus(source)
    return source


def build(site: Path) -> int:
    """Return Sphinx's exit status, for which any warning is a failure."""
    from sphinx.cmd.build import build_main

    with tempfile.TemporaryDirectory() as scratch:
        source, doctrees = _stage(Path(scratch)), Path(scratch, "doctrees")
        flags = [
            "--quiet",
            "--fail-on-warning",
            "--doctree-dir",
            str(doctrees),
            "--conf-dir",
            str(DOCS / "tools"),
        ]
        return build_main(
            [*flags, "--define", f"html_extra_path={source / '_extra'}", str(source), str(site)]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "site", help="the folder for the site")
    out = parser.parse_args().out
    for name, text in generated_pages().items():
        write_file(DOCS / name, text)
    if status := build(out):
        sys.exit(status)
    print(f"The manual is in {out / 'index.html'}")
