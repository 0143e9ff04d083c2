"""A page with one episode for each row of the leaderboard."""

import hashlib
import re
from pathlib import Path

from dino_envs.arena.result import load_result
from dino_envs.common.output import write_output
from dino_envs.leaderboard.ranking import Leaderboard

FOLDER = "episodes"


def _file_name(row_name: str) -> str:
    """Safe on any system and in any link, and different for names that differ only in unsafe characters."""
    readable = re.sub(r"[^a-z0-9]+", "-", row_name.lower())[:40]
    return f"{readable}-{hashlib.sha256(ascii(row_name).encode()).hexdigest()[:6]}.html"


def write_episode_pages(leaderboard: Leaderboard, folder: Path) -> dict[tuple[str, str], str]:
    """Return each page's link, by its track and row. A row whose result file is not at hand gets no page.

    The episode is not picked for its outcome: it is the first against the track's last opponent.
    """
    links = {}
    for board in leaderboard.boards:
        for name, file in board.result_files.items():
            result = load_result(file)
            last_opponent = len(board.track.opponents)  # the entrant is agent 0
            meetings = (
                index for index, episode in enumerate(result.records) if last_opponent in episode.lineup
            )
            links[board.track.id, name] = link = f"{FOLDER}/{board.track.id}/{_file_name(name)}"
            write_output(folder / link, result.replay(next(meetings, 0)).page())
    return links
