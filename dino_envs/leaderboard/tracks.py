"""The leaderboard's tracks. A released track never changes: a change is a new version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dino_envs.agents.names import parse_name
from dino_envs.arena.packing import MAX_EPISODES
from dino_envs.common.errors import UserError, brief, keywords, whole_number
from dino_envs.common.registry import TRACKS, versioned
from dino_envs.engine.game import Game


@dataclass(frozen=True)
class Track:
    """A fixed test: the game `env` with `options`, and `episodes` against each opponent, dealt by `seed`."""

    id: str
    env: str
    options: Mapping[str, Any]
    opponents: Sequence[str]  # registered names; each in turn fills all the other seats
    episodes: int
    seed: int

    def game(self) -> Game:
        return Game(self.env, **keywords("a track's options", self.options))


def _dominance(players: int) -> Track:
    opponents = ("random-v0", "greedy-v0", "expert-v0", "mcts-v0:1000")
    options = {"players": players, "opening": 3}
    return Track(f"dominance-{players}p-v0", "dominance-v0", options, opponents, 600, 100 + players)


def _gigantosaurus(players: int) -> Track:
    name, opponents = f"gigantosaurus-{players}p-v0", ("greedy-v0", "expert-v0")
    return Track(name, "gigantosaurus-v0", {"players": players}, opponents, 2400, 200 + players)


DOMINANCE_2P, DOMINANCE_3P, DOMINANCE_4P = map(_dominance, (2, 3, 4))
GIGANTOSAURUS_2P, GIGANTOSAURUS_3P, GIGANTOSAURUS_4P = map(_gigantosaurus, (2, 3, 4))
GIGANTOSAURUS_MEMORY = Track(
    "gigantosaurus-memory-v0",
    "gigantosaurus-v0",
    {"players": 2, "advanced": True, "recall": False},
    ("expert-v0",),
    4800,
    300,
)


def register_track(track: Track) -> None:
    """Add a track of your own under `track.id`, for `evaluate`, `verify` and the leaderboard."""
    if not isinstance(track, Track):
        raise UserError(f"register_track takes a dino_envs.Track, not {brief(track)}")
    TRACKS.register(track.id, track)


def _spelt_out(track: Track) -> Track:
    """With versions in its names, its players, and whole rotations of the seats."""
    game = track.game()
    if not isinstance(track.opponents, list | tuple) or not track.opponents:
        raise UserError(f"its opponents should be a list of names, not {brief(track.opponents)}")
    names = [parse_name(opponent, game) for opponent in track.opponents]
    if any(name.kind != "registered" for name in names) or len(set(map(str, names))) < len(names):
        raise UserError("its opponents should be different registered agents, which anyone can play again")
    episodes = whole_number("episodes", track.episodes, 1, MAX_EPISODES // len(names))
    return replace(
        track,
        id=versioned(track.id),
        env=game.id,
        options={"players": game.players, **(track.options or {})},
        opponents=tuple(map(str, names)),
        episodes=episodes + -episodes % game.players,
        seed=whole_number("seed", track.seed, 0),
    )


def find_track(name: Any) -> Track:
    """A track by its id. Without a version, the name means -v0, and always will."""
    full = TRACKS.canonical(name.id if isinstance(name, Track) else name)
    track = TRACKS[full]
    if not isinstance(track, Track) or versioned(str(track.id)) != full:
        raise UserError(f"the entry point {full} should be a dino_envs.Track with that id")
    try:
        complete = _spelt_out(track)
    except UserError as error:
        raise UserError(f"the track {full}: {error}") from None
    if isinstance(name, Track) and name not in (track, complete):
        raise UserError(f"this track differs from the registered {full}. Register it under another id.")
    return complete
