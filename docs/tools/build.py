"""Write the three reference pages from the code, and build the manual into site/."""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from api_page import api_page
from command_page import command_page
from config_page import config_page

from dino_envs.common.files import write_file

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
GENERATED = {"api.md": api_page, "commands.md": command_page, "config.md": config_page}
NOTICE = "<!-- Generated from the code by `python3 bootstrap.py docs`. Edit the code, not this page. -->\n\n"
LEADERBOARD = "../leaderboard/leaderboard.md"


def generated_pages() -> dict[str, str]:
    return {name: NOTICE + page() for name, page in GENERATED.items()}


def _toctrees(index: str) -> str:
    """The site's menu repeats the sections of index.md, which stays plain Markdown."""
    trees = []
    for section in index.split("\n## ")[1:]:
        pages = re.findall(r"^- \[[^]]*\]\(([\w-]+)\.md\)", section, re.MULTILINE)
        lines = [":hidden:", f":caption: {section.splitlines()[0]}", "", *pages]
        trees.append("\n```{toctree}\n" + "\n".join(lines) + "\n```\n")
    return "".join(trees)


def _stage(folder: Path) -> Path:
    """Copy the pages beside the files that they link to, and make the leaderboard one of them."""
    source = folder / "docs"
    shutil.copytree(DOCS, source, ignore=shutil.ignore_patterns("tools"))
    for linked in ("training", "configs", "benchmarks", "dino_envs", "tests"):
        shutil.copytree(ROOT / linked, folder / linked, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "leaderboard", source / "_extra/board", ignore=shutil.ignore_patterns("*.md"))

    for page in source.glob("*.md"):
        page.write_text(page.read_text("utf-8").replace(LEADERBOARD, "leaderboard.md"), "utf-8")
    board = (DOCS / LEADERBOARD).read_text("utf-8")
    board = re.sub(r"\[watch\]\((.*?)\)", r'<a href="board/\1">watch</a>', board)
    with_charts = '<a href="board/index.html">The full-width leaderboard</a> also has charts and heat maps.'
    (source / "leaderboard.md").write_text(board.replace("\n\n", f"\n\n{with_charts}\n\n", 1), "utf-8")
    index = (source / "index.md").read_text("utf-8")
    (source / "index.md").write_text(index + _toctrees(index), "utf-8")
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
