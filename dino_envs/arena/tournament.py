"""Round robins in the duplicate format."""

from collections.abc import Mapping, Sequence
from typing import Any

from dino_envs.arena import seating
from dino_envs.arena.entrants import Entrant, enter_all
from dino_envs.arena.episodes import Played
from dino_envs.arena.packing import pack
from dino_envs.arena.result import Result
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics, played_in_shards
from dino_envs.arena.standings import ANCHOR, anchor_of, summarise
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.files import PathLike, check_writable, stamped
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec

MAX_EPISODES = 5_000_000  # in all: each keeps its record in memory


def rated_game(env_id: str, options: Mapping[str, Any]) -> Game:
    """The game with its defaults for rating, such as Dominance's opening."""
    return Game(env_id, **{**find_spec(env_id).tournament_options, **options})


def tournament(
    env_id: str,
    agents: Sequence[Any] | Mapping[str, Any],
    episodes: int = 1000,
    seed: int = 0,
    *,
    options: Mapping[str, Any] | None = None,
    jobs: int = 1,
    ray: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    out: PathLike | None = None,
    journal: PathLike | None = None,
    progress: bool = False,
    **more_options: Any,
) -> Result:
    """Rank `agents`: names, live agents or `Method`s, in a list or in a dict by label.

    `episodes` counts for each table, and is rounded up to whole rotations of the seats. The game's
    options go in `options` or as keywords. With a `journal` folder, the same call resumes.
    """
    game = rated_game(env_id, {**(options or {}), **more_options})
    logistics = Logistics(jobs, ray, timeout, journal, progress)
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if out is not None:
        check_writable(out)
    entrants, entries = enter_all(agents, game)
    if len(entries) < 2:
        raise UserError("a tournament needs at least two agents")
    # Tables are seated in the order of the labels, so the order of entry changes no episode.
    tables = seating.tables([members for _, members in sorted(entries)], game.players)
    if len(tables) * episodes > MAX_EPISODES:
        raise UserError(
            f"{len(tables):,} tables of {episodes:,} episodes exceed the limit of {MAX_EPISODES:,}"
        )
    fixtures = [
        seating.duplicate(seating.orders(table, game.players), episodes, number)
        for number, table in enumerate(tables)
    ]
    with played_in_shards(game, entrants, fixtures, seed, logistics) as played:
        result = build_result(
            "tournament", game, seed, entrants, entries, played, episodes_per_table=len(fixtures[0])
        )
        if out is not None:
            result.save(out)
    return result


def build_result(
    kind: str,
    game: Game,
    seed: int,
    entrants: list[Entrant],
    entries: list[tuple[str, list[int]]],
    played: Played,
    **facts: Any,
) -> Result:
    anchor = anchor_of([[entrants[member].identity for member in members] for _, members in entries])
    data = stamped(
        kind,
        env=game.id,
        options=game.options,
        seed=int(seed),
        **facts,
        anchor=None if anchor is None else ANCHOR,
        agents=[{"label": each.label, "identity": each.identity, "sha256": each.digest} for each in entrants],
        **summarise(played, entries, anchor, game.spec.roles),
        records=pack(played.episodes),
    )
    return Result(data, played.episodes, [entrant.label for entrant in entrants])
