"""The leaderboard's tracks. A released track never changes: a change is a new version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError, brief, suggestion


@dataclass(frozen=True)
class Track:
    id: str
    env: str
    options: Mapping[str, Any]
    opponents: tuple[str, ...]  # each in turn fills all the other seats
    episodes: int  # against each opponent
    seed: int


_DOMINANCE_OPPONENTS = ("random-v0", "greedy-v0", "expert-v0", "mcts-v0:1000")
_GIGANTOSAURUS_OPPONENTS = ("greedy-v0", "expert-v0")

TRACKS = {
    track.id: track
    for track in [
        *(
            Track(
                f"dominance-{n}p-v0",
                "dominance-v0",
                {"players": n, "opening": 3},
                _DOMINANCE_OPPONENTS,
                600,
                100 + n,
            )
            for n in (2, 3, 4)
        ),
        *(
            Track(
                f"gigantosaurus-{n}p-v0",
                "gigantosaurus-v0",
                {"players": n},
                _GIGANTOSAURUS_OPPONENTS,
                2400,
                200 + n,
            )
            for n in (2, 3, 4)
        ),
        Track(
            "gigantosaurus-memory-v0",
            "gigantosaurus-v0",
            {"players": 2, "advanced": True, "recall": False},
            ("expert-v0",),
            4800,
            300,
        ),
    ]
}


def find_track(name: Any) -> Track:
    """A track by its id. Without a version, the name means -v0, and always will."""
    if isinstance(name, Track) and TRACKS.get(name.id) == name:
        return name
    text = str(name).strip().lower()
    track = TRACKS.get(text) or TRACKS.get(f"{text}-v0")
    if track is None:
        raise UserError(f"unknown track {brief(name)}. {suggestion(text, TRACKS)}")
    return track
